from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from kentron.algorithms.arrays import Floats, Labels
from kentron.algorithms.choice.policy import Chooser
from kentron.algorithms.choice.search import choose_by_kmeans, settle
from kentron.algorithms.matrix.labels import cluster_weights
from kentron.algorithms.matrix.rows import as_rows
from kentron.algorithms.mixture.em import EmResult, Mixture, parameter_count
from kentron.algorithms.mixture.fit import MixtureProblem
from kentron.algorithms.runtime.execution import current_control, stage
from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import counted
from kentron.methods.choice_of_k import report_choice
from kentron.models.assigners import HighestPosterior
from kentron.preprocessing.preparation import Requirements, prepare
from kentron.preprocessing.prepared import Prepared
from kentron.preprocessing.sampling import screened_rows
from kentron.results.output import Output
from kentron.results.summary import Clustering, summarize
from kentron.schemas.mixture import MixtureOptions, MixtureResult
from kentron.tables.source import TableSource
from kentron.tables.table import Notices

_ROWS_PER_PARAMETER = 10  # with fewer, BIC misses groups for the cost of their covariances


def mixture(source: TableSource, options: MixtureOptions) -> Output[MixtureResult]:
    prepared = prepare(source, options, Requirements(fits_density=True))
    rows, preprocessor, notices = prepared.rows, prepared.preprocessor, prepared.notices
    settings = options.covariance, options.max_iter, options.tol, options.seed
    problem = MixtureProblem(rows.values, rows.weights, rows.has_missing, *settings)

    @cache
    def fit_for(k: int) -> EmResult:
        with stage("fitting", 0.1 if options.k else 0.7, 0.95):
            return problem.fit(k)

    k, fields = (options.k, {}) if options.k else _choose_k(prepared, problem, fit_for)
    found = fit_for(k)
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
    covariances = _as_matrices(ordered.covariances, notices)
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
        **fields,
    )


def _choose_k(
    prepared: Prepared, problem: MixtureProblem, fit_for: Callable[[int], EmResult]
) -> tuple[int, dict[str, Any]]:
    """BIC decides where groups overlap. It would also split a clear group that is not Gaussian."""
    with stage("choosing k", 0.1, 0.3):
        screened, sample = screened_rows(prepared)
        choice, by_bic = choose_by_kmeans(chooser := Chooser(screened)), 1
    if choice.structure != "none":
        rows, weights = chooser.rows, screened.weights
        plain = replace(problem, values=rows, weights=weights, has_missing=False, seed=0)
        with stage("choosing k", 0.3, 0.7):
            by_bic = plain.best_k()
        groups = choice.chosen.groups
        parameters = parameter_count(groups, rows.shape[1], problem.kind)
        if by_bic < groups and len(rows) < _ROWS_PER_PARAMETER * parameters:
            by_bic = 1
        elif choice.structure == "clear" and by_bic > groups:
            others = list(dict.fromkeys([by_bic, *choice.alternatives]))
            choice, by_bic = choice._replace(alternatives=others), 1

    def labels_for(k: int) -> Labels:
        rows = as_rows(problem.values[sample])
        posteriors, _ = fit_for(k).mixture.posteriors(rows, problem.has_missing)
        return np.asarray(posteriors.argmax(axis=1), np.int32)

    choice = settle(chooser, choice, labels_for, by_bic)
    return choice.k, report_choice(choice, prepared.notices)


def _as_matrices(covariances: Floats, notices: Notices) -> Floats:
    """Expand covariances that are held as their diagonals, unless no job could hold the result."""
    k, rows, width = covariances.shape
    if rows == width:
        return covariances
    if (size := covariances.nbytes * width) > current_control().memory:
        message = "Full covariance matrices would be too large, so each has one row: its diagonal."
        notices.add("diagonals_only", message)
        return covariances
    require_memory(size, "Reporting the covariances", "Use `components`.")
    matrices = np.zeros((k, width, width))
    matrices[:, range(width), range(width)] = covariances[:, 0]
    return matrices


def _fill_empty(labels: Labels, posteriors: Floats) -> list[int]:
    """Give each component without rows its likeliest one, and return those components."""
    sizes = cluster_weights(labels, None, posteriors.shape[1])
    empty = np.flatnonzero(sizes == 0)
    for component in empty:
        row = np.where(sizes[labels] > 1, posteriors[:, component], -1).argmax()
        sizes[labels[row]] -= 1
        labels[row], sizes[component] = component, 1
    return list(map(int, empty))
