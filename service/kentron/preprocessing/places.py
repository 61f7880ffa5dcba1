"""Places on the Earth, taken as a sphere, in three forms.

Degrees are what the user gives and sees. A map position is kilometres north and east in the
azimuthal equidistant projection about an origin among the rows: it has no seam at longitude 180 or
at the poles, so it can be averaged, imputed and scaled like any two columns. A vector points from
the Earth's center, in kilometres along the origin's north, east and up. The distance between two
vectors is the chord, which orders all pairs as the great circle does.
"""

import msgspec
import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Matrix
from kentron.algorithms.distances.sphere import EARTH_RADIUS

MAX_DEGREES = {"latitude": 90, "longitude": 360}
OUT_OF_RANGE = "is out of range: a latitude is from -90 to 90, and a longitude from -360 to 360"
# Rounding to a tenth of a millimetre or less removes the error of the trigonometry, so that a
# medoid has its row's own degrees, and a constant axis stays constant.
DECIMALS = 9


class Place(msgspec.Struct):
    """A latitude and a longitude among the features."""

    latitude: int  # these two are positions among the features
    longitude: int
    origin: tuple[float, float]  # the middle of the map, in degrees
    west: float  # longitudes are shown from here to 360 degrees farther east
    on_sphere: bool  # whether algorithms get vectors, rather than map positions

    @property
    def columns(self) -> list[int]:
        return [self.latitude, self.longitude]

    def to_map(self, degrees: Floats) -> Floats:
        return vectors_to_map(_rotated(unit_vectors(degrees), self.axes())).round(DECIMALS)

    def to_degrees(self, positions: Floats) -> Floats:
        degrees = degrees_of(_rotated(map_to_vectors(positions), self.axes().T))
        degrees[degrees[:, 1] < self.west, 1] += 360
        degrees[degrees[:, 1] > self.west + 360, 1] -= 360
        return degrees.round(DECIMALS) + 0.0  # the sum turns -0 into 0

    def axes(self) -> Floats:
        """The unit vectors north, east and up at the origin."""
        latitude, longitude = self.origin
        north, east = (latitude + 90, longitude), (0, longitude + 90)
        return unit_vectors(np.array([north, east, self.origin]))


def out_of_range(degrees: Matrix) -> Flags:
    return np.asarray(np.abs(degrees) > tuple(MAX_DEGREES.values()))


def unit_vectors(degrees: Floats) -> Floats:
    """Rows of latitude and longitude as x, y and z, with z toward the North Pole."""
    latitude, longitude = np.radians(degrees).T
    radius = np.cos(latitude)
    return np.stack([radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)], 1)


def degrees_of(vectors: Floats) -> Floats:
    """The inverse of `unit_vectors`, for vectors of any length."""
    x, y, z = vectors.T
    angles = np.stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)], axis=1)
    return np.asarray(np.degrees(angles).round(DECIMALS))


def map_to_vectors(positions: Matrix) -> Floats:
    angles = np.hypot(*positions.T) / EARTH_RADIUS
    level = positions * np.sinc(angles / np.pi)[:, None]
    return np.column_stack([level, EARTH_RADIUS * np.cos(angles)])


def vectors_to_map(vectors: Floats) -> Floats:
    """Only a vector's direction counts, so a mean of vectors gives the mean place."""
    north, east, up = vectors.T
    distance = EARTH_RADIUS * np.arctan2(np.hypot(north, east), up)
    bearing = np.arctan2(east, north)
    return np.stack([distance * np.cos(bearing), distance * np.sin(bearing)], axis=1)


def offsets(degrees: Floats, start: Floats) -> Floats:
    """How many kilometres each place is north of `start`, and east of it along its own parallel."""
    north, east = (degrees - start).T
    east = ((east + 180) % 360 - 180) * np.cos(np.radians(degrees[:, 0]))
    return np.asarray(EARTH_RADIUS * np.radians(np.c_[north, east]))


def position_text(latitude: float, longitude: float) -> str:
    longitude = (longitude + 180) % 360 - 180
    north, east = "N" if latitude >= 0 else "S", "E" if longitude >= 0 else "W"
    return f"{abs(latitude):.2f}°{north} {abs(longitude):.2f}°{east}"


def _rotated(vectors: Floats, axes: Floats) -> Floats:
    """Unlike a matrix product, this gives a row the same bits in any batch."""
    x, y, z = vectors.T
    return np.stack([x * axis[0] + y * axis[1] + z * axis[2] for axis in axes], axis=1)
