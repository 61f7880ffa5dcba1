from typing import Any

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.arrays import Floats
from kentron.algorithms.distances import Distances, RowSpace
from kentron.algorithms.execution import report, stage
from kentron.algorithms.memory import require_memory
from kentron.algorithms.metrics import BOUNDED
from kentron.algorithms.neighbors import NOBODY, nearest_neighbors
from kentron.algorithms.vectors import LANES
from kentron.errors import DataError, OptionError, counted
from kentron.schemas.proximity import ProximityOptions, ProximityResult
from kentron.tables.mapping import encode
from kentron.tables.preparation import (
    Fitted,
    Prepared,
    Purpose,
    matching_columns,
    prepare,
    prepare_like,
)
from kentron.tasks.clustering import account, account_of_kept_rows, for_every_row
from kentron.tasks.work import Work, as_bytes

_BLOCK_VALUES = 1 << 20


def run(work: Work) -> ProximityResult:
    options, table = work.options(ProximityOptions), work.table()
    purpose = Purpose(
        "minkowski" if options.r else options.metric,
        options.r,
        scales_unasked=False,
        keeps_empty_rows=True,
    )
    fitted = prepare(table, options, purpose)
    work.resolved |= fitted.resolved | {"metric": fitted.mapping.metric_name}
    others: Prepared = fitted
    if options.against:
        others = _second(work, fitted)
        metric = fitted.mapping.metric().fitted_to(
            np.vstack([fitted.values, others.values]), charge_gaps=False
        )
        distances = RowSpace(others.values, metric, fitted.values).from_visitors()
    else:
        distances = RowSpace(
            fitted.values, fitted.mapping.metric().fitted_to(fitted.values, charge_gaps=False)
        ).between()

    result = ProximityResult(**account(fitted) if options.nearest else account_of_kept_rows(fitted))
    if (
        options.against
        and fitted.id_column
        and (names := others.table.named(fitted.id_column.name))
    ):
        result.against_names = names.texts().to_list()
    with stage("measuring", 0.05, 1):
        if options.nearest:
            neighbors, lengths = _nearest(distances, options.nearest, options, others)
            result.neighbors = for_every_row(fitted, neighbors, NOBODY)
            result.distances = for_every_row(fitted, lengths, np.nan)
        else:
            _write_matrix(work, distances, options, fitted)
    return result


def _second(work: Work, fitted: Fitted) -> Prepared:
    table, mapping = work.table("second"), fitted.mapping
    _, unseen = encode(table, mapping.features, matching_columns(table, mapping))
    # A category of its own differs from all of the first table's: it is not a gap.
    if growing := [feature for feature in mapping.features if feature.name in unseen]:
        if mapping.components or any(feature.type == "ordinal" for feature in growing):
            raise DataError(
                f"`against` has values in '{growing[0].name}' that the data lacks: "
                f"{unseen[growing[0].name][:5]}."
            )
        for feature in growing:
            feature.levels = (
                [*feature.levels, *unseen[feature.name]]
                if feature.type == "nominal"
                else [*unseen[feature.name], *feature.levels]
            )
        fitted.values = mapping.finished(mapping.widened(fitted.codes))[0]
    others, _ = prepare_like(table, mapping, keeps_empty_rows=True)
    if others.rows is not None:
        raise DataError(
            f"In `against`: {others.table.notices[-1].message} Remove them, or set missing=skip."
        )
    return others


def _nearest(
    distances: Distances, count: int, options: ProximityOptions, others: Prepared
) -> tuple[NDArray[Any], NDArray[Any]]:
    available = distances.width - (not options.against)
    if count > available:
        raise OptionError(
            f"`nearest` is {count:,}, but each row has only {counted(available, 'other')}."
        )
    require_memory(
        32 * count * distances.height, f"{count:,} neighbours for each row", "Lower `nearest`."
    )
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
    require_memory(
        size,
        f"A matrix of {height:,} by {width:,} rows",
        "Ask for `nearest`, form=condensed or dtype=float32.",
    )
    step = max(2, _BLOCK_VALUES // width)
    memory = np.empty(min(step, height) * width)
    with work.streaming("matrix", shape, options.dtype) as file:
        for top in range(0, height, step):
            report(top / height)
            stop, first = min(top + step, height), top // LANES * LANES * condensed
            block = distances.rows(
                top, stop, memory[: (stop - top) * (width - first)].reshape(stop - top, -1), first
            )
            values = _as_asked(block, options, fitted)
            if condensed:
                values = np.concatenate(
                    [row[at + 1 - first :] for at, row in enumerate(values, top)]
                )
            file.write(as_bytes(values))


def _as_asked(distances: Floats, options: ProximityOptions, prepared: Prepared) -> NDArray[Any]:
    if options.output == "similarity":
        distances = (
            1 - distances if prepared.mapping.metric_name in BOUNDED else 1 / (1 + distances)
        )
    if (
        options.dtype == "float32"
        and np.fmax.reduce(distances, axis=None, initial=0) > np.finfo(np.float32).max
    ):
        raise DataError("The distances are too large for float32. Set dtype=float64.")
    return distances.astype(options.dtype, copy=False)
