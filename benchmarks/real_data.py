"""k-means on real data"""

from functools import partial
from statistics import geometric_mean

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


def measure(bench, solve, rows, k, seed):
    """The time and the cost."""
    seconds, (centers, labels) = bench.time(partial(solve, rows, k, seed), slow=0.3)
    centers, labels = np.array(centers, float), labels.astype(np.int32)
    return seconds, squared_distances(as_rows(rows), centers, labels).sum()


def measure_all(bench, rows, k, seed):
    """Every solver runs on one seed before the next, so that a slow spell hits them all."""
    solvers = [partial(with_scikit, module) for module in (sklearn.cluster, sklearnex.cluster)]
    solvers += [partial(with_kentron, "balanced"), with_faiss, partial(with_kentron, "fast")]
    seconds, result = bench.over_http("kmeans", rows, "labels", as_dataset=True, k=k, seed=seed)
    return (seconds, result["cost"]), *(measure(bench, own, rows, k, seed) for own in solvers)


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
    kentron.kmeans(rows, k=k)  # loads the kernels
    times, costs = np.median([measure_all(bench, rows, k, seed) for seed in _SEEDS], axis=0).T
    over_http, scikit_time, intelex_time, seconds, faiss_time, fast_time = times
    _, scikit_cost, _, cost, faiss_cost, fast_cost = costs
    theirs = min(scikit_time, intelex_time)
    cost_ratio, fast_ratio = cost / scikit_cost, fast_cost / faiss_cost
    default = duration(theirs), against(seconds, theirs), against(over_http, theirs)
    fast = duration(faiss_time), against(fast_time, faiss_time), f"{fast_ratio - 1:+.1%}"
    row(name, shape_name(*rows.shape, k, rows.dtype), *default, f"{cost_ratio - 1:+.2%}", *fast)
    return theirs / seconds, theirs / over_http, cost_ratio, faiss_time / fast_time, fast_ratio
