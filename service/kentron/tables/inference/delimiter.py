"""Choosing a text's delimiter, by the table that each candidate makes of its first lines."""

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from kentron.errors import DataError, quoted
from kentron.schemas.fields import MAX_COLUMNS
from kentron.tables.inference.patterns import MISSING, QUOTED_CELL, is_value
from kentron.tables.table import ReaderOptions


class Delimiter(NamedTuple):
    character: str
    is_aligned: bool = False  # whether a run of them is one delimiter

    def split(self, line: str) -> list[str]:
        """Split no further than a table may be wide, which bounds the memory of a huge line."""
        cells = line.split(None if self.character == " " else self.character, MAX_COLUMNS + 1)
        return list(filter(None, cells)) if self.is_aligned else cells


NO_DELIMITER = Delimiter("\x1f")  # a control character that text does not hold, for one column
_TAB, _COMMA, _SPACES = Delimiter("\t"), Delimiter(","), Delimiter(" ", is_aligned=True)
# The rarer a character is inside cells, the earlier it stands, because the first wins a tie.
CANDIDATES = (_TAB, Delimiter("\t", True), Delimiter(";"), Delimiter("|"), _COMMA, _SPACES)

_SAMPLE_LINES = 100  # as many as are searched for the header
_MIN_LINES, _SAMPLE_BYTES = 6, 1 << 16  # very long lines are sampled more sparingly
_VALUE_LINES, _VALUE_CELLS = 10, 30  # bound the pattern matching that breaks a tie
_WHOLE_CELL = re.compile(QUOTED_CELL + rb"|\[[-+.\d\s,eE]*\]")  # a quoted text, or a vector
_PADDED_DELIMITER = re.compile(r"[,;|]\s| [;|]")
_JSON_LINE = re.compile(rb'^\s*(?:\[?\{\s*"[^"\n]*"\s*:|"[^"\n]*"\s*:|\[+-?\d.*\],\r?$)', re.M)


def choose_delimiter(text: bytes, options: ReaderOptions) -> Delimiter:
    candidates = [each for each in CANDIDATES if options.delimiter in (None, each.character)]
    if options.delimiter and len(candidates) < 2:
        return candidates[0] if candidates else Delimiter(options.delimiter)
    head = _head(text)
    if not options.delimiter and 4 * len(_JSON_LINE.findall(head)) > head.count(b"\n"):
        first = quoted(head.lstrip().partition(b"\n")[0].decode(errors="ignore"))
        raise DataError(f"The file looks like JSON, but begins with {first}. Remove that.")
    lines = _WHOLE_CELL.sub(b'""', head).decode(errors="ignore").replace("\r", "").split("\n")
    lines = [line for line in lines if line.strip()]
    lines = [line for line in lines if not line.startswith("# ")] or lines
    if options.decimal == "," and b'"' not in head and not options.delimiter:
        candidates.remove(_COMMA)
    late = lines[len(lines) // 2 :]  # the first half may be titles
    needs_one_number = options.known and len(options.known.columns) == 1
    if needs_one_number and options.has_decimal_commas and all(is_value(x.strip()) for x in late):
        candidates = [each for each in candidates if each != _COMMA]
    found = [each for each in candidates if _splits_most(each, late)]
    if _SPACES in found and not _spaces_separate_numbers(late, alone=len(found) == 1):
        found.remove(_SPACES)
    if options.known and lines:
        headers = ((each, each.split(lines[0])) for each in candidates)
        if naming := [each for each, row in headers if row[1:] and options.known.is_header(row)]:
            found = [each for each in found if each in naming] or naming[:1]
    if len(found) < 2:
        return found[0] if found else _TAB if options.delimiter else NO_DELIMITER
    return max(found, key=lambda each: _rank(each, lines, late))


def _head(text: bytes) -> bytes:
    """The first whole lines, up to a point that is outside quotes if one is near."""
    end = lines = 0
    while lines < _SAMPLE_LINES and (lines < _MIN_LINES or end < _SAMPLE_BYTES):
        end, lines = text.find(b"\n", end) + 1 or len(text), lines + 1
    if text.count(b'"', 0, end) % 2 and (closing := text.find(b'"', end, 2 * end)) >= 0:
        end = text.find(b"\n", closing) + 1 or len(text)
    return text[:end]


def _splits_most(delimiter: Delimiter, lines: list[str]) -> bool:
    if delimiter == Delimiter("\t", True) and not any("\t\t" in line for line in lines):
        return False
    return 2 * sum(delimiter.character in line.strip(" ") for line in lines) >= len(lines) > 0


def _spaces_separate_numbers(lines: list[str], alone: bool) -> bool:
    """Spaces also separate words. Unless they are `alone`, they may pad another delimiter."""
    lines = lines[:_VALUE_LINES]
    if not alone and any(_PADDED_DELIMITER.search(line) for line in lines):
        return False
    words = [word for line in lines for word in _SPACES.split(line)[:_VALUE_CELLS] if word != '""']
    numbers = sum(is_value(word) or word.lower() in MISSING for word in words)
    if all("\t" in line.strip() for line in lines):
        return numbers == len(words)
    # One number a line is enough, but to beat another delimiter a clear majority must be numbers.
    return numbers >= (min(len(lines), len(words)) if alone else 0.7 * len(words))


def _rank(delimiter: Delimiter, lines: list[str], late: list[str]) -> tuple[bool, bool, int, float]:
    """Rank by plausible cells, then names above numbers, rows of equal width, and numeric text."""
    sample = [delimiter.split(line)[:_VALUE_CELLS] for line in late[:_VALUE_LINES]]
    cells = [cell.strip() for row in sample for cell in row]
    numeric = sum(len(cell) for cell in cells if is_value(cell)) / max(1, sum(map(len, cells)))
    if delimiter.character == "\t":  # tabs that only follow another delimiter are padding
        is_plausible = not all(cell.endswith(tuple(",;|")) for row in sample for cell in row[:-1])
    else:  # cells hold no tabs, and in prose a space follows each comma
        is_prose = numeric < 0.5 and all(cell[:1] == " " for row in sample for cell in row[1:])
        is_plausible = not is_prose and not any("\t" in cell for cell in cells)
    rows = list(map(delimiter.split, lines))
    ((width, _),) = Counter(map(len, rows[-len(late) :])).most_common(1)
    regular = [
        (above, below) for above, below in pairwise(rows) if len(above) == len(below) == width
    ]
    has_numbers = [_has_number(row) for pair in regular[:_VALUE_LINES] for row in pair]
    has_header = any(has_numbers) and not has_numbers[0] and 2 * len(regular) >= len(late)
    return is_plausible, has_header, len(regular), numeric


def _has_number(row: list[str]) -> bool:
    return any(is_value(cell.strip()) for cell in row[:_VALUE_CELLS])
