"""Reading JSON and JSON Lines: rows, a flat list, records, or an object of columns."""

import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import msgspec
import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.errors import DataError, counted, json_errors, listed
from kentron.tables.inference.patterns import MISSING, MISSING_NUMBERS, YEARS
from kentron.tables.readers.triangles import TRIANGLE_ADVICE, padded_triangle
from kentron.tables.table import Notices, ReaderOptions, Table, check_width, may_be_rounded

type Columns = list[tuple[str, list[Any]]]


class _Request[Entry](msgspec.Struct):
    data: list[Entry]
    # These two fail on pandas' "split" orientation, whose names must not be lost.
    index: None = None
    columns: list[int] | int | None = None


def _list_decoder(entry_type: Any) -> Callable[[bytes | memoryview], list[Any]]:
    """A decoder for a list that is either the whole document or a request's `data`."""
    decode = msgspec.json.Decoder(list[entry_type] | _Request[entry_type]).decode
    return lambda text: found if isinstance(found := decode(text), list) else found.data


_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode_numbers, _decode_entries = _list_decoder(float | None), _list_decoder(msgspec.Raw)
_decode_rows = msgspec.json.Decoder(list[tuple[float | None, ...]]).decode

_OBJECT = re.compile(rb"\s*\{")
_STRING, _NAN = re.compile(rb'("(?:[^"\\]++|\\.)*+")'), re.compile(rb"NaN")
_HEAD_ROWS = 100  # enough to see what a column holds, even if it begins with missing values
_BATCH_VALUES = 1 << 16  # about 2 MB as Python floats
_MAX_CELLS_PER_VALUE = 100  # keeps a small, sparse document from expanding into a huge table


def read_json(text: bytes | memoryview, options: ReaderOptions) -> Table:
    with json_errors("The data", DataError):
        try:
            return _read_document(text, options)
        except msgspec.DecodeError:
            if not _NAN.search(text):
                raise
        # Python writes NaN for a missing value, which is not JSON.
        parts = _STRING.split(text)
        parts[::2] = (bytes(part).replace(b"NaN", b"null") for part in parts[::2])
        return _read_document(b"".join(parts), options)


def _read_document(text: bytes | memoryview, options: ReaderOptions) -> Table:
    try:
        if not options.na_values and (matrix := _as_matrix(text, options)) is not None:
            return Table.from_matrix(matrix)
        members = _decode_members(text) if _OBJECT.match(text) else {}
        document = msgspec.json.decode(members.get("data", text))
    except msgspec.DecodeError as error:
        if "trailing characters" not in str(error):
            raise
        members, document = {}, msgspec.json.Decoder().decode_lines(text)
    from kentron.tables.readers.frames import values_table

    notices = Notices()
    names, index = (
        msgspec.json.decode(members[key]) if {key, "data"} <= members.keys() else None
        for key in ("columns", "index")
    )
    table = values_table(_columns(document, names, index, options, notices), options)
    table.notices += notices
    return table


def _as_matrix(text: bytes | memoryview, options: ReaderOptions) -> Floats | None:
    """The document as a (rows, columns) array, or None unless it holds only numbers and nulls."""
    for read in (_as_column, lambda text: _as_rows(text, options.are_features)):
        with suppress(msgspec.ValidationError):
            matrix = read(text)
            # Very long integers are identifiers, which must keep every digit.
            return None if not len(matrix) or may_be_rounded(matrix) else matrix
    return None


def _as_column(text: bytes | memoryview) -> Floats:
    values = _decode_numbers(text)
    return np.fromiter(values, np.float64, len(values))[:, None]


def _as_rows(text: bytes | memoryview, are_features: bool) -> Floats:
    """Decode rows in batches, so that the numbers never all exist as Python objects."""
    if not (entries := _decode_entries(text)):
        return np.empty((0, 0))
    width, last_width = map(len, _decode_rows(b"[%b,%b]" % (entries[0], entries[-1])))
    check_width(max(width, last_width))
    if abs(width - last_width) == len(entries) - 1 > 1:  # two such rows are likelier a mistake
        rows = _decode_rows(b"[%b]" % b",".join(entries))
        if square := padded_triangle(rows):
            if are_features:
                _check_lengths(rows, width, advice=f" {TRIANGLE_ADVICE}")
            return np.array(square, np.float64)
    step, blocks = _BATCH_VALUES // (width + 1) + 1, []
    for start in range(0, len(entries), step):
        rows = _decode_rows(b"[%b]" % b",".join(entries[start : start + step]))
        _check_lengths(rows, width, start)
        blocks.append(np.fromiter(chain.from_iterable(rows), np.float64, len(rows) * width))
    return np.concatenate(blocks).reshape(len(entries), width)


def _check_lengths(rows: list[Any], width: int, start: int = 0, advice: str = "") -> None:
    if set(map(len, rows)) != {width}:
        i, length = next((i, len(row)) for i, row in enumerate(rows) if len(row) != width)
        raise DataError(
            f"The rows differ in length: row {start + i + 1:,} (counting from 1) has "
            f"{counted(length, 'value')}, and the first has {width:,}. "
            f"Write a missing value as null.{advice}"
        )


def _columns(
    document: Any, names: Any, index: Any, options: ReaderOptions, notices: Notices
) -> Columns:
    """`names` and `index` are the members that pandas' "split" orientation has beside `data`."""
    if isinstance(document, dict) and len(document) == 1:
        (only,) = document.values()
        if isinstance(only, list) and only and isinstance(only[0], dict):
            document = only  # the records are under a key, as in {"people": [...]}
    if isinstance(document, dict):
        return _object_columns(document, notices)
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
        return _record_columns(document)
    rows = document if row_type is list else [[value] for value in document]
    _check_lengths(rows, width := len(rows[0]))
    check_width(width)
    is_split = isinstance(index, list) and len(index) == len(rows)
    has_header = options.header or (
        options.header is None and row_type and _starts_with_names(rows)
    )
    if has_header and not (is_split and names):
        names, rows, is_split = rows[0], rows[1:], False
    elif (
        not isinstance(names, list) or len(names) != width or (_are_numbers(names) and not is_split)
    ):
        names = [""] * width  # `columns` is then the request's option, which gives positions
    columns = [(str(name), [row[i] for row in rows]) for i, name in enumerate(names)]
    return _with_row_names(columns, index if is_split else [])


def _starts_with_names(rows: list[list[Any]]) -> bool:
    """Whether the first row is all text, and has a name above some column's numbers."""
    if not all(isinstance(cell, str) for cell in rows[0]):
        return False
    markers = ("", *MISSING, *MISSING_NUMBERS)
    named = [i for i, cell in enumerate(rows[0]) if cell.lower() not in markers]
    return any(isinstance(row[i], int | float) for row in rows[1:_HEAD_ROWS] for i in named)


def _with_row_names(columns: Columns, index: list[Any]) -> Columns:
    """Put a data frame's index first if it names the rows. One that numbers them is dropped."""
    return columns if _are_numbers(index) else [("", index), *columns]


def _are_numbers(keys: Iterable[Any]) -> bool:
    return all(str(key).isdecimal() for key in keys)


def _record_columns(records: list[dict[str, Any]]) -> Columns:
    keys = dict.fromkeys(chain.from_iterable(records))
    check_width(len(keys))
    if len(keys) * len(records) > _MAX_CELLS_PER_VALUE * sum(map(len, records)) + _BATCH_VALUES:
        raise DataError(f"The records have {len(keys):,} different keys, and share almost none.")
    return [(key, [record.get(key) for record in records]) for key in keys]


def _object_columns(document: dict[str, Any], notices: Notices) -> Columns:
    """The columns of an object that maps its keys to objects, to single values, or to lists."""
    values = list(document.values())
    if values and all(isinstance(each, dict) for each in values):
        if _has_rows_outside(document, notices):
            return _with_row_names(_record_columns(values), list(document))
        check_width(len(values))
        index = list(dict.fromkeys(chain.from_iterable(values)))
        if len(index) * len(values) <= _MAX_CELLS_PER_VALUE * sum(map(len, values)):
            columns = [(name, list(map(cells.get, index))) for name, cells in document.items()]
            return _with_row_names(columns, index)
    elif not any(isinstance(each, list | dict) for each in values):
        if len(values) > 1 and _are_row_numbers(document):  # a series
            return [("", values)]
        check_width(len(values))
        return [(name, [value]) for name, value in document.items()]
    elif all(isinstance(each, list) for each in values) and len(set(map(len, values))) == 1:
        check_width(len(values))
        return list(document.items())
    raise DataError("The JSON object is not a table. Put a list of rows or records under `data`.")


def _has_rows_outside(document: dict[str, dict[str, Any]], notices: Notices) -> bool:
    """Tell pandas' "index" orientation, an object of rows, from "columns", an object of columns.

    Rows are the keys that are row numbers, or else the objects that mix text and numbers, or else
    the more numerous.
    """
    objects = list(islice(document.values(), _HEAD_ROWS))
    is_numbered, is_inner_numbered = _are_row_numbers(document), _are_row_numbers(objects[0])
    if is_numbered != is_inner_numbered:
        is_outside = is_numbered
    else:
        crosswise = ([each.get(key) for each in objects] for key in islice(objects[0], _HEAD_ROWS))
        is_outside = any(_mixes_text_and_numbers(each.values()) for each in objects)
        if is_outside != any(map(_mixes_text_and_numbers, crosswise)):
            return is_outside
        is_outside = len(document) > len(objects[0])
        if is_outside and is_numbered:
            problem = "The JSON object is numbered both ways, so its keys may be rows or columns."
            raise DataError(f"{problem} Write it with orient='split', 'records' or 'values'.")
    if is_outside or not is_inner_numbered:
        role, keys = "rows" if is_outside else "columns", listed(document, 3)
        notices.add("orientation", f"The keys {keys} were read as {role}. If not, send records.")
    return is_outside


def _are_row_numbers(keys: Collection[str]) -> bool:
    return _are_numbers(keys) and not all(len(key) == 4 and int(key) in YEARS for key in keys)


def _mixes_text_and_numbers(values: Iterable[Any]) -> bool:
    return len({isinstance(value, str) for value in values if value is not None}) > 1
