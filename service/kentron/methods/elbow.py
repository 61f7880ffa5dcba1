import numpy as np

from kentron.algorithms.choice.gap import GAP_ROWS
from kentron.algorithms.choice.scores import score
from kentron.algorithms.choice.sweep import MAX_AUTO_K, sweep
from kentron.algorithms.runtime.execution import stage
from kentron.methods.centroids import integer_steps, prepare_kmeans, summarize_fit
from kentron.results.output import Output
from kentron.schemas.elbow import Curve, ElbowOptions, ElbowResult
from kentron.tables.source import TableSource


def elbow(source: TableSource, options: ElbowOptions) -> Output[ElbowResult]:
    prepared, fitter = prepare_kmeans(source, options, options.k_max or MAX_AUTO_K)
    with stage("sweeping", 0.1, 0.8):
        steps = integer_steps(prepared)
        found = sweep(fitter, options.k_min, options.k_max, options.effort, options.seed, steps)
    with stage("scoring", 0.8, 0.95):
        curves, picks = score(found)
    fits, chosen, notices = found.fits[found.in_range], found.recommended, prepared.notices
    prepared.resolved["k_max"] = fits[-1].k

    if found.evaluation.total_rows > GAP_ROWS:
        message = f"The gap statistic uses a sample of {GAP_ROWS:,} rows."
        if found.evaluation.sampled:
            size = len(found.evaluation.rows)
            message += f" Silhouette, Davies-Bouldin and the recommendation use {size:,}."
        notices.add("sampled", f"{message} Costs cover every row.")
    if found.votes[found.in_range].max() <= 0:
        notices.add(
            "no_structure",
            "At no k in the range do the clusters stand apart. Any k still divides the rows, but "
            "into slices of one cloud.",
        )
    elif chosen is fits[-1] and chosen is not found.fits[-1]:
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
        picks=picks | {"separation": chosen.k},
        recommended_by="separation",
        alternatives=found.alternatives,
    )
