"""Moves a chart's tags just far enough that none overlaps another or leaves the frame."""

from typing import NamedTuple
from unicodedata import east_asian_width

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.report.chart import Chart, Tag

_CHARACTER = 0.66  # in ems: the width of a digit in the widest of the common system fonts
_BADGE_HEIGHT, _NAME_HEIGHT = 1.8, 1.25  # in ems, with a little room to spare
_DIRECTIONS = np.array([[1, 0], [-1, 0], [0, -1], [0, 1], [1, -1], [-1, -1], [1, 1], [-1, 1]])
_DOT_RADIUS = 0.3  # in ems
_MOVES = 0.4, 1.2, 2.2  # in ems, from the point to the tag's edge; from farther it would mislead


class Placed(NamedTuple):
    tag: Tag
    anchor: Floats  # these two are shares of the frame, from its left and its top
    place: Floats
    alignment: float  # the share of the tag's width that is left of its place
    needs_leader: bool


def place_tags(chart: Chart, width: float, height: float) -> list[Placed]:
    """The frame is measured in ems of the tags' text. A tag that finds no room is left out."""
    frame, placed = np.array([width, height]), []
    # A name must not hide another's point, so the named points count as small boxes.
    named = np.array([tag.point for tag in chart.tags if not tag.colour]).reshape(-1, 2)
    middles, halves = chart.shares(named) * frame, np.full(named.shape, _DOT_RADIUS)
    for tag in chart.tags:
        anchor, half = chart.shares(tag.point[None])[0] * frame, _size(tag) / 2
        options = np.vstack([anchor + _DIRECTIONS * (half + move) for move in _MOVES])
        if tag.colour:  # a badge belongs on its point, and a name beside it
            options = np.vstack([anchor.clip(half, frame - half), options])
        is_inside = ((options >= half) & (options <= frame - half)).all(axis=1)
        overlaps = (np.abs(options[:, None] - middles) < half + halves).all(axis=2)
        for at in np.flatnonzero(is_inside & ~overlaps.any(axis=1))[:1]:
            needs_leader = bool(at > 0 if tag.colour else at >= len(_DIRECTIONS))
            # A name's width is only estimated, so it is held by the end nearest to its point.
            side = 0 if tag.colour else int(_DIRECTIONS[at % len(_DIRECTIONS), 0])
            place = (options[at] - [side * half[0], 0]) / frame
            placed.append(Placed(tag, anchor / frame, place, (1 - side) / 2, needs_leader))
            middles, halves = np.vstack([middles, options[at]]), np.vstack([halves, half])
    return placed


def _size(tag: Tag) -> Floats:
    width = sum(
        1.05 if east_asian_width(each) in "WF" or each in "MWmw@…" else _CHARACTER
        for each in tag.text
    )
    if tag.colour:
        return np.array([max(width + 0.9, _BADGE_HEIGHT), _BADGE_HEIGHT])
    return np.array([width + 0.2, _NAME_HEIGHT])
