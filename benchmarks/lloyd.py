"""Lloyd from the same start, 20 iterations"""

from functools import partial
from importlib.util import find_spec
from statistics import geometric_mean

import faiss
import numpy as np
import sklearn.cluster
import sklearnex.cluster

from benchmarks.harness import KMEANS_CASES, against, duration, header, row, shape_name, verdict
from kentron.algorithms.kmeans.fit import KMeans
from kentron.algorithms.kmeans.search import Stopping

ITERATIONS = 20


def peers(rows, start):
    (k, width), single = start.shape, rows.astype(np.float32)

    def scikit(module, algorithm):
        return module.KMeans(
            k, init=start, n_init=1, max_iter=ITERATIONS, tol=0, algorithm=algorithm
        ).fit(rows)

    def with_faiss():
        faiss.Kmeans(width, k, niter=ITERATIONS, max_points_per_centroid=len(rows)).train(
            single, init_centroids=start.astype(np.float32)
        )

    def with_superkmeans():  # it takes no start, so it has its own
        from superkmeans import SuperKMeans

        SuperKMeans(
            k,
            width,
            hierarchical=False,
            iters=ITERATIONS,
            sampling_fraction=1.0,
            max_points_per_cluster=len(rows),
            early_termination=False,
        ).train(single)

    found = {
        "scikit-learn": partial(scikit, sklearn.cluster, "lloyd"),
        "scikit-learn Elkan": partial(scikit, sklearn.cluster, "elkan"),
        "intelex": partial(scikit, sklearnex.cluster, "lloyd"),
        "faiss": with_faiss,
    }
    # superkmeans has no wheel for Python 3.14, so it joins only where it was built by hand.
    return found | ({"superkmeans": with_superkmeans} if find_spec("superkmeans") else {})


def ours(rows, start):
    fit = KMeans(rows).fit_from(start.astype(float), Stopping(ITERATIONS, tol=0))
    return fit.label_rows()


def run(bench):
    header("Case", "Fastest peer", "Kentron")
    ratios = []
    for case in KMEANS_CASES:
        rows = bench.overlapping(*case)
        start = rows[: case[2]].copy()
        name, theirs, _ = bench.fastest(peers(rows, start))
        seconds, _ = bench.time(partial(ours, rows, start), warm_up=True)
        ratios.append(theirs / seconds)
        row(shape_name(*case), f"{name}, {duration(theirs)}", against(seconds, theirs))
    verdict("Geometric mean", geometric_mean(ratios), 3)
    verdict("Worst case", min(ratios), 2)
