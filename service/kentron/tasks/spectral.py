import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.kmeans.fit import check_distinct
from kentron.algorithms.matrix.rows import as_rows, distinct_rows
from kentron.algorithms.runtime.execution import stage
from kentron.algorithms.spectral.partition import cluster_graph, cluster_space
from kentron.errors import DataError
from kentron.schemas.spectral import SpectralOptions, SpectralResult
from kentron.tasks.measured import measure
from kentron.tasks.work import Work


def run(work: Work) -> SpectralResult:
    options = work.options(SpectralOptions)
    measured = measure(work, options, keep_similarities=True)
    with stage("clustering", 0.1, 0.95):
        if (graph := measured.similarities) is None:
            found = cluster_space(measured.space, options.k, options.seed)
        else:
            _make_graph(graph, options.k or 1)
            found = cluster_graph(graph, measured.space, options.k, options.seed)
    notices = measured.table.notices
    if not options.k:
        k = found.labels.max() + 1
        message = f"No `k` was given, so {k} was chosen by the gaps between `eigenvalues`."
        notices.add("k_chosen", message)
    if not found.converged:
        message = "The eigenvectors had not quite settled, so the eigenvalues are upper bounds."
        notices.add("not_converged", message)
    return SpectralResult(**measured.describe_groups(found.labels), eigenvalues=found.eigenvalues)


def _make_graph(similarities: Floats, k: int) -> None:
    if similarities.min() < 0:
        raise DataError(
            "`spectral` needs similarities that are not negative. "
            "Shift them, or use `hierarchical`."
        )
    check_distinct(k, len(distinct_rows(as_rows(similarities), k)))
    similarities /= similarities.max() or 1
    np.fill_diagonal(similarities, 0)
    is_alone = ~similarities.any(axis=1)  # a row like no other is a piece of its own
    np.fill_diagonal(similarities, is_alone)
