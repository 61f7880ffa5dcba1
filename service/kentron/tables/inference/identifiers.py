"""Columns that identify rows rather than measure them."""

import re
from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Matrix
from kentron.algorithms.matrix.columns import unit_steps
from kentron.tables.table import Column, Table

ROW_NUMBERS = "identifier: row numbers"

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_IDENTIFIER_WORDS = {"id", "uuid", "guid", "identifier"}
_COUNTER_ROWS, _COUNTER_SHARE, _COUNTER_PEEK = 20, 0.9, 200


class Identifiers(NamedTuple):
    identifiers: dict[str, str]  # columns, and the reason
    first_is_distinct: bool  # and is text or an identifier, so that it could name the rows


def find_identifiers(table: Table, counters: list[str]) -> Identifiers:
    found = {
        column: "identifier: its name says so"
        for column in table.columns
        if column.named
        and not _IDENTIFIER_WORDS.isdisjoint(map(str.lower, _WORDS.findall(column.name)))
    }
    first = table.columns[0]
    if (
        not first.named
        and first.numbers is not None
        and any(column.named for column in table.columns)
        and (first.numbers == np.floor(first.numbers)).all()
        and first.is_distinct()
    ):
        found[first] = ROW_NUMBERS
    for name in counters:
        found.setdefault(table.find(name, ""), "identifier: a counter")
    names_rows = (first in found or first.kind == "text") and first.is_distinct()
    return Identifiers({column.name: reason for column, reason in found.items()}, names_rows)


def rising_at_first(table: Table) -> list[Column]:
    """The columns that begin as a counter would."""
    numeric = [column for column in table.columns if column.numbers is not None]
    if table.matrix is not None:
        peek = table.matrix[:_COUNTER_PEEK]
    elif numeric:
        peek = np.stack([_numbers(column)[:_COUNTER_PEEK] for column in numeric], axis=1)
    else:
        return []
    counts = zip(numeric, unit_steps(peek), strict=True)
    return [column for column, steps in counts if 2 * steps > len(peek) - 1]


def is_counter(steps: int, pairs: int) -> bool:
    """From how many pairs of neighbouring rows there are, and in how many the value rises by 1."""
    return pairs + 1 >= _COUNTER_ROWS and steps >= _COUNTER_SHARE * pairs


def find_counters(table: Table) -> list[str]:
    steps = {
        column.name: unit_steps(_numbers(column)[:, None])[0] for column in rising_at_first(table)
    }
    return [name for name in steps if is_counter(steps[name], table.height - 1)]


def _numbers(column: Column) -> Matrix:
    assert column.numbers is not None
    return column.numbers
