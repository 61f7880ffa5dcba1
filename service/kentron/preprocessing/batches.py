"""Encoding the rows of `predict`. A cell that training would refuse costs only its own row."""

from dataclasses import replace

import numpy as np

from kentron.algorithms.arrays import Flags
from kentron.errors import quoted
from kentron.preprocessing.preprocessor import Preprocessor
from kentron.preprocessing.rows import PrepareArgs, PreparedRows, encode_rows
from kentron.preprocessing.sentinels import STRONG_VALUES, find_new_codes
from kentron.tables.table import Column, Notices, Table

# A row's total may be this large without overflow, if the metric squares it and if it does not.
_MAX_SQUARED, _MAX_SUMMED = 1e149, 1e299


def encode_batch(table: Table, preprocessor: Preprocessor, positions: list[int]) -> PreparedRows:
    columns, notices = list(table.columns), Notices()
    unusable: dict[str, Flags] = {}
    for at in positions:
        if (flags := (column := columns[at]).unreadable) is not None:
            unusable[f"whose {quoted(column.name)} is not {column.expectation()}"] = flags
            columns[at] = _without(column, flags)
    for at, code, flags, is_certain in find_new_codes(table, preprocessor, positions):
        name = quoted(columns[at].name)
        columns[at] = _without(columns[at], flags)
        if is_certain:
            template = f"In {{}}, {name} has {code}: read as a code for no value, and so as a gap."
            notices.add_row_count("missing_codes", int(flags.sum()), template, f"{name} {code}")
        else:
            advice = "If so, list it in `na_values`; if not, set na_values=[]"
            unusable[f"whose {name} is {code}, which may be a code for no value. {advice}"] = flags
    if unusable or notices:
        table = Table(columns, table.height)
    rows = encode_rows(table, PrepareArgs(preprocessor, positions), unusable)
    rows.notices[:0] = notices
    return rows


def codes_for_no_value(preprocessor: Preprocessor) -> list[tuple[list[float], list[float]]]:
    """For each feature: the numbers that are gaps in a new row, and those that make it unusable."""
    listed = [each for each in preprocessor.na_values or () if not isinstance(each, str)]
    found = [([*feature.sentinels, *listed], list[float]()) for feature in preprocessor.features]
    columns = [Column("", True, "number", STRONG_VALUES)] * len(found)
    table = Table(columns, len(STRONG_VALUES), na_values=preprocessor.na_values)
    for code in find_new_codes(table, preprocessor, list(range(len(found)))):
        found[code.column][not code.is_certain].append(STRONG_VALUES[code.rows].item())
    return found


def leave_out_overflowing(rows: PreparedRows) -> None:
    """Call this once the rows are complete, since scaling or log1p may tame a large value."""
    preprocessor, stats = rows.args.preprocessor, rows.raw_stats
    total = _MAX_SQUARED if preprocessor.metric_type.order == 2 else _MAX_SUMMED
    limit = total / rows.values.shape[1]
    if (np.maximum(stats.high, -stats.low) / limit > preprocessor.divisors).any():
        is_large = np.abs(rows.values, dtype=np.float64) > limit
        rows.keep(~np.asarray(is_large.any(axis=1)), "with a value too large to measure")


def _without(column: Column, flags: Flags) -> Column:
    """The column with gaps for some of its numbers."""
    assert column.numbers is not None
    cells = (
        None if column.cells is None else column.cells.clone().scatter(np.flatnonzero(flags), None)
    )
    numbers = np.where(flags, np.nan, column.numbers)
    return replace(column, numbers=numbers, cells=cells, error=None, unreadable=None)
