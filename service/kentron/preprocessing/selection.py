"""Which columns are used, which names the rows, and why the others are left out."""

from dataclasses import dataclass

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.errors import DataError, OptionError, counted, listed, quoted
from kentron.preprocessing.answers import answer_scale
from kentron.schemas.fields import ColumnKey
from kentron.schemas.options import ColumnType, TableOptions, WeightedOptions
from kentron.tables.inference.identifiers import (
    DATES,
    Identifiers,
    find_identifiers,
    gather_evidence,
)
from kentron.tables.table import Column, Notices, Table, cell_name

_MAX_DEFAULT_LEVELS = 200  # about the number of countries; a text column with more is no category
_REASONS = {  # why a column of each kind is not used by default
    "text": "text: give it a type to use it",
    "date": DATES,
    "nested": "lists or objects",
    "empty": "no values",
}


@dataclass
class Selection:
    used: dict[Column, ColumnType | None]  # with the type that the user gave, if any
    ignored: dict[str, str]  # each other column's name, and the reason
    id_column: Column | None
    weights: Column | list[float] | None
    column_weights: dict[Column, float]


def select(
    table: Table, options: TableOptions, with_text: bool, found: Identifiers | None = None
) -> Selection:
    """If `table` is a sample, `found` has the identifier columns of the whole table."""
    types = {table.find(key, "types"): kind for key, kind in (options.types or {}).items()}
    factors = {
        table.find(key, "column_weights"): factor
        for key, factor in (options.column_weights or {}).items()
    }
    asked = [table.find(key, "columns") for key in options.columns or ()]
    if len(set(asked)) < len(asked):
        raise OptionError("`columns` names a column twice. To weight one, use `column_weights`.")

    reasons = {table.find(key, "exclude"): "excluded" for key in options.exclude or ()}
    id_column = None if options.id_column is None else table.find(options.id_column, "id_column")
    weights = options.weights if isinstance(options, WeightedOptions) else None
    weight_column = table.find(weights, "weights") if isinstance(weights, str | int) else None
    for column, role in ((id_column, "names the rows"), (weight_column, "holds the row weights")):
        if column and column not in asked:
            reasons[column] = role
    text = None if options.text is None else _text_column(table, options.text, [*asked, *types])
    if text:
        reasons[text] = "holds the text"
    if conflicts := [column.name for column in types if reasons.get(column) == "excluded"]:
        raise OptionError(f"{listed(conflicts)} is in both `exclude` and `types`. Choose one.")
    reasons |= {column: "its column weight is 0" for column in factors if not factors[column]}

    found = found or find_identifiers(table, gather_evidence(table))
    identifiers = {table.find(name, ""): reason for name, reason in found.reasons.items()}
    if asked:
        chosen = list(dict.fromkeys([*asked, *types]))
        reasons = dict.fromkeys(set(table.columns) - set(chosen), "not in `columns`") | reasons
    else:
        chosen = table.columns
        free = [column for column in chosen if column not in reasons and column not in types]
        reasons |= _default_reasons(table, free, identifiers, bool(types), with_text)
    used = {column: types.get(column) for column in chosen if column not in reasons}
    ignored = {column.name: reasons[column] for column in table.columns if column in reasons}
    if not used:
        causes = "; ".join(f"{quoted(name)}: {why}" for name, why in list(ignored.items())[:5])
        advice = " Text only describes clusters: send its embeddings too." if text else ""
        raise DataError(f"No column is left to use. {causes}.{advice}")
    if unused := [
        column.name for column, factor in factors.items() if factor and column not in used
    ]:
        raise OptionError(
            f"`column_weights` names {listed(unused)}, which is not used: {ignored[unused[0]]}."
        )
    if left_out := [
        column.name for column, why in identifiers.items() if reasons.get(column) == why
    ]:
        message = f"Left out {listed(left_out)}: they label rows, and measure nothing."
        table.notices.add("identifiers", f"{message} Name one in `columns` to use it.")

    first = table.columns[0]
    is_spare = first not in used and first not in (weight_column, text)
    if id_column is None and is_spare and found.first_names_rows:
        id_column = first
        if first.kind == "text" and reasons[first] != "excluded":
            ignored[first.name] = "names the rows"
    if options.missing == "drop_columns":
        _drop_incomplete_columns(used, ignored, table.notices)
    given = weights if isinstance(weights, list) else weight_column
    return Selection(used, ignored, id_column, given, factors)


def _text_column(table: Table, key: ColumnKey, features: list[Column]) -> Column:
    column = table.find(key, "text")
    if column in features:
        raise OptionError(
            f"`text` names {quoted(column.name)}, so it is no feature. Take it out of `columns` "
            "and `types`."
        )
    if column.kind != "text":
        raise OptionError(f"`text` names {quoted(column.name)}, which holds no text.")
    return column


def _drop_incomplete_columns(
    used: dict[Column, ColumnType | None], ignored: dict[str, str], notices: Notices
) -> None:
    incomplete = [column for column in used if _has_gaps(column, used[column])]
    if len(incomplete) == len(used):
        raise DataError(
            "Every used column has missing values, so missing=drop_columns leaves none. "
            "Try `skip` or `knn`."
        )
    for column in incomplete:
        del used[column]
        ignored[column.name] = "has gaps"
    if names := [column.name for column in incomplete]:
        notices.add("dropped_columns", f"Left out {listed(names)}, for having gaps.")


def _has_gaps(column: Column, declared: ColumnType | None) -> bool:
    scale = answer_scale(column) if declared in (None, "ordinal") else None
    return bool(column.is_missing().any()) or (scale is not None and scale.has_non_answers)


def _default_reasons(
    table: Table,
    free: list[Column],
    identifiers: dict[Column, str],
    any_typed: bool,
    with_text: bool,
) -> dict[Column, str]:
    """Which of the `free` columns, those that no option names, are left out, and why.

    Answers on a known scale are used. Other text is used only if `with_text`, or if no numbers or
    booleans are left. Identifiers are the last resort.
    """
    reasons = {column: _REASONS[column.kind] for column in free if column.kind in _REASONS}
    if any(column.named for column in table.columns):
        reasons |= {
            column: "stray notes: no name, and mostly empty"
            for column in free
            if not column.named and column.kind != "empty" and column.is_missing().mean() > 0.5
        }
    remaining = [column for column in free if column not in reasons and column not in identifiers]
    with_text = with_text or not (remaining or any_typed)
    for column in free:
        if reasons.get(column) != _REASONS["text"] or column in identifiers:
            continue
        if answer_scale(column) or (with_text and _is_category(table, column, len(free) > 1)):
            del reasons[column]
            remaining.append(column)
        elif with_text:
            reasons[column] = "free text or names: too many different values for a category"
    if remaining or any_typed:
        reasons |= {column: identifiers[column] for column in free if column in identifiers}
    return reasons


def _is_category(table: Table, column: Column, has_others: bool) -> bool:
    levels = len(column.categories.levels)
    names_rows = column is table.columns[0] and has_others and levels == table.height
    return not names_rows and levels <= min(_MAX_DEFAULT_LEVELS, max(10, table.height / 2))


def row_weights(count: int, source: Column | list[float] | None) -> Floats | None:
    if isinstance(source, list):
        if len(source) != count:
            given, rows = counted(len(source), "value"), counted(count, "row")
            raise OptionError(f"`weights` has {given}, but the data has {rows}.")
        return np.array(source, np.float64)
    if source is None:
        return None
    if source.numbers is None or source.error:
        raise DataError(source.error or f"`weights` column {quoted(source.name)} is not numeric.")
    weights = source.numbers.astype(np.float64)
    if len(bad := np.flatnonzero(~(weights >= 0) | np.isinf(weights))):
        place = cell_name(source.name, bad[0])
        raise DataError(f"The weight in {place} is missing, negative or infinite.")
    return weights
