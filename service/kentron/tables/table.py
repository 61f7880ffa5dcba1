"""A table, whatever it was read from. One that is all numbers never imports polars."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

import numpy as np

from kentron.algorithms.arrays import Flags, Indices, Labels, Matrix
from kentron.errors import DataError, OptionError, TooLargeError, counted, nearest_hint, quoted
from kentron.schemas.fields import MOST_COLUMNS
from kentron.schemas.options import ReadOptions
from kentron.schemas.results import Notice

if TYPE_CHECKING:
    import polars as pl

Kind: TypeAlias = Literal["number", "boolean", "text", "date", "nested", "empty"]

EXACT_INTEGERS = 2**53
_MOST_ROWS = 2_000_000_000  # kernels number rows in 32 bits

_row_in_file: ContextVar[Callable[[int], int]] = ContextVar("row_in_file", default=int)


class ReaderOptions(ReadOptions):
    """The user's options, and what Kentron itself knows beforehand."""

    verbatim: bool = False
    """Whether numbers are also needed as they were written."""
    marks: dict[str, str] | None = None
    """For a piece of a file: the decimal mark of each column that shows one anywhere."""
    na_codes: frozenset[str] | None = None
    """For a piece of a file: the columns in which NA is a code."""


class Tally(Notice):
    """A notice that counts rows. Those from the pieces of one table add up."""

    topic: str
    rows: int
    template: str


class Notices(list[Notice]):
    def add(self, code: str, message: str) -> None:
        self.append(Notice(code=code, message=message))

    def tally(self, code: str, rows: int, template: str, topic: str = "") -> None:
        """`template` has {} where the rows are counted."""
        message = template.format(counted(rows, "row"))
        self.append(Tally(code=code, message=message, topic=topic, rows=rows, template=template))

    def merge(self, pieces: Iterable[Iterable[Notice]]) -> None:
        alike: dict[tuple[str, str], list[Notice]] = {}
        for notice in chain.from_iterable(pieces):
            topic = notice.topic if isinstance(notice, Tally) else notice.message
            alike.setdefault((notice.code, topic), []).append(notice)
        for first, *others in alike.values():
            if isinstance(first, Tally):
                more = sum(other.rows for other in others if isinstance(other, Tally))
                self.tally(first.code, first.rows + more, first.template, first.topic)
            else:
                self.append(first)


class Categories(NamedTuple):
    codes: Labels  # -1 where missing
    levels: list[str]


@dataclass(eq=False)
class Column:
    name: str
    named: bool
    kind: Kind
    numbers: Matrix | None = None  # of numbers and booleans; NaN where missing
    cells: "pl.Series | None" = None  # as they came, with null where missing
    fault: str | None = None  # why it cannot be used as what it mostly is
    has_na: bool = False  # some cells were spelt NA

    def is_missing(self) -> Flags:
        if self.numbers is not None and not self.fault:
            return np.isnan(self.numbers)
        return self.texts().is_null().to_numpy()

    def texts(self) -> "pl.Series":
        import polars as pl

        if self.cells is None:
            return pl.Series([None, *self.categories.levels], dtype=pl.String).gather(
                self.categories.codes + 1
            )
        if self.kind == "nested":
            raise DataError(
                f"Column {quoted(self.name)} holds lists or objects. Flatten or exclude it."
            )
        return self.cells.cast(pl.String).str.strip_chars()

    @cached_property
    def categories(self) -> Categories:
        """Levels are sorted, and spelt the same however the file spelt them."""
        if self.kind == "text" and self.cells is not None:
            return _text_categories(self.cells.cast(str))
        if self.numbers is None or (
            self.cells is not None and (self.fault or _inexact(self.numbers))
        ):
            return _text_categories(self.texts())
        values, codes = np.unique(self.numbers, return_inverse=True)
        values = values[~np.isnan(values)]
        levels = [level_text(bool(value) if self.kind == "boolean" else value) for value in values]
        return Categories(np.where(codes < len(values), codes, -1).astype(np.int32), levels)

    def is_distinct(self) -> bool:
        if self.cells is not None:
            return not self.cells.null_count() and self.cells.n_unique() == len(self.cells)
        return self.numbers is not None and len(np.unique(self.numbers)) == len(self.numbers)

    def take(self, rows: Indices) -> "Column":
        numbers = None if self.numbers is None else self.numbers[rows]
        return replace(
            self, numbers=numbers, cells=None if self.cells is None else self.cells.gather(rows)
        )


@dataclass
class Table:
    columns: list[Column]
    height: int
    notices: Notices = field(default_factory=Notices)
    matrix: Matrix | None = None  # the array that every column's numbers are a view of

    def __post_init__(self) -> None:
        if not self.height or not self.columns:
            raise DataError(
                "The data has no rows." if not self.height else "The data has no columns."
            )
        if self.height > _MOST_ROWS:
            raise TooLargeError(f"One worker takes at most {_MOST_ROWS:,} rows.")

    @classmethod
    def of_matrix(cls, matrix: Matrix) -> "Table":
        check_width(matrix.shape[1])
        columns = [Column(str(at), False, "number", numbers) for at, numbers in enumerate(matrix.T)]
        for at, cell in enumerate(matrix[:1].ravel().tolist()):
            if math.isnan(cell) and all(np.isnan(matrix[:end, at]).all() for end in (64, None)):
                columns[at].kind = "empty"
        return cls(columns, len(matrix), matrix=matrix)

    def take(self, rows: Indices) -> "Table":
        return Table(
            [column.take(rows) for column in self.columns], len(rows), Notices(self.notices)
        )

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        loose = {_loosely(column.name): column for column in reversed(self.columns)}
        return loose | {column.name: column for column in self.columns}

    def named(self, name: str) -> Column | None:
        return self._by_name.get(name) or self._by_name.get(_loosely(name))

    def find(self, key: str | int, option: str) -> Column:
        """By name, or by position, which form fields and JSON keys can only give as text."""
        if isinstance(key, str) and (column := self.named(key)):
            return column
        position = str(key)
        if position.isdecimal() and len(position) < 9 and int(position) < len(self.columns):
            return self.columns[int(position)]
        hint = nearest_hint(str(key), (column.name for column in self.columns))
        raise OptionError(f"`{option}` names {quoted(key)}, which is not a column. {hint}")


def check_width(width: int) -> None:
    if width > MOST_COLUMNS:
        raise TooLargeError(
            f"The data has {width:,} columns; the limit is {MOST_COLUMNS:,}. Are rows and columns "
            "swapped?"
        )


@contextmanager
def rows_numbered(row_in_file: Callable[[int], int]) -> Iterator[None]:
    """For a table that is a piece or a sample of the user's: which rows its messages name."""
    token = _row_in_file.set(row_in_file)
    try:
        yield
    finally:
        _row_in_file.reset(token)


def row_number(row: int) -> str:
    """As the user counts, from 1."""
    return f"{_row_in_file.get()(row) + 1:,}"


def cell_name(column: str, row: int) -> str:
    return f"column {quoted(column)}, row {row_number(row)} (counting data rows from 1)"


def level_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return (
        str(value).removesuffix(".0")
        if isinstance(value, float | np.floating)
        else str(value).strip()
    )


def level_key(level: str) -> str:
    """Male and MALE are one category. Single letters may be codes that differ by case."""
    return level.casefold() if len(level) > 1 else level


def unique_names(names: list[str]) -> list[str]:
    taken, seen, result = set(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        unique = name
        while seen[name] > 1 and (unique := f"{name}_{seen[name]}") in taken:
            seen[name] += 1
        taken.add(unique)
        result.append(unique)
    return result


def _loosely(name: str) -> str:
    return name.strip().casefold()


def _inexact(numbers: Matrix) -> bool:
    return bool((np.abs(numbers) >= EXACT_INTEGERS).any())


def _text_categories(texts: "pl.Series") -> Categories:
    import polars as pl

    counts = Counter[str]()
    found = texts.drop_nulls().rename("level").value_counts()
    for spelling, count in found.iter_rows():
        counts[spelling.strip()] += count
    commonest = {
        level_key(level): level for level in sorted(sorted(counts), key=counts.__getitem__)
    }
    code_of = {key: code for code, key in enumerate(sorted(commonest))}
    codes = np.array([*(code_of[level_key(each.strip())] for each in found["level"]), -1], np.int32)
    places = texts.cast(pl.Enum(found["level"])).to_physical().cast(pl.Int32).fill_null(-1)
    return Categories(codes[places.to_numpy()], [commonest[key] for key in code_of])
