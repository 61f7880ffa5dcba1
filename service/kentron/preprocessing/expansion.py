"""The step from codes to coordinates, with its constants worked out once."""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Matrix
from kentron.algorithms.distances.sphere import EARTH_RADIUS
from kentron.algorithms.matrix.scaling import rescaled
from kentron.algorithms.one_hot import one_hot
from kentron.algorithms.runtime.memory import require_memory
from kentron.preprocessing.places import Place, map_to_vectors

_ONE_HOT_BYTES = 20  # for each one-hot cell: its float64, a method's copy, and a float32 sketch


class Expansion(NamedTuple):
    """The arrays have one entry for each feature. The default leaves the codes as they are."""

    scale: tuple[Floats, Floats] | None = None  # shifts, and divisors that include the weights
    layout: tuple[Indices, Floats] | None = None  # the first coordinates, and any hot values
    on_sphere: tuple[Place, ...] = ()

    def apply(self, codes: Matrix) -> Matrix:
        ups = {}
        codes = codes.astype(np.float64) if self.on_sphere else codes
        for place in self.on_sphere:
            vectors = map_to_vectors(codes[:, place.columns])
            codes[:, place.columns] = vectors[:, :2]
            ups[place.longitude] = vectors[:, 2] - EARTH_RADIUS
        if self.scale:
            codes = rescaled(codes, *self.scale)
        if not self.layout:
            return codes
        width = self.layout[0].item(-1)
        advice = "Leave out columns with many categories, or use metric=gower."
        size = _ONE_HOT_BYTES * width * len(codes)
        require_memory(size, f"One-hot coding into {width:,} columns", advice)
        expanded = one_hot(codes, *self.layout)
        for at, up in ups.items():
            expanded[:, self.layout[0][at] + 1] = up / self.scale[1][at] if self.scale else up
        return expanded
