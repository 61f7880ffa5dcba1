"""Reading Weka's Attribute-Relation File Format (ARFF), with dense or sparse rows."""

import re
from typing import NamedTuple

import polars as pl

from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import DataError, quoted
from kentron.tables.inference.cells import infer_table
from kentron.tables.readers.delimited import ragged_row_error
from kentron.tables.table import Notices, Original, ReaderOptions, Table, TextStyle, check_width

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_VALUE = re.compile(rf"(?:^|[,\t])\s*({_QUOTED}|[^,\t]*)")
_SPARSE_ENTRY = re.compile(rf"(\d{{1,9}})\s+({_QUOTED}|[^,\s}}]+)")
_CONTENT = re.compile(rf"(?:{_QUOTED}|[^%])*+")  # a line up to its comment
_BYTES_PER_CELL = 100  # a Python string, then polars' view of it, and a float64


class _Attribute(NamedTuple):
    name: str
    is_nominal: bool
    default: str  # the value that a sparse row leaves out


def read_arff(text: bytes, options: ReaderOptions) -> Table:
    lines = filter(None, (_without_comment(line.decode()) for line in text.splitlines()))
    attributes = []
    for line in lines:
        if line.lower().startswith("@data"):
            break
        if declared := _ATTRIBUTE.fullmatch(line):
            attributes.append(_attribute(*declared.groups()))
    records, names = list(lines), [attribute.name for attribute in attributes]
    if not attributes or not records:
        raise DataError("The ARFF file has no attributes, or no rows below @data.")
    check_width(len(names))
    require_memory(_BYTES_PER_CELL * len(records) * len(names), "Reading this table", "Send .npy.")
    rows = [_row(line, number, attributes) for number, line in enumerate(records)]
    written = [pl.Series(cells, dtype=pl.String) for cells in zip(*rows, strict=True)]
    # A nominal attribute stays a category even if its values are numbers.
    columns = (
        cells.replace("?", None).cast(pl.Categorical if attribute.is_nominal else pl.String)
        for cells, attribute in zip(written, attributes, strict=True)
    )
    options = options.model_copy(update={"decimal": options.decimal or "."})
    table = infer_table(columns, names, options, Notices())
    table.original = Original(written, names, style=TextStyle()) if options.verbatim else None
    return table


def _without_comment(line: str) -> str:
    content = _CONTENT.match(line) if "%" in line else None
    return (content[0] if content else line).strip()


def _attribute(name: str, declaration: str) -> _Attribute:
    if declaration.lower().startswith("relational"):
        raise DataError(f"The ARFF attribute {quoted(name)} is relational. Flatten it.")
    if declaration.startswith("{"):
        return _Attribute(_unquoted(name), True, _values(declaration.strip("{} "))[0])
    return _Attribute(_unquoted(name), False, "0")


def _row(line: str, number: int, attributes: list[_Attribute]) -> list[str]:
    if not line.startswith("{"):
        if len(row := _values(line)) != len(attributes):
            raise ragged_row_error(number, len(row), len(attributes), "Give each attribute a value")
        return row
    row = [attribute.default for attribute in attributes]
    for index, value in _SPARSE_ENTRY.findall(line):
        if int(index) >= len(row):
            raise ragged_row_error(number, int(index) + 1, len(row), "Count attributes from 0")
        row[int(index)] = _unquoted(value)
    return row


def _values(line: str) -> list[str]:
    return [_unquoted(value.strip()) for value in _VALUE.findall(line)]


def _unquoted(value: str) -> str:
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    return re.sub(r"\\(['\"\\%])", r"\1", value[1:-1]) if is_quoted else value
