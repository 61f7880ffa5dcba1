"""The data behind the plots: a job's result, and a sample of its rows."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.distances.spaces import Space

# Okabe and Ito's colours stay distinguishable under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#777777")
NOISE_COLOUR = "#BBBBBB"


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
    population: int = 0  # how many rows were used; the sample has n of those in clusters
    labels: Labels = field(default_factory=lambda: np.empty(0, np.int32))  # (n,)
    space: Space | None = None  # the distances between the sampled rows
    names: list[str] | None = None  # (n,)
    view: Floats = field(default_factory=lambda: np.empty((0, 2)))  # (n, 1 or 2) positions to plot
    axes: list[str] = field(default_factory=list)  # the title of each column of `view`
    centers: Floats = field(default_factory=lambda: np.empty((0, 2)))  # (k, 1 or 2), like `view`
    breaks: Floats | None = None  # (k + 1,) the clusters' bounds, if the data has one column
    z_scores: dict[str, Floats] = field(default_factory=dict)  # (k,) z-scores for each column
    noise: Floats = field(default_factory=lambda: np.empty((0, 2)))  # like `view`, for noise
    noise_names: list[str] | None = None
    tree: Tree | None = None
    matrix: Floats | None = None  # a sample of the matrix that a proximity job computed

    @property
    def k(self) -> int:
        return len(self.centers)

    @cached_property
    def colours(self) -> list[str]:
        """Each cluster's colour. Once the palette runs out, the one used farthest away repeats."""
        palette = PALETTE[:-1] if "noise" in self.result else PALETTE  # grey then means noise
        chosen = list(range(min(self.k, len(palette))))
        centers = self.centers
        if self.k:
            centers = np.nan_to_num(centers / (np.ptp(self.view, axis=0) + 1e-300))
        for cluster in range(len(chosen), self.k):
            nearest = np.full(len(palette), np.inf)
            np.minimum.at(nearest, chosen, np.abs(centers[:cluster] - centers[cluster]).sum(axis=1))
            nearest[chosen[-1]] = -1  # consecutive clusters are neighbours in other plots
            chosen.append(int(nearest.argmax()))
        return [palette[index] for index in chosen]

    def sample_note(self, shown: int) -> str:
        return f" ({shown:,} of {self.population:,} rows)" if shown < self.population else ""
