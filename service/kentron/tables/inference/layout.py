"""Where the table begins in a sheet of cells: below any title, with or without a header."""

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from kentron.errors import DataError, counted, listed, quoted
from kentron.tables.inference.spelling import MISSING, is_value
from kentron.tables.table import Notices, ReaderOptions, level_text

HEAD_ROWS = 100
_BODY_CELLS = 2000
_YEARS = range(1800, 2200)
_PLACEHOLDER = re.compile(r"Unnamed: \d+|__index_level_\d+__")

Row = list[str]


class Layout(NamedTuple):
    first_row: int  # of the data
    names: list[str] | None
    width: int


def find_layout(head: list[Row], options: ReaderOptions, notices: Notices) -> Layout:
    rows = [[cell.strip() for cell in row] for row in head]
    filled = [at for at, row in enumerate(rows) if any(row)]
    if not filled:
        raise DataError("The data has no rows.")
    body = _Body([rows[at] for at in filled], options)
    header, first = body.split(rows, filled)
    if options.header is not None and options.header != (header is not None):
        header, first = (first, first + 1) if options.header else (None, header or 0)
    if titles := [at for at in filled if at < (first if header is None else header)]:
        text = quoted(next(filter(None, rows[titles[0]])))
        notices.add(
            "title_rows", f"Skipped {counted(len(titles), 'row')} above the table, from {text} on."
        )
    if header is None:
        if options.header is None:
            notices.add(
                "no_header", "The first row was read as data. If it is a header, set header=true."
            )
        return Layout(first, None, body.width)
    names = [clean_name(name) for name in _uncommented(rows[header])]
    if len(names) == body.width - 1 and body.has_row_names():
        names = ["", *names]  # R writes no name above its row names
    return Layout(first, names, len(names))


def clean_name(name: str) -> str:
    """pandas fills in a missing name when it reads or writes an index."""
    return "" if _PLACEHOLDER.fullmatch(name) else " ".join(name.split())


def _uncommented(row: Row) -> Row:
    """NumPy writes its header as a comment. A column may also be named # itself."""
    return [row[0].removeprefix("# "), *row[1:]]


class _Body:
    """What the later rows of the head, which are surely data, are like."""

    def __init__(self, rows: list[Row], options: ReaderOptions) -> None:
        self._forced = options.header is not None
        self._missing = {
            "",
            *MISSING,
            *(level_text(value).lower() for value in options.na_values or ()),
        }
        late = rows[len(rows) // 2 :]
        lengths = Counter(len(row) for row in late if len(row) > 1) or Counter([1])
        overall = Counter(map(len, rows))
        self.width = max(lengths, key=lambda length: (lengths[length], overall[length]))
        self._rows = [row for row in late if len(row) >= self.width][
            : max(3, _BODY_CELLS // self.width)
        ]
        self._most_filled = max((sum(map(bool, row)) for row in self._rows), default=1)
        self._numeric = [at for at in range(self.width) if self._is_numeric(at)]

    def _is_numeric(self, column: int) -> bool:
        cells = [row[column] for row in self._rows if row[column].lower() not in self._missing]
        return bool(cells) and 2 * sum(map(is_value, cells)) >= len(cells)

    def has_row_names(self) -> bool:
        names = [row[0] for row in self._rows]
        if not any(row[-1] for row in self._rows):
            return False  # the extra cell is a trailing delimiter's
        if 0 not in self._numeric:
            return len(set(names)) == len(names)
        if (
            len(names) < 2
            or self.width < 3
            or not all(name.isdecimal() and len(name) < 10 for name in names)
        ):
            return False
        return all(int(later) == int(earlier) + 1 for earlier, later in pairwise(names))

    def split(self, rows: list[Row], filled: list[int]) -> tuple[int | None, int]:
        """The header's position, if there is one, and the first data row's."""
        spanning = [at for at in filled if self._spans(rows[at])] or filled
        first = spanning[0]
        if not self._numeric:  # then a header is a row whose cells do not recur below it
            pairs = (
                pair for at in spanning[1:] for pair in zip(rows[first], rows[at], strict=False)
            )
            return (
                (None, first)
                if any(name and name == cell for name, cell in pairs)
                else (first, first + 1)
            )
        if not (headers := self._headers(rows, spanning)):
            return (first, first + 1) if self._is_numbered_header(rows[first]) else (None, first)
        header = headers[-1]
        if (
            header - 1 in headers
            and len(rows[header - 1]) == len(rows[header]) > 1
            and not rows[header - 1][0].startswith("#")
        ):
            raise DataError(
                f"Two rows of text stand above the numbers: row {header} "
                f"({listed(rows[header - 1], 4)}) and row {header + 1} "
                f"({listed(rows[header], 4)}). One may be a units row or a second header. Keep "
                "only the one with the column names."
            )
        return header, header + 1

    def _spans(self, row: Row) -> bool:
        """Titles and comments take one cell, or fewer than the table is wide."""
        cells = [cell for cell in row if cell]
        if (
            len(cells) == 1
            and self._most_filled > 1
            and not is_value(cells[0])
            and cells[0].lower() not in self._missing
        ):
            first_used = min(next(at for at, cell in enumerate(row) if cell) for row in self._rows)
            return row.index(cells[0]) > first_used
        return len(row) >= self._most_filled - 1 or all(map(is_value, cells))

    def _count(self, row: Row) -> tuple[int, int]:
        """How many numeric columns have a number in this row, and how many have text."""
        shift = len(row) == self.width - 1 and self.has_row_names()
        cells = [row[at - shift] for at in self._numeric if 0 <= at - shift < len(row)]
        cells = [cell for cell in cells if cell.lower() not in self._missing]
        values = sum(map(is_value, cells))
        return values, len(cells) - values

    def _headers(self, rows: list[Row], spanning: list[int]) -> list[int]:
        """The rows above the first of numbers that have words where numbers belong."""
        found = []
        for at in spanning:
            values, texts = self._count(rows[at])
            worded = texts > values or (texts == values > 0 and at == spanning[0])
            if worded and (2 * (texts + values) >= len(self._numeric) or rows[at][0]):
                found.append(at)
            elif values >= max(texts, 1):
                break
        return found

    def _is_numbered_header(self, row: Row) -> bool:
        """Years, or the 0, 1, 2 that pandas writes above unnamed columns."""
        cells = [row[at] for at in self._numeric if at < len(row) and (at or row[0])]
        if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 6 for cell in cells):
            return False
        below = [other[at] for other in self._rows if other is not row for at in self._numeric]
        numbers = [int(cell) for cell in cells]
        if all(number in _YEARS for number in numbers) and numbers == sorted(set(numbers)):
            return bool(below) and not any(
                cell.isdecimal() and len(cell) == 4 and int(cell) in _YEARS for cell in below
            )
        if numbers != list(range(len(numbers))) or not below:
            return False
        if not row[0] or not any(cell.lstrip("-").isdecimal() for cell in below):
            return True
        if len(numbers) > 2 and not self._forced:
            raise DataError(
                f"The first row ({listed(cells, 4)}) may number the columns, or be data. Set "
                "`header`."
            )
        return False
