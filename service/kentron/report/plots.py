"""Every plot except the dendrogram. Each function draws a scene on an empty figure."""

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import StepPatch
from matplotlib.ticker import MaxNLocator

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.silhouette import silhouettes
from kentron.errors import counted, printable
from kentron.report.scene import NOISE_COLOUR, PALETTE, Scene

HEAT_MAP_ROWS = 400  # leaves each row of the heat map about two pixels
_MAX_NUMBERED = 120  # clusters; more badges would hide the points
_MAX_NAMED = 50  # rows; more captions would overlap
_MAX_PROFILE_COLUMNS = 24  # at 0.3 inches each, the plot still fits on a page
_MAX_BANDS = 1000  # clusters; the plot is only about this many pixels wide
_BADGE = {"boxstyle": "circle,pad=0.25", "facecolor": "white", "alpha": 0.85}
# Text inside the axes cannot widen the margins, so the layout is told not to measure it.
_INSIDE: dict[str, Any] = {"ha": "center", "va": "center", "in_layout": False}
_CURVE_TITLES = {
    "cost": "Cost J",
    "pair_cost": "Within-cluster pair sum W",
    "silhouette": "Silhouette (higher is better)",
    "davies_bouldin": "Davies-Bouldin (lower is better)",
}


def truncate(name: str, length: int = 32) -> str:
    return printable(name if len(name) <= length else f"{name[: length - 1]}…")


def _column_caption(name: str, length: int = 32) -> str:
    return truncate(f"column {name}" if name.isdecimal() and len(name) < 4 else name, length)


def elbow(figure: Figure, scene: Scene) -> None:
    curve, chosen = scene.result["curve"], scene.result["k"]
    panels = figure.subplots(2, 2, sharex=True).ravel()
    for axes, (name, title) in zip(panels, _CURVE_TITLES.items(), strict=True):
        values = np.array(curve[name], float)
        axes.plot(curve["k"], values, "o-", color=PALETTE[0], markersize=3)
        axes.axvline(chosen, color=PALETTE[5], label=f"recommended: {chosen}")
        for other in scene.result["alternatives"]:
            axes.axvline(other, color=PALETTE[7], linestyle=":", label=f"alternative: {other}")
        lowest = values.min()
        if name == "pair_cost":
            lowest = values[curve["k"].index(bend := scene.result["picks"]["elbow"])]
            axes.annotate("elbow", (bend, lowest), (5, 5), textcoords="offset points")
        if name.endswith("cost") and values.min() > 0 and values.max() > 20 * lowest:
            axes.set_yscale("log")  # a linear axis would flatten the bend
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter("")
        axes.set_title(title)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    panels[0].legend()
    figure.supxlabel("k")


def clusters(figure: Figure, scene: Scene) -> None:
    axes, view = figure.subplots(), scene.view
    shown, noise = len(view) + len(scene.noise), ", and noise in grey" * bool(len(scene.noise))
    axes.set_title(f"{counted(scene.k, 'cluster')}{noise}{scene.sample_note(shown)}")
    axes.set_xlabel(_column_caption(scene.axes[0], 70))
    if view.shape[1] == 1:
        _histogram(axes, scene)
        return
    axes.set_ylabel(_column_caption(scene.axes[1], 70))
    size = float(np.clip(6000 / shown, 3, 36))  # in points²: markers shrink as rows are added
    view = np.vstack([scene.noise, view])  # noise is drawn first, so that it hides no cluster
    labels = np.r_[np.full(len(scene.noise), -1), scene.labels]
    colours = to_rgba_array([*scene.colours, NOISE_COLOUR], alpha=0.8)[labels]
    axes.scatter(view[:, 0], view[:, 1], size, colours, linewidths=0, rasterized=shown > 1000)
    if (names := [*(scene.noise_names or ()), *(scene.names or ())]) and shown <= _MAX_NAMED:
        for name, (x, y) in zip(names, view, strict=True):
            caption = truncate(name, 20)
            axes.annotate(caption, (x, y), (4, 3), textcoords="offset points", fontsize=7)
    if scene.k <= _MAX_NUMBERED:
        font_size = 9 if scene.k <= 20 else 6
        for cluster, (x, y) in enumerate(scene.centers):
            badge = _BADGE | {"edgecolor": scene.colours[cluster]}
            axes.annotate(str(cluster), (x, y), bbox=badge, fontsize=font_size, **_INSIDE)


def _histogram(axes: Axes, scene: Scene) -> None:
    """Draw data of one column as a histogram, stacked by cluster."""
    values = np.r_[scene.view[:, 0], scene.noise[:, 0]]
    labels, colours = np.r_[scene.labels, np.full(len(scene.noise), -1)], scene.colours
    is_constant = np.ptp(values) <= 1e-13 * np.abs(values).max()  # up to rounding error
    pad = 0.5 * max(abs(values[0]), 1) if is_constant else 0
    bins = int(np.clip(len(values) ** 0.5 * 2, 12, 120))  # twice the square-root rule
    edges, baseline = np.linspace(values.min() - pad, values.max() + pad, bins), np.zeros(bins - 1)
    for cluster in np.unique(labels)[:_MAX_BANDS]:
        counts = np.histogram(values[labels == cluster], edges)[0] + baseline
        _add_steps(axes, counts, edges, baseline, NOISE_COLOUR if cluster < 0 else colours[cluster])
        baseline = counts
    axes.update_datalim([(edges[0], 0), (edges[-1], baseline.max())])
    axes.autoscale_view()
    if scene.breaks is not None:
        for bound in scene.breaks[1:-1][:_MAX_NUMBERED]:
            axes.axvline(bound, color="black", linewidth=0.6, linestyle="--")
    axes.set(ylabel="rows", ylim=(0, None))


def _add_steps(axes: Axes, tops: Floats, edges: Floats, baseline: Any, colour: str) -> None:
    # `Axes.stairs` would walk the outline in Python, to find limits that the callers already know.
    axes.add_artist(StepPatch(tops, edges, baseline=baseline, color=colour, linewidth=0))


def profile(figure: Figure, scene: Scene) -> None:
    ranked = sorted(scene.z_scores, key=lambda name: -np.abs(scene.z_scores[name]).max())
    names = [name for name in scene.z_scores if name in ranked[:_MAX_PROFILE_COLUMNS]]
    table = np.array([scene.z_scores[name] for name in names])
    figure.set_figheight(max(2.2, 1.2 + 0.3 * len(names)))
    axes, limit = figure.subplots(), float(np.clip(np.abs(table).max(), 0.5, 3))
    image = axes.imshow(table, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    figure.colorbar(image, label="standard deviations")
    axes.set_yticks(range(len(names)), map(_column_caption, names))
    if scene.k <= 12:  # the cells are then wide enough to hold their numbers
        axes.set_xticks(range(scene.k))
        for (row, cluster), score in np.ndenumerate(table):
            colour = "white" if abs(score) > 0.6 * limit else "black"
            axes.text(cluster, row, f"{score:+.1f}", color=colour, **_INSIDE)
    axes.set_xlabel("cluster")
    axes.set_title("How each cluster differs from the average")


def silhouette(figure: Figure, scene: Scene) -> None:
    assert scene.space
    axes, scores = figure.subplots(), np.nan_to_num(silhouettes(scene.space, [scene.labels])[0])
    order = np.lexsort((-scores, scene.labels))
    edges, middles = _bands(scene.labels[order])
    for start, stop in pairwise(edges[:_MAX_BANDS]):
        colour = scene.colours[scene.labels[order[start]]]
        _add_steps(axes, scores[order[start:stop]], np.arange(start, stop + 1.0), 0, colour)
    axes.axhline(scores.mean(), color="black", linestyle="--", linewidth=0.8)
    _label_bands(axes.xaxis, middles, np.unique(scene.labels))
    axes.set(xlabel="cluster", xlim=(0, len(scores)))
    axes.set(ylabel="silhouette", ylim=(min(scores.min(), 0) - 0.02, 1))
    note = scene.sample_note(len(scores))
    axes.set_title(f"How well each row fits its cluster: mean {scores.mean():.2f}{note}")


def proximity(figure: Figure, scene: Scene) -> None:
    figure.set_figheight(6.5)
    axes, names, matrix = figure.subplots(), scene.names, scene.matrix
    if matrix is None:
        assert scene.space
        order = np.lexsort((scene.view[:, 0], scene.labels))[
            :: len(scene.labels) // HEAT_MAP_ROWS + 1
        ]
        matrix = scene.space.between(order, order).matrix()
        names = names and [names[row] for row in order]
        edges, middles = _bands(scene.labels[order])
        for edge in edges[1:-1] if scene.k <= 20 else ():
            axes.axhline(edge - 0.5, color="white", linewidth=0.6)
            axes.axvline(edge - 0.5, color="white", linewidth=0.6)
        for axis in (axes.xaxis, axes.yaxis):
            _label_bands(axis, middles - 0.5, np.unique(scene.labels[order]))
        axes.set_xlabel("cluster")
    kind = scene.options.get("output", "distance")
    image = axes.imshow(matrix, cmap="cividis", aspect="auto", interpolation="nearest")
    figure.colorbar(image, label=kind)
    if names and len(names) <= _MAX_NAMED:
        axes.set_yticks(range(len(names)), map(truncate, names), fontsize=7)
    grouping = ", by cluster" if scene.k else ""
    axes.set_title(f"{kind.capitalize()} between rows{grouping}{scene.sample_note(len(matrix))}")


def _bands(ordered: Labels) -> tuple[Indices, Floats]:
    """The edges and the midpoints of the runs of equal labels."""
    edges = np.r_[0, np.flatnonzero(np.diff(ordered)) + 1, len(ordered)]
    return edges, (edges[:-1] + edges[1:]) / 2


def _label_bands(axis: Axis, middles: Floats, numbers: Labels) -> None:
    step = len(middles) // 26 + 1  # about 26 numbers fit along an axis
    axis.set_ticks(middles[::step], [str(number) for number in numbers[::step]])
