"""What the k-means loop and search ask of the rows, which may be in memory or in partitions."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels, Matrix
from kentron.algorithms.matrix.rows import Rows, take_rows
from kentron.algorithms.matrix.totals import Totals


class Sample(NamedTuple):
    values: Matrix
    weights: Floats


def sample_of(rows: Rows, chosen: Indices) -> Sample:
    weights = rows.weights[chosen] if len(rows.weights) else np.ones(len(chosen))
    return Sample(take_rows(rows, chosen), weights)


def joined(samples: Iterable[Sample]) -> Sample:
    values, weights = zip(*samples, strict=True)
    return Sample(np.concatenate(values), np.concatenate(weights))


class SamplingWeights(NamedTuple):
    """A row's chance is its weight times (`by_cost` · its distance + `by_cluster` of its label)."""

    by_cost: float
    by_cluster: Floats


class Assignment(Protocol):
    """Each row at its nearest center, and what the clusters add up to about those centers."""

    @property
    def totals(self) -> Totals: ...

    @property
    def has_empty(self) -> bool: ...

    @property
    def labels(self) -> Labels | None:
        """None where they stay beside their partitions."""

    def follow(self, centers: Floats) -> int:
        """Add to the totals the rows that change cluster, and return how many they are."""

    def recount(self, centers: Floats) -> None:
        """Sum every row anew, which drops the rounding errors that updates gather."""

    def costliest(self, centers: Floats, count: int) -> tuple[Floats, Floats]:
        """Up to `count` costs above 0, in the order of their rows, and those rows as centers."""


class RowSampler(Protocol):
    """Draws rows. Until they are weighed, they are one cluster at distance 0."""

    def weigh_by(self, centers: Floats) -> tuple[float, Floats]:
        """Measure every row. Returns the cost, and each cluster's weight."""

    def draw(self, odds: SamplingWeights, size: int, random: np.random.Generator) -> Sample: ...


Kind_co = TypeVar("Kind_co", bound=Assignment, covariant=True)


class KMeansData(Protocol[Kind_co]):
    count: int
    width: int
    total_weight: float
    origin: Floats  # a point among the rows
    spherical: bool
    has_missing: bool

    def assign(self, centers: Floats) -> Kind_co: ...

    def labels_for(self, centers: Floats) -> Labels: ...

    def urn(self) -> RowSampler: ...

    def distinct(self, enough: int) -> Sample:
        """Rows with weight that differ from each other: all, or `enough` of them."""
