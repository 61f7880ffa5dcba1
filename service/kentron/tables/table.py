"""The table that every reader returns. A table of plain numbers never imports polars."""

import math
import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import InstanceOf

from kentron.algorithms.arrays import Flags, Indices, Labels, Matrix
from kentron.errors import (
    DataError,
    OptionError,
    TooLargeError,
    counted,
    listed,
    nearest_hint,
    quoted,
)
from kentron.schemas.fields import MAX_COLUMNS
from kentron.schemas.options import ReadOptions
from kentron.schemas.results import Notice
from kentron.tables.known import Kind, KnownTable
from kentron.tables.time_zones import any_time_zone

if TYPE_CHECKING:
    import polars as pl

EXACT_INTEGER_LIMIT = 2**53  # float64 tells apart all integers below this
_MAX_ROWS = 2_000_000_000  # kernels number rows in 32 bits

_ONE_ROW = " A single row goes in a list of its own, as in [[1, 2]]."
_READ_OPTIONS = set(ReadOptions.model_fields)

_row_in_file: ContextVar[Callable[[int], int]] = ContextVar("row_in_file", default=int)


class ReaderOptions(ReadOptions):
    """The user's options, what the job needs, and what a partition must know of the whole file."""

    verbatim: bool = False  # whether to also keep every cell as it was written
    are_features: bool = False  # whether the job takes the columns for features, not proximities
    decimal_marks: dict[str, str] | None = None  # by column, if any partition shows its mark
    na_code_columns: frozenset[str] | None = None  # the columns in which NA is a category
    codes: frozenset[str] = frozenset()  # the keys in `types` of the columns that hold codes
    excluded: frozenset[str | int] = frozenset()  # the keys in `exclude`
    known: InstanceOf[KnownTable] | None = None  # from the model that the rows are for
    is_batch: bool = False  # whether each row is labelled by itself, so that none can harm another

    @classmethod
    def of_job(cls, given: dict[str, Any], known: KnownTable | None, **needs: bool) -> Self:
        """`given` has the options that the job sets, as JSON. They override what is `known`."""
        options = {key: given[key] for key in given.keys() & _READ_OPTIONS}
        options["excluded"] = given.get("exclude") or ()
        if known:
            options = {"na_values": known.na_values, "known": known} | options
        elif types := given.get("types"):
            options["codes"] = {key for key, kind in types.items() if _holds_codes(kind)}
        return cls(**options, **needs, is_batch="job" in given)

    @property
    def keeps_codes(self) -> bool:
        """Whether some column's cells must stay text, even if they look like numbers."""
        return bool(self.codes or (self.known and self.known.has_text))

    @property
    def has_decimal_commas(self) -> bool:
        """Whether the user or the model says that a comma is a decimal mark."""
        if self.decimal or not self.known:
            return self.decimal == ","
        return self.known.has_decimal_commas


class RowCountNotice(Notice):
    """A notice that counts rows. Merging adds up the counts that share a code and a topic."""

    topic: str
    rows: int
    template: str


class Notices(list[Notice]):
    def add(self, code: str, message: str) -> None:
        self.append(Notice(code=code, message=message))

    def add_row_count(self, code: str, rows: int, template: str, topic: str = "") -> None:
        """Add a notice that counts rows. The count replaces the first {} in `template`."""
        text = template.replace("{}", counted(rows, "row"), 1)
        notice = RowCountNotice(code=code, message=text, topic=topic, rows=rows, template=template)
        self.append(notice)

    def merge(self, partitions: Iterable[Iterable[Notice]]) -> None:
        """Add the notices of several partitions, dropping repeats and summing row counts."""
        groups: dict[tuple[str, str], list[Notice]] = {}
        for notice in chain.from_iterable(partitions):
            topic = notice.topic if isinstance(notice, RowCountNotice) else notice.message
            groups.setdefault((notice.code, topic), []).append(notice)
        for first, *others in groups.values():
            if isinstance(first, RowCountNotice):
                more = sum(other.rows for other in others if isinstance(other, RowCountNotice))
                self.add_row_count(first.code, first.rows + more, first.template, first.topic)
            else:
                self.append(first)


class Categories(NamedTuple):
    codes: Labels  # (rows,) indexes into `levels`; -1 where the value is missing
    levels: list[str]


class TextStyle(NamedTuple):
    """How a file of delimited text was written."""

    delimiter: str | None = None  # None for a single column
    line_end: str = "\n"
    is_plain_utf8: bool = True


class Original(NamedTuple):
    """The table as the file has it, with its empty rows and columns, but no titles or footnotes."""

    columns: Sequence[pl.Series | NDArray[Any]]
    names: list[str] | None  # as they are written; None without a header
    is_kept: pl.Series | None = None  # flags the rows that are not empty; None if none is empty
    style: TextStyle | None = None  # None if the file states the types of its columns


@dataclass(eq=False)
class Column:
    name: str
    named: bool  # False if the file gave no name, so that `name` is the column's position
    kind: Kind
    numbers: Matrix | None = None  # (rows,) for numbers and booleans; NaN where missing
    cells: pl.Series | None = None  # (rows,) as they were read; null where missing
    position: int = 0  # among the original's columns, which may be empty or hold whole vectors
    written: pl.Series | None = None  # (rows,) text as it stood, even NA; only if `verbatim`
    decimal: str | None = None  # the decimal mark of numbers read from text, if anything showed it
    error: str | None = None  # the message to raise if the column is used as numbers
    has_na: bool = False  # whether any cell is the text NA
    day_first: bool | None = None  # for dates, if a model said so
    unreadable: Flags | None = None  # (rows,) the cells that are not of the kind that a model knows

    @property
    def is_parsed(self) -> bool:
        """Whether the cells came as plain text, and not with a type."""
        return self.cells is not None and str(self.cells.dtype) == "String"

    def is_missing(self) -> Flags:
        if self.numbers is not None and not self.error:
            return np.isnan(self.numbers)
        return self.texts().is_null().to_numpy()

    def texts(self) -> pl.Series:
        """The cells as stripped strings, with null where a value is missing."""
        import polars as pl

        if self.cells is None:
            codes, levels = self.categories
            return pl.Series([None, *levels], dtype=pl.String).gather(codes + 1)
        if self.kind == "nested":
            name = quoted(self.name)
            raise DataError(f"Column {name} holds lists or objects. Flatten or exclude it.")
        return self.cells.cast(pl.String).str.strip_chars()

    @cached_property
    def categories(self) -> Categories:
        """The column as categories, with sorted levels. Spellings such as 1 and 1.0 are merged."""
        numbers, cells = self.numbers, self.cells
        if self.kind == "text" and cells is not None:
            return _text_categories(cells.cast(str))
        if numbers is None or (cells is not None and (self.error or may_be_rounded(numbers))):
            return _text_categories(self.texts())
        values, codes = np.unique(numbers, return_inverse=True)
        values = values[~np.isnan(values)]
        levels = [level_text(bool(value) if self.kind == "boolean" else value) for value in values]
        return Categories(np.where(codes < len(values), codes, -1).astype(np.int32), levels)

    def expectation(self) -> str:
        """What the `unreadable` cells fail to be, in words for a message."""
        if self.kind != "number":
            return "true or false" if self.kind == "boolean" else "an unambiguous date"
        if self.decimal:
            return f'a number under decimal="{self.decimal}"'
        return "a number, or is ambiguous until `decimal` is set"

    def is_distinct(self) -> bool:
        """Whether every row has a value of its own."""
        if self.cells is not None:
            return not self.cells.null_count() and self.cells.n_unique() == len(self.cells)
        return self.numbers is not None and len(np.unique(self.numbers)) == len(self.numbers)

    def take(self, rows: Indices) -> Column:
        numbers = None if self.numbers is None else self.numbers[rows]
        cells = None if self.cells is None else self.cells.gather(rows)
        written = None if self.written is None else self.written.gather(rows)
        unreadable = None if self.unreadable is None else self.unreadable[rows]
        return replace(self, numbers=numbers, cells=cells, written=written, unreadable=unreadable)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle cells that may have a time zone separately, since polars then checks the zone."""
        if self.cells is None or self.kind in ("number", "boolean", "text"):
            return vars(self)
        with any_time_zone():
            return vars(self) | {"cells": pickle.dumps(self.cells)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(state["cells"], bytes):
            with any_time_zone():
                self.cells = pickle.loads(state["cells"])


@dataclass
class Table:
    columns: list[Column]
    height: int
    notices: Notices = field(default_factory=Notices)
    matrix: Matrix | None = None  # (rows, columns), if every column's numbers are a view of it
    original: Original | None = None  # only if `verbatim`, and not for a JSON matrix
    na_values: list[str | float] | None = None  # those that it was read with
    vectors: dict[str, int] = field(default_factory=dict)  # as `KnownTable` has them

    def __post_init__(self) -> None:
        if not self.height or not self.columns:
            raise DataError(f"The data has no {'columns' if self.height else 'rows'}.")
        if self.height > _MAX_ROWS:
            raise TooLargeError(f"One worker takes at most {_MAX_ROWS:,} rows.")

    @classmethod
    def from_matrix(cls, matrix: Matrix) -> Table:
        """Wrap an array of shape (rows, columns) without copying it."""
        check_width(matrix.shape[1])
        columns = [Column(str(i), False, "number", numbers) for i, numbers in enumerate(matrix.T)]
        for i, cell in enumerate(matrix[:1].ravel().tolist()):
            # Checking the first 64 rows first usually saves a scan of the whole column.
            if math.isnan(cell) and all(np.isnan(matrix[:end, i]).all() for end in (64, None)):
                columns[i].kind = "empty"
        return cls(columns, len(matrix), matrix=matrix)

    @property
    def decimal(self) -> str:
        """The decimal mark that most columns were read with."""
        marks = [column.decimal for column in self.columns]
        return "," if marks.count(",") > marks.count(".") else "."

    def take(self, rows: Indices) -> Table:
        columns = [column.take(rows) for column in self.columns]
        return replace(
            self,
            columns=columns,
            height=len(rows),
            notices=Notices(self.notices),
            matrix=None,
            original=None,
        )

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        folded = {column.name.strip().casefold(): column for column in reversed(self.columns)}
        return folded | {column.name: column for column in self.columns}

    def named(self, name: str) -> Column | None:
        """The column with this name, or else the first that matches but for case and padding."""
        return self._by_name.get(name) or self._by_name.get(name.strip().casefold())

    def find(self, key: str | int, option: str) -> Column:
        """Look up a column by name or position. Forms and JSON keys give positions as text."""
        if isinstance(key, str) and (column := self.named(key)):
            return column
        position = str(key)
        if position.isdecimal() and len(position) < 9 and int(position) < len(self.columns):
            return self.columns[int(position)]
        hint = nearest_hint(str(key), (column.name for column in self.columns))
        raise OptionError(f"`{option}` names {quoted(key)}, which is not a column. {hint}")

    def find_all(self, keys: Iterable[str | int]) -> set[Column]:
        """Skips a key that names no column, which is reported later, when columns are chosen."""
        columns = set()
        for key in keys:
            with suppress(OptionError):
                columns.add(self.find(key, ""))
        return columns

    def find_known(self, known: KnownTable) -> list[int]:
        """The position of each column that a model uses."""
        names, width = [column.name for column in known.columns], len(self.columns)
        if known.by_position and width == known.width:
            return list(map(int, names))
        if known.by_position or not any(column.named for column in self.columns):
            if width != len(names):
                raise DataError(
                    f"The rows have {counted(width, 'column')}, but the model needs "
                    f"{len(names):,}: {listed(names)}.{_ONE_ROW if width == 1 else ''}"
                )
            return list(range(width))
        if absent := [name for name in names if not self.named(name)]:
            hint = nearest_hint(absent[0], (column.name for column in self.columns))
            raise DataError(f"The rows lack the model's column {listed(absent)}. {hint}")
        positions = {column: position for position, column in enumerate(self.columns)}
        return [positions[self.find(name, "")] for name in names]


def _holds_codes(kind: str | dict[str, Any]) -> bool:
    """Whether an entry of `types` is nominal, or lists its ordinal levels as texts."""
    if isinstance(kind, str):
        return kind == "nominal"
    return "ordinal" in kind and all(isinstance(level, str) for level in kind["ordinal"])


def check_width(width: int) -> None:
    if width > MAX_COLUMNS:
        problem = f"The data has {width:,} columns; the limit is {MAX_COLUMNS:,}."
        raise TooLargeError(f"{problem} Are rows and columns swapped?")


@contextmanager
def renumber_rows(row_in_file: Callable[[int], int]) -> Iterator[None]:
    """Make messages about a partition or a sample name rows by their place in the whole file."""
    token = _row_in_file.set(row_in_file)
    try:
        yield
    finally:
        _row_in_file.reset(token)


def row_number(row: int) -> str:
    """A row index as messages show it: counted from 1, within the whole file."""
    return f"{_row_in_file.get()(row) + 1:,}"


def cell_name(column: str, row: int) -> str:
    return f"column {quoted(column)}, row {row_number(row)} (counting data rows from 1)"


def level_text(value: object) -> str:
    """A value as the name of a category: True becomes "true", and 2.0 becomes "2"."""
    if isinstance(value, bool):
        return str(value).lower()
    text = str(value).strip()
    return text.removesuffix(".0") if isinstance(value, float | np.floating) else text


def level_key(level: str) -> str:
    """The key that makes Male and MALE one category. Single letters may be distinct codes.

    7.0 is 7, since data frames write whole numbers so in a column that has gaps.
    """
    if level.endswith(".0") and level[:-2].removeprefix("-").isdecimal():
        return level[:-2]
    return level.casefold() if len(level) > 1 else level


def unique_names(names: list[str]) -> list[str]:
    """Add a suffix to each repeated name: a, a_2, a_3."""
    taken, seen, result = set(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        unique = name
        while seen[name] > 1 and (unique := f"{name}_{seen[name]}") in taken:
            seen[name] += 1
        taken.add(unique)
        result.append(unique)
    return result


def may_be_rounded(numbers: Matrix) -> bool:
    """Whether any number is so large that it may be an integer that lost digits as a float."""
    return bool((np.abs(numbers) >= EXACT_INTEGER_LIMIT).any())


def _text_categories(texts: pl.Series) -> Categories:
    """Group texts by `level_key`, and name each level by its most common spelling."""
    import polars as pl

    counts = Counter[str]()
    found = texts.drop_nulls().rename("level").value_counts()
    for spelling, count in found.iter_rows():
        counts[spelling.strip()] += count
    names = {level_key(level): level for level in sorted(sorted(counts), key=counts.__getitem__)}
    code_of = {key: code for code, key in enumerate(sorted(names))}
    codes = np.array([*(code_of[level_key(each.strip())] for each in found["level"]), -1], np.int32)
    indexes = texts.cast(pl.Enum(found["level"])).to_physical().cast(pl.Int32).fill_null(-1)
    return Categories(codes[indexes.to_numpy()], [names[key] for key in code_of])
