import numpy as np

from kentron.algorithms.arrays import Floats, Labels
from kentron.algorithms.matrix.labels import cluster_weights
from kentron.algorithms.matrix.rows import as_rows
from kentron.algorithms.mixture.em import Mixture
from kentron.algorithms.mixture.fit import MixtureProblem
from kentron.algorithms.runtime.execution import stage
from kentron.errors import counted
from kentron.models.assigners import HighestPosterior
from kentron.preprocessing.preparation import Requirements, prepare
from kentron.results.output import Output
from kentron.results.summary import Clustering, summarize
from kentron.schemas.mixture import MixtureOptions, MixtureResult
from kentron.tables.source import TableSource


def mixture(source: TableSource, options: MixtureOptions) -> Output[MixtureResult]:
    prepared = prepare(source, options, Requirements(fits_density=True))
    rows, preprocessor, notices = prepared.rows, prepared.preprocessor, prepared.notices
    settings = options.covariance, options.max_iter, options.tol, options.seed
    problem = MixtureProblem(rows.values, rows.weights, rows.has_missing, *settings)
    if (k := options.k) is None:
        with stage("choosing k", 0.1, 0.7):
            k, sample = problem.best_k()
        basis = f" on a sample of {sample:,} rows" if sample else ""
        notices.add(
            "k_chosen", f"No `k` was given, so {k} was chosen: it has the lowest BIC{basis}."
        )
    with stage("fitting", 0.1 if options.k else 0.7, 0.95):
        found = problem.fit(k)
    if not found.converged:
        tried = counted(found.iterations, "iteration")
        message = f"The likelihood was still rising after {tried}. Raise `max_iter`."
        notices.add("not_converged", message)

    codes = preprocessor.to_codes(found.mixture.means)[0]
    order = np.lexsort(preprocessor.sort_keys(codes).T[::-1])
    assigner = HighestPosterior(ordered := Mixture(*(part[order] for part in found.mixture)))
    posteriors, _ = ordered.posteriors(as_rows(rows.values), rows.has_missing)
    labels = posteriors.argmax(axis=1).astype(np.int32)
    for component in _fill_empty(labels, posteriors):
        message = f"Component {component} is the likeliest for no row, so it was given its"
        notices.add("weak_component", f"{message} likeliest one. Lower k.")
    covariances = ordered.covariances
    if covariances.shape[1] == 1:  # only the diagonals are held
        covariances = covariances * np.eye(covariances.shape[2])
    return summarize(
        prepared,
        Clustering(labels, assigner.distances(rows.values, labels), codes[order], assigner),
        MixtureResult,
        proportions=ordered.proportions,
        covariances=covariances,
        probabilities=rows.for_every_row(posteriors, np.nan),
        log_likelihood=found.log_likelihood,
        bic=problem.bic(found),
        iterations=found.iterations,
        converged=found.converged,
    )


def _fill_empty(labels: Labels, posteriors: Floats) -> list[int]:
    """Give each component without rows its likeliest one, and return those components."""
    sizes = cluster_weights(labels, None, posteriors.shape[1])
    empty = np.flatnonzero(sizes == 0)
    for component in empty:
        row = np.where(sizes[labels] > 1, posteriors[:, component], -1).argmax()
        sizes[labels[row]] -= 1
        labels[row], sizes[component] = component, 1
    return list(map(int, empty))
