"""The report's tables of numbers, cut into blocks that are no wider than a printed page."""

import math
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kentron.algorithms.arrays import Floats
from kentron.preprocessing.features import Feature
from kentron.report.colours import LOW_TO_HIGH, NOISE, hex_colour, palette, shades
from kentron.report.notation import UNKNOWN, column_title, dates_apart, numbers_apart
from kentron.report.scene import Scene

_BLOCK, _BLOCK_CHARACTERS = 7, 60  # the columns of numbers that fit beside the one of names
_WIDEST = 22  # characters of a column or of its heading; longer text wraps
_MAX_COLUMNS, _MAX_CLUSTERS = 40, 100  # more would make dozens of pages
_MAX_GROUPS = 28  # on each side of a table of moves
_FULL_SHADE = 2  # standard deviations from the average


class Heading(NamedTuple):
    """A cluster, which has a colour, or else a column or a class."""

    text: str
    colour: str | None = None
    remark: str = ""


class Cell(NamedTuple):
    text: str
    remark: str = ""
    shade: str | None = None
    style: Literal["marked", "empty"] | None = None


class Grid(NamedTuple):
    rows: list[Heading]
    columns: list[Heading]
    cells: list[list[Cell]]
    omissions: list[str]  # sentences on what is not shown

    def characters(self) -> int:
        """The width of a column in which no number is broken across lines."""
        texts = (f"{cell.text} {cell.remark}" for own in self.cells for cell in own)
        return min(max(len(word) for text in texts for word in text.split(" ")) + 2, _WIDEST)

    def blocks(self) -> list[slice]:
        """The columns of each block, in about equal numbers."""
        most = min(_BLOCK, _BLOCK_CHARACTERS // self.characters())
        width = math.ceil(len(self.columns) / math.ceil(len(self.columns) / most))
        return [slice(start, start + width) for start in range(0, len(self.columns), width)]


def cluster_heading(scene: Scene, cluster: int) -> Heading:
    name = scene.cluster_names[cluster] if scene.cluster_names and cluster >= 0 else ""
    return Heading("noise" if cluster < 0 else str(cluster), scene.colours[cluster], name)


class SideBySide:
    """The clusters in each column: as `averages` of their rows, and as the method's `centers`."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._profile = scene, scene.result.get("profile", [])
        self._clusters = _highest(scene.sizes, _MAX_CLUSTERS)
        self._positions = {feature.name: at for at, feature in enumerate(scene.features)}
        self._averaged = self._profile[0].get("means", {}) if self._profile else {}
        self._scores, strengths = {}, dict.fromkeys([*self._positions, *self._averaged], -1.0)
        for column, _, scores in scene.contrasts:
            self._scores[column] = scores[self._clusters]
            strengths[column] = max(strengths[column], np.abs(scores).max())
        self._names = list(strengths)
        self._shown = [self._names[at] for at in _highest(list(strengths.values()), _MAX_COLUMNS)]

    def averages(self) -> Grid | None:
        if not self._averaged:
            return None
        return self._grid([self._average(name) for name in self._shown], len(self._names))

    def centers(self) -> Grid | None:
        """None if they would only repeat the averages."""
        used = [name for name in self._shown if name in self._positions]
        if self._averaged and not any(map(self._differs_from_mean, used)):
            return None
        return self._grid([self._center(name) for name in used], len(self._positions))

    def _feature(self, name: str) -> Feature | None:
        return self._scene.features[self._positions[name]] if name in self._positions else None

    def _from_centers(self, name: str) -> list[Any]:
        assert self._scene.centers
        return [self._scene.centers[cluster][self._positions[name]] for cluster in self._clusters]

    def _from_profile(self, field: str, name: str) -> Floats:
        return np.array([self._profile[each][field][name] for each in self._clusters], np.float64)

    def _has_mean(self, name: str) -> bool:
        """The mean of longitudes may be on the wrong side of the Earth."""
        feature = self._feature(name)
        return name in self._averaged and (not feature or feature.type in ("ratio", "ordinal"))

    def _differs_from_mean(self, name: str) -> bool:
        if not self._has_mean(name) or self._scene.features[self._positions[name]].is_category:
            return False
        means, centers = (
            self._from_profile("means", name),
            np.array(self._from_centers(name), float),
        )
        # A search on many rows stops a little short of the means.
        return bool((np.abs(means - centers) > 0.02 * np.ptp(means) + 1e-9 * np.abs(means)).any())

    def _average(self, name: str) -> tuple[Heading, list[Cell]]:
        if not self._has_mean(name):
            return self._center(name)
        means, medians = (self._from_profile(field, name) for field in ("means", "medians"))
        remarks = [f"median {text}" for text in numbers_apart(medians)]
        heading = Heading(column_title(name), None, "" if name in self._positions else "not used")
        return heading, list(
            map(Cell, numbers_apart(means), remarks, self._shades(name, means), strict=True)
        )

    def _center(self, name: str) -> tuple[Heading, list[Cell]]:
        feature, values = self._scene.features[self._positions[name]], self._from_centers(name)
        remark, remarks, tints = "", [""] * len(values), self._shades(name)
        if feature.type == "binary":
            remark = f"share that is {feature.levels[-1]}"
            percents = numbers_apart(100 * np.array(values, np.float64), 2)
            texts = [text if text == UNKNOWN else f"{text}%" for text in percents]
        elif feature.is_category and not feature.numeric_levels:
            texts = [UNKNOWN if value is None else value for value in values]
        else:
            texts = (dates_apart if feature.type == "date" else numbers_apart)(values)
        if feature.type == "nominal":
            remark, tints = "commonest value", [None] * len(values)
            remarks = list(map(partial(self._share, name), self._clusters, texts, strict=True))
        return Heading(column_title(name), None, remark), list(
            map(Cell, texts, remarks, tints, strict=True)
        )

    def _share(self, name: str, cluster: int, level: str) -> str:
        top = self._profile[cluster].get("categories", {}).get(name, []) if self._profile else []
        return next((f"{each['share']:.0%} of rows" for each in top if each["value"] == level), "")

    def _shades(self, name: str, means: Floats | None = None) -> list[str | None]:
        """A sample, or logarithms, may put a cluster on the other side than its `means` do."""
        scores = self._scores.get(name, np.zeros(len(self._clusters)))
        if means is not None and (is_known := np.isfinite(means)).any():
            sizes = self._scene.sizes[self._clusters]
            overall = np.average(means[is_known], weights=sizes[is_known])
            scores = scores * (scores * (means - overall) > 0)
        return list(map(hex_colour, shades(LOW_TO_HIGH, 0.5 + scores / _FULL_SHADE / 2)))

    def _grid(self, lines: list[tuple[Heading, list[Cell]]], total: int) -> Grid:
        names, cells = [heading for heading, _ in lines], [own for _, own in lines]
        clusters = [cluster_heading(self._scene, cluster) for cluster in self._clusters]
        omissions = []
        if len(names) < total:
            omissions.append(f"These are the {len(names)} of {total:,} columns that differ most.")
        if len(clusters) < self._scene.k:
            omissions.append(
                f"These are the {len(clusters)} largest of {self._scene.k:,} clusters."
            )
        are_short = all(len(name.text) <= _WIDEST for name in names)
        if are_short and len(clusters) > _BLOCK >= len(names):  # on its side, it has fewer blocks
            return Grid(clusters, names, [list(own) for own in zip(*cells, strict=True)], omissions)
        return Grid(names, clusters, cells, omissions)


def moves(result: dict[str, Any], table: Floats) -> Grid:
    """The contingency table of a comparison, shaded by the share of each row."""
    rows, columns = (_highest(table.sum(axis=axis), _MAX_GROUPS) for axis in (1, 0))
    clusters, others = result["clusters"], result["others"]
    matched = {(pair["cluster"], pair["other"]) for pair in result["matching"]}
    shares = table / table.sum(axis=1, keepdims=True).clip(1)

    def cell(row: int, column: int) -> Cell:
        shade = hex_colour(shades(LOW_TO_HIGH, 0.5 - shares[row, column] / 2))
        if not (count := table[row, column]):
            return Cell("0", style="empty")
        is_match = (clusters[row], others[column]) in matched
        return Cell(f"{count:,.0f}", "", shade, "marked" if is_match else None)

    omissions = [
        f"These are the {len(shown)} largest of the {total:,} groups {where}."
        for shown, total, where in ((rows, len(clusters), "down"), (columns, len(others), "across"))
        if len(shown) < total
    ]
    down, across = _group_headings(clusters, rows), _group_headings(others, columns)
    return Grid(down, across, [[cell(row, at) for at in columns] for row in rows], omissions)


def _group_headings(groups: list[int | str], shown: list[int]) -> list[Heading]:
    """A class is text, and a cluster has the colour that it has in its own report."""
    numbers = [group for group in groups if isinstance(group, int)]
    colours = [*palette(max(numbers, default=0) + 1), NOISE]
    return [
        Heading(group) if isinstance(group, str) else Heading(_label(group), colours[group])
        for group in (groups[at] for at in shown)
    ]


def _label(cluster: int) -> str:
    return "none" if cluster < 0 else str(cluster)


def _highest(sizes: ArrayLike, count: int) -> list[int]:
    """The positions of the highest values, in their own order."""
    return sorted(np.argsort(-np.asarray(sizes), kind="stable")[:count].tolist())
