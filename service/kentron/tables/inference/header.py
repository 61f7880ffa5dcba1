"""Judging whether a row is a header, when it has no text above numbers to show that it is."""

import math
import re
from collections import Counter
from itertools import pairwise
from typing import Literal

from kentron.tables.inference.body import Body, Row
from kentron.tables.inference.patterns import DATE, MISSING, YEARS

type Verdict = Literal["header", "data", "ambiguous"]

_MIN_ROWS = 5  # among fewer rows, any number may lack a near neighbour
_MAX_COLUMNS = 50  # the evidence of more columns changes no verdict, and costs time
_NAME_RECURS = 0.02  # the chance that a column's name is also one of its values, as in "smoker"
_CLEAR_ODDS = math.log(4)  # one category that does not recur in ten rows is just enough
_LEADING_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)?")
_DIGITS, _DATE = re.compile(r"\d+"), re.compile(DATE)


def judge_row(row: Row, below: list[Row], body: Body) -> Verdict:
    """Judge a table's first row by the full rows `below` it."""
    numbers, texts = body.numbers_and_texts(row)
    has_corner = _has_corner(row, below, body)
    odds, any_recurs = _odds_from_text(row, below, body, has_corner)
    if numbers:
        if len(numbers) + texts + has_corner < len(body.numeric):
            return "data"  # it has gaps
        columns = [[other[i] for other in below] for i in list(numbers)[:_MAX_COLUMNS]]
        labels = _numbers(list(numbers.values()))
        if texts >= len(numbers) and all(
            map(_is_far, labels, map(_numbers, columns), strict=False)
        ):
            return "header"
        has_names = bool(texts) or has_corner or (odds > _CLEAR_ODDS and len(numbers) > 1)
        return _judge_series(_integers(list(numbers.values())), columns, has_names)
    if has_corner and body.has_row_numbers():
        return "header"
    if abs(odds) < _CLEAR_ODDS and any_recurs:
        return "ambiguous"
    if odds >= _CLEAR_ODDS and (has_corner or not body.numeric):
        return "header"
    return "data" if any_recurs or body.numeric else "header"  # by convention, for want of evidence


def _has_corner(row: Row, below: list[Row], body: Body) -> bool:
    """Whether only the cell above a column of row names is empty, as pandas and R write it."""
    names = (other[0].isdecimal() if 0 in body.numeric else other[0] for other in below)
    return not row[0] and all(row[1:]) and all(names)


def _odds_from_text(row: Row, below: list[Row], body: Body, has_corner: bool) -> tuple[float, bool]:
    """The log odds that the row's texts are names, and whether any recurs in its column.

    A data row repeats the values of the others, except as often as new values turn up. That chance
    is the share of values seen only once (the Good-Turing estimate), here with Laplace smoothing.
    """
    odds, any_recurs, numeric = 0.0, False, set(body.numeric)
    columns = [i for i in range(has_corner, min(len(row), body.width)) if i not in numeric]
    for i in columns[:_MAX_COLUMNS]:
        counts = Counter(_form(other[i]) for other in below if other[i])
        chance_of_new = (sum(count == 1 for count in counts.values()) + 1) / (counts.total() + 2)
        if not row[i] or row[i].lower() in MISSING:  # a column in use would have a name
            if 3 * counts.total() > len(below):
                odds, any_recurs = odds + math.log(_NAME_RECURS), True
        elif _form(row[i]) in counts:
            odds, any_recurs = odds + math.log(_NAME_RECURS / (1 - chance_of_new)), True
        elif counts.total() > len(counts):
            odds += math.log((1 - _NAME_RECURS) / chance_of_new)
    return odds, any_recurs


def _form(cell: str) -> str:
    """A cell without what tells codes, dates and vectors apart: A17 and a3 have one form."""
    if cell.startswith("[") and cell.endswith("]"):
        return "[]"
    return "0-0-0" if _DATE.match(cell) else _DIGITS.sub("0", cell.casefold())


def _judge_series(labels: list[int], columns: list[list[str]], has_names: bool) -> Verdict:
    """Whole numbers name columns if they form a series, and the cells below are not like them.

    `has_names` says that the row's other cells suggest a header.
    """
    if not labels or not _is_series(labels) or not (height := len(columns[0])):
        return "data"
    values = list(map(_numbers, columns))
    is_far = list(map(_is_far, labels, values, strict=False))  # only the first columns are read
    are_fractions = not any(cell.lstrip("-").isdecimal() for column in columns for cell in column)
    are_years, has_rows = labels[0] in YEARS, height >= _MIN_ROWS
    if len(labels) == 1:
        if has_names and (is_far[0] or are_fractions):
            return "header"
        is_extreme = len({value > labels[0] for value in values[0]}) == 1
        return "ambiguous" if are_years and has_rows and is_far[0] and is_extreme else "data"
    alike = sum(_is_alike(_integers(list(row)), labels) for row in zip(*columns, strict=True))
    if 4 * alike > height and not has_names:
        return "data"  # such rows are usual in this table
    # Years and a count from 0 are usual headers. A short count from 1 is as usual in examples.
    is_usual, is_long = are_years or labels[0] == 0, len(labels) > 2
    if (
        (has_names and (is_usual or is_long or are_fractions or any(is_far)))
        or (are_fractions and (is_usual or len(labels) > 4))
        or (are_years and (all(is_far) or (is_long and len(_steps(labels)) == 1)))
        or (all(is_far) and has_rows and (is_usual or is_long))
    ):
        return "header"
    if is_long:
        return "ambiguous" if has_rows or is_usual else "data"
    return "ambiguous" if any(is_far) and has_rows + is_usual + all(is_far) > 1 else "data"


def _integers(cells: list[str]) -> list[int]:
    """The cells as small whole numbers, or nothing if any is something else."""
    are_whole = all(cell.isdecimal() and len(cell) < 6 for cell in cells)
    return list(map(int, cells)) if are_whole else []


def _is_series(numbers: list[int]) -> bool:
    """Whether the numbers are years in order, count from 0 or 1, or take many equal steps."""
    steps = _steps(numbers)
    if all(number in YEARS for number in numbers):
        return all(step > 0 for step in steps) or all(step < 0 for step in steps)
    if numbers[0] in (0, 1) and steps <= {1}:
        return True
    return len(numbers) > 3 and len(steps) == 1 and steps != {0}


def _steps(numbers: list[int]) -> set[int]:
    return {later - earlier for earlier, later in pairwise(numbers)}


def _is_alike(row: list[int], labels: list[int]) -> bool:
    """Whether a row also holds years, or takes the same steps as the labels."""
    if labels[0] in YEARS:
        return bool(row) and all(number in YEARS for number in row)
    return len({a - b for a, b in zip(row, labels, strict=False)}) == 1


def _numbers(cells: list[str]) -> list[float]:
    """The cells' rough values. Comparing sizes needs no care for currencies or grouped digits."""
    found = (_LEADING_NUMBER.search(cell) for cell in cells)
    return [float(number[0].replace(",", ".")) for number in found if number]


def _is_far(label: float, values: list[float]) -> bool:
    """Whether no value is within 1, or within a tenth, of the label."""
    return all(abs(value - label) > max(1, abs(label) / 10) for value in values)
