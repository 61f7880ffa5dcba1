"""How each used column becomes numbers: as it is, as ranks, or as the codes of its categories."""

from contextlib import suppress
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from kentron.algorithms.arrays import Flags, Floats, Matrix
from kentron.algorithms.runtime.execution import parallel_for
from kentron.errors import DataError, OptionError, listed, nearest_hint, quoted
from kentron.preprocessing.answers import AnswerScale, answer_key, answer_scale
from kentron.schemas.options import Binary, ColumnType, Level, Ordinal
from kentron.tables.known import Kind
from kentron.tables.table import Column, Notices, Table, cell_name, level_key, level_text

_PRESENT = {"1", "true", "yes", "y"}
_ABSENT = {"0", "false", "no", "n"}


class Feature(msgspec.Struct):
    """A used column, and how its cells become codes."""

    name: str
    type: Literal["ratio", "date", "latitude", "longitude", "ordinal", "binary", "nominal"] = (
        "ratio"
    )
    levels: list[str] = []  # in code order; a binary feature codes its last as 1, others as 0
    numeric_levels: bool = False  # the levels are numbers, and are shown as such
    presence_known: bool = False  # the last level is known to mean present, as Jaccard needs
    answers: dict[str, int | None] | None = None  # on a known scale: each wording's code, if any
    sentinels: tuple[float, ...] = ()  # the numbers that stand for a missing value
    log1p: bool = False
    kind: Kind | None = None  # these three say how the cells were read, as `KnownColumn` describes
    decimal: str | None = None
    day_first: bool | None = None

    @property
    def is_category(self) -> bool:
        return self.type in ("ordinal", "binary", "nominal")

    @property
    def is_coordinate(self) -> bool:
        return self.type in ("latitude", "longitude")

    @property
    def is_scaled(self) -> bool:
        return self.type not in ("binary", "nominal")

    def encode(self, column: Column) -> tuple[Matrix, list[str]]:
        """The column's codes, and its values that are not among the levels, coded as missing."""
        if self.type == "date" and column.numbers is None:
            from kentron.tables.inference.dates import days_since_1970

            return days_since_1970(column), []
        if not self.is_category:
            return self.without_sentinels(numbers_of(column)), []
        if self.type == "ordinal" and self.numeric_levels and column.kind == "number":
            numbers = self.without_sentinels(numbers_of(column))
            values = np.array(self.levels, numbers.dtype)
            if (np.diff(values) > 0).all():  # a new value ranks between its neighbours
                return np.interp(numbers, values, np.arange(len(values))), []
        codes, levels = column.categories
        key = answer_key if self.answers else level_key
        known = self.answers or self.level_codes()
        lookup = np.array([*(known.get(key(level)) for level in levels), None], np.float64)
        return lookup[codes], [level for level in levels if key(level) not in known]

    def decode(self, values: Floats) -> list[float | str | None]:
        """Convert centers' codes to levels. A binary feature stays a share from 0 to 1."""
        if self.type in ("ordinal", "nominal"):
            levels = [float(level) if self.numeric_levels else level for level in self.levels]
            codes = np.rint(values).clip(0, len(levels) - 1)
            return [None if np.isnan(code) else levels[int(code)] for code in codes]
        return [None if np.isnan(value) else value for value in values.tolist()]

    def level_codes(self) -> dict[str, int | None]:
        last = len(self.levels) - 1
        return {
            level_key(level): int(code == last) if self.type == "binary" else code
            for code, level in enumerate(self.levels)
        }

    def without_sentinels(self, numbers: Matrix) -> Matrix:
        if not self.sentinels:
            return numbers
        sentinels = np.array(self.sentinels, numbers.dtype)  # in float32, -999.9 is another number
        return np.where(np.isin(numbers, sentinels), np.nan, numbers)


class BadCells(NamedTuple):
    flags: Flags  # (rows, features)
    complaint: str  # what a message says of each
    advice: str = ""  # for a training table

    def refuse(self, codes: Matrix, features: list[Feature]) -> None:
        """Raise for the first of the cells, if there is one."""
        if self.flags.any():
            row, column = np.unravel_index(self.flags.argmax(), self.flags.shape)
            cell = f"{quoted(codes[row, column])} in {cell_name(features[column].name, int(row))}"
            raise DataError(f"{cell} {self.complaint}. {self.advice}".strip())


def inherited_feature(column: Column, declared: ColumnType | None, earlier: Feature) -> Feature:
    """For a refit: what the earlier fit inferred holds, whatever these rows alone would suggest."""
    if earlier.answers and declared in (None, "ordinal"):
        if unknown := earlier.encode(column)[1]:
            name, hint = quoted(column.name), nearest_hint(unknown[0], earlier.levels)
            raise DataError(f"{quoted(unknown[0])} is not on the scale of {name} in `init`. {hint}")
        return replace(earlier)
    if earlier.type in ("nominal", "latitude", "longitude"):
        declared = declared or earlier.type
    feature = feature_of(column, declared)
    if declared is None or feature.is_coordinate:
        feature.sentinels = earlier.sentinels
    return feature


def feature_of(column: Column, declared: ColumnType | None) -> Feature:
    """`declared` is the column's entry in the option `types`. Without one, its cells decide."""
    name = column.name
    if column.kind in ("empty", "nested"):
        raise DataError(f"Column {quoted(name)} has no plain values. Leave it out.")
    if declared in (None, "ratio") and column.kind == "date":
        return Feature(name, "date")
    if declared == "ratio" or (declared is None and column.kind == "number"):
        return Feature(name)
    if declared in ("latitude", "longitude"):
        return Feature(name, declared)
    if declared in (None, "ordinal") and (scale := answer_scale(column)):
        return _on_scale(name, scale, may_be_binary=declared is None)
    levels = column.categories.levels
    numeric = _has_numeric_levels(column)
    if numeric and column.kind == "text":
        levels = sorted(map(level_key, levels), key=float)
    if isinstance(declared, Ordinal):
        numeric &= not any(isinstance(level, str | bool) for level in declared.ordinal)
        return Feature(name, "ordinal", _ordered(column, declared.ordinal), numeric)
    if declared == "ordinal":
        if column.error:
            raise DataError(column.error)
        if column.numbers is None:
            raise OptionError(
                f"Give the order of {quoted(name)} in `types`, lowest first, as "
                f'{{"ordinal": [...]}}. Its values are {listed(levels)}.'
            )
        ascending = levels if column.kind == "boolean" else sorted(levels, key=float)
        return Feature(name, "ordinal", ascending, numeric)
    if declared == "nominal" or (declared is None and column.kind == "text"):
        return Feature(name, "nominal", levels, numeric)
    return _binary(column, declared.binary if isinstance(declared, Binary) else None)


def remember_reading(features: list[Feature], columns: list[Column], table: Table) -> None:
    """Note how each feature's column was read. One that shows no decimal mark has the table's."""
    marks = {c.decimal for c in columns if c.decimal} or {
        c.decimal for c in table.columns if c.decimal
    }
    shared = marks.pop() if len(marks) == 1 else None
    for feature, column in zip(features, columns, strict=True):
        is_code = feature.type == "nominal" and column.kind == "number" and not column.is_parsed
        is_label = column.kind == "date" and feature.is_category
        feature.kind = "text" if is_code or is_label else column.kind
        if feature.kind == "number":
            feature.decimal = column.decimal or shared
        elif feature.kind == "date":
            from kentron.tables.inference.dates import shows_day_first

            feature.day_first = shows_day_first(column)


def explain_answers(features: list[Feature], notices: Notices) -> None:
    by_scale: dict[tuple[str, ...], list[Feature]] = {}
    for feature in features:
        if feature.answers:
            by_scale.setdefault(tuple(map(answer_key, feature.levels)), []).append(feature)
    for alike in by_scale.values():
        names, order = listed(each.name for each in alike), " < ".join(alike[0].levels)
        advice = "To change that, use `types` or `exclude`."
        notices.add("answers", f"Read {names} as answers on the scale {order}. {advice}")


def encode_columns(
    table: Table, features: list[Feature], positions: list[int]
) -> tuple[Matrix, dict[str, list[str]]]:
    """The codes, which are the table's own array if nothing changes, and any unknown levels."""
    is_whole = positions == list(range(len(table.columns)))
    are_plain = all(each.type == "ratio" and not each.sentinels for each in features)
    if table.matrix is not None and is_whole and are_plain:
        return table.matrix, {}
    pairs = zip(features, positions, strict=True)
    columns, unknown = zip(*(each.encode(table.columns[at]) for each, at in pairs), strict=True)
    codes = np.empty((table.height, len(features)), np.result_type(*{c.dtype for c in columns}))
    # These rows fit the cache while they are transposed. With fewer than 128, slicing costs more.
    step = max(128, 32_768 // len(features))

    def transpose(start: int, stop: int) -> None:
        for top in range(start * step, stop * step, step):
            block = slice(top, top + step)
            np.stack([column[block] for column in columns], axis=1, out=codes[block])

    parallel_for(transpose, -(-table.height // step), 8 * codes.size)
    return codes, {each.name: new for each, new in zip(features, unknown, strict=True) if new}


def numbers_of(column: Column) -> Matrix:
    if column.error:
        raise DataError(column.error)
    if column.numbers is None:
        texts = column.texts()
        row = (texts.is_not_null() & texts.cast(float, strict=False).is_null()).arg_max() or 0
        if column.kind == "empty":
            return np.full(len(texts), np.nan)
        raise DataError(f"{quoted(texts[row])} in {cell_name(column.name, row)} is not a number.")
    return column.numbers


def _has_numeric_levels(column: Column) -> bool:
    """Whether numbers say all that the levels do, as for 7 but not for 007."""
    is_code = column.kind == "text" and column.is_parsed
    if column.error or not (is_code or column.kind == "number"):
        return False
    keys = list(map(level_key, column.categories.levels))
    try:
        return all(level_text(float(key)) == key != "nan" for key in keys)
    except ValueError:
        return False


def _on_scale(name: str, scale: AnswerScale, may_be_binary: bool) -> Feature:
    if may_be_binary and len(scale.levels) == 2:
        return Feature(name, "binary", scale.levels, presence_known=True, answers=scale.ranks)
    return Feature(name, "ordinal", scale.levels, answers=scale.ranks)


def _as_level(column: Column, value: Level) -> str:
    """Write a value from `types` as the column's levels are written, so that 1.0 matches 1."""
    if column.kind == "number" and isinstance(value, str):
        with suppress(ValueError):
            return level_text(float(value))
    return level_text(value)


def _ordered(column: Column, declared: list[Level]) -> list[str]:
    levels = [_as_level(column, level) for level in declared]
    keys = set(map(level_key, levels))
    if len(keys) < len(levels):
        raise OptionError(f"The ordinal levels of {quoted(column.name)} contain a duplicate.")
    for code, level in enumerate(column.categories.levels):
        if level_key(level) not in keys:
            row = int(np.argmax(column.categories.codes == code))
            place, hint = cell_name(column.name, row), nearest_hint(level, levels)
            raise DataError(f"{quoted(level)} in {place} is not among its ordinal levels. {hint}")
    return levels


def _binary(column: Column, declared: Level | None) -> Feature:
    levels = column.categories.levels
    if declared is not None:
        present = _as_level(column, declared)
        absent = [level for level in levels if level_key(level) != level_key(present)]
        if len(absent) == len(levels) > 1:
            name, hint = quoted(column.name), nearest_hint(present, levels)
            raise OptionError(f"Column {name} never has the value {quoted(present)}. {hint}")
        return Feature(column.name, "binary", [*absent, present], presence_known=True)
    if len(levels) > 2:
        raise DataError(
            f"Column {quoted(column.name)} is not binary: it has {listed(levels, 4)}. Name the "
            f'value that means present, as {{"binary": VALUE}}.'
        )
    if column.kind == "boolean" or set(levels) <= {"0", "1"}:
        levels = ["false", "true"] if column.kind == "boolean" else ["0", "1"]
        return Feature(column.name, "binary", levels, presence_known=True)
    words = {level.lower() for level in levels}
    if is_yes_no := words <= _PRESENT | _ABSENT and bool(words & _PRESENT):
        levels = sorted(levels, key=lambda level: level.lower() in _PRESENT)
    return Feature(column.name, "binary", levels, presence_known=is_yes_no)
