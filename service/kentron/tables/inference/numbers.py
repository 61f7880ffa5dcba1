"""Parsing numbers from text, with either decimal mark."""

import polars as pl

from kentron.tables.inference.patterns import BOOLEANS, CLEANUP_RULES, GROUPING, number_pattern

_SAMPLE_CELLS = 500  # usually enough to show the decimal mark, and cheap to parse twice


def parse_booleans(cells: pl.Series) -> pl.Series:
    """Parse cells as 0.0 or 1.0, or null."""
    words = cells.str.strip_chars().str.to_lowercase()
    return words.replace_strict(BOOLEANS, default=None, return_dtype=pl.Float64)


def parse_numbers(cells: pl.Series, decimal: str) -> pl.Series:
    """Parse cells as floats, or null. Only cells that fail a plain cast go through the patterns."""
    plain = cells
    if decimal == ",":  # a point then groups thousands, so it must fail the plain cast
        plain = cells.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
    numbers = plain.cast(pl.Float64, strict=False)
    failed = (numbers.is_null() & cells.is_not_null()).arg_true()
    if failed.is_empty():
        return numbers
    bare = cells.gather(failed).str.strip_chars()
    for pattern, replacement in CLEANUP_RULES:
        bare = bare.str.replace(pattern, replacement.replace(r"\1", "${1}"))
    grouping = f"{GROUPING}|[{',' if decimal == '.' else '.'}]"
    digits = bare.str.replace_all(grouping, "").str.replace(",", ".", literal=True)
    valid = bare.str.contains(number_pattern(decimal))
    return numbers.scatter(failed, digits.cast(pl.Float64, strict=False).set(~valid, None))


def infer_decimal_mark(cells: pl.Series) -> tuple[str | None, int | None]:
    """The column's decimal mark if its cells show one, and its first ambiguous row if any."""
    points, commas, ambiguous = _count_decimal_marks(cells.head(_SAMPLE_CELLS))
    if points == commas and len(cells) > _SAMPLE_CELLS:
        points, commas, ambiguous = _count_decimal_marks(cells)
    return "," if commas > points else "." if points else None, ambiguous


def _count_decimal_marks(cells: pl.Series) -> tuple[int, int, int | None]:
    """How many cells need a decimal point, how many a comma, and the first ambiguous row."""
    point, comma = parse_numbers(cells, "."), parse_numbers(cells, ",")
    only_point = (point.is_finite().fill_null(False) & comma.is_null()).sum()
    only_comma = (comma.is_finite().fill_null(False) & point.is_null()).sum()
    ambiguous = (point != comma).fill_null(False).arg_true()
    return int(only_point), int(only_comma), ambiguous[0] if len(ambiguous) else None
