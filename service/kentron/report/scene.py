"""What the plots draw from: a result, and a sample of its rows."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.distances.spaces import Space

# Okabe and Ito's, which stay apart under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#777777")


class Tree(NamedTuple):
    merges: Floats
    rows: Indices  # of the input, for each leaf, as below
    labels: Labels
    names: list[str] | None


@dataclass
class Scene:
    task: str
    result: dict[str, Any]
    options: dict[str, Any]
    population: int = 0  # the rows that were clustered
    labels: Labels = field(default_factory=lambda: np.empty(0, np.int32))  # of the sample, as below
    space: Space | None = None
    names: list[str] | None = None
    view: Floats = field(default_factory=lambda: np.empty((0, 2)))  # one or two coordinates
    axes: list[str] = field(default_factory=list)
    centers: Floats = field(default_factory=lambda: np.empty((0, 2)))  # in the view
    breaks: Floats | None = None
    traits: dict[str, Floats] = field(default_factory=dict)  # each cluster's z-score, by column
    tree: Tree | None = None
    matrix: Floats | None = None  # a sample of a proximity job's own

    @property
    def k(self) -> int:
        return len(self.centers)

    @cached_property
    def colours(self) -> list[str]:
        """Beyond the palette, a cluster takes the colour whose nearest user is farthest away."""
        chosen = list(range(min(self.k, len(PALETTE))))
        places = self.centers
        if self.k:
            places = np.nan_to_num(places / (np.ptp(self.view, axis=0) + 1e-300))
        for cluster in range(len(chosen), self.k):
            room = np.full(len(PALETTE), np.inf)
            np.minimum.at(room, chosen, np.abs(places[:cluster] - places[cluster]).sum(axis=1))
            room[chosen[-1]] = -1
            chosen.append(int(room.argmax()))
        return [PALETTE[at] for at in chosen]

    def sample_note(self, shown: int) -> str:
        return f" ({shown:,} of {self.population:,} rows)" if shown < self.population else ""
