"""Rendering a plot as an SVG or PNG file."""

import io
import textwrap
import threading
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import StepPatch

from kentron.report import plots
from kentron.report.chart import Cells, Chart, Plot
from kentron.report.colours import MUTED, TEXT, ink_on
from kentron.report.dendrogram import dendrogram
from kentron.report.notation import isolated, plain
from kentron.report.placement import place_tags
from kentron.report.scene import Scene
from kentron.schemas.plots import PlotName

_PLOTS: dict[PlotName, Callable[[Scene], Plot]] = {
    "elbow": plots.elbow,
    "clusters": plots.clusters,
    "profile": plots.profile,
    "silhouette": plots.silhouette,
    "dendrogram": dendrogram,
    "proximity": plots.proximity,
}
_STYLE = {
    "text.parse_math": False,  # a column may be called "$ per $100"
    "svg.fonttype": "none",  # keeps text as text, not outlines
    "svg.hashsalt": "kentron",  # makes element ids repeatable
    "font.size": 9,
    "text.color": TEXT,
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "legend.frameon": False,
}
_WIDTH, _MARGINS, _LINE = 8, 1.2, 0.16  # in inches: the figure, all around a chart, a line of text
_TAG_POINTS = 9
_NAME_LINE, _TITLE_LINE = 36, 56  # characters on a line of a band's name, and of an axis's title
_VECTOR_DOTS = 1000  # more are embedded as pixels, which keeps an SVG small
# Text inside the axes cannot widen the margins, so the layout is told not to measure it.
_INSIDE: dict[str, Any] = {"va": "center", "in_layout": False}
_SIDES = {0: "left", 0.5: "center", 1: "right"}
_style_lock = threading.Lock()  # matplotlib's style is global, and several threads may draw


def draw(scene: Scene, name: PlotName, format: str) -> bytes:
    plot = _PLOTS[name](scene)
    with _style_lock, rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph|constrained_layout")
        file, metadata = io.BytesIO(), {"Date": None} if format == "svg" else None
        _figure(plot).savefig(file, format=format, metadata=metadata)
    return file.getvalue()


def _figure(plot: Plot) -> Figure:
    first, side = plot.charts[0], 1 if len(plot.charts) == 1 else 2
    height = (_WIDTH - _MARGINS) * first.aspect
    if first.y.is_named:
        lines = max(_wrapped(name, _NAME_LINE).count("\n") + 1 for _, name in first.y.ticks)
        height = max(2, len(first.y.ticks) * (lines + 0.3) * _LINE)
    figure = Figure(figsize=(_WIDTH, height + _MARGINS), dpi=130, layout="constrained")
    figure.suptitle(plot.title, x=0.01, ha="left", fontsize=12)
    if plot.omission:
        figure.supxlabel(plot.omission, x=0.01, ha="left", fontsize=8, color=MUTED)
    panels = figure.subplots(side, side, squeeze=False).ravel()
    for axes, chart in zip(panels, plot.charts, strict=True):
        _draw_marks(axes, chart)
        _draw_frame(axes, chart)
    if any(line.legend for line in first.lines):
        panels[0].legend(loc="upper right")
    for axes, chart in zip(panels, plot.charts, strict=True):
        _draw_tags(axes, chart, (_WIDTH - _MARGINS) / side * 72 / _TAG_POINTS)
    return figure


def _draw_frame(axes: Axes, chart: Chart) -> None:
    for drawn, axis in ((axes.xaxis, chart.x), (axes.yaxis, chart.y)):
        names = [_wrapped(name, _NAME_LINE) for _, name in axis.ticks]
        drawn.set_ticks([place for place, _ in axis.ticks], names)
        drawn.set_label_text(_wrapped(axis.title, _TITLE_LINE))
    axes.set(title=chart.title, xlim=(chart.x.low, chart.x.high), ylim=(chart.y.low, chart.y.high))
    if chart.is_to_scale:
        axes.set_box_aspect(chart.aspect)


def _draw_marks(axes: Axes, chart: Chart) -> None:
    if chart.cells:
        _draw_cells(axes, chart.cells)
    for edges, tops, bottoms, colour in chart.steps:
        # `Axes.stairs` would walk the outline in Python, to find limits that are already known.
        patch = StepPatch(tops, edges, baseline=bottoms, color=colour, linewidth=0)  # type: ignore[arg-type]
        axes.add_artist(patch)
    for points, colour, is_dashed, legend in chart.lines:
        axes.plot(*points.T, "--" if is_dashed else "-", color=colour, linewidth=1.2, label=legend)
    if chart.dots and len(chart.dots.points):
        (x, y), colours, diameter = chart.dots.points.T, chart.dots.colours, chart.dots.diameter
        area, is_large = (0.7 * diameter) ** 2, len(x) > _VECTOR_DOTS
        axes.scatter(x, y, area, colours, alpha=0.8, linewidths=0, rasterized=is_large)


def _draw_cells(axes: Axes, cells: Cells) -> None:
    ramp, scale = LinearSegmentedColormap.from_list("", cells.ramp), cells.scale
    image = axes.imshow(
        cells.values, ramp, vmin=scale.low, vmax=scale.high, aspect="auto", interpolation="nearest"
    )
    axes.figure.colorbar(image, label=scale.title)
    for (row, column), value in np.ndenumerate(cells.values) if cells.shows_numbers else ():
        axes.text(column, row, f"{value:+.1f}", ha="center", **_INSIDE)


def _draw_tags(axes: Axes, chart: Chart, ems: float) -> None:
    style: dict[str, Any] = _INSIDE | {"transform": axes.transAxes, "fontsize": _TAG_POINTS}
    for tag, anchor, place, alignment, needs_leader in place_tags(chart, ems, ems * chart.aspect):
        across, up = [anchor[0], place[0]], [1 - anchor[1], 1 - place[1]]
        if needs_leader:
            axes.plot(across, up, color=MUTED, linewidth=0.5, transform=axes.transAxes)
        box = {"boxstyle": "circle,pad=0.25", "fc": tag.colour, "ec": "white", "linewidth": 1.5}
        badge: dict[str, Any] = {"bbox": box, "color": ink_on(tag.colour)} if tag.colour else {}
        axes.text(across[1], up[1], isolated(tag.text), ha=_SIDES[alignment], **style, **badge)


def _wrapped(name: str, width: int) -> str:
    return "\n".join(map(isolated, textwrap.wrap(plain(name, 4 * width), width)))
