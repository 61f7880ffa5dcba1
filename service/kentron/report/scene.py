"""The data behind the plots and the report: a job's result, and a sample of its rows."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.distances.spaces import Space
from kentron.algorithms.silhouette import silhouettes
from kentron.preprocessing.features import Feature
from kentron.report.colours import NOISE, palette

HEAT_MAP_ROWS = 400  # leaves each row of a heat map about two pixels
NAMED_ROWS = 50  # more names would hide the points, or make a plot taller than a page
_SCORED_ROWS = 3000  # their pairs are quick to measure, and give the mean silhouette within 0.01


class View(NamedTuple):
    """Where the sampled rows are drawn."""

    kind: Literal["columns", "map", "components", "distances"]
    points: Floats  # (n, 1 or 2)
    centers: Floats  # (k, 1 or 2); NaN for a cluster that has no row here
    titles: list[str]  # one for each axis
    dates: tuple[int, ...] = ()  # the axes that hold days since 1970
    kept_variance: float = 1


class Contrast(NamedTuple):
    """How the clusters differ from the average in a column, or in one level of it."""

    column: str
    level: str | None
    z_scores: Floats  # (k,)


class Tree(NamedTuple):
    merges: Floats  # (leaves - 1, 4) in SciPy's linkage layout
    rows: Indices  # (leaves,) each leaf's row in the input
    labels: Labels  # (leaves,)
    names: list[str] | None  # (leaves,)


@dataclass
class Scene:
    task: str
    result: dict[str, Any]
    options: dict[str, Any]
    explanation: dict[str, Any] | None = None  # the result of an `explain` job on these clusters
    height: int = 0  # the rows of the input, with those that were left out
    sizes: Indices = field(default_factory=lambda: np.empty(0, np.int64))  # (k,)
    noise: int = 0
    cluster_names: list[str] | None = None
    features: list[Feature] = field(default_factory=list)
    centers: list[list[Any]] | None = None  # (k, features), in the user's units
    breaks: Floats | None = None  # (k + 1,) the clusters' bounds, if the data has one column
    tree: Tree | None = None
    matrix: Floats | None = None  # a sample of a matrix of proximities, or a contingency table

    # These are about the sample, of n rows.
    labels: Labels = field(default_factory=lambda: np.empty(0, np.int32))  # -1 for noise
    names: list[str] | None = None
    space: Space | None = None  # the distances between the rows
    view: View | None = None
    map: View | None = None  # of a place that is not all that the view has to show
    contrasts: list[Contrast] = field(default_factory=list)

    @property
    def k(self) -> int:
        return len(self.sizes)

    @property
    def population(self) -> int:
        """How many rows are in a cluster or are noise."""
        return int(self.sizes.sum()) + self.noise

    @cached_property
    def colours(self) -> list[str]:
        """By label, so that -1 gives that of noise."""
        return [*palette(self.k), NOISE]

    def members(self, most: int) -> Indices:
        """Some of the sampled rows that are in a cluster, evenly from each."""
        rows = np.flatnonzero(self.labels >= 0)
        assert self.view
        rows = rows[np.lexsort((self.view.points[rows, 0], self.labels[rows]))]
        steps = np.linspace(0, len(rows) - 1, min(most, len(rows)))
        return np.take(rows, steps.round().astype(np.int64))

    @cached_property
    def silhouettes(self) -> tuple[Floats, Labels] | None:
        """The scores of some members, and their labels. None without two clusters to compare."""
        if not self.space or len(set(self.labels.tolist()) - {-1}) < 2:
            return None
        labels = self.labels[rows := self.members(_SCORED_ROWS)]
        return np.nan_to_num(silhouettes(self.space.subset(rows), [labels])[0]), labels
