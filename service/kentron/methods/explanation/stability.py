"""How far to trust each cluster: whether refits find it again, and whether it stands apart."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kentron.algorithms.agreement import contingency, jaccard_overlaps
from kentron.algorithms.arrays import Floats, Labels
from kentron.algorithms.choice.distinctness import Distinctness, distinctness
from kentron.algorithms.matrix.columns import column_stats
from kentron.errors import DataError, OptionError
from kentron.methods.explanation.refits import Refitter, refitting_task
from kentron.methods.explanation.rows import ExplainedRows
from kentron.models.model import Model
from kentron.preprocessing.prepared import Prepared
from kentron.preprocessing.sampling import screened_rows
from kentron.schemas.explain import ClusterStability, Verdict
from kentron.schemas.options import TableOptions
from kentron.tables.source import MemorySource

_STABLE = 0.75  # the mean overlap that Hennig (2007) takes for a good recovery
_DRAWN = 1 - 1 / math.e  # the chance that a bootstrap sample holds a given row
_TEXTS: dict[Verdict, str] = {
    "real": "A real group: refits find it again, and a valley of density parts it from the rest.",
    "overlapping": "Refits find it again, but no valley parts it from its neighbours. It may be a "
    "piece of a larger group.",
    "slice": "Refits find it again, but no valley parts it from its neighbours, and the rows are "
    "no more clustered than noise. It is probably a slice of one cloud.",
    "unstable": "Refits often divide its rows otherwise. Do not rely on it.",
    "too_small": "It has too few rows to be judged.",
}
_ALONE = "It is the only cluster of any size, so there is no other group to part it from."


class StabilityTest:
    """Its `calls` may run at the same time. `verdicts` takes their answers."""

    def __init__(
        self, rows: ExplainedRows, model: Model, k: int, refits: int, random: np.random.Generator
    ) -> None:
        self._rows, self._k = rows, k
        self.calls: list[Callable[[], Any]] = []
        if not refits or not (present := int(np.count_nonzero(rows.sizes()[1:]))):
            return
        if not (task := refitting_task(model)):
            message = "The model does not say how it was fitted, so there are no refits."
            rows.notices.add("no_refits", f"{message} Fit it again.")
            return
        self._refitter = Refitter(task, model, rows.prepared, present)
        self._pool = np.arange(len(rows.labels))
        if len(self._pool) > (size := self._refitter.max_rows):
            self._pool = np.sort(random.choice(self._pool, int(size), replace=False))
            message = f"The refits draw from a sample of {size:,} rows, which can lower `jaccard`."
            rows.notices.add("sampled", message)
        # The clusters of k-means are convex, so a valley between two lies between their means.
        self.calls.append(partial(_distinctness, rows, k, may_bend=task != "kmeans"))
        self.calls += [partial(self._overlaps, own) for own in random.spawn(refits)]

    def verdicts(self, answers: list[Any]) -> list[ClusterStability] | None:
        if not answers:
            return None
        found, *refits = answers
        if errors := [each for each in refits if isinstance(each, str)]:
            message = f"{len(errors)} of the {len(refits)} refits failed, and do not count."
            self._rows.notices.add("failed_refits", f"{message} The first: {errors[0]}")
        if not (overlaps := [each for each in refits if not isinstance(each, str)]):
            return None
        with np.errstate(invalid="ignore"):
            means = np.nansum(overlaps, axis=0) / np.isfinite(overlaps).sum(axis=0)
        return [_judged(cluster, mean, found) for cluster, mean in enumerate(means.tolist())]

    def _overlaps(self, random: np.random.Generator) -> Floats | str:
        """Refit a bootstrap sample with each row once, since copies would pass for tight clusters.

        A refit that is refused, as for too few distinct rows, gives the reason.
        """
        drawn = self._pool.compress(random.random(len(self._pool), np.float32) < _DRAWN)
        labels = self._rows.labels.take(drawn)
        seed = int(random.integers(2**32))
        try:
            return _best_overlaps(labels, self._refitter.labels(drawn, labels >= 0, seed), self._k)
        except (DataError, OptionError) as error:
            return str(error)


def _judged(cluster: int, overlap: float, found: Distinctness) -> ClusterStability:
    verdict = _verdict(cluster, overlap, found)
    is_alone = verdict in ("overlapping", "slice") and found.is_judged.sum() == 1
    text, jaccard = _ALONE if is_alone else _TEXTS[verdict], None if np.isnan(overlap) else overlap
    return ClusterStability(cluster=cluster, jaccard=jaccard, verdict=verdict, text=text)


def _verdict(cluster: int, overlap: float, found: Distinctness) -> Verdict:
    if np.isnan(overlap) or not found.is_judged[cluster]:
        return "too_small"
    if overlap < _STABLE:
        return "unstable"
    if found.is_parted[cluster]:
        return "real"
    return "overlapping" if found.has_structure else "slice"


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
