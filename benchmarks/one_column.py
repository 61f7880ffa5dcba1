"""Exact k-means on 1,000,000 values"""

from functools import partial

import ckmeans
import numpy as np

from benchmarks.harness import against, duration, header, row, verdict
from kentron.algorithms.kmeans.fit import KMeans

TARGETS = {8: 4, 64: 30}


def ours(values, k):
    fit = KMeans(values[:, None]).fit(k)
    fit.label_rows()
    return fit.cost


def run(bench):
    random, ratios = bench.random(), {}
    columns = {
        "normal": random.normal(size=1_000_000),
        "log-normal": random.lognormal(size=1_000_000),
    }
    header("Case", "ckmeans", "In process", "Over HTTP")
    for k in TARGETS:
        for name, values in columns.items():
            theirs, groups = bench.time(partial(ckmeans.ckmeans, values, k))
            seconds, cost = bench.time(partial(ours, values, k), warm_up=True)
            assert cost <= sum(np.var(group) * len(group) for group in groups) * (1 + 1e-9)
            over_http, _ = bench.over_http("kmeans", values, "labels", k=k)
            ratios[k] = min(ratios.get(k, np.inf), theirs / seconds)
            row(
                f"{name}, k={k}",
                duration(theirs),
                against(seconds, theirs),
                against(over_http, theirs),
            )
    for k, target in TARGETS.items():
        verdict(f"k={k}, the worse case", ratios[k], target)
