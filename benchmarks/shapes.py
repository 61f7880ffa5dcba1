"""Spectral clustering and mixtures"""

import genieclust
import numpy as np
from sklearn.cluster import SpectralClustering
from sklearn.datasets import make_circles
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from benchmarks.harness import against, duration, header, row, timed, verdict
from kentron.algorithms.distances.metrics import Metric
from kentron.algorithms.distances.spaces import RowSpace
from kentron.algorithms.matrix.rows import as_rows
from kentron.algorithms.mixture.em import Mixture, run_em
from kentron.algorithms.spectral.partition import SpectralProblem

SOLVERS = {
    "Kentron": lambda rows, k: SpectralProblem(RowSpace(rows, Metric()), 0).fit(k).labels,
    "scikit-learn": lambda rows, k: SpectralClustering(
        k, affinity="nearest_neighbors", random_state=0
    ).fit_predict(rows),
    "Genie": lambda rows, k: genieclust.Genie(k).fit_predict(rows),
}


def agreement(bench):
    header("Adjusted Rand index, less noise rows", *SOLVERS)
    table = []
    for name, rows, truth, k in bench.labelled("nonconvex"):
        table.append(
            [
                adjusted_rand_score(truth[truth > 0], solve(rows, k)[truth > 0])
                for solve in SOLVERS.values()
            ]
        )
        row(name, *(f"{index:.2f}" for index in table[-1]))
    row("mean", *(f"{index:.3f}" for index in np.mean(table, axis=0)))
    verdict("Spectral's mean", np.mean(table, axis=0)[0], 0.9)
    print()


def mixture(bench):
    rows, k = bench.overlapping(200_000, 8, 10), 10
    start = Mixture(np.full(k, 1 / k), rows[:k], np.tile(np.eye(8), (k, 1, 1)))
    peer = GaussianMixture(
        k,
        tol=0,
        max_iter=20,
        weights_init=start.proportions,
        means_init=start.means,
        precisions_init=start.covariances,
        init_params="random_from_data",
    )
    theirs, model = bench.time(lambda: peer.fit(rows))
    seconds, found = bench.time(
        lambda: run_em(as_rows(rows), False, start, "full", np.full(8, 1e-6), 20, 0), warm_up=True
    )
    assert np.isclose(found.log_likelihood, model.score(rows) * len(rows), rtol=1e-9)
    over_http, _ = bench.over_http("mixture", rows, "labels", k=k, max_iter=20, tol=0)
    row(
        "Mixture, 200,000 × 8, k=10, 20 iterations",
        duration(theirs),
        against(seconds, theirs),
        against(over_http, theirs),
    )
    return theirs / seconds


def spectral(bench):
    rows = bench.overlapping(10_000, 8, 8)
    theirs, _ = bench.time(lambda: SOLVERS["scikit-learn"](rows, 8))
    seconds, _ = bench.time(lambda: SOLVERS["Kentron"](rows, 8), warm_up=True)
    over_http, _ = bench.over_http("spectral", rows, "labels", k=8)
    row(
        "Spectral, 10,000 × 8, k=8",
        duration(theirs),
        against(seconds, theirs),
        against(over_http, theirs),
    )
    rings, truth = make_circles(200_000, noise=0.07, factor=0.5, random_state=bench.seed)
    long, labels = timed(lambda: SOLVERS["Kentron"](rings, 2))
    row(
        "Spectral, two touching rings of 200,000 rows",
        "",
        f"{duration(long)}, index {adjusted_rand_score(truth, labels):.3f}",
        "",
    )
    return theirs / seconds


def run(bench):
    if bench.data:
        agreement(bench)
    header("Work", "scikit-learn", "In process", "Over HTTP")
    ratios = mixture(bench), spectral(bench)
    verdict("Mixture", ratios[0], 8)
    verdict("Spectral", ratios[1], 3)
