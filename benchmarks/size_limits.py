"""k-means with size limits, on real data"""

import math
from functools import partial

import numpy as np
from k_means_constrained import KMeansConstrained

import kentron
from benchmarks.harness import against, duration, header, row, timed, verdict
from benchmarks.real_inputs import held_out_inputs, kmeans_inputs

# By input: the rows drawn, k, and the limits as shares of the mean size. The peer is slow on more.
CASES = {
    "pla85900": (20_000, 20, 1, 1),
    "letter": (5000, 26, 0.9, 1.1),
    "diamonds": (5000, 10, 0.5, None),
    "banking77": (1500, 30, 0.8, 1.2),
    "flower.jpg, pixels": (5000, 16, None, 1.2),
    "weather": (5000, 8, 1, 1),
    "gss_wages": (5000, 30, 0.8, 1.2),
}
TARGET_CASE, TARGET = "pla85900", 50


def cost_of(rows, labels):
    return sum(rows[labels == at].var(axis=0).sum() * (labels == at).sum() for at in set(labels))


def run(bench):
    header("Case", "Sizes", "k-means-constrained, one start", "In process", "Cost")
    ratios, changes = {}, []
    for name, rows, _ in (*kmeans_inputs(bench.data), *held_out_inputs()):
        if name not in CASES:
            continue
        count, k, low, high = CASES[name]
        rows = rows[np.sort(bench.random().permutation(len(rows))[:count])].astype(np.float64)
        low, high = low and int(low * len(rows) / k), high and math.ceil(high * len(rows) / k)
        peer = KMeansConstrained(k, low, high, n_init=1, random_state=bench.seed)
        theirs, labels = timed(partial(peer.fit_predict, rows))
        ours = partial(kentron.kmeans, rows, k=k, min_size=low, max_size=high)
        seconds, result = bench.time(ours, warm_up=True)
        assert (low or 1) <= result.sizes.min() <= result.sizes.max() <= (high or count)
        ratios[name] = theirs / seconds
        changes.append(cost_of(rows, result.labels) / cost_of(rows, labels) - 1)
        case = f"{name}, {len(rows):,} × {rows.shape[1]}, k={k}"
        sizes = f"{low or 1:,} to {high or len(rows):,}"
        row(case, sizes, duration(theirs), against(seconds, theirs), f"{changes[-1]:+.2%}")
    if TARGET_CASE in ratios:
        verdict(f"Speed on {TARGET_CASE}", ratios[TARGET_CASE], TARGET)
    verdict("The highest change in cost, %", 100 * max(changes), 0, higher_is_better=False)

    rows = bench.overlapping(1_000_000, 8, 30)
    seconds, _ = timed(partial(kentron.kmeans, rows, k=100, min_size=10_000))
    verdict("1,000,000 × 8 generated rows in 100 equal clusters, s", seconds, 60, False)
