"""k-means on real data"""

from functools import partial
from statistics import geometric_mean, median

import faiss
import numpy as np
import sklearn.cluster
import sklearnex.cluster

import kentron
from benchmarks.harness import against, duration, header, row, shape_name, verdict
from benchmarks.real_inputs import held_out_inputs, kmeans_inputs
from kentron.algorithms.matrix.rows import as_rows, squared_distances

_SEEDS = range(3)  # every solver's time and cost depend on its seed, so medians are taken


def with_scikit(module, rows, k, seed):
    model = module.KMeans(k, random_state=seed).fit(rows)
    return model.cluster_centers_, model.labels_


def with_faiss(rows, k, seed):
    single, model = rows.astype(np.float32, copy=False), faiss.Kmeans(rows.shape[1], k, seed=seed)
    model.train(single)
    return model.centroids, model.assign(single)[1]


def with_kentron(effort, rows, k, seed):
    result = kentron.kmeans(rows, k=k, effort=effort, seed=seed)
    return result.centers, result.labels


def measure(bench, solve, rows, k):
    """The median time and cost."""
    times, costs = [], []
    for seed in _SEEDS:
        seconds, (centers, labels) = bench.time(partial(solve, rows, k, seed), slow=0.5)
        times.append(seconds)
        centers, labels = np.array(centers, float), labels.astype(np.int32)
        costs.append(squared_distances(as_rows(rows), centers, labels).sum())
    return median(times), median(costs)


def run(bench):
    for title, inputs in (("Data", kmeans_inputs(bench.data)), ("Held out", held_out_inputs())):
        names = "Case", "scikit-learn or intelex", "Library", "Over HTTP", "Cost", "faiss", "`fast`"
        header(title, *names, "Cost of `fast`")
        ratios = [compare(bench, *case) for case in inputs]
        local, remote, costs, fast, fast_costs = zip(*ratios, strict=True)
        verdict("Library, geometric mean", geometric_mean(local), 8)
        verdict("Over HTTP, geometric mean", geometric_mean(remote), 5)
        verdict("The worst case", min(local + remote), 2)
        verdict("Highest cost ratio", max(costs), 1.002, higher_is_better=False)
        verdict("`fast` against faiss, geometric mean", geometric_mean(fast), 2)
        verdict("Its cost ratio", geometric_mean(fast_costs), 1, higher_is_better=False)
        print()


def compare(bench, name, rows, k):
    scikit_time, scikit_cost = measure(bench, partial(with_scikit, sklearn.cluster), rows, k)
    intelex_time, _ = measure(bench, partial(with_scikit, sklearnex.cluster), rows, k)
    theirs = min(scikit_time, intelex_time)
    faiss_time, faiss_cost = measure(bench, with_faiss, rows, k)
    over_http = median(
        bench.over_http("kmeans", rows, "labels", as_dataset=True, k=k, seed=seed)[0]
        for seed in _SEEDS
    )
    kentron.kmeans(rows, k=k)  # loads the kernels
    seconds, cost = measure(bench, partial(with_kentron, "balanced"), rows, k)
    fast_time, fast_cost = measure(bench, partial(with_kentron, "fast"), rows, k)
    cost_ratio, fast_ratio = cost / scikit_cost, fast_cost / faiss_cost
    default = duration(theirs), against(seconds, theirs), against(over_http, theirs)
    fast = duration(faiss_time), against(fast_time, faiss_time), f"{fast_ratio - 1:+.1%}"
    row(name, shape_name(*rows.shape, k, rows.dtype), *default, f"{cost_ratio - 1:+.2%}", *fast)
    return theirs / seconds, theirs / over_http, cost_ratio, faiss_time / fast_time, fast_ratio
