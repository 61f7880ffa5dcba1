import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.arrays import Floats
from kentron.algorithms.distances.spaces import Distances, RowSpace
from kentron.algorithms.neighbors import NO_NEIGHBOR, nearest_neighbors
from kentron.algorithms.runtime.execution import report, stage
from kentron.algorithms.runtime.memory import check_size, require_memory
from kentron.algorithms.runtime.simd import LANES
from kentron.errors import DataError, OptionError, counted, quoted
from kentron.preprocessing.features import encode_columns
from kentron.preprocessing.preparation import Requirements, prepare
from kentron.preprocessing.rows import PreparedRows, prepare_new_rows
from kentron.results.output import LazyArray, Output
from kentron.results.summary import unclustered_fields
from kentron.schemas.proximity import ProximityOptions, ProximityResult
from kentron.tables.source import TableSource
from kentron.tables.table import Table

_BLOCK_VALUES = 1 << 20  # 8 MiB: enough to share among threads, and small beside a large matrix
_NEIGHBOR_BYTES = 32  # an index and a distance, and a copy of each


def proximity(
    source: TableSource, options: ProximityOptions, against: Table | None = None
) -> Output[ProximityResult]:
    needs = Requirements(options.metric_name, options.r, auto_scale=False, keeps_empty_rows=True)
    rows = (prepared := prepare(source, options, needs)).rows
    others = _prepare_against(against, rows) if against else rows
    distances, is_bounded = _distances(rows, others), prepared.preprocessor.metric_type.is_bounded

    def convert(values: Floats) -> NDArray[Any]:
        if options.output == "similarity":
            values = 1 - values if is_bounded else 1 / (1 + values)
        if options.dtype == "float32" and (values > np.finfo(np.float32).max).any():
            raise DataError("The distances are too large for float32. Set dtype=float64.")
        return values.astype(options.dtype, copy=False)

    result = ProximityResult(**unclustered_fields(prepared, has_every_row=bool(options.nearest)))
    if against and rows.id_column and (names := against.named(rows.id_column.name)):
        result.against_names = names.texts().to_list()
    if options.nearest:
        neighbors, lengths = _nearest(distances, options.nearest, others, skip_self=not against)
        result.neighbors = rows.for_every_row(neighbors, NO_NEIGHBOR)
        result.distances = rows.for_every_row(convert(lengths), np.nan)
    else:
        result.matrix = _matrix(distances, options, convert)
    return Output(result, prepared.resolved)


def _distances(rows: PreparedRows, others: PreparedRows) -> Distances:
    metric, values = rows.args.preprocessor.metric(), rows.values
    if others is rows:
        return RowSpace(values, metric.fitted_to(values, with_missing_costs=False)).between()
    metric = metric.fitted_to(np.vstack([values, others.values]), with_missing_costs=False)
    return RowSpace(others.values, metric, values).from_queries()


def _prepare_against(table: Table, rows: PreparedRows) -> PreparedRows:
    """A category that only `against` has is a new level, not a missing value as in `predict`."""
    preprocessor = rows.args.preprocessor
    _, unseen = encode_columns(table, preprocessor.features, preprocessor.find_columns(table))
    if growing := [feature for feature in preprocessor.features if feature.name in unseen]:
        if preprocessor.components or any(f.type == "ordinal" or f.answers for f in growing):
            name, new = growing[0].name, unseen[growing[0].name][:5]
            raise DataError(f"`against` has values in {quoted(name)} that the data lacks: {new}.")
        for feature in growing:
            old, new = feature.levels, unseen[feature.name]
            feature.levels = [*old, *new] if feature.type == "nominal" else [*new, *old]
        rows.values, _ = preprocessor.project_and_normalise(preprocessor.expand(rows.codes))
    others = prepare_new_rows(table, preprocessor, keeps_empty_rows=True)
    if others.kept is not None:
        dropped = others.notices[-1].message
        raise DataError(f"In `against`: {dropped} Remove them, or set missing=skip.")
    return others


def _nearest(
    distances: Distances, count: int, others: PreparedRows, skip_self: bool
) -> tuple[NDArray[Any], Floats]:
    if count > (available := distances.width - skip_self):
        limit = counted(available, "other")
        raise OptionError(f"`nearest` is {count:,}, but each row has only {limit}.")
    size = _NEIGHBOR_BYTES * count * distances.height
    require_memory(size, f"{count:,} neighbours for each row", "Lower `nearest`.")
    with stage("measuring", 0.1, 1):
        neighbors, lengths = nearest_neighbors(distances, count, skip_self)
    lengths[neighbors == NO_NEIGHBOR] = np.nan
    if others.kept is not None:
        neighbors = np.where(neighbors == NO_NEIGHBOR, NO_NEIGHBOR, others.kept[neighbors])
    return neighbors, lengths


def _matrix(
    distances: Distances, options: ProximityOptions, convert: Callable[[Floats], NDArray[Any]]
) -> LazyArray:
    height, width, condensed = distances.height, distances.width, options.form == "condensed"
    shape = (height * (height - 1) // 2,) if condensed else (height, width)
    size = np.dtype(options.dtype).itemsize * math.prod(shape)
    advice = "Ask for `nearest`, form=condensed or dtype=float32."
    check_size(size, f"A matrix of {height:,} by {width:,} rows", advice)  # it streams to storage
    step = max(2, _BLOCK_VALUES // width)

    def write_to(write: Callable[[NDArray[Any]], object]) -> None:
        buffer = np.empty(min(step, height) * width)
        with stage("measuring", 0.1, 1):
            for top in range(0, height, step):
                report(top / height)
                stop = min(top + step, height)
                first = top // LANES * LANES if condensed else 0  # skip the lower triangle
                block = buffer[: (stop - top) * (width - first)].reshape(stop - top, -1)
                values = convert(distances.rows(top, stop, block, first))
                if condensed:
                    tails = [row[number + 1 - first :] for number, row in enumerate(values, top)]
                    values = np.concatenate(tails)
                write(values)

    return LazyArray(shape, options.dtype, write_to)
