"""Reading JSON and JSON Lines: rows, a flat list, records, or an object of columns."""

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.errors import DataError, counted, json_errors
from kentron.tables.table import ReaderOptions, Table, check_width, may_be_rounded

Entry = TypeVar("Entry")


class _Request(msgspec.Struct, Generic[Entry]):
    data: list[Entry]
    index: None = None  # fails on pandas' "split" layout, whose column names must not be lost


def _list_decoder(entry_type: Any) -> Callable[[bytes | memoryview], list[Any]]:
    """A decoder for a list that is either the whole document or a request's `data`."""
    decode = msgspec.json.Decoder(list[entry_type] | _Request[entry_type]).decode
    return lambda text: found if isinstance(found := decode(text), list) else found.data


_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode_numbers, _decode_entries = _list_decoder(float | None), _list_decoder(msgspec.Raw)
_decode_rows = msgspec.json.Decoder(list[tuple[float | None, ...]]).decode

_OBJECT = re.compile(rb"\s*\{")
_BATCH_VALUES = 1 << 16  # about 2 MB as Python floats
_MAX_CELLS_PER_VALUE = 100  # keeps a small, sparse document from expanding into a huge table


def read_json(text: bytes | memoryview, options: ReaderOptions) -> Table:
    with json_errors("The data", DataError):
        try:
            if not options.na_values and (matrix := _as_matrix(text)) is not None:
                return Table.from_matrix(matrix)
            members = _decode_members(text) if _OBJECT.match(text) else {}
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
    """The document as a (rows, columns) array, or None unless it holds only numbers and nulls."""
    for read in (_as_column, _as_rows):
        with suppress(msgspec.ValidationError):
            matrix = read(text)
            # Very long integers are identifiers, which must keep every digit.
            return None if not len(matrix) or may_be_rounded(matrix) else matrix
    return None


def _as_column(text: bytes | memoryview) -> Floats:
    values = _decode_numbers(text)
    return np.fromiter(values, np.float64, len(values))[:, None]


def _as_rows(text: bytes | memoryview) -> Floats:
    """Decode rows in batches, so that the numbers never all exist as Python objects."""
    if not (entries := _decode_entries(text)):
        return np.empty((0, 0))
    check_width(width := len(_decode_rows(b"[%b]" % entries[0])[0]))
    step, blocks = _BATCH_VALUES // (width + 1) + 1, []
    for start in range(0, len(entries), step):
        rows = _decode_rows(b"[%b]" % b",".join(entries[start : start + step]))
        _check_lengths(rows, width, start)
        blocks.append(np.fromiter(chain.from_iterable(rows), np.float64, len(rows) * width))
    return np.concatenate(blocks).reshape(len(entries), width)


def _check_lengths(rows: list[Any], width: int, start: int = 0) -> None:
    if set(map(len, rows)) != {width}:
        i, length = next((i, len(row)) for i, row in enumerate(rows) if len(row) != width)
        raise DataError(
            f"The rows differ in length: row {start + i + 1:,} (counting from 1) has "
            f"{counted(length, 'value')}, and the first has {width:,}. "
            "Write a missing value as null."
        )


def _as_table(document: Any, names: Any, options: ReaderOptions) -> Table:
    from kentron.tables.readers.frames import values_table

    if isinstance(document, dict) and len(document) == 1:
        (only,) = document.values()
        if isinstance(only, list) and only and isinstance(only[0], dict):
            document = only  # the records are under a key, as in {"people": [...]}
    if isinstance(document, dict):
        return values_table(_object_columns(document), options)
    if not isinstance(document, list):
        raise DataError("`data` must be a list of rows, of records, or of one column's values.")
    if not document:
        raise DataError("The data has no rows.")
    row_type = type(document[0]) if isinstance(document[0], list | dict) else None
    for i, row in enumerate(document):
        if (type(row) if isinstance(row, list | dict) else None) is not row_type:
            place = f"row {i + 1:,} (counting from 1)"
            raise DataError(f"The rows mix lists, objects or values: {place} is unlike the first.")
    if row_type is dict:
        return values_table(_record_columns(document), options)
    rows = document if row_type is list else [[value] for value in document]
    _check_lengths(rows, len(rows[0]))
    check_width(len(rows[0]))
    if not isinstance(names, list) or len(names) != len(rows[0]):
        names = [""] * len(rows[0])
        if options.header or (options.header is None and row_type and _starts_with_names(rows)):
            names, rows = rows[0], rows[1:]
    columns = [(str(name), [row[i] for row in rows]) for i, name in enumerate(names)]
    return values_table(columns, options)


def _starts_with_names(rows: list[list[Any]]) -> bool:
    is_text = len(rows) > 1 and all(isinstance(cell, str) for cell in rows[0])
    return is_text and any(isinstance(cell, int | float) for cell in rows[1])


def _record_columns(records: list[dict[str, Any]]) -> list[tuple[str, list[Any]]]:
    keys = dict.fromkeys(chain.from_iterable(records))
    check_width(len(keys))
    if len(keys) * len(records) > _MAX_CELLS_PER_VALUE * sum(map(len, records)) + _BATCH_VALUES:
        raise DataError(f"The records have {len(keys):,} different keys, and share almost none.")
    return [(key, [record.get(key) for record in records]) for key in keys]


def _object_columns(document: dict[str, Any]) -> list[tuple[str, list[Any]]]:
    """The columns of an object that maps names to objects by row, to single values, or to lists."""
    values = list(document.values())
    check_width(len(values))
    if all(isinstance(column, dict) for column in values):
        index = dict.fromkeys(chain.from_iterable(values))
        if len(index) * len(values) <= _MAX_CELLS_PER_VALUE * sum(map(len, values)):
            return [(name, [column.get(key) for key in index]) for name, column in document.items()]
    elif not any(isinstance(column, list | dict) for column in values):
        return [(name, [value]) for name, value in document.items()]
    elif all(isinstance(column, list) for column in values) and len(set(map(len, values))) == 1:
        return list(document.items())
    raise DataError("The JSON object is not a table. Put a list of rows or records under `data`.")
