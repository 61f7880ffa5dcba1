"""The geometry of a chart in the page: marks as SVG paths, and positions for text in HTML.

The text is then as large on a phone as on a desk, wraps, and has the right direction.
"""

import base64
import io
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from PIL import Image

from kentron.algorithms.arrays import Floats
from kentron.report.chart import Cells, Chart, Steps
from kentron.report.colours import shades
from kentron.report.placement import Placed, place_tags

_UNITS = 1000  # along each side of the SVG, which is stretched over the frame
_PHONE_ASPECT = 0.9  # the least, since a flatter chart would be a sliver there
_SHADES = 128  # more cannot be told apart, and would make the image larger


class Layout(NamedTuple):
    """The tags as they are placed in a wide frame or a narrow one."""

    name: str
    ems: float  # the frame's width, of which the style sheet makes the font size a share
    aspect: float
    tags: list[Placed]


def layouts(chart: Chart, is_half: bool) -> list[Layout]:
    tall = chart.aspect if chart.is_to_scale else max(chart.aspect, _PHONE_ASPECT)
    frames = ("wide", 30 if is_half else 58, chart.aspect), ("narrow", 26, tall)
    return [
        Layout(name, ems, aspect, place_tags(chart, ems, ems * aspect))
        for name, ems, aspect in frames
    ]


def line_path(chart: Chart, points: Floats) -> str:
    return "M" + " ".join(_coordinates(chart, points)) if len(points) else ""


def steps_path(chart: Chart, steps: Steps) -> str:
    across = np.repeat(steps.edges, 2)[1:-1]
    top, bottom = (np.c_[across, np.repeat(each, 2)] for each in (steps.tops, steps.bottoms))
    return line_path(
        chart, np.vstack([top, bottom[::-1] if steps.bottoms.any() else bottom[[-1, 0]]])
    )


def dot_paths(chart: Chart) -> dict[str, str]:
    """One path for each colour, in order of appearance. A dot is a stroke with round ends."""
    assert chart.dots
    strokes = defaultdict(list)
    for place, colour in zip(
        _coordinates(chart, chart.dots.points), chart.dots.colours, strict=True
    ):
        strokes[colour].append(f"M{place}h.1")
    return {colour: "".join(own) for colour, own in strokes.items()}


def cells_image(cells: Cells) -> str:
    """A data URL, with one pixel for each cell. An unknown value is transparent."""
    levels = np.rint(cells.scale.shares(cells.values).clip(0, 1) * (_SHADES - 1))
    image = Image.fromarray(np.nan_to_num(levels, nan=_SHADES).astype(np.uint8))
    image.putpalette(shades(cells.ramp, np.arange(_SHADES + 1) / (_SHADES - 1)).tobytes())
    image.save(file := io.BytesIO(), "png", transparency=_SHADES)
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def _coordinates(chart: Chart, points: Floats) -> list[str]:
    return [f"{x},{y}" for x, y in np.rint(chart.shares(points) * _UNITS).astype(int).tolist()]
