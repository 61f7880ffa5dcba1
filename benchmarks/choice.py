"""Choosing k"""

from collections import Counter

import numpy as np

from benchmarks.families import FAMILIES
from benchmarks.harness import against, duration, header, row, verdict
from benchmarks.peers import scikit_sweep
from kentron.algorithms.choice.scores import score
from kentron.algorithms.choice.sweep import sweep
from kentron.algorithms.kmeans.fit import KMeans

RULES = ["separation", "elbow", "calinski_harabasz", "silhouette", "davies_bouldin", "bic", "gap"]
_DRAWS = 10


def hits(sets):
    counts = Counter()
    for rows, k in sets:
        found = sweep(KMeans(rows), 1, None, "balanced", 0)
        picks = score(found).picks | {"separation": found.recommended.k}
        counts.update(rule for rule, pick in picks.items() if pick == k)
    return counts


def run(bench):
    header("Right picks, with no k_max", *RULES)
    random = np.random.default_rng([bench.seed, 1000])  # not the draws that the rule was chosen on
    for name, family in FAMILIES.items():
        counts = hits(family(random) for _ in range(_DRAWS))
        row(f"{name}, of {_DRAWS}", *(counts[rule] for rule in RULES))
    if public := [(rows, k) for _, rows, _, k in bench.labelled("convex") if rows.shape[1] <= 3]:
        counts = hits(public)
        row(f"public convex sets, of {len(public)}", *(counts[rule] for rule in RULES))
        verdict("Public sets with the true k", counts["separation"], 11)

    print()
    header(
        "k = 1 to 20, with scores", "A scikit-learn loop, sampling alike", "In process", "Over HTTP"
    )
    ratios = []
    for count, width in ((2000, 4), (20_000, 8), (300_000, 16)):
        rows = bench.overlapping(count, width, 10)
        theirs, _ = bench.time(lambda rows=rows: scikit_sweep(rows, k_max=20))
        seconds, _ = bench.time(
            lambda rows=rows: score(sweep(KMeans(rows), 1, 20, "balanced", 0)), warm_up=True
        )
        over_http, _ = bench.over_http("elbow", rows, "labels", k_max=20)
        ratios.append(theirs / seconds)
        row(
            f"{count:,} × {width}",
            duration(theirs),
            against(seconds, theirs),
            against(over_http, theirs),
        )
    verdict("Sweep, the worst case", min(ratios), 10)
