"""Reading JSON values that are plainly what a model expects, without polars.

polars takes about 50 µs for each step of each column, which for one row is most of a call. Any
cell that would need a decision leaves the whole table to the general reader.
"""

from typing import Any

import numpy as np

from kentron.tables.inference.layout import clean_name
from kentron.tables.known import KnownColumn
from kentron.tables.table import EXACT_INTEGER_LIMIT, Categories, Column, ReaderOptions, Table

_NONE = type(None)
_NUMBER_TYPES, _BOOLEAN_TYPES, _TEXT_TYPES = {float, int, _NONE}, {bool, _NONE}, {str, _NONE}
_PLAIN_TYPES = _NUMBER_TYPES | _BOOLEAN_TYPES | _TEXT_TYPES


def known_values_table(given: list[tuple[str, list[Any]]], options: ReaderOptions) -> Table | None:
    known = options.known
    if not (known and options.is_batch) or options.verbatim or options.na_values is not None:
        return None
    expected = {each.name: each for each in known.columns}
    if known.by_position or not given or not given[0][1]:
        return None
    if len(given) == len(expected) and not any(name for name, _ in given):
        pairs = enumerate(zip(known.columns, given, strict=True))
        columns = [_column(str(at), False, own, values) for at, (own, (_, values)) in pairs]
    elif expected.keys() <= (names := {name for name, _ in given}) and len(names) == len(given):
        columns = [_column(name, True, expected.get(name), values) for name, values in given]
    else:
        return None
    plain = [column for column in columns if column]
    return Table(plain, len(given[0][1])) if len(plain) == len(given) else None


def _column(name: str, named: bool, known: KnownColumn | None, values: list[Any]) -> Column | None:
    types = set(map(type, values))
    if not known:  # its cells are never read, but it must keep its name and stay one column
        is_plain = types <= _PLAIN_TYPES and bool(name) and name == clean_name(name)
        return Column(name, named, "empty") if is_plain else None
    if known.kind == "text" and types <= _TEXT_TYPES:
        levels = sorted(set(values) - {None})
        if not set(levels).issubset(known.levels):
            return None
        code_of = {level: code for code, level in enumerate(levels)} | {None: -1}
        column = Column(name, named, "text")
        column.categories = Categories(np.array([code_of[v] for v in values], np.int32), levels)
        return column
    if known.kind == "boolean" and types <= _BOOLEAN_TYPES:
        return Column(name, named, "boolean", np.array(values, np.float64))
    if known.kind == "number" and types <= _NUMBER_TYPES:
        if int in types and max(map(abs, filter(None, values)), default=0) >= EXACT_INTEGER_LIMIT:
            return None
        return Column(name, named, "number", np.array(values, np.float64))
    return None
