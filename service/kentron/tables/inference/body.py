"""What a table's data rows look like. Titles, headers and footnotes are told by unlikeness."""

import re
from collections import Counter
from itertools import pairwise

from kentron.tables.inference.patterns import MISSING, MISSING_NUMBERS, YEARS, is_value
from kentron.tables.table import ReaderOptions, level_text

type Row = list[str]

_SAMPLE_CELLS = 2000  # bounds the pattern matching that a wide table costs
_MARK = re.compile(
    r"(?i)[*†©]|(?:#+|//|%) |(?:data )?(?:sources?|(?:foot)?notes?|quelle|fuente) ?:"
)
_MAX_FULL_NOTES = 3  # a remark's commas fill a row by chance, but seldom more often than this
_YEARS = frozenset(map(str, YEARS))
_LETTERS = re.compile(r"[^\W\d]{2}")


class Body:
    """A profile of the second half of a table's first rows, which are taken to be data."""

    def __init__(self, rows: list[Row], options: ReaderOptions) -> None:
        """`rows` have stripped cells, and none of them is empty."""
        markers = (level_text(value).lower() for value in options.na_values or ())
        self._missing = {"", *MISSING, *MISSING_NUMBERS, *markers}
        marked = [row for row in rows if _MARK.match(row[0])]
        most_filled = max(sum(map(bool, row)) for row in rows)
        full = sum(sum(map(bool, row)) == most_filled for row in marked)
        self._marks_are_data = full > _MAX_FULL_NOTES or len(marked) == len(rows)
        if not self._marks_are_data:  # footnotes may fill the second half of a short file
            rows = [row for row in rows if not _MARK.match(row[0])]
        late = rows[len(rows) // 2 :]
        lengths = Counter(len(row) for row in late if len(row) > 1) or Counter([1])
        overall = Counter(map(len, rows))
        self.width = max(lengths, key=lambda length: (lengths[length], overall[length]))
        full_rows = [row for row in late if len(row) >= self.width]
        self._rows = full_rows[: max(3, _SAMPLE_CELLS // self.width)]
        self.max_filled = max((sum(map(bool, row)) for row in self._rows), default=1)
        self.numeric = [i for i in range(self.width) if self._is_numeric(i)]
        self._first_column = min(map(_first_filled, self._rows), default=0)
        self._first_cells = {
            row[self._first_column].casefold()
            for row in rows
            if len(row) >= self.width and sum(map(bool, row)) > 1
        }

    def is_missing(self, cell: str) -> bool:
        return cell.lower() in self._missing

    def has_row_names(self) -> bool:
        """Whether the first column holds distinct texts or consecutive integers."""
        if not any(row[-1] for row in self._rows):
            return False  # the extra cell comes from a trailing delimiter
        if 0 not in self.numeric:
            return len({row[0] for row in self._rows}) == len(self._rows)
        return self.width > 2 and self.has_row_numbers()

    def has_row_numbers(self) -> bool:
        names = [row[0] for row in self._rows]
        if len(names) < 2 or not all(name.isdecimal() and len(name) < 10 for name in names):
            return False
        return all(int(later) == int(earlier) + 1 for earlier, later in pairwise(names))

    def aligned(self, row: Row) -> Row:
        """A row as a header: R writes no name above its row names."""
        return ["", *row] if len(row) == self.width - 1 and self.has_row_names() else row

    def numbers_and_texts(self, row: Row) -> tuple[dict[int, str], int]:
        """The row's numbers in numeric columns, by column, and how many of those hold text."""
        cells = {i: row[i] for i in self.numeric if i < len(row) and not self.is_missing(row[i])}
        numbers = {i: cell for i, cell in cells.items() if is_value(cell)}
        return numbers, len(cells) - len(numbers)

    def is_outside(self, row: Row) -> bool:
        """Whether a row has the shape of a title: one text at the left, or too few cells."""
        if self._begins_like_data(row):
            return False
        if sum(map(bool, row)) == 1 and self.max_filled > 1:
            return _first_filled(row) <= self._first_column
        return len(row) < self.max_filled - 1

    def is_sparse(self, row: Row) -> bool:
        """Whether a row may be a label with its value, such as "Year, 2024" above a wide table."""
        is_at_left = _first_filled(row) <= self._first_column
        is_half_empty = 2 * sum(map(bool, row)) <= self.max_filled
        return is_at_left and is_half_empty and not self._begins_like_data(row)

    def is_note(self, row: Row, is_set_off: bool) -> bool:
        """Whether a row at the table's edge is a remark. It `is_set_off` by an empty row."""
        text, is_lone = row[_first_filled(row)], sum(map(bool, row)) == 1
        if self._begins_like_data(row) or not _LETTERS.search(text):
            return False
        is_marked = bool(_MARK.match(text)) and not self._marks_are_data
        is_prose, is_short = " " in text, len(row) < self.max_filled
        numbers, texts = self.numbers_and_texts(row)
        if len(row) == self.width and (numbers or (not texts and all(row) and not is_lone)):
            # It is a valid row, unless it is a comment or ends in a date: "Source: us, 2024".
            are_years = all(cell in _YEARS for cell in numbers.values())
            return is_marked and text[0] not in "*†" and are_years
        if self.max_filled == 1:
            return is_prose and (is_marked or (is_set_off and bool(self.numeric)))
        if is_marked or (is_prose and _first_filled(row) in self.numeric):
            return True
        most_words = max((len(cell.split()) for cell in self._first_cells), default=1)
        has_label = ": " in text and not any(": " in cell for cell in self._first_cells)
        is_sentence = has_label or len(text.split()) > most_words + 1
        if is_lone:
            is_in_first_column = _first_filled(row) <= self._first_column
            return is_set_off or is_short or (is_sentence and is_in_first_column)
        return is_short and (is_set_off or is_sentence)

    def _begins_like_data(self, row: Row) -> bool:
        """Whether the first cell is a number or missing, or is alone and recurs in its column."""
        cell = row[_first_filled(row)]
        recurs = sum(map(bool, row)) == 1 and cell.casefold() in self._first_cells
        return is_value(cell) or self.is_missing(cell) or (recurs and len(row) >= self.width)

    def _is_numeric(self, column: int) -> bool:
        cells = [row[column] for row in self._rows if not self.is_missing(row[column])]
        return bool(cells) and 2 * sum(map(is_value, cells)) >= len(cells)


def _first_filled(row: Row) -> int:
    return next(i for i, cell in enumerate(row) if cell)
