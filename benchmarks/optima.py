"""Costs on published problems (needs --data)"""

import csv
from functools import cache, partial
from statistics import fmean, median

import numpy as np
from bkmeans import BKMeans
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans as ScikitKMeans

from benchmarks.harness import duration, header, row, timed, verdict
from kentron.algorithms.kmeans.fit import KMeans

_MOST_ROWS = 20_000
_DIGITS = 1e-4  # most costs were published with five or six


def run(bench):
    if not bench.data:
        return
    folder = bench.data / "optima"

    @cache
    def rows_of(name):
        return np.loadtxt(next(folder.glob(f"{name}.csv*")), delimiter=",", skiprows=1, ndmin=2)

    with (folder / "published.csv").open() as file:
        cases = [case for case in csv.DictReader(file) if len(rows_of(case["name"])) < _MOST_ROWS]
    solvers = {
        "scikit-learn": lambda rows, k: ScikitKMeans(k, random_state=bench.seed).fit(rows).inertia_,
        "bkmeans": lambda rows, k: (
            cdist(
                rows,
                BKMeans(n_clusters=k, random_state=bench.seed).fit(rows).cluster_centers_,
                "sqeuclidean",
            )
            .min(axis=1)
            .sum()
        ),
        **{
            f"Kentron {effort}": lambda rows, k, effort=effort: (
                KMeans(rows).fit(k, effort, seed=bench.seed).cost
            )
            for effort in ("fast", "balanced", "best")
        },
    }
    proven = [case["proven"] == "yes" for case in cases]
    header(
        "Solver",
        f"Mean gap, {len(cases)} cases",
        f"Proven optima of {sum(proven)}",
        "All cases",
        "Median case",
        "Slowest proven case",
    )
    gaps, totals, reached = {}, {}, {}
    for name, solve in solvers.items():
        solve(rows_of(cases[0]["name"]), 3)
        times, costs = zip(
            *(timed(partial(solve, rows_of(case["name"]), int(case["k"]))) for case in cases),
            strict=True,
        )
        excess = np.array(costs) / [float(case["cost"]) for case in cases] - 1
        gaps[name], totals[name], reached[name] = (
            fmean(excess),
            sum(times),
            (excess[proven] < _DIGITS).sum(),
        )
        row(
            name,
            f"{gaps[name]:+.3%}",
            reached[name],
            *map(duration, (sum(times), median(times), np.array(times)[proven].max())),
        )
    verdict(
        "Default's gap less bkmeans', in percent",
        100 * (gaps["Kentron balanced"] - gaps["bkmeans"]),
        0,
        higher_is_better=False,
    )
    verdict("Default's speed against bkmeans", totals["bkmeans"] / totals["Kentron balanced"], 3)
    verdict("Proven optima reached by best", reached["Kentron best"], sum(proven))
