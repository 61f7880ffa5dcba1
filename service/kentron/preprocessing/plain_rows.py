"""Reads rows that are plainly what a model expects straight into codes.

For one row, the general reader and its checks take ten times as long as assigning it. Here each
value must have its column's JSON type, and be a known level or a number that no check would
question. A body with any other value is left to the general reader.
"""

import struct
from contextlib import suppress
from itertools import chain
from types import GenericAlias
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from kentron.algorithms.arrays import Floats
from kentron.preprocessing.batches import codes_for_no_value
from kentron.preprocessing.features import Feature
from kentron.preprocessing.places import MAX_DEGREES
from kentron.preprocessing.preprocessor import Preprocessor
from kentron.tables.table import Categories, Column

_MAX_VALUE = 1e15  # a larger integer may be an identifier, which the general reader treats apart
_MIN_DIVISOR = 1e-100  # with larger ones, no such value overflows
_ROUNDING = 1 - 1e-6  # keeps the float32 form of a code for no value outside the range too
_JSON_TYPES = {"number": float, "boolean": bool, "text": str}


class PlainRows:
    def __init__(self, steps: Preprocessor) -> None:
        features = steps.features
        types = [_JSON_TYPES[str(feature.kind)] | None for feature in features]
        row: Any = GenericAlias(tuple, tuple(types))
        if not steps.by_position:
            names = {f"f{at}": feature.name for at, feature in enumerate(features)}
            fields = list(zip(names, types, strict=True))
            row |= msgspec.defstruct("Record", fields, rename=names, gc=False)
        rows = GenericAlias(list, row)
        self._decode = msgspec.json.Decoder(
            rows | msgspec.defstruct("Body", [("data", rows)])
        ).decode
        self._codes = {at: _codes_of(each) for at, each in enumerate(features) if each.is_category}
        pairs = zip(features, codes_for_no_value(steps), strict=True)
        self._low, self._high = np.array([_range(each, *codes) for each, codes in pairs]).T.copy()

    @classmethod
    def of(cls, steps: Preprocessor) -> PlainRows | None:
        """Returns None for a model whose rows always need the general reader."""
        features = steps.features
        if steps.by_position and [f.name for f in features] != list(
            map(str, range(steps.table_width))
        ):
            return None
        if steps.na_values or steps.metric_type.presences or steps.divisors.min() < _MIN_DIVISOR:
            return None
        if not all(
            f.kind == "number" or (f.kind in _JSON_TYPES and f.is_category) for f in features
        ):
            return None
        with suppress(ValueError):  # msgspec takes no name with a quote or a control character
            return cls(steps)
        return None

    def from_json(self, body: bytes) -> Floats | None:
        try:
            decoded = self._decode(body)
        except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
            return None
        rows = decoded if isinstance(decoded, list) else decoded.data
        if len(forms := set(map(type, rows))) != 1:
            return None
        cells = list(chain.from_iterable(rows if tuple in forms else map(astuple, rows)))
        width = len(self._low)
        try:
            for at, code_of in self._codes.items():
                cells[at::width] = map(code_of.__getitem__, cells[at::width])
            codes = np.frombuffer(struct.pack(f"{len(cells)}d", *cells))  # quicker than np.array
        except KeyError:
            return None
        except struct.error:  # a cell is null
            codes = np.array(cells, np.float64)
        return self._if_in_range(codes.reshape(-1, width))

    def from_array(self, array: Any) -> Floats | None:
        if self._codes or array.shape[1:] != self._low.shape or array.dtype not in ("f4", "f8"):
            return None
        return self._if_in_range(array.astype(np.float64, order="C")) if len(array) else None

    def _if_in_range(self, codes: Floats) -> Floats | None:
        return None if np.count_nonzero((codes <= self._low) | (codes >= self._high)) else codes


def _codes_of(feature: Feature) -> dict[Any, float]:
    """Each level's JSON value, with the code that the feature itself gives it."""
    values: list[Any] = list(feature.levels)
    if feature.kind == "text":
        column = Column("", True, "text")
        column.categories = Categories(np.arange(len(values), dtype=np.int32), feature.levels)
    else:
        values = [False, True] if feature.kind == "boolean" else list(map(float, values))
        column = Column("", True, feature.kind or "number", np.array(values, np.float64))
    pairs = zip(values, feature.encode(column)[0].tolist(), strict=True)
    return {value: code for value, code in pairs if not np.isnan(code)} | {None: np.nan}


def _range(feature: Feature, gaps: list[float], doubtful: list[float]) -> tuple[float, float]:
    """The open interval around 0 in which no number is a code for no value, or is unusable."""
    if feature.is_category:
        return -np.inf, np.inf
    limit = MAX_DEGREES.get(feature.type, _MAX_VALUE)
    codes = [code * _ROUNDING for code in (*gaps, *doubtful)]
    low = max([-1 if feature.log1p else -limit, *(code for code in codes if code <= 0)])
    return low, min([limit, *(code for code in codes if code > 0)])
