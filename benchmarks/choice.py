"""Choosing k"""

from collections import Counter
from functools import partial
from statistics import mean

import numpy as np
import pandas as pd
from sklearn import cluster, metrics, preprocessing

import kentron
from benchmarks.families import FAMILIES, NOISE
from benchmarks.harness import against, duration, header, row, timed, verdict
from benchmarks.peers import scikit_sweep

RULES = ["separation", "elbow", "calinski_harabasz", "silhouette", "davies_bouldin", "bic", "gap"]
METHODS = ["kmedoids", "hierarchical", "spectral", "mixture", "bhc"]
_DRAWS, _NOISE_DRAWS, _SEEDS = 10, 200, 10
agreement = metrics.adjusted_mutual_info_score


def run(bench):
    parts = [real_tables, embeddings] if bench.data else []
    for part in (*parts, noise, known_k, speed):
        part(bench)
        print()


def real_tables(bench):
    peers = "scikit-learn, k by silhouette", "scikit-learn, told k"
    header("AMI with the classes", "Classes", "k", "Structure", "Elbow", "Kentron", *peers)
    scores, chosen, steady, others = [], [], [], {method: [] for method in METHODS}
    for path in sorted((bench.data / "real").iterdir()):
        table = pd.read_csv(path)
        classes = table.pop("label")
        found, count = kentron.elbow(table), classes.nunique()
        scaled = preprocessing.scale(table.fillna(table.mean()))
        fits = {
            k: cluster.KMeans(k, n_init=10, random_state=0).fit_predict(scaled)
            for k in range(2, max(20, 2 * count) + 1)
        }
        by_silhouette = max(fits.values(), key=partial(metrics.silhouette_score, scaled))
        scores.append(
            [agreement(classes, own) for own in (found.labels, by_silhouette, fits[count])]
        )
        chosen.append(found.k)
        seeded = Counter(kentron.kmeans(table, seed=seed).k for seed in range(_SEEDS))
        steady.append(max(seeded.values()))
        for method in METHODS:
            others[method].append(agreement(classes, getattr(kentron, method)(table).labels))
        choice = count, found.k, found.structure, found.picks["elbow"]
        row(path.name.split(".")[0], *choice, *(f"{score:.2f}" for score in scores[-1]))
    means = np.mean(scores, axis=0)
    row("mean", *[""] * 4, *(f"{score:.3f}" for score in means))
    print("\nOther methods:", ", ".join(f"{name} {mean(own):.3f}" for name, own in others.items()))
    verdict("Mean AMI", means[0], 0.63)
    verdict("Least k", min(chosen), 2)
    verdict(f"Seeds of {_SEEDS} that agree on k, the worst table", min(steady), 8)


def embeddings(bench):
    with np.load(bench.data / "large/banking77.npz") as file:
        rows, topics = file["vectors"].astype(np.float32), file["label"]
    header("banking77", "k", "AMI", "Time")
    scores = []
    for name, k in (("k chosen", None), ("k told", len(set(topics)))):
        seconds, found = timed(partial(kentron.kmeans, rows, k=k, metric="cosine"))
        scores.append(agreement(topics, found.labels))
        row(name, found.k, f"{scores[-1]:.3f}", duration(seconds))
    verdict("AMI with k chosen", scores[0], 0.76)


def noise(bench):
    header(f"Noise, {_NOISE_DRAWS} draws", "none", "weak", "clear")
    random, counts = np.random.default_rng([bench.seed, 2000]), []
    for name, draw in NOISE.items():
        sizes = (10 ** random.uniform(1.5, 3.5, _NOISE_DRAWS)).astype(int)
        shapes = zip(sizes, random.choice([2, 3, 5, 10, 30], _NOISE_DRAWS), strict=True)
        counts.append(Counter(kentron.kmeans(draw(random, shape)).structure for shape in shapes))
        row(name, *(counts[-1][structure] for structure in ("none", "weak", "clear")))
    verdict(
        "Share of none, the worst kind", min(own["none"] for own in counts) / _NOISE_DRAWS, 0.97
    )
    verdict("Draws called clear", sum(own["clear"] for own in counts), 0, higher_is_better=False)


def hits(sets):
    return Counter(
        rule for rows, k in sets for rule, pick in kentron.elbow(rows).picks.items() if pick == k
    )


def known_k(bench):
    header("Right picks, with no k_max", *RULES)
    random = np.random.default_rng([bench.seed, 1000])  # not the draws that the rule was chosen on
    for name, family in FAMILIES.items():
        counts = hits(family(random) for _ in range(_DRAWS))
        row(f"{name}, of {_DRAWS}", *(counts[rule] for rule in RULES))
    if public := [(rows, k) for _, rows, _, k in bench.labelled("convex") if rows.shape[1] <= 3]:
        counts = hits(public)
        row(f"public convex sets, of {len(public)}", *(counts[rule] for rule in RULES))
        verdict("Public sets with the true k", counts["separation"], 11)


def speed(bench):
    header(
        "k = 1 to 20, with scores", "A scikit-learn loop, sampling alike", "Library", "Over HTTP"
    )
    cases = [
        (f"{count:,} × {width}", bench.overlapping(count, width, 10))
        for count, width in ((2000, 4), (20_000, 8), (300_000, 16))
    ]
    for name in ("wine", "vehicle") if bench.data else ():
        rows = preprocessing.scale(pd.read_csv(bench.data / f"real/{name}.csv").iloc[:, :-1])
        cases.append((f"{name}, {len(rows):,} × {rows.shape[1]}", np.ascontiguousarray(rows)))
    ratios = []
    for name, rows in cases:
        theirs, _ = bench.time(partial(scikit_sweep, rows, k_max=20))
        seconds, _ = bench.time(partial(kentron.elbow, rows, k_max=20), warm_up=True)
        over_http, _ = bench.over_http("elbow", rows, "labels", k_max=20)
        ratios.append(theirs / seconds)
        row(name, duration(theirs), against(seconds, theirs), against(over_http, theirs))
    verdict("Sweep, the worst case", min(ratios), 10)
