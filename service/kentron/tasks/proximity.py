from typing import Any

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.arrays import Floats
from kentron.algorithms.distances.metrics import METRICS
from kentron.algorithms.distances.spaces import Distances, RowSpace
from kentron.algorithms.neighbors import NOBODY, nearest_neighbors
from kentron.algorithms.runtime.execution import report, stage
from kentron.algorithms.runtime.memory import require_memory
from kentron.algorithms.runtime.vectors import LANES
from kentron.errors import DataError, OptionError, counted
from kentron.preprocessing.preparation import Fitted, Requirements, prepare
from kentron.preprocessing.prepared import Prepared, matching_columns, prepare_like
from kentron.preprocessing.preprocessor import encode
from kentron.schemas.proximity import ProximityOptions, ProximityResult
from kentron.tasks.clustering import account, account_of_kept_rows, for_every_row
from kentron.tasks.work import Work, as_bytes

_BLOCK_VALUES = 1 << 20


def run(work: Work) -> ProximityResult:
    options, table = work.options(ProximityOptions), work.table()
    metric_name = "minkowski" if options.r else options.metric
    requirements = Requirements(metric_name, options.r, scales_unasked=False, keeps_empty_rows=True)
    fitted = prepare(table, options, requirements)
    work.resolved |= fitted.resolved | {"metric": fitted.preprocessor.metric_name}
    others = _second(work, fitted) if options.against else fitted
    distances = _distances(fitted, others)

    result = ProximityResult(**account(fitted) if options.nearest else account_of_kept_rows(fitted))
    if options.against and fitted.id_column:
        names = others.table.named(fitted.id_column.name)
        result.against_names = names.texts().to_list() if names else None
    with stage("measuring", 0.05, 1):
        if options.nearest:
            neighbors, lengths = _nearest(distances, options.nearest, options, others)
            result.neighbors = for_every_row(fitted, neighbors, NOBODY)
            result.distances = for_every_row(fitted, lengths, np.nan)
        else:
            _write_matrix(work, distances, options, fitted)
    return result


def _distances(fitted: Fitted, others: Prepared) -> Distances:
    metric, rows = fitted.preprocessor.metric(), fitted.values
    if others is fitted:
        return RowSpace(rows, metric.fitted_to(rows, with_missing_costs=False)).between()
    metric = metric.fitted_to(np.vstack([rows, others.values]), with_missing_costs=False)
    return RowSpace(others.values, metric, rows).from_queries()


def _second(work: Work, fitted: Fitted) -> Prepared:
    table, preprocessor = work.table("second"), fitted.preprocessor
    _, unseen = encode(table, preprocessor.features, matching_columns(table, preprocessor))
    # A category of its own differs from all of the first table's: it is not a gap.
    if growing := [feature for feature in preprocessor.features if feature.name in unseen]:
        if preprocessor.components or any(feature.type == "ordinal" for feature in growing):
            raise DataError(
                f"`against` has values in '{growing[0].name}' that the data lacks: "
                f"{unseen[growing[0].name][:5]}."
            )
        for feature in growing:
            old, new = feature.levels, unseen[feature.name]
            feature.levels = [*old, *new] if feature.type == "nominal" else [*new, *old]
        fitted.values = preprocessor.finished(preprocessor.widened(fitted.codes))[0]
    others, _ = prepare_like(table, preprocessor, keeps_empty_rows=True)
    if others.rows is not None:
        dropped = others.table.notices[-1].message
        raise DataError(f"In `against`: {dropped} Remove them, or set missing=skip.")
    return others


def _nearest(
    distances: Distances, count: int, options: ProximityOptions, others: Prepared
) -> tuple[NDArray[Any], NDArray[Any]]:
    available = distances.width - (not options.against)
    if count > available:
        limit = counted(available, "other")
        raise OptionError(f"`nearest` is {count:,}, but each row has only {limit}.")
    size = 32 * count * distances.height
    require_memory(size, f"{count:,} neighbours for each row", "Lower `nearest`.")
    neighbors, lengths = nearest_neighbors(distances, count, skip_self=not options.against)
    lengths[neighbors == NOBODY] = np.nan
    if others.rows is not None:
        neighbors = np.where(neighbors == NOBODY, NOBODY, others.rows[neighbors])
    return neighbors, _as_asked(lengths, options, others)


def _write_matrix(
    work: Work, distances: Distances, options: ProximityOptions, fitted: Fitted
) -> None:
    height, width, condensed = distances.height, distances.width, options.form == "condensed"
    shape = (height * (height - 1) // 2,) if condensed else (height, width)
    size = np.dtype(options.dtype).itemsize * float(np.prod(shape, dtype=float))
    advice = "Ask for `nearest`, form=condensed or dtype=float32."
    require_memory(size, f"A matrix of {height:,} by {width:,} rows", advice)
    step = max(2, _BLOCK_VALUES // width)
    memory = np.empty(min(step, height) * width)
    with work.streaming("matrix", shape, options.dtype) as file:
        for top in range(0, height, step):
            report(top / height)
            stop = min(top + step, height)
            first = top // LANES * LANES if condensed else 0
            block = memory[: (stop - top) * (width - first)].reshape(stop - top, -1)
            values = _as_asked(distances.rows(top, stop, block, first), options, fitted)
            if condensed:
                tails = [row[at + 1 - first :] for at, row in enumerate(values, top)]
                values = np.concatenate(tails)
            file.write(as_bytes(values))


def _as_asked(distances: Floats, options: ProximityOptions, prepared: Prepared) -> NDArray[Any]:
    if options.output == "similarity":
        is_bounded = METRICS[prepared.preprocessor.metric_name].is_bounded
        distances = 1 - distances if is_bounded else 1 / (1 + distances)
    if options.dtype == "float32" and (distances > np.finfo(np.float32).max).any():
        raise DataError("The distances are too large for float32. Set dtype=float64.")
    return distances.astype(options.dtype, copy=False)
