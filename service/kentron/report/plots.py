"""The plots, but for the dendrogram."""

from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.silhouette import silhouettes
from kentron.errors import printable
from kentron.report.scene import PALETTE, Scene

MOST_NUMBERED = 120
MOST_NAMED = 50
HEAT_ROWS = 400
_MOST_TRAITS = 24
_SCORES = {
    "silhouette": "Silhouette (higher is better)",
    "davies_bouldin": "Davies-Bouldin (lower is better)",
}


def shortened(name: str, most: int = 32) -> str:
    name = printable(f"column {name}" if name.isdecimal() and len(name) < 4 else name)
    return name if len(name) <= most else f"{name[: most - 1]}…"


def elbow(figure: Figure, scene: Scene) -> None:
    curve, chosen = scene.result["curve"], scene.result["k"]
    panels = figure.subplots(2, 2, sharex=True).ravel()
    for axes, (name, title) in zip(
        panels,
        {"cost": "Cost J", "pair_cost": "Within-cluster pair sum W", **_SCORES}.items(),
        strict=True,
    ):
        values = np.array(curve[name], float)
        axes.plot(curve["k"], values, "o-", color=PALETTE[0], markersize=3)
        axes.axvline(chosen, color=PALETTE[5], label=f"recommended: {chosen}")
        for other in scene.result["alternatives"]:
            axes.axvline(other, color=PALETTE[7], linestyle=":", label=f"alternative: {other}")
        if name.endswith("cost") and values.min() > 0 and values.max() > 20 * values.min():
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter("")
        axes.set_title(title)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    panels[0].legend()
    figure.supxlabel("k")


def clusters(figure: Figure, scene: Scene) -> None:
    axes, view = figure.subplots(), scene.view
    axes.set_title(f"{scene.k} cluster{'s' * (scene.k > 1)}{scene.sample_note(len(view))}")
    axes.set_xlabel(shortened(scene.axes[0], 70))
    if view.shape[1] == 1:
        _histogram(axes, scene)
        return
    axes.set_ylabel(shortened(scene.axes[1], 70))
    size = float(np.clip(6000 / len(view), 3, 36))
    axes.scatter(
        view[:, 0],
        view[:, 1],
        c=[scene.colours[label] for label in scene.labels],
        s=size,
        linewidths=0,
        alpha=0.8,
        rasterized=len(view) > 1000,
    )
    if scene.names and len(view) <= MOST_NAMED:
        for name, place in zip(scene.names, view, strict=True):
            axes.annotate(
                shortened(name, 20),
                tuple(place),
                xytext=(4, 3),
                textcoords="offset points",
                fontsize=7,
            )
    for cluster, place in enumerate(scene.centers if scene.k <= MOST_NUMBERED else ()):
        badge = {
            "boxstyle": "circle,pad=0.25",
            "facecolor": "white",
            "edgecolor": scene.colours[cluster],
            "alpha": 0.85,
        }
        axes.annotate(
            str(cluster),
            tuple(place),
            ha="center",
            va="center",
            bbox=badge,
            fontsize=9 if scene.k <= 20 else 6,
        )


def _histogram(axes: Axes, scene: Scene) -> None:
    values = scene.view[:, 0]
    pad = 0.5 * max(abs(values[0]), 1) if np.ptp(values) <= 1e-13 * np.abs(values).max() else 0
    edges, floor = (
        np.linspace(
            values.min() - pad, values.max() + pad, int(np.clip(len(values) ** 0.5 * 2, 12, 120))
        ),
        0.0,
    )
    for cluster in np.unique(scene.labels)[:1000]:
        counts = np.histogram(values[scene.labels == cluster], edges)[0] + floor
        axes.stairs(
            counts, edges, baseline=floor, fill=True, color=scene.colours[cluster], linewidth=0
        )
        floor = counts
    for place in () if scene.breaks is None else scene.breaks[1:-1][:MOST_NUMBERED]:
        axes.axvline(place, color="black", linewidth=0.6, linestyle="--")
    axes.set_ylabel("rows")


def profile(figure: Figure, scene: Scene) -> None:
    names = sorted(scene.traits, key=lambda name: -np.abs(scene.traits[name]).max())[:_MOST_TRAITS]
    names = [name for name in scene.traits if name in names]
    table = np.array([scene.traits[name] for name in names])
    figure.set_figheight(max(2.2, 1.2 + 0.3 * len(names)))
    axes, limit = figure.subplots(), float(np.clip(np.abs(table).max(), 0.5, 3))
    figure.colorbar(
        axes.imshow(table, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto"),
        label="standard deviations",
    )
    axes.set_yticks(range(len(names)), map(shortened, names))
    if scene.k <= 12:
        axes.set_xticks(range(scene.k))
        for (row, cluster), score in np.ndenumerate(table):
            axes.text(
                cluster,
                row,
                f"{score:+.1f}",
                ha="center",
                va="center",
                color="white" if abs(score) > 0.6 * limit else "black",
            )
    axes.set_xlabel("cluster")
    axes.set_title("How each cluster differs from the average")


def silhouette(figure: Figure, scene: Scene) -> None:
    assert scene.space
    axes, scores = figure.subplots(), np.nan_to_num(silhouettes(scene.space, [scene.labels])[0])
    order = np.lexsort((-scores, scene.labels))
    starts, middles = _bands(scene.labels[order])
    for start, stop in pairwise(starts[:1000]):
        colour = scene.colours[scene.labels[order[start]]]
        axes.stairs(
            scores[order[start:stop]],
            np.arange(start, stop + 1),
            fill=True,
            color=colour,
            linewidth=0,
        )
    axes.axhline(scores.mean(), color="black", linestyle="--", linewidth=0.8)
    _number_bands(axes.xaxis, middles, np.unique(scene.labels))
    axes.set(
        xlabel="cluster",
        ylabel="silhouette",
        ylim=(min(scores.min(), 0) - 0.02, 1),
        xlim=(0, len(scores)),
    )
    axes.set_title(
        "How well each row fits its cluster: mean "
        f"{scores.mean():.2f}{scene.sample_note(len(scores))}"
    )


def proximity(figure: Figure, scene: Scene) -> None:
    figure.set_figheight(6.5)
    axes, names, matrix = figure.subplots(), scene.names, scene.matrix
    if matrix is None:
        assert scene.space
        order = np.lexsort((scene.view[:, 0], scene.labels))[:: len(scene.labels) // HEAT_ROWS + 1]
        matrix, names = (
            scene.space.between(order, order).matrix(),
            names and [names[row] for row in order],
        )
        starts, middles = _bands(scene.labels[order])
        for edge in starts[1:-1] if scene.k <= 20 else ():
            axes.axhline(edge - 0.5, color="white", linewidth=0.6)
            axes.axvline(edge - 0.5, color="white", linewidth=0.6)
        for axis in (axes.xaxis, axes.yaxis):
            _number_bands(axis, middles - 0.5, np.unique(scene.labels[order]))
        axes.set_xlabel("cluster")
    kind = scene.options.get("output", "distance")
    figure.colorbar(
        axes.imshow(matrix, cmap="cividis", aspect="auto", interpolation="nearest"), label=kind
    )
    if names and len(names) <= MOST_NAMED:
        axes.set_yticks(range(len(names)), map(shortened, names), fontsize=7)
    axes.set_title(
        f"{kind.capitalize()} between "
        f"rows{', by cluster' if scene.k else ''}{scene.sample_note(len(matrix))}"
    )


def _bands(ordered: Labels) -> tuple[Indices, Floats]:
    starts = np.r_[0, np.flatnonzero(np.diff(ordered)) + 1, len(ordered)]
    return starts, (starts[:-1] + starts[1:]) / 2


def _number_bands(axis: Axis, middles: Floats, numbers: Labels) -> None:
    step = len(middles) // 26 + 1
    axis.set_ticks(middles[::step], [str(number) for number in numbers[::step]])
