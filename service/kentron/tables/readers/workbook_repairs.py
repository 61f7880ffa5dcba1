"""Rewrites a workbook's XML where fastexcel would fail on it, or need too much memory."""

import io
import re
import zipfile
from collections.abc import Callable, Iterable

_ERROR_VALUE = re.compile(rb'(\bt="e"[^>]*>(?:<f[^<]*(?:</f>)?)?<v>)[^<]*')
_SHEET = re.compile(r".*worksheets/[^/]+\.xml")
_DIMENSION = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')
_CELL = re.compile(rb'(<(?:\w+:)?c\s[^>]*?(?<=\s)r=")([A-Z]{1,3})(\d{1,7})("[^>]*>)')
_HEAD_BYTES = 4096  # the dimension comes before the cells, after a few short elements
_MIN_SPARSE_CELLS = 500_000  # a smaller rectangle takes under 50 MB, however empty it is
_MAX_GAP = 10  # empty rows or columns; it sets a note off, and leaves it within the rows examined


def with_plain_errors(content: bytes) -> bytes:
    """Turn every error value into #N/A, since fastexcel fails on newer ones such as #SPILL!."""
    return _edited(content, lambda _, xml: _ERROR_VALUE.sub(rb"\1#N/A", xml))


def with_short_gaps(content: bytes) -> bytes | None:
    """Move far-off cells up to the rest, or return None if no sheet is that sparse.

    fastexcel holds the whole rectangle around a sheet's cells, which one stray cell can make huge.
    """
    with zipfile.ZipFile(io.BytesIO(content)) as book:
        sheets = filter(_SHEET.fullmatch, book.namelist())
        sparse = {name for name in sheets if _is_sparse(book, name)}
    if not sparse:
        return None
    return _edited(content, lambda name, xml: _close_gaps(xml) if name in sparse else xml)


def _edited(content: bytes, edit: Callable[[str, bytes], bytes]) -> bytes:
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(copy, "w") as target:
        for name in dict.fromkeys(source.namelist()):
            target.writestr(name, edit(name, source.read(name)))
    return copy.getvalue()


def _is_sparse(book: zipfile.ZipFile, name: str) -> bool:
    """A filled cell takes at least 20 bytes, so a cell for every 5 is a mostly empty rectangle."""
    limit = max(_MIN_SPARSE_CELLS, book.getinfo(name).file_size // 5)
    with book.open(name) as sheet:
        stated = _DIMENSION.search(sheet.read(_HEAD_BYTES))
    if stated and _column_number(stated[1]) * int(stated[2]) <= limit:
        return False
    # The dimension is optional, and includes cells that are only formatted.
    columns, rows = _filled_lines(book.read(name))
    return bool(rows) and (max(columns) - min(columns) + 1) * (max(rows) - min(rows) + 1) > limit


def _filled_lines(xml: bytes) -> tuple[set[int], set[int]]:
    """The numbers of the columns, and of the rows, that have a cell with content."""
    columns, rows = set(), set()
    for cell in _CELL.finditer(xml):
        if not cell[4].endswith(b"/>"):
            columns.add(cell[2])
            rows.add(cell[3])
    return set(map(_column_number, columns)), set(map(int, rows))


def _close_gaps(xml: bytes) -> bytes:
    columns, rows = map(_renumbered, _filled_lines(xml))
    letters = {_column_letters(old): _column_letters(new) for old, new in columns.items()}

    def move(cell: re.Match[bytes]) -> bytes:
        if cell[4].endswith(b"/>"):
            return b""
        return b"%b%b%d%b" % (cell[1], letters[cell[2]], rows[int(cell[3])], cell[4])

    return _CELL.sub(move, xml)


def _renumbered(lines: Iterable[int]) -> dict[int, int]:
    numbers, old, new = {}, 0, 0
    for line in sorted(lines):
        old, new = line, new + min(line - old, _MAX_GAP + 1)
        numbers[old] = new
    return numbers


def _column_number(letters: bytes) -> int:
    return 26 * _column_number(letters[:-1]) + letters[-1] - ord("A") + 1 if letters else 0


def _column_letters(number: int) -> bytes:
    rest, last = divmod(number - 1, 26)
    return _column_letters(rest) + bytes([ord("A") + last]) if number else b""
