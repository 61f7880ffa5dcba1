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
from kentron.schemas.mixture import MixtureOptions, MixtureResult
from kentron.tasks.clustering import describe, for_every_row
from kentron.tasks.work import Work


def run(work: Work) -> MixtureResult:
    options, table = work.options(MixtureOptions), work.table()
    fitted = prepare(table, options, Requirements())
    problem = MixtureProblem(
        fitted.values,
        fitted.weights,
        fitted.has_missing,
        options.covariance,
        options.max_iter,
        options.tol,
        options.seed,
    )
    k = options.k
    if k is None:
        with stage("choosing k", 0.1, 0.7):
            k, sample = problem.best_k()
        basis = f" on a sample of {sample:,} rows" if sample else ""
        message = f"No `k` was given, so {k} was chosen: it has the lowest BIC{basis}."
        table.notices.add("k_chosen", message)
    with stage("fitting", 0.1 if options.k else 0.7, 0.95):
        found = problem.fit(k)
    if not found.converged:
        tried = counted(found.iterations, "iteration")
        message = f"The likelihood was still rising after {tried}. Raise `max_iter`."
        table.notices.add("not_converged", message)

    codes = fitted.preprocessor.as_shown(fitted.preprocessor.to_codes(found.mixture.means)[0])
    order = np.lexsort(codes.T[::-1])
    rule = HighestPosterior(mixture := Mixture(*(part[order] for part in found.mixture)))
    posteriors, _ = mixture.posteriors(as_rows(fitted.values), fitted.has_missing)
    labels = posteriors.argmax(axis=1).astype(np.int32)
    for component in _fill_empty(labels, posteriors):
        table.notices.add(
            "weak_component",
            f"Component {component} is the likeliest for no row, "
            "so it was given its likeliest one. Lower k.",
        )
    covariances, distances = mixture.covariances, rule.distances(fitted.values, labels)
    if covariances.shape[1] == 1:
        covariances = covariances * np.eye(covariances.shape[2])
    return MixtureResult(
        **describe(work, options, fitted, labels, distances, codes[order], rule),
        proportions=mixture.proportions,
        covariances=covariances,
        probabilities=for_every_row(fitted, posteriors, np.nan),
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
