from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain, islice

import numpy as np

from kentron.algorithms.choice.gap import GAP_ROWS
from kentron.algorithms.choice.policy import MAX_AUTO_K
from kentron.algorithms.choice.sample import EvaluationSample
from kentron.algorithms.choice.scores import score
from kentron.algorithms.kmeans.fit import Fit
from kentron.algorithms.runtime.execution import stage
from kentron.methods.centroids import choose_k, prepare_kmeans, summarize_fit
from kentron.methods.choice_of_k import report_choice
from kentron.results.output import Output
from kentron.schemas.elbow import Curve, ElbowOptions, ElbowResult
from kentron.tables.source import TableSource


def elbow(source: TableSource, options: ElbowOptions) -> Output[ElbowResult]:
    prepared, fitter = prepare_kmeans(source, options, options.k_max or MAX_AUTO_K)
    k_min, notices = options.k_min, prepared.notices
    fitter.check_distinct(k_min)

    @cache
    def fits_from(k: int) -> tuple[Fit, Iterator[Fit]]:
        fits = fitter.fit_each_k(k, options.effort, options.seed)
        return next(fits), fits

    with stage("choosing k", 0.1, 0.4):
        choice, reach = choose_k(prepared, lambda k: fits_from(k)[0], k_min, options.k_max)
    last = options.k_max or max(min(reach, MAX_AUTO_K), choice.k)
    with stage("sweeping", 0.4, 0.8):
        swept = _sweep(fits_from, max(1, k_min - 1), choice.k, last + 1)
    in_range = slice(k_min - swept[0].k, last + 1 - swept[0].k)
    with stage("scoring", 0.8, 0.95):
        evaluation = EvaluationSample(fitter, options.seed)
        curves, picks = score(swept, in_range, evaluation)
    fits, chosen = swept[in_range], swept[choice.k - swept[0].k]
    prepared.resolved["k_max"] = fits[-1].k

    if evaluation.total_rows > GAP_ROWS:
        message = f"The gap statistic uses a sample of {GAP_ROWS:,} rows."
        if evaluation.sampled:
            message += f" Silhouette and Davies-Bouldin use {len(evaluation.rows):,}."
        notices.add("sampled", f"{message} Costs cover every row.")
    fields = report_choice(choice, notices)
    if choice.structure != "none" and chosen is fits[-1] and chosen is not swept[-1]:
        notices.add("range_too_short", "The recommended k is the last in the range. Raise `k_max`.")
    scores = {
        name: [None if np.isnan(value) else value for value in values.tolist()]
        for name, values in curves.items()
    }
    costs, pair_costs = [fit.cost for fit in fits], [fit.pair_cost for fit in fits]
    return summarize_fit(
        prepared,
        chosen,
        ElbowResult,
        curve=Curve(k=[fit.k for fit in fits], cost=costs, pair_cost=pair_costs, **scores),
        picks={"elbow": chosen.k} | picks | {"separation": chosen.k},
        recommended_by="separation",
        **fields,
    )


def _sweep(
    fits_from: Callable[[int], tuple[Fit, Iterator[Fit]]], first: int, chosen: int, last: int
) -> list[Fit]:
    """Fit each k from `first` to `last`, or until the distinct rows run out.

    Each fit splits a cluster of the one before. At `chosen` the sweep starts anew, so that the
    result is what `kmeans` gives at that k, unless the cost would then rise.
    """
    fit, following = fits_from(first)
    swept, count = [fit], last - first
    for done, k in enumerate(range(first + 1, last + 1)):
        if k == chosen and fits_from(k)[0].cost < swept[-1].cost:
            fit, later = fits_from(k)
            following = chain([fit], later)
        with stage("sweeping", done / count, (done + 1) / count):
            swept += islice(following, 1)
    return swept
