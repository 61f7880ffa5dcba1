"""Every plot except the dendrogram. Each function turns a scene into charts."""

from functools import partial
from itertools import pairwise

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.errors import counted
from kentron.report.chart import (
    Axis,
    Cells,
    Chart,
    Dots,
    Line,
    Plot,
    Steps,
    Tag,
    named_axis,
    number_axis,
    padded,
    power_axis,
)
from kentron.report.colours import ACCENT, LOW_TO_HIGH, MUTED, NEAR_TO_FAR, TEXT
from kentron.report.notation import column_title, dates_apart, numbers_apart, plain
from kentron.report.scene import HEAT_MAP_ROWS, NAMED_ROWS, Scene, View

_MAX_NUMBERED = 120  # clusters; more badges would hide the points
_TAG_LENGTH = 24  # characters of a row's name beside its point
_MAX_PROFILE_ROWS = 24  # so that the plot still fits on a page
_MAX_BANDS = 1000  # clusters or bars; a plot is only about this many pixels wide
_BAND_TICKS = 12  # clusters' numbers along an axis, so that they fit a phone
_MAP_ASPECTS = 0.5, 0.8  # a thinner map is hard to read, and a taller one does not fit a screen
_CHOSEN = "#d55e00"
_CURVE_TITLES = {
    "cost": "Cost: look for where it levels off",
    "pair_cost": "Pair cost, W_k: look for the elbow",
    "silhouette": "Silhouette: higher is better",
    "davies_bouldin": "Davies-Bouldin: lower is better",
}


def elbow(scene: Scene) -> Plot:
    result, charts = scene.result, []
    counts = np.array(result["curve"]["k"], float)
    across = number_axis("number of clusters, k", *padded(counts), least_step=1)
    bend = result["curve"]["k"].index(result["picks"]["elbow"])
    for name, title in _CURVE_TITLES.items():
        values = np.array(result["curve"][name], float)
        lowest = values[bend] if name == "pair_cost" else values.min()
        if name.endswith("cost") and values.min() > 0 and values.max() > 20 * lowest:
            up = power_axis("", values := np.log10(values))  # a linear axis would flatten the bend
        else:
            up = number_axis("", *padded(values))
        points = np.column_stack([counts, values])
        known = points[np.isfinite(values)]
        dots = Dots(known, [ACCENT] * len(known), 6 if len(known) <= 40 else 3)
        chart = Chart(across, up, title, lines=[Line(known, ACCENT)], dots=dots)
        chart.add_rule(result["k"], _CHOSEN, False, f"recommended: {result['k']}")
        for at, other in enumerate(others := result["alternatives"]):
            legend = None if at else f"worth a look: {', '.join(map(str, others))}"
            chart.add_rule(other, MUTED, True, legend)
        chart.tags = [Tag("elbow", points[bend])] if name == "pair_cost" else []
        charts.append(chart)
    return Plot("The scores of each number of clusters", charts)


def clusters(scene: Scene, view: View | None = None) -> Plot:
    view = view or scene.view
    assert view
    title = counted(scene.k, "cluster") + ", and noise in grey" * bool(scene.noise)
    chart = _histogram(scene, view) if view.points.shape[1] == 1 else _scatter(scene, view)
    omissions = [_sample_note(len(view.points), scene.population)]
    if scene.k > _MAX_NUMBERED:
        omissions.append("The clusters are too many to number.")
    return Plot(title, [chart], " ".join(filter(None, omissions)))


def _scatter(scene: Scene, view: View) -> Chart:
    order = np.argsort(scene.labels >= 0, kind="stable")  # noise is beneath the clusters
    diameter = float(np.clip(130 / len(order) ** 0.45, 3, 9))
    colours = [scene.colours[label] for label in scene.labels[order].tolist()]
    chart = _map_frame(view) if view.kind == "map" else Chart(_axis(view, 0), _axis(view, 1))
    chart.dots, chart.tags = (
        Dots(view.points[order], colours, diameter),
        _badges(scene, view.centers),
    )
    if scene.names and len(order) <= NAMED_ROWS:
        names = (plain(name, _TAG_LENGTH) for name in scene.names)
        chart.tags += map(Tag, names, view.points, strict=True)
    return chart


def _badges(scene: Scene, points: Floats) -> list[Tag]:
    """The largest clusters come first, so that theirs are the last to be crowded out."""
    largest = np.argsort(-scene.sizes, kind="stable").tolist() if scene.k <= _MAX_NUMBERED else []
    shown = (cluster for cluster in largest if np.isfinite(points[cluster]).all())
    return [Tag(str(cluster), points[cluster], scene.colours[cluster]) for cluster in shown]


def _axis(view: View, at: int) -> Axis:
    title, limits = column_title(view.titles[at]), padded(view.points[:, at])
    if view.kind != "columns":  # its numbers would mean nothing to a reader
        return Axis(title, *limits)
    return number_axis(title, *limits, write=dates_apart if at in view.dates else None)


def _map_frame(view: View) -> Chart:
    """An equirectangular map, on which a kilometre is as long east as north in the middle."""
    low, high = view.points.min(axis=0), view.points.max(axis=0)
    middle = (low + high) / 2
    lengths = np.array([max(np.cos(np.radians(middle[1])), 0.01), 1])  # of a degree
    width, height = np.maximum((high - low) * lengths * 1.08, 1e-4)
    aspect = float(np.clip(height / width, *_MAP_ASPECTS))
    reach = max(width, height / aspect) * np.array([1, aspect]) / lengths / 2
    east, north = (
        number_axis(column_title(title), at - half, at + half, write=partial(_degrees, signs))
        for title, at, half, signs in zip(view.titles, middle, reach, ("WE", "SN"), strict=True)
    )
    north = north._replace(ticks=[tick for tick in north.ticks if abs(tick[0]) <= 90])
    return Chart(east, north, aspect=aspect, is_to_scale=True)


def _degrees(signs: str, angles: Floats) -> list[str]:
    angles = np.round((angles + 180) % 360 - 180, 9)
    sides = ("" if angle in (0, -180) else signs[angle > 0] for angle in angles.tolist())
    texts = numbers_apart(np.abs(angles), 1)
    return [f"{text}°{side}" for text, side in zip(texts, sides, strict=True)]


def _histogram(scene: Scene, view: View) -> Chart:
    """Data of one column, stacked by cluster."""
    values, across, steps = view.points[:, 0], _axis(view, 0), []
    bins = int(np.clip(len(values) ** 0.5 * 2, 12, 120))  # twice the square-root rule
    start, width = values.min(), (across.high - across.low) / bins
    # Bars that held unequal counts of whole numbers would show peaks that the data lacks.
    if (values == np.rint(values)).all() and across.high - across.low > bins / 2:
        start, width = start - 0.5, np.ceil(width)
    slots = ((values - start) / width).astype(int)
    edges = (start + width * np.arange(slots.max() + 2)).clip(across.low, across.high)
    heights = np.zeros(len(edges) - 1)
    for label in np.unique(scene.labels):
        own = slots[scene.labels == label]
        first, stop = own.min(), own.max() + 1
        bottoms = heights[first:stop].copy()
        heights[first:stop] += np.bincount(own - first)
        tops = heights[first:stop].copy()
        steps.append(Steps(edges[first : stop + 1], tops, bottoms, scene.colours[label]))
    up = number_axis("rows", 0, 1.2 * heights.max(), least_step=1)
    tags = _badges(scene, np.column_stack([view.centers, np.full(scene.k, 0.94 * up.high)]))
    chart = Chart(across, up, aspect=0.45, steps=steps, tags=tags)
    for bound in scene.breaks[1:-1] if scene.breaks is not None and tags else ():
        chart.add_rule(bound, MUTED, is_dashed=True)
    return chart


def profile(scene: Scene) -> Plot:
    table = np.array([contrast.z_scores for contrast in scene.contrasts])
    shown = np.sort(np.argsort(-np.abs(table).max(axis=1), kind="stable")[:_MAX_PROFILE_ROWS])
    names = [
        column_title(column) + ("" if level is None else f" = {level}")
        for column, level, _ in (scene.contrasts[at] for at in shown)
    ]
    limit = float(np.clip(np.abs(table).max(), 0.5, 3))
    scale = number_axis("standard deviations from the average", -limit, limit)
    cells = Cells(table[shown], scale, LOW_TO_HIGH, shows_numbers=scene.k <= 12)
    chart = Chart(_cluster_axis(np.arange(scene.k)), named_axis(names), cells=cells)
    omissions = [_sample_note(len(scene.labels), scene.population)]
    if len(shown) < len(table):
        omissions.append(f"Of {len(table):,} columns and categories, these differ most.")
    title = "How each cluster differs from the average"
    return Plot(title, [chart], " ".join(filter(None, omissions)))


def silhouette(scene: Scene) -> Plot:
    assert scene.silhouettes
    scores, labels = scene.silhouettes
    mean, order = scores.mean(), np.lexsort((-scores, labels))[:: len(scores) // _MAX_BANDS + 1]
    up = number_axis("silhouette", min(scores.min(), 0) - 0.02, 1)
    chart = Chart(across := _cluster_axis(labels[order]), up, aspect=0.8)
    for start, stop in pairwise(_band_edges(labels[order])):
        edges, tops = np.arange(start, stop + 1) - 0.5, scores[order[start:stop]]
        colour = scene.colours[labels[order[start]]]
        chart.steps.append(Steps(edges, tops, np.zeros(len(tops)), colour))
    ends = np.array([[across.low, mean], [across.high, mean]])
    chart.lines.append(Line(ends, TEXT, True, f"average: {mean:.2f}"))
    omission = _sample_note(len(scores), int(scene.sizes.sum()))
    return Plot("How well each row fits its cluster", [chart], omission)


def proximity(scene: Scene) -> Plot:
    names, kind = scene.names, scene.options.get("output", "distance")
    if (matrix := scene.matrix) is None:
        assert scene.space
        rows = scene.members(HEAT_MAP_ROWS)
        matrix, names = scene.space.between(rows, rows).matrix(), names and [names[r] for r in rows]
        across, total = _cluster_axis(scene.labels[rows]), int(scene.sizes.sum())
        down = across._replace(low=across.high, high=across.low)
    else:
        across, total = Axis("rows, in order", -0.5, matrix.shape[1] - 0.5), scene.height
        down = Axis("", len(matrix) - 0.5, -0.5)
    if names and len(names) <= NAMED_ROWS:
        down = named_axis(names)
    known = matrix[np.isfinite(matrix)]
    low, high = known.min(initial=0), known.max(initial=0) or 1
    ramp = NEAR_TO_FAR[::-1] if kind == "similarity" else NEAR_TO_FAR
    chart = Chart(across, down, aspect=0.8, cells=Cells(matrix, number_axis(kind, low, high), ramp))
    return Plot("How alike the rows are", [chart], _sample_note(len(matrix), total))


def _sample_note(shown: int, total: int) -> str:
    return f"Drawn from a sample of {shown:,} of the {total:,} rows." if shown < total else ""


def _band_edges(ordered: Labels | Indices) -> Indices:
    """Where the runs of equal labels begin and end."""
    return np.hstack([0, np.flatnonzero(np.diff(ordered)) + 1, len(ordered)])


def _cluster_axis(ordered: Labels | Indices) -> Axis:
    """Numbers each run of equal labels, unless that is too near the number before."""
    ticks: list[tuple[float, str]] = []
    for start, stop in pairwise(_band_edges(ordered).tolist()):
        middle, text = (start + stop - 1) / 2, str(ordered[start])
        room = len(ordered) / _BAND_TICKS * (len(text) + 1) / 3
        if not ticks or middle - ticks[-1][0] >= room:
            ticks.append((middle, text))
    return Axis("cluster", -0.5, len(ordered) - 0.5, ticks)
