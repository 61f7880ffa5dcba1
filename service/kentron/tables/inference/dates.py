"""Dates as numbers: days since 1970-01-01."""

import polars as pl

from kentron.algorithms.arrays import Floats
from kentron.errors import DataError, quoted
from kentron.tables.table import Column, cell_name

_DAYS = ("%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%B-%Y", "%B-%d-%Y")
_SHORT_YEARS = ("%d-%m-%y", "%m-%d-%y", "%d-%B-%y")
_TIMES = ("", " %H:%M:%S%.f", " %H:%M", " %H:%M:%S%.f%#z", " %I:%M %p", " %I:%M:%S %p")
_MICROSECONDS_A_DAY = 86_400e6
# Whatever parts the day, month and year, and the time from the date.
_FIELDS = r"^(\w+)[-/. ]+(\w+)[-/., ]+(\d+)[ T]?"


def days_since_1970(column: Column) -> Floats:
    if column.cells is not None and column.cells.dtype.is_temporal():
        return _days(column.cells.cast(pl.Datetime("us")))
    texts = column.texts()
    even = texts.str.replace(_FIELDS, "${1}-${2}-${3} ").str.strip_chars()
    spellings = _DAYS if even.str.contains(r"^\d{4}-|-\d{4}(?: |$)").any() else _SHORT_YEARS
    readings = [_read(even, day) for day in spellings]
    best = min(readings, key=lambda reading: reading.null_count())
    if len(unread := (best.is_null() & texts.is_not_null()).arg_true()):
        raise DataError(
            f"{quoted(texts[unread[0]])} in {cell_name(column.name, unread[0])} is not a date like "
            "the others."
        )
    for other in readings:
        if other.null_count() == best.null_count() and len(rows := (other != best).arg_true()):
            raise DataError(
                f"{quoted(texts[rows[0]])} in {cell_name(column.name, rows[0])} is ambiguous: "
                "the day or the month could come first. Write dates as 2026-12-31."
            )
    return _days(best)


def _read(texts: pl.Series, day: str) -> pl.Series:
    readings = (
        pl.first()
        .str.to_datetime(day + time, time_unit="us", strict=False)
        .dt.replace_time_zone(None)
        for time in _TIMES
    )
    return texts.to_frame().select(pl.coalesce(readings)).to_series()


def _days(moments: pl.Series) -> Floats:
    return (moments.dt.epoch("us") / _MICROSECONDS_A_DAY).to_numpy()
