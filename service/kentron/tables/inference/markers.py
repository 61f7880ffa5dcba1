"""Finding the cells that stand for a missing value."""

import numpy as np
import polars as pl

from kentron.algorithms.arrays import Floats
from kentron.tables.inference.numbers import parse_numbers
from kentron.tables.inference.patterns import MISSING, MISSING_NUMBERS
from kentron.tables.table import Column, ReaderOptions, level_text

_FEW_CELLS = 500  # for fewer cells, Python is faster than a call to polars
_LONG_CELL = 100  # characters; in a column with none longer, the copies are small


def marker_lists(options: ReaderOptions) -> tuple[list[str], list[str]]:
    """In lower case: the markers that hold in any column, and those that hold among numbers."""
    if options.na_values is None:
        return ["", *MISSING], list(MISSING_NUMBERS)
    return ["", *(level_text(each).lower() for each in options.na_values)], []


def find_markers(cells: pl.Series, cast: pl.Series, markers: list[str]) -> list[str]:
    """The markers, in any case and with any padding, among the cells that failed the cast."""
    if cast.null_count() == cells.null_count():
        return []
    failed = cells.filter(cast.is_null())
    if 2 * failed.head(_FEW_CELLS).n_unique() < _FEW_CELLS < len(failed):
        failed = failed.unique()  # a category repeats a few texts
    if len(failed) > _FEW_CELLS:
        # The steps below copy the cells, so those too long to be a padded marker are dropped first.
        if max(map(len, markers)) < _LONG_CELL and (failed.str.len_bytes() > _LONG_CELL).any():
            failed = failed.filter(failed.str.contains(rf"(?s)^\s*.{{0,{_LONG_CELL}}}\s*$"))
        # Comparing last letters rules out most cells, far faster than lowering them all.
        ends = {case(marker[-1:]) for marker in markers for case in (str.lower, str.upper)}
        failed = failed.filter(failed.str.strip_chars_end().str.tail(1).is_in(list(ends))).unique()
        failed = failed.filter(failed.str.strip_chars().str.to_lowercase().is_in(markers))
    known = set(markers)
    return [each for each in set(failed.to_list()) - {None} if each.strip().lower() in known]


def without(cells: pl.Series, spellings: list[str]) -> pl.Series:
    if not spellings:
        return cells
    is_listed = cells == spellings[0] if len(spellings) == 1 else cells.is_in(spellings)
    return cells.set(is_listed, None)


def without_numeric_markers(cells: pl.Series, cast: pl.Series, options: ReaderOptions) -> pl.Series:
    """For a column that stays text: make null the markers that pass the cast, such as NaN or 99."""
    if cast.null_count() == len(cast):
        return cells
    is_marker = cast.is_nan() if options.na_values is None else cast.is_in(_listed_numbers(options))
    return cells.set(is_marker.fill_null(False), None) if is_marker.any() else cells


def set_numbers(column: Column, numbers: pl.Series, options: ReaderOptions) -> None:
    """Give a column its numbers, with NaN for those in `na_values`."""
    values = numbers.to_numpy()
    if options.na_values:
        values = np.where(np.isin(values, _listed_numbers(options)), np.nan, values)
    column.numbers = values
    # Checking the first 16 values first usually saves a scan of the whole column.
    if np.isnan(values[:16]).all() and np.isnan(values).all() and not column.error:
        column.kind = "empty"


def _listed_numbers(options: ReaderOptions) -> Floats:
    texts = pl.Series([level_text(each) for each in options.na_values or ()], dtype=pl.String)
    return parse_numbers(texts, ".").drop_nulls().to_numpy()
