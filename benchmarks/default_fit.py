"""Whole default fit"""

from functools import partial
from statistics import geometric_mean

import sklearn.cluster
import sklearnex.cluster

from benchmarks.harness import KMEANS_CASES, against, duration, header, row, shape_name, verdict
from kentron.algorithms.kmeans.fit import KMeans
from kentron.algorithms.matrix.rows import as_rows, squared_distances


def ours(rows, k):
    fit = KMeans(rows).fit(k)
    fit.label_rows()
    return fit.cost


def run(bench):
    header("Case", "Fastest peer", "In process", "Over HTTP", "Cost against the peer's")
    local, remote, costs = [], [], []
    for case in KMEANS_CASES[1:]:
        rows, k = bench.overlapping(*case), case[2]
        modules = {"scikit-learn": sklearn.cluster, "intelex": sklearnex.cluster}
        name, theirs, model = bench.fastest(
            {
                name: partial(module.KMeans(k, random_state=0).fit, rows)
                for name, module in modules.items()
            }
        )
        their_cost = squared_distances(
            as_rows(rows), model.cluster_centers_.astype(float), model.labels_
        ).sum()
        seconds, cost = bench.time(partial(ours, rows, k), warm_up=True)
        over_http, result = bench.over_http("kmeans", rows, "labels", k=k)
        assert result["cost"] == cost
        local.append(theirs / seconds)
        remote.append(theirs / over_http)
        costs.append(cost / their_cost)
        row(
            shape_name(*case),
            f"{name}, {duration(theirs)}",
            against(seconds, theirs),
            against(over_http, theirs),
            f"{costs[-1] - 1:+.3%}",
        )
    verdict("In process, geometric mean", geometric_mean(local), 8)
    verdict("Over HTTP, geometric mean", geometric_mean(remote), 5)
    verdict("Cost ratio, geometric mean", geometric_mean(costs), 1, higher_is_better=False)
