"""A colour of its own for each cluster, and the ramps that shade numbers."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.arrays import Floats

TEXT, MUTED, ACCENT = "#1c2430", "#566272", "#0b63b0"
NOISE = "#b4b9c0"
NEAR_TO_FAR = ("#08213d", ACCENT, "#62a3d9", "#b4d3ee", "#f7fafd")
LOW_TO_HIGH = ("#6aa9de", "#ffffff", "#f09c55")  # pale enough for dark text on every shade

# Okabe and Ito's colours stay distinguishable under the common kinds of colour blindness. Their
# yellow is left out, since small dots of it vanish on white.
_FIRST = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
_LIGHTNESS = 0.42, 0.82  # in Oklab: darker hues look alike, and lighter ones fade into the page
_CHROMA = 0.08, 0.17  # a duller colour would be taken for noise, and a brighter one glares
# Oklab (Ottosson 2020): from linear RGB to cone responses, and from their cube roots to L, a, b.
_TO_CONES = np.array([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.63]])
_TO_LAB = np.array([[0.2105, 0.7936, -0.0041], [1.978, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]])


def palette(count: int) -> list[str]:
    """Each further colour is the one least like all before it (Glasbey et al. 2007).

    A cluster's colour depends only on its number. Colours repeat after about 1,500.
    """
    chosen = list(_FIRST[:count])
    if count == len(chosen):
        return chosen
    candidates = np.indices((16, 16, 16)).reshape(3, -1).T * 16 + 8
    lab = _oklab(candidates)
    is_fit = (lab[:, 0] > _LIGHTNESS[0]) & (lab[:, 0] < _LIGHTNESS[1])
    is_fit &= (_CHROMA[0] < (chroma := np.hypot(lab[:, 1], lab[:, 2]))) & (chroma < _CHROMA[1])
    candidates, lab = candidates[is_fit], lab[is_fit]
    gaps = np.linalg.norm(lab[:, None] - _oklab(_channels([*chosen, NOISE])), axis=2).min(axis=1)
    while len(chosen) < count and gaps.any():
        chosen.append(hex_colour(candidates[farthest := gaps.argmax()]))
        gaps = np.minimum(gaps, np.linalg.norm(lab - lab[farthest], axis=1))
    return [chosen[cluster % len(chosen)] for cluster in range(count)]


@cache
def ink_on(colour: str) -> str:
    """The colour of text that is legible on this one."""
    return "#ffffff" if _oklab(_channels([colour]))[0, 0] < 0.6 else "#000000"


def shades(ramp: Sequence[str], shares: Floats) -> NDArray[np.uint8]:
    """The RGB at each of these places along the ramp, from 0 to 1."""
    stops = np.linspace(0, 1, len(ramp))
    mixed = [np.interp(shares, stops, channel) for channel in _channels(ramp).T]
    return np.rint(np.stack(mixed, axis=-1)).astype(np.uint8)


def hex_colour(rgb: NDArray[np.integer]) -> str:
    return f"#{bytes(rgb.tolist()).hex()}"


def _channels(colours: Sequence[str]) -> NDArray[np.integer]:
    return np.array([list(bytes.fromhex(colour[1:])) for colour in colours])


def _oklab(rgb: NDArray[np.integer]) -> Floats:
    return np.asarray(np.cbrt((rgb / 255) ** 2.2 @ _TO_CONES.T) @ _TO_LAB.T)
