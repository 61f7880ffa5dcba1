"""Numbers from text, with either decimal mark."""

import polars as pl

from kentron.tables.inference.spelling import GROUPING, UNDRESSING, number_pattern


def as_numbers(cells: pl.Series, decimal: str) -> pl.Series:
    """Null where a cell is not a number. Only cells that fail a plain cast meet the patterns."""
    plain = cells
    if decimal == ",":
        plain = cells.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
    numbers = plain.cast(pl.Float64, strict=False)
    failed = (numbers.is_null() & cells.is_not_null()).arg_true()
    if failed.is_empty():
        return numbers
    bare = cells.gather(failed).str.strip_chars()
    for pattern, replacement in UNDRESSING:
        bare = bare.str.replace(pattern, replacement.replace(r"\1", "${1}"))
    grouping = f"{GROUPING}|[{',' if decimal == '.' else '.'}]"
    digits = bare.str.replace_all(grouping, "").str.replace(",", ".", literal=True)
    valid = bare.str.contains(number_pattern(decimal))
    return numbers.scatter(failed, digits.cast(pl.Float64, strict=False).set(~valid, None))


def decimal_marks(cells: pl.Series) -> tuple[int, int, int | None]:
    """How many cells are numbers only with a point, how many only with a comma, and the first
    that is a different number with each.
    """
    point, comma = as_numbers(cells, "."), as_numbers(cells, ",")
    only_point = (point.is_finite().fill_null(False) & comma.is_null()).sum()
    only_comma = (comma.is_finite().fill_null(False) & point.is_null()).sum()
    differing = (point != comma).fill_null(False).arg_true()
    return int(only_point), int(only_comma), differing[0] if len(differing) else None
