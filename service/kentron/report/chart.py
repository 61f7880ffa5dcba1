"""What a plot shows, as data. `drawing` makes an image of it, and `inline` a part of the page."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.report.notation import numbers_apart

_MARGIN = 0.04  # of the range, on each side, so that no dot is cut by the frame
_TICK_CHARACTERS = 34  # in all the labels of an axis, which then fit a phone

type Writer = Callable[[Floats], list[str]]


class Axis(NamedTuple):
    title: str
    low: float  # at the left or the bottom
    high: float
    ticks: Sequence[tuple[float, str]] = ()
    is_named: bool = False  # each tick names one of a row of equal bands

    def shares(self, values: Floats) -> Floats:
        return (values - self.low) / (self.high - self.low)


class Dots(NamedTuple):
    points: Floats  # (n, 2)
    colours: list[str]  # (n,)
    diameter: float  # in pixels


class Line(NamedTuple):
    points: Floats  # (n, 2)
    colour: str
    is_dashed: bool = False
    legend: str | None = None


class Steps(NamedTuple):
    """Bars that touch."""

    edges: Floats  # (n + 1,)
    tops: Floats  # (n,)
    bottoms: Floats  # (n,)
    colour: str


class Tag(NamedTuple):
    """A text at a point, which gives way to earlier tags. With a colour it is a badge."""

    text: str
    point: Floats  # (2,)
    colour: str | None = None


class Cells(NamedTuple):
    """A heat map that fills the chart, with its first row at the top."""

    values: Floats
    scale: Axis
    ramp: Sequence[str]
    shows_numbers: bool = False  # only in an image, since the page has a table instead


@dataclass
class Chart:
    x: Axis
    y: Axis
    title: str = ""
    aspect: float = 0.62  # height over width
    is_to_scale: bool = False  # the aspect must then be kept
    cells: Cells | None = None
    steps: list[Steps] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    dots: Dots | None = None
    tags: list[Tag] = field(default_factory=list)

    def shares(self, points: Floats) -> Floats:
        """From the left and from the top, each from 0 to 1."""
        return np.column_stack([self.x.shares(points[:, 0]), 1 - self.y.shares(points[:, 1])])

    def add_rule(self, x: float, colour: str, is_dashed: bool, legend: str | None = None) -> None:
        ends = np.array([[x, self.y.low], [x, self.y.high]])
        self.lines.append(Line(ends, colour, is_dashed, legend))


class Plot(NamedTuple):
    title: str
    charts: list[Chart]
    omission: str = ""  # a sentence on what is not shown


def padded(values: Floats) -> tuple[float, float]:
    """A range that holds the known values, and has a length even if they are all equal."""
    known = values[np.isfinite(values)]
    low, high = (float(known.min()), float(known.max())) if len(known) else (0, 1)
    is_constant = high - low <= 1e-13 * abs(high)  # up to rounding error
    margin = (abs(high) or 1) / 2 if is_constant else _MARGIN * (high - low)
    return low - margin, high + margin


def number_axis(
    title: str, low: float, high: float, least_step: float = 0, write: Writer | None = None
) -> Axis:
    """Ticks go at the multiples of the smallest round step at which their labels fit."""
    unit = 10.0 ** math.floor(math.log10(max((high - low) / 8, least_step)))
    for step in (unit * factor for factor in (1, 2, 5, 10, 20, 50, 100)):
        places = np.arange(math.ceil(low / step), math.floor(high / step) + 1) * step
        if len(places) <= 8:
            labels = write(places.astype(np.float64)) if write else numbers_apart(places, 1)
            if len(labels) <= 2 or len(labels) * max(map(len, labels)) <= _TICK_CHARACTERS:
                break
    return Axis(title, low, high, list(zip(places.tolist(), labels, strict=True)))


def power_axis(title: str, logarithms: Floats) -> Axis:
    """For values that are plotted as their logarithms to base 10."""
    low, high = math.floor(logarithms.min()), math.ceil(logarithms.max())
    powers = range(low, high + 1, (high - low) // 7 + 1)
    ticks = [(power, f"{10.0**power:,.12g}") for power in powers]
    return Axis(title, *padded(np.array([low, high])), ticks)


def named_axis(names: Sequence[str]) -> Axis:
    """A vertical axis with the first name at the top, at 0."""
    return Axis("", len(names) - 0.5, -0.5, list(enumerate(names)), is_named=True)
