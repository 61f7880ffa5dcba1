"""Distances on the Earth, taken as a sphere, in kilometres."""

import math

import numpy as np

from kentron.algorithms.arrays import Floats

EARTH_RADIUS = 6371.0088  # the mean radius


def to_arcs(chords: Floats) -> Floats:
    """Turn chords, in place, into great-circle distances. Infinity and NaN stay as they are."""
    is_finite = np.isfinite(chords)
    sines = np.minimum(chords / (2 * EARTH_RADIUS), 1)
    np.multiply(np.arcsin(sines, out=sines), 2 * EARTH_RADIUS, out=chords, where=is_finite)
    return chords


def chord_of(arc: float) -> float:
    """Return a length that the chord of a pair is within if their arc is within `arc`."""
    half_angle = arc / (2 * EARTH_RADIUS)
    return 2 * EARTH_RADIUS * math.sin(half_angle) if half_angle < math.pi / 2 else arc
