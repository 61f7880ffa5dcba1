"""Pairs the rows of two sides, by their ids or by their positions."""

from typing import TYPE_CHECKING

import numpy as np

from kentron.algorithms.arrays import Indices
from kentron.errors import DataError, OptionError, counted, quoted
from kentron.methods.comparison.sides import Ids, Side

if TYPE_CHECKING:
    import polars as pl

_WHOLE_NUMBER = r"^0*(\d+)(?:\.0+)?$"
_BY_POSITION = "If the rows are in the same order, set match=position."


def pair_rows(first: Side, second: Side, match: str | None) -> tuple[Indices, Indices, str]:
    """Return the rows of each side that are in both, in step, and how they were matched."""
    heights = len(first.labels), len(second.labels)
    if first.ids is not None and second.ids is not None:
        if first.ids == second.ids:  # then even ids that repeat pair up
            return np.arange(heights[0]), np.arange(heights[0]), "id"
        return *_join(first.ids, second.ids), "id"
    lacking = "`job`" if first.ids is None else "the other side"
    if match == "id":
        raise OptionError(f"match=id needs ids, and {lacking} has none. Name them in `id_column`.")
    if heights[0] != heights[1]:
        advice = "Leave `match` out." if match else f"Name the ids of {lacking} in `id_column`."
        raise DataError(
            f"`job` has {counted(heights[0], 'row')} and the other side has {heights[1]:,}, so "
            f"they cannot be matched by position. {advice}"
        )
    return np.arange(heights[0]), np.arange(heights[0]), "position"


def _join(first: Ids, second: Ids) -> tuple[Indices, Indices]:
    """A row without an id has no partner."""
    import polars as pl

    sides = [pl.Series("id", ids, pl.String) for ids in (first, second)]
    for ids, name in zip(sides, ("`job`", "the other side"), strict=True):
        if (repeated := _repeated(ids)) is not None:
            raise DataError(f"The id {quoted(repeated)} occurs twice in {name}. {_BY_POSITION}")
    # One file may have as 007 or 7.0 what another has as 7.
    plain = [ids.str.replace(_WHOLE_NUMBER, "${1}") for ids in sides]
    if all(_repeated(ids) is None for ids in plain):
        sides = plain
    left, right = (
        ids.to_frame().with_row_index(name) for ids, name in zip(sides, "ab", strict=True)
    )
    if (pairs := left.join(right, on="id")).is_empty():
        raise DataError(
            f"The two sides have no id in common: one starts with {quoted(first[0])}, and the "
            f"other with {quoted(second[0])}. {_BY_POSITION}"
        )
    return pairs["a"].to_numpy().astype(np.int64), pairs["b"].to_numpy().astype(np.int64)


def _repeated(ids: pl.Series) -> str | None:
    repeats = ids.filter(ids.is_duplicated()).drop_nulls()
    return str(repeats[0]) if len(repeats) else None
