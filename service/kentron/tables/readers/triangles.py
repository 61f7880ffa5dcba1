"""Reading a proximity matrix whose rows differ in length: a bare triangle, or a PHYLIP file.

The rows are padded to a square. Whether they include the diagonal is decided with their values,
in `preprocessing.proximities`.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from kentron.algorithms.runtime.memory import require_memory
from kentron.tables.inference.delimiter import CANDIDATES, Delimiter
from kentron.tables.inference.patterns import is_value
from kentron.tables.table import check_width

TRIANGLE_ADVICE = "If they are a proximity matrix, set input=dissimilarity or input=similarity."
_FIRST_LINES = re.compile(rb"(?:[\r\n]*[^\n]+){1,5}")  # a header, and enough rows to see steps
_PHYLIP_COUNT = re.compile(rb"\s*(\d{1,6})[ \t\r]*\n")
_PHYLIP_NAME_WIDTH = 10  # of the strict format, in which a name may hold spaces or touch a number
_MAX_FIELD_WIDTH = 100  # far more than a name or a padded number takes
_MIN_CELLS = 3  # of three objects; a single distance is just a number below a title
_BYTES_PER_CHARACTER = 16  # a Python string takes about 60 bytes for a number of a few digits


class Square(NamedTuple):
    rows: list[list[str | None]]  # each begins with its name, if the rows have names
    header: list[str] | None
    delimiter: str


def padded_triangle[Cell](rows: Sequence[Sequence[Cell]]) -> list[list[Cell | None]] | None:
    """The rows as a square, if they are a lower or an upper triangle."""
    lengths, size = [len(row) for row in rows], len(rows)
    steps = (list(range(size)), list(range(1, size + 1)))
    if size > 1 and lengths in steps:
        return [[*row, *[None] * (size - len(row))] for row in rows]
    if size > 1 and lengths[::-1] in steps:
        return [[*[None] * (size - len(row)), *row] for row in rows]
    return None


def may_be_triangle(text: bytes) -> bool:
    """Judge by the first lines alone."""
    return _may_be_phylip(text) or _stepping_delimiter(text) is not None


def find_triangle(text: bytes) -> Square | None:
    if not may_be_triangle(text):
        return None
    require_memory(_BYTES_PER_CHARACTER * len(text), "Reading this matrix", "Send .npy.")
    lines = [line for line in text.decode().splitlines() if line.strip()]
    if _may_be_phylip(text) and (square := _read_phylip(int(lines[0]), lines[1:])):
        return square
    delimiter = _stepping_delimiter(text)
    return _read_steps(lines, delimiter) if delimiter else None


def _first_lines(text: bytes) -> list[str]:
    found = _FIRST_LINES.match(text)
    return [line for line in found[0].decode().splitlines() if line.strip()] if found else []


def _stepping_delimiter(text: bytes) -> Delimiter | None:
    """The delimiter by which each of the first lines is one cell longer, or each one shorter."""
    lines = _first_lines(text)
    lines = lines[len(lines) > 2 :]  # the first may be a header
    for delimiter in CANDIDATES:
        if any(delimiter.character in line for line in lines):
            rows = [_cells(line, delimiter) for line in lines]
            steps = {len(below) - len(above) for above, below in pairwise(rows)}
            if steps in ({1}, {-1}) and is_value(max(rows, key=len)[-1].strip(' "')):
                return delimiter
            if len({line.count(delimiter.character) for line in lines}) == 1:
                return None  # an ordinary table, or a triangle that is padded already
    return None


def _cells(line: str, delimiter: Delimiter) -> list[str]:
    return delimiter.split(line.rstrip().removesuffix(delimiter.character))


def _read_steps(lines: list[str], delimiter: Delimiter) -> Square | None:
    rows = [[cell.strip(' "') for cell in _cells(line, delimiter)] for line in lines]
    has_header = len(rows[0]) > 1 and not any(map(is_value, rows[0]))
    header = list(filter(None, rows.pop(0))) if has_header else None
    names = None if any(is_value(row[0]) for row in rows) else [row.pop(0) for row in rows]
    are_numbers = all(is_value(row[0]) and is_value(row[-1]) for row in rows if row)
    if not are_numbers or sum(map(len, rows)) < _MIN_CELLS or not padded_triangle(rows):
        return None
    if header and len(rows) == 2:
        return None  # this is likelier a table with a short row
    if header and len(header) > len(rows):
        if all(rows) and not (names and header[1:] == names):
            # The header also names the object whose row would hold only the diagonal.
            rows.insert(0 if len(rows[0]) == 1 else len(rows), [])
        names = header = header[-len(rows) :]
    if header and len(header) < len(rows):
        header = None
    return _square(padded_triangle(rows), names, header, delimiter.character)


def _may_be_phylip(text: bytes) -> bool:
    """Whether the text begins with a count, and has the size of that many objects' distances."""
    count = int(found[1]) if (found := _PHYLIP_COUNT.match(text)) else 0
    has_the_size = count * (count - 1) <= len(text) <= _MAX_FIELD_WIDTH * count * (count + 1)
    return has_the_size and any(len(line.split(maxsplit=1)) > 1 for line in _first_lines(text))


def _read_phylip(count: int, lines: list[str]) -> Square | None:
    """After the count, each object has a name and its distances, which may run over lines."""
    records: list[str] = []
    for line in lines:
        if len(lines) > count and records and is_value(line.split(maxsplit=1)[0]):
            records[-1] += " " + line
        else:
            records.append(line)
    if len(records) != count:
        return None
    relaxed = [record.split() for record in records]
    width = _PHYLIP_NAME_WIDTH
    strict = ([record[:width].strip(), *record[width:].split()] for record in records)
    for fields in (relaxed, list(strict)):
        names, rows = [row[0] for row in fields], [row[1:] for row in fields]
        # If names are numbers, rows of 2, 3, 4 cells are a bare triangle below its first cell.
        if len(set(names)) < count or (is_value(names[0]) and len(rows[0]) == 1):
            continue
        if all(is_value(row[0]) for row in rows if row):
            is_square = all(len(row) == count for row in rows)
            if padded := [[*row] for row in rows] if is_square else padded_triangle(rows):
                return _square(padded, names, names, "\t")
    return None


def _square(
    rows: Sequence[Sequence[str | None]] | None,
    names: list[str] | None,
    header: list[str] | None,
    delimiter: str,
) -> Square:
    assert rows
    check_width(len(rows))
    if not names:
        return Square([[*row] for row in rows], header, delimiter)
    named: list[list[str | None]] = [[name, *row] for name, row in zip(names, rows, strict=True)]
    return Square(named, ["", *header] if header else None, delimiter)
