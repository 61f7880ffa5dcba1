"""The interface through which k-means reads its rows, whether in memory or in partitions."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from kentron.algorithms.arrays import Floats, Indices, Labels, Matrix
from kentron.algorithms.matrix.rows import Rows, take_rows
from kentron.algorithms.matrix.totals import Totals


class Sample(NamedTuple):
    values: Matrix  # (rows, columns)
    weights: Floats  # (rows,)


def sample_of(rows: Rows, chosen: Indices) -> Sample:
    weights = rows.weights[chosen] if len(rows.weights) else np.ones(len(chosen))
    return Sample(take_rows(rows, chosen), weights)


def concatenate_samples(samples: Iterable[Sample]) -> Sample:
    values, weights = zip(*samples, strict=True)
    return Sample(np.concatenate(values), np.concatenate(weights))


class SamplingWeights(NamedTuple):
    """A row's probability is weight · (`by_cost` · squared distance + `by_cluster`[label])."""

    by_cost: float
    by_cluster: Floats


class Assignment(Protocol):
    """Assigns each row to its nearest center, and keeps per-cluster sums about the centers."""

    @property
    def totals(self) -> Totals: ...

    @property
    def has_empty(self) -> bool: ...

    @property
    def labels(self) -> Labels | None:
        """The labels are None if they are held by partitions."""

    def update(self, centers: Floats) -> int:
        """Reassign the rows, update the totals, and return how many rows changed cluster."""

    def recount(self, centers: Floats) -> None:
        """Recompute the totals, which discards the rounding errors that updates accumulate."""

    def costliest(self, centers: Floats, count: int) -> tuple[Floats, Floats]:
        """Return up to `count` highest positive row costs, in row order, and those rows."""

    def draw(
        self, centers: Floats, scheme: SamplingWeights, size: int, random: Generator
    ) -> Sample: ...


class KMeansData[Assigned: Assignment](Protocol):
    count: int  # rows
    width: int  # columns
    total_weight: float
    origin: Floats  # (columns,): a typical point of the data
    spherical: bool
    has_missing: bool

    def assign(self, centers: Floats) -> Assigned: ...

    def labels_for(self, centers: Floats) -> Labels: ...

    def draw(self, size: float, random: Generator) -> Sample:
        """Draw about `size` rows by weight alone."""

    def distinct(self, limit: int) -> Sample:
        """Return up to `limit` distinct rows of positive weight."""
