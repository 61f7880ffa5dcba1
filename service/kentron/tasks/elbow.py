import numpy as np

from kentron.algorithms.choice.gap import GAP_ROWS
from kentron.algorithms.choice.scores import score
from kentron.algorithms.choice.sweep import LARGEST_UNPROMPTED_K, sweep
from kentron.algorithms.runtime.execution import stage
from kentron.schemas.elbow import Curve, ElbowOptions, ElbowResult
from kentron.tasks.centroids import count_steps, kmeans_fields, prepare_rows
from kentron.tasks.work import Work


def run(work: Work) -> ElbowResult:
    options = work.options(ElbowOptions)
    rows = prepare_rows(work, options, options.k_max or LARGEST_UNPROMPTED_K)
    fitted, kmeans = rows.fitted, rows.kmeans
    with stage("sweeping", 0.1, 0.8):
        found = sweep(
            kmeans, options.k_min, options.k_max, options.effort, options.seed, count_steps(fitted)
        )
    with stage("scoring", 0.8, 0.95):
        curves, picks = score(found)
    fits, chosen, notices = found.fits[found.in_range], found.recommended, fitted.table.notices
    work.resolved["k_max"] = fits[-1].k

    if found.evaluation.population > GAP_ROWS:
        others = (
            " Silhouette, Davies-Bouldin and the recommendation use "
            f"{len(found.evaluation.rows):,}."
            if found.evaluation.sampled
            else ""
        )
        notices.add(
            "sampled",
            f"The gap statistic uses a sample of {GAP_ROWS:,} rows.{others} Costs cover every row.",
        )
    if found.votes[found.in_range].max() <= 0:
        notices.add(
            "no_structure",
            "At no k in the range do the clusters stand apart. Any k still divides the rows, but "
            "into slices of one cloud.",
        )
    elif chosen is fits[-1] and chosen is not found.fits[-1]:
        notices.add("range_too_short", "The recommended k is the last in the range. Raise `k_max`.")
    return ElbowResult(
        **kmeans_fields(rows, chosen),
        curve=Curve(
            k=[fit.k for fit in fits],
            cost=[fit.cost for fit in fits],
            pair_cost=[fit.pair_cost for fit in fits],
            **{
                name: [None if np.isnan(value) else value for value in values.tolist()]
                for name, values in curves.items()
            },
        ),
        picks=picks | {"separation": chosen.k},
        recommended_by="separation",
        alternatives=found.alternatives,
    )
