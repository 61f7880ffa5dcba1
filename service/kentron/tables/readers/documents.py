"""JSON and JSON Lines: rows, a flat list, records, or an object of columns."""

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.errors import DataError, counted, json_faults
from kentron.tables.table import EXACT_INTEGERS, ReaderOptions, Table, check_width

Entry = TypeVar("Entry")


class _Request(msgspec.Struct, Generic[Entry]):
    data: list[Entry]
    index: None = None


def _list_reader(entry: Any) -> Callable[[bytes | memoryview], list[Any]]:
    """For a list of such entries, which is the whole text or a request's `data`."""
    decode = msgspec.json.Decoder(list[entry] | _Request[entry]).decode
    return lambda text: found if isinstance(found := decode(text), list) else found.data


_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_numbers, _entries = _list_reader(float | None), _list_reader(msgspec.Raw)
_number_rows = msgspec.json.Decoder(list[tuple[float | None, ...]]).decode

_OBJECT = re.compile(rb"\s*\{")
_VALUES_AT_ONCE = 1 << 16


def read_json(text: bytes | memoryview, options: ReaderOptions) -> Table:
    with json_faults("The data", DataError):
        return _read(text, options)


def _read(text: bytes | memoryview, options: ReaderOptions) -> Table:
    try:
        if not options.na_values and (matrix := _as_matrix(text)) is not None:
            return Table.of_matrix(matrix)
        members = _members(text) if _OBJECT.match(text) else {}
        document = msgspec.json.decode(members.get("data", text))
    except msgspec.DecodeError as error:
        if "trailing characters" not in str(error):
            raise
        members, document = {}, msgspec.json.Decoder().decode_lines(text)
    # `columns` is a request's option, but beside `index` it is the header that pandas wrote.
    has_header = members.keys() >= {"columns", "index", "data"}
    names = msgspec.json.decode(members["columns"]) if has_header else None
    return _as_table(document, names, options)


def _as_matrix(text: bytes | memoryview) -> Floats | None:
    """If it is all plain numbers."""
    for read in (_as_column, _as_rows):
        with suppress(msgspec.ValidationError):
            matrix = read(text)
            # Longer integers are identifiers, which must keep every digit.
            return None if not len(matrix) or (abs(matrix) >= EXACT_INTEGERS).any() else matrix
    return None


def _as_column(text: bytes | memoryview) -> Floats:
    values = _numbers(text)
    return np.fromiter(values, np.float64, len(values))[:, None]


def _as_rows(text: bytes | memoryview) -> Floats:
    """A few at a time, so that the numbers never all exist as objects."""
    if not (entries := _entries(text)):
        return np.empty((0, 0))
    check_width(width := len(_number_rows(b"[%b]" % entries[0])[0]))
    step, blocks = _VALUES_AT_ONCE // (width + 1) + 1, []
    for start in range(0, len(entries), step):
        rows = _number_rows(b"[%b]" % b",".join(entries[start : start + step]))
        _check_lengths(rows, width, start)
        blocks.append(np.fromiter(chain.from_iterable(rows), np.float64, len(rows) * width))
    return np.concatenate(blocks).reshape(len(entries), width)


def _check_lengths(rows: list[Any], width: int, start: int = 0) -> None:
    if set(map(len, rows)) != {width}:
        at = next(at for at, row in enumerate(rows) if len(row) != width)
        raise DataError(
            f"The rows differ in length: row {start + at + 1:,} (counting from 1) has "
            f"{counted(len(rows[at]), 'value')}, and the first has {width:,}. Write a gap as null."
        )


def _as_table(document: Any, names: Any, options: ReaderOptions) -> Table:
    from kentron.tables.readers.frames import table_of_values

    if isinstance(document, dict) and len(document) == 1:
        (only,) = document.values()
        if isinstance(only, list) and only and isinstance(only[0], dict):
            document = only  # records under a name of their own
    if isinstance(document, dict):
        return table_of_values(_object_columns(document), options)
    if not isinstance(document, list):
        raise DataError("`data` is a list: of rows, of records, or of the values of one column.")
    if not document:
        raise DataError("The data has no rows.")
    shape = type(document[0]) if isinstance(document[0], list | dict) else None
    for at, row in enumerate(document):
        if (type(row) if isinstance(row, list | dict) else None) is not shape:
            place = f"row {at + 1:,} (counting from 1)"
            raise DataError(f"The rows differ in kind: {place} is not like the first.")
    if shape is dict:
        return table_of_values(_record_columns(document), options)
    rows = document if shape is list else [[value] for value in document]
    _check_lengths(rows, len(rows[0]))
    check_width(len(rows[0]))
    if not isinstance(names, list) or len(names) != len(rows[0]):
        names = [""] * len(rows[0])
        if options.header or (options.header is None and shape and _starts_with_names(rows)):
            names, rows = rows[0], rows[1:]
    columns = [(str(name), [row[at] for row in rows]) for at, name in enumerate(names)]
    return table_of_values(columns, options)


def _starts_with_names(rows: list[list[Any]]) -> bool:
    worded = len(rows) > 1 and all(isinstance(cell, str) for cell in rows[0])
    return worded and any(isinstance(cell, int | float) for cell in rows[1])


def _record_columns(records: list[dict[str, Any]]) -> list[tuple[str, list[Any]]]:
    keys = dict.fromkeys(chain.from_iterable(records))
    check_width(len(keys))
    if len(keys) * len(records) > 100 * sum(map(len, records)) + _VALUES_AT_ONCE:
        raise DataError(f"The records have {len(keys):,} different keys, and share almost none.")
    return [(key, [record.get(key) for record in records]) for key in keys]


def _object_columns(document: dict[str, Any]) -> list[tuple[str, list[Any]]]:
    values = list(document.values())
    check_width(len(values))
    if all(isinstance(column, dict) for column in values):
        index = dict.fromkeys(chain.from_iterable(values))
        if len(index) * len(values) <= 100 * sum(map(len, values)):
            return [(name, [column.get(key) for key in index]) for name, column in document.items()]
    elif not any(isinstance(column, list | dict) for column in values):
        return [(name, [value]) for name, value in document.items()]
    elif all(isinstance(column, list) for column in values) and len(set(map(len, values))) == 1:
        return list(document.items())
    raise DataError("The JSON object is not a table. Put a list of rows or records under `data`.")
