"""Finding where the table begins in a grid of cells: below any title, with or without a header."""

import re
from collections import Counter
from itertools import chain, pairwise
from typing import NamedTuple

from kentron.errors import DataError, counted, listed, quoted
from kentron.tables.inference.patterns import MISSING, is_value
from kentron.tables.table import Notices, ReaderOptions, level_text

HEAD_ROWS = 100  # the rows examined; titles and the header must lie in the first half
_SAMPLE_CELLS = 2000  # bounds the pattern matching that a wide table costs
_YEARS = range(1800, 2200)  # integers that are plausible as the name of a year's column
_PLACEHOLDER = re.compile(r"Unnamed: \d+|__index_level_\d+__")

Row = list[str]


class Layout(NamedTuple):
    first_row: int  # the index of the first data row
    names: list[str] | None  # None if there is no header
    width: int


def find_layout(head: list[Row], options: ReaderOptions, notices: Notices) -> Layout:
    rows = [[cell.strip() for cell in row] for row in head]
    filled = [i for i, row in enumerate(rows) if any(row)]
    if not filled:
        raise DataError("The data has no rows.")
    body = _BodySample([rows[i] for i in filled], options)
    header, first = body.find_header(rows, filled)
    if options.header is not None and options.header != (header is not None):
        header, first = (first, first + 1) if options.header else (None, header or 0)
    if titles := [i for i in filled if i < (first if header is None else header)]:
        count, text = counted(len(titles), "row"), quoted(next(filter(None, rows[titles[0]])))
        notices.add("title_rows", f"Skipped {count} above the table, from {text} on.")
    if header is None:
        if options.header is None:
            message = "The first row was read as data. If it is a header, set header=true."
            notices.add("no_header", message)
        return Layout(first, None, body.width)
    first_name = rows[header][0].removeprefix("# ")  # NumPy writes its header as a comment
    names = [clean_name(name) for name in (first_name, *rows[header][1:])]
    if len(names) == body.width - 1 and body.has_row_names():
        names = ["", *names]  # R writes no name above its row names
    return Layout(first, names, len(names))


def clean_name(name: str) -> str:
    """Collapse whitespace, and drop the names that pandas invents for an unnamed index."""
    return "" if _PLACEHOLDER.fullmatch(name) else " ".join(name.split())


class _BodySample:
    """Rows from the second half of the head. They are taken as data, to judge earlier rows by."""

    def __init__(self, rows: list[Row], options: ReaderOptions) -> None:
        self._header_is_given = options.header is not None
        markers = (level_text(value).lower() for value in options.na_values or ())
        self._missing = {"", *MISSING, *markers}
        late = rows[len(rows) // 2 :]
        lengths = Counter(len(row) for row in late if len(row) > 1) or Counter([1])
        overall = Counter(map(len, rows))
        self.width = max(lengths, key=lambda length: (lengths[length], overall[length]))
        full_rows = [row for row in late if len(row) >= self.width]
        self._rows = full_rows[: max(3, _SAMPLE_CELLS // self.width)]
        self._max_filled = max((sum(map(bool, row)) for row in self._rows), default=1)
        self._numeric = [i for i in range(self.width) if self._is_numeric(i)]

    def _is_numeric(self, column: int) -> bool:
        cells = [row[column] for row in self._rows if row[column].lower() not in self._missing]
        return bool(cells) and 2 * sum(map(is_value, cells)) >= len(cells)

    def has_row_names(self) -> bool:
        """Whether the first column holds distinct texts or consecutive integers."""
        names = [row[0] for row in self._rows]
        if not any(row[-1] for row in self._rows):
            return False  # the extra cell comes from a trailing delimiter
        if 0 not in self._numeric:
            return len(set(names)) == len(names)
        are_integers = all(name.isdecimal() and len(name) < 10 for name in names)
        if len(names) < 2 or self.width < 3 or not are_integers:
            return False
        return all(int(later) == int(earlier) + 1 for earlier, later in pairwise(names))

    def find_header(self, rows: list[Row], filled: list[int]) -> tuple[int | None, int]:
        """The index of the header, if there is one, and the index of the first data row."""
        table_rows = [i for i in filled if self._is_table_row(rows[i])] or filled
        first = table_rows[0]
        if not self._numeric:  # without numbers, a header is a row whose cells do not recur below
            pairs = (zip(rows[first], rows[i], strict=False) for i in table_rows[1:])
            recurs = any(name and name == cell for name, cell in chain.from_iterable(pairs))
            return (None, first) if recurs else (first, first + 1)
        if not (headers := self._header_candidates(rows, table_rows)):
            return (first, first + 1) if self._is_numeric_header(rows[first]) else (None, first)
        header = headers[-1]
        above = rows[header - 1] if header - 1 in headers else []
        if len(above) == len(rows[header]) > 1 and not above[0].startswith("#"):
            raise DataError(
                f"There are two rows of text above the numbers: row {header} ({listed(above, 4)}) "
                f"and row {header + 1} ({listed(rows[header], 4)}). One may be a units row or a "
                "second header. Keep only the one with the column names."
            )
        return header, header + 1

    def _is_table_row(self, row: Row) -> bool:
        """False for a title or a comment, which has one cell or is narrower than the table."""
        cells = [cell for cell in row if cell]
        is_lone = len(cells) == 1 and self._max_filled > 1
        if is_lone and not is_value(cells[0]) and cells[0].lower() not in self._missing:
            first_used = min(next(i for i, cell in enumerate(row) if cell) for row in self._rows)
            return row.index(cells[0]) > first_used
        return len(row) >= self._max_filled - 1 or all(map(is_value, cells))

    def _count_values_and_texts(self, row: Row) -> tuple[int, int]:
        """How many numeric columns have a number in this row, and how many have text."""
        shift = len(row) == self.width - 1 and self.has_row_names()
        cells = [row[i - shift] for i in self._numeric if 0 <= i - shift < len(row)]
        cells = [cell for cell in cells if cell.lower() not in self._missing]
        values = sum(map(is_value, cells))
        return values, len(cells) - values

    def _header_candidates(self, rows: list[Row], table_rows: list[int]) -> list[int]:
        """The rows that have text in the numeric columns, above the first row of numbers."""
        candidates = []
        for i in table_rows:
            values, texts = self._count_values_and_texts(rows[i])
            is_text = texts > values or (texts == values > 0 and i == table_rows[0])
            if is_text and (2 * (texts + values) >= len(self._numeric) or rows[i][0]):
                candidates.append(i)
            elif values >= max(texts, 1):
                break
        return candidates

    def _is_numeric_header(self, row: Row) -> bool:
        """Whether the row holds years, or the 0, 1, 2 that pandas writes above unnamed columns."""
        cells = [row[i] for i in self._numeric if i < len(row) and (i or row[0])]
        if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 6 for cell in cells):
            return False
        below = [other[i] for other in self._rows if other is not row for i in self._numeric]
        numbers = [int(cell) for cell in cells]
        if all(number in _YEARS for number in numbers) and numbers == sorted(set(numbers)):
            four_digits = (int(cell) for cell in below if cell.isdecimal() and len(cell) == 4)
            return bool(below) and not any(number in _YEARS for number in four_digits)
        if numbers != list(range(len(numbers))) or not below:
            return False
        if not row[0] or not any(cell.lstrip("-").isdecimal() for cell in below):
            return True
        if len(numbers) > 2 and not self._header_is_given:
            first_row = f"The first row ({listed(cells, 4)})"
            raise DataError(f"{first_row} could be column numbers or data. Set `header`.")
        return False
