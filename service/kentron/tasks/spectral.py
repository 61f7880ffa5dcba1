import numpy as np

from kentron.algorithms.execution import stage
from kentron.algorithms.kmeans.fit import check_distinct
from kentron.algorithms.rows import as_rows, distinct_rows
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
            if graph.min() < 0:
                raise DataError(
                    "`spectral` needs similarities that are not negative. Shift them, or use "
                    "`hierarchical`."
                )
            check_distinct(k := options.k or 1, len(distinct_rows(as_rows(graph), k)))
            graph /= graph.max() or 1
            np.fill_diagonal(graph, 0)
            np.fill_diagonal(graph, ~graph.any(axis=1))  # a row like no other is a piece of its own
            found = cluster_graph(graph, measured.space, options.k, options.seed)
    notices = measured.table.notices
    if not options.k:
        notices.add(
            "k_chosen",
            f"No `k` was given, so {found.labels.max() + 1} was chosen by the gaps between "
            "`eigenvalues`.",
        )
    if not found.converged:
        notices.add(
            "not_converged",
            "The eigenvectors had not quite settled, so the eigenvalues are upper bounds.",
        )
    return SpectralResult(**measured.describe_groups(found.labels), eigenvalues=found.eigenvalues)
