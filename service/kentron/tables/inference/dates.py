"""Converting dates to numbers: days since 1970-01-01."""

import polars as pl

from kentron.algorithms.arrays import Floats
from kentron.errors import DataError, quoted
from kentron.tables.table import Column, cell_name

_LONG_YEAR_FORMATS = ("%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%B-%Y", "%B-%d-%Y")
_SHORT_YEAR_FORMATS = ("%d-%m-%y", "%m-%d-%y", "%d-%B-%y")
_TIME_FORMATS = ("", " %H:%M:%S%.f", " %H:%M", " %H:%M:%S%.f%#z", " %I:%M %p", " %I:%M:%S %p")
_LONG_YEAR = r"^\d{4}-|-\d{4}(?: |$)"
_MICROSECONDS_PER_DAY = 86_400e6
_DATE_FIELDS = r"^(\w+)[-/. ]+(\w+)[-/., ]+(\d+)[ T]?"  # day, month and year, with any separators


def days_since_1970(column: Column) -> Floats:
    """Convert a column of dates. Text must fit one format, or several that agree on every row."""
    if column.cells is not None and column.cells.dtype.is_temporal():
        return _days(column.cells.cast(pl.Datetime("us"))).to_numpy()
    texts = column.texts()
    dashed = _dashed(texts)
    formats = _LONG_YEAR_FORMATS if dashed.str.contains(_LONG_YEAR).any() else _SHORT_YEAR_FORMATS
    candidates = [_parse(dashed, date_format) for date_format in formats]
    best = min(candidates, key=pl.Series.null_count)
    if len(rows := (best.is_null() & texts.is_not_null()).arg_true()):
        cell = f"{quoted(texts[rows[0]])} in {cell_name(column.name, rows[0])}"
        raise DataError(f"{cell} is not a date in the same format as the others.")
    for other in candidates:
        if other.null_count() == best.null_count() and len(rows := (other != best).arg_true()):
            raise DataError(
                f"{quoted(texts[rows[0]])} in {cell_name(column.name, rows[0])} is ambiguous: "
                "the day or the month could come first. Write dates as 2026-12-31."
            )
    return _days(best).to_numpy()


def shows_day_first(column: Column) -> bool | None:
    """Whether the day comes before the month in dates such as 25/12/2024, if any cell shows it."""
    if column.day_first is not None or column.cells is None or column.cells.dtype != pl.String:
        return column.day_first
    dashed, day = _dashed(column.texts()), r"(?:1[3-9]|[23]\d)"
    if dashed.str.contains(rf"^{day}-\d\d?-").any():
        return True
    return False if dashed.str.contains(rf"^\d\d?-{day}-").any() else None


def parse_dates(cells: pl.Series, day_first: bool | None) -> pl.Series:
    """Convert each text by itself. One that fits no format, or several that disagree, is null."""
    dashed = _dashed(cells.str.strip_chars())
    is_long = dashed.str.contains(_LONG_YEAR).fill_null(False)
    ruled_out = () if day_first is None else ("%m-%d" if day_first else "%d-%m",)
    candidates = pl.DataFrame(
        {
            date_format: _days(_parse(texts, date_format))
            for formats, texts in (
                (_LONG_YEAR_FORMATS, dashed.set(~is_long, None)),
                (_SHORT_YEAR_FORMATS, dashed.set(is_long, None)),
            )
            for date_format in formats
            if not date_format.startswith(ruled_out)
        }
    )
    earliest, latest = candidates.min_horizontal(), candidates.max_horizontal()
    return earliest.set((earliest != latest).fill_null(False), None)


def _dashed(texts: pl.Series) -> pl.Series:
    return texts.str.replace(_DATE_FIELDS, "${1}-${2}-${3} ").str.strip_chars()


def _parse(texts: pl.Series, date_format: str) -> pl.Series:
    formats = (date_format + time_format for time_format in _TIME_FORMATS)
    parsed = (pl.first().str.to_datetime(each, time_unit="us", strict=False) for each in formats)
    first_match = pl.coalesce(each.dt.replace_time_zone(None) for each in parsed)
    return texts.to_frame().select(first_match).to_series()


def _days(datetimes: pl.Series) -> pl.Series:
    return datetimes.dt.epoch("us") / _MICROSECONDS_PER_DAY
