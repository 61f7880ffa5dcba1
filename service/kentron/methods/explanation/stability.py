"""How far to trust each cluster: whether refits find it again, and whether it stands apart."""

from contextlib import AbstractContextManager
from contextvars import copy_context

import numpy as np

from kentron.algorithms.agreement import contingency, jaccard_overlaps
from kentron.algorithms.arrays import Floats, Labels
from kentron.algorithms.choice.distinctness import Distinctness, distinctness
from kentron.algorithms.matrix.columns import column_stats
from kentron.algorithms.runtime.execution import current_control, report, stage, supervised
from kentron.errors import DataError, OptionError
from kentron.methods.explanation.refits import Refitter, refitting_task
from kentron.methods.explanation.rows import ExplainedRows
from kentron.models.assigners import NearestCenter
from kentron.models.model import Model
from kentron.preprocessing.prepared import Prepared
from kentron.preprocessing.sampling import screened_rows
from kentron.schemas.explain import ClusterStability, Verdict
from kentron.schemas.options import TableOptions
from kentron.tables.source import MemorySource

_STABLE = 0.75  # the mean overlap that Hennig (2007) takes for a good recovery
_TEXTS: dict[Verdict, str] = {
    "real": "A real group: refits find it again, and a valley of density parts it from the rest.",
    "overlapping": "Refits find it again, but no valley parts it from its neighbours. It may be a "
    "piece of a larger group.",
    "slice": "Refits find it again, but no valley parts it from its neighbours, and the rows are "
    "no more clustered than noise. It is a slice of one cloud.",
    "unstable": "Refits often divide its rows otherwise. Do not rely on it.",
    "too_small": "It has too few rows to be judged.",
}
_ALONE = "It is the only cluster of any size, so there is no other group to part it from."


def find_stability(
    rows: ExplainedRows, model: Model, k: int, refits: int, random: np.random.Generator
) -> list[ClusterStability] | None:
    if not (task := refitting_task(model)):
        message = "The model does not say how it was fitted, so there are no refits. Fit it again."
        rows.notices.add("no_refits", message)
        return None
    if not k:
        return []
    with stage("refitting", 0, 0.9):
        refitter = Refitter(
            task, model, rows.prepared, len(np.unique(rows.labels[rows.labels >= 0]))
        )
        if (overlaps := _mean_overlaps(rows, refitter, k, refits, random)) is None:
            return None
    with stage("seeking valleys", 0.9, 1):
        # The clusters of k-means are convex, so a valley between two lies between their means.
        found = _distinctness(rows, k, may_bend=not isinstance(model.assigner, NearestCenter))
    judged = []
    for cluster, overlap in enumerate(overlaps.tolist()):
        verdict = _verdict(cluster, overlap, found)
        is_alone = verdict in ("overlapping", "slice") and found.is_judged.sum() == 1
        judged.append(
            ClusterStability(
                cluster=cluster,
                jaccard=None if np.isnan(overlap) else overlap,
                verdict=verdict,
                text=_ALONE if is_alone else _TEXTS[verdict],
            )
        )
    return judged


def _verdict(cluster: int, overlap: float, found: Distinctness) -> Verdict:
    if np.isnan(overlap) or not found.is_judged[cluster]:
        return "too_small"
    if overlap < _STABLE:
        return "unstable"
    if found.is_parted[cluster]:
        return "real"
    return "overlapping" if found.beats_noise or found.is_parted.any() else "slice"


def _mean_overlaps(
    rows: ExplainedRows, refitter: Refitter, k: int, refits: int, random: np.random.Generator
) -> Floats | None:
    """Bootstrap samples, with each row once: copies would pass for tight clusters (Hennig 2007)."""
    pool, overlaps, errors = np.arange(len(rows.labels)), [], []
    if len(pool) > refitter.max_rows:
        pool = np.sort(random.choice(pool, int(refitter.max_rows), replace=False))
        message = f"The refits draw from a sample of {len(pool):,} rows, which can lower `jaccard`."
        rows.notices.add("sampled", message)
    for number in range(refits):
        is_drawn = np.zeros(len(pool), bool)
        is_drawn[random.integers(len(pool), size=len(pool))] = True
        labels = rows.labels[drawn := pool[np.flatnonzero(is_drawn)]]
        clustered, seed = int(np.count_nonzero(labels >= 0)), int(random.integers(2**32))
        try:
            with _as_one_stage(number / refits, (number + 1) / refits):
                overlaps.append(_best_overlaps(labels, refitter.labels(drawn, clustered, seed), k))
        except (DataError, OptionError) as error:  # such as too few distinct rows for k
            errors.append(error)
    if errors:
        message = f"{len(errors)} of the {refits} refits failed, and do not count. The first:"
        rows.notices.add("failed_refits", f"{message} {errors[0]}")
    if not overlaps:
        return None
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(overlaps, axis=0) / np.isfinite(overlaps).sum(axis=0))


def _as_one_stage(start: float, stop: float) -> AbstractContextManager[None]:
    """Report a refit's progress as part of the current stage, without the names of its own."""
    outer = copy_context()
    return supervised(
        current_control(), lambda _, done: outer.run(report, start + done * (stop - start))
    )


def _best_overlaps(labels: Labels, refitted: Labels, k: int) -> Floats:
    """NaN for a cluster with no row here. Noise is no cluster, but its rows count in the unions."""
    table = contingency(labels + 1, refitted + 1, (k + 1, int(refitted.max()) + 2))
    best = jaccard_overlaps(table)[1:, 1:].max(axis=1, initial=0)
    return np.where(table[1:].any(axis=1), best, np.nan)


def _distinctness(rows: ExplainedRows, k: int, may_bend: bool) -> Distinctness:
    own = rows.prepared
    prepared = Prepared(MemorySource(own.table), own.table, TableOptions(), own.args, {})
    prepared.rows, prepared.stats = own, column_stats(own.codes, own.weights)
    screened, positions = screened_rows(prepared)
    return distinctness(screened, rows.labels[positions], k, may_bend)
