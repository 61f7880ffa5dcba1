"""Reads the data back out of an SVG that matplotlib wrote, using only its ticks for scale."""

import base64
import io
import re
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from matplotlib.image import imread


class Line(NamedTuple):
    vertices: np.ndarray  # (n, 2) in data coordinates
    colour: str


def read_axes(svg):
    return [Axes(group) for group in _children(ElementTree.fromstring(svg).find("{*}g"), "axes")]


class Axes:
    def __init__(self, group):
        self._group = group

    def texts(self):
        return [text.text for text in self._group.iterfind(".//{*}text")]

    def tick_labels(self, axis):
        return [label for _, label in _ticks(self._group, axis)]

    def points(self):
        """The positions and colours of a scatter plot's markers."""
        (collection,) = _children(self._group, "PathCollection")
        markers = collection.findall(".//{*}use")
        pixels = np.array([[marker.get("x"), marker.get("y")] for marker in markers], float)
        return self._to_data(pixels), [_style(marker, "fill") for marker in markers]

    def badges(self):
        """The center of each text that has a frame, by its text."""
        centers = {}
        for group in _children(self._group, "text"):
            if (frame := group.find(".//{*}path")) is not None:
                outline = self._to_data(_vertices(frame))
                centers[group.find("{*}text").text] = (outline.min(0) + outline.max(0)) / 2
        return centers

    def lines(self):
        paths = [group.find("{*}path") for group in _children(self._group, "line2d")]
        return [Line(self._to_data(_vertices(path)), _style(path, "stroke")) for path in paths]

    def step_patches(self):
        """The heights and colour of each filled step curve."""
        paths = [group.find("{*}path") for group in _children(self._group, "patch")]
        steps = [path for path in paths if path.get("clip-path")]
        # The first half of an outline starts and ends on the baseline, with two vertices to a step.
        tops = [np.array_split(_vertices(path), 2)[0][1:-1:2, 1] for path in steps]
        fills = [_style(path, "fill") for path in steps]
        return list(zip((self._scale("y", top) for top in tops), fills, strict=True))

    def heat_map(self, shape, colour_bar):
        """The value of each cell, found by looking up its colour in the colour bar."""
        image, _, _ = self._image()
        rows, columns = (_midpoints(shape[i], image.shape[i]).astype(int) for i in (0, 1))
        cells = image[np.ix_(rows, columns)]
        bar, top, height = colour_bar._image()
        values = colour_bar._scale("y", top + _midpoints(len(bar), height))
        differences = np.abs(cells[:, :, None] - bar[:, bar.shape[1] // 2]).sum(axis=-1)
        return values[differences.argmin(axis=-1)]

    def _image(self):
        """The image's pixels from top to bottom, and its top and height on the page."""
        image = self._group.find(".//{*}image")
        encoded = image.get("{http://www.w3.org/1999/xlink}href").partition(",")[2]
        pixels = imread(io.BytesIO(base64.b64decode(encoded)))[::-1]  # it is stored upside down
        return pixels, -float(image.get("y")), float(image.get("height"))

    def _to_data(self, pixels):
        return np.column_stack([self._scale("x", pixels[:, 0]), self._scale("y", pixels[:, 1])])

    def _scale(self, axis, pixels):
        """Convert page coordinates to data coordinates, on a linear or logarithmic axis."""
        positions, labels = zip(*_ticks(self._group, axis), strict=True)
        try:
            values = np.array(list(map(_number, labels)))
        except ValueError:  # captions, such as those of a dendrogram's leaves, are at 0, 1, 2
            values = np.arange(len(labels))
        # Only a logarithmic axis has its labelled ticks a decade apart.
        if values.min() > 0 and np.allclose(values[1:] / values[:-1], 10):
            return np.exp(np.polyval(np.polyfit(positions, np.log(values), 1), pixels))
        return np.polyval(np.polyfit(positions, values, 1), pixels)


def _children(group, kind):
    return [child for child in group if child.get("id", "").startswith(f"{kind}_")]


def _ticks(axes, axis):
    """The position and label of each tick that has a label."""
    groups = _children(axes, "matplotlib.axis")
    ticks = [tick for group in groups for tick in _children(group, f"{axis}tick")]
    return [
        (float(tick.find(".//{*}use").get(axis)), label.text)
        for tick in ticks
        if (label := tick.find(".//{*}text")) is not None
    ]


def _number(label):
    """A longitude to the west counts on from 180."""
    value = float(label.replace("−", "-").replace(",", "").rstrip("°NESW"))
    return {"S": -value, "W": 360 - value}.get(label[-1], value)


def _midpoints(count, length):
    return (np.arange(count) + 0.5) * length / count


def _vertices(path):
    return np.array(re.findall(r"-?[\d.]+", path.get("d")), float).reshape(-1, 2)


def _style(element, name):
    return re.search(rf"{name}: ([^;]+)", element.get("style"))[1]
