import numpy as np

from kentron.algorithms.execution import stage
from kentron.algorithms.labels import cluster_weights
from kentron.algorithms.mixture.em import Mixture
from kentron.algorithms.mixture.fit import MixtureProblem
from kentron.algorithms.rows import as_rows
from kentron.errors import counted
from kentron.schemas.mixture import MixtureOptions, MixtureResult
from kentron.tables.preparation import Purpose, prepare
from kentron.tasks.clustering import describe, for_every_row
from kentron.tasks.rules import HighestPosterior
from kentron.tasks.work import Work


def run(work: Work) -> MixtureResult:
    options, table = work.options(MixtureOptions), work.table()
    fitted = prepare(table, options, Purpose())
    problem = MixtureProblem(
        fitted.values,
        fitted.weights,
        fitted.has_gaps,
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
        table.notices.add(
            "k_chosen", f"No `k` was given, so {k} was chosen: it has the lowest BIC{basis}."
        )
    with stage("fitting", 0.1 if options.k else 0.7, 0.95):
        found = problem.fit(k)
    if not found.converged:
        table.notices.add(
            "not_converged",
            f"The likelihood was still rising after {counted(found.iterations, 'iteration')}. "
            "Raise `max_iter`.",
        )

    codes = fitted.mapping.as_shown(fitted.mapping.to_codes(found.mixture.means)[0])
    order = np.lexsort(codes.T[::-1])
    rule = HighestPosterior(mixture := Mixture(*(part[order] for part in found.mixture)))
    posteriors, _ = mixture.posteriors(as_rows(fitted.values), fitted.has_gaps)
    labels = posteriors.argmax(axis=1).astype(np.int32)
    while len(empty := np.flatnonzero((sizes := cluster_weights(labels, None, k)) == 0)):
        row = np.where(sizes[labels] > 1, posteriors[:, empty[0]], -1).argmax()
        labels[row] = empty[0]
        table.notices.add(
            "weak_component",
            f"Component {empty[0]} is the likeliest for no row, so it was given its likeliest one. "
            "Lower k.",
        )
    covariances = mixture.covariances
    return MixtureResult(
        **describe(
            work, options, fitted, labels, rule.distances(fitted.values, labels), codes[order], rule
        ),
        proportions=mixture.proportions,
        covariances=covariances * np.eye(covariances.shape[2])
        if covariances.shape[1] == 1
        else covariances,
        probabilities=for_every_row(fitted, posteriors, np.nan),
        log_likelihood=found.log_likelihood,
        bic=problem.bic(found),
        iterations=found.iterations,
        converged=found.converged,
    )
