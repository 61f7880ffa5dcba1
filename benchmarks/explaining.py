"""Explaining and comparing"""

from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
from sklearn import cluster, metrics, tree

import kentron
from benchmarks.families import NOISE
from benchmarks.harness import Session, against, duration, header, row, verdict
from tests.server import npy

_REFITS, _CLOUDS = 20, 8
_VERDICTS = "real", "overlapping", "slice", "unstable", "too_small"


def run(bench):
    for part in (*([rules] if bench.data else []), verdicts, speed):
        part(bench)
        print()


def scikit_agreement(rows, labels, leaves):
    """Its ties are broken at random, so this is the best of three seeds."""
    trees = (
        tree.DecisionTreeClassifier(max_leaf_nodes=leaves, random_state=seed) for seed in range(3)
    )
    return max(each.fit(rows, labels).score(rows, labels) for each in trees)


def rules(bench):
    names = "k", "Rules", "Kentron", "scikit-learn"
    header("Agreement", *names, *(f"{name}, with twice the k" for name in names[1:]))
    paths = [*sorted((bench.data / "real").iterdir()), bench.data / "large/letter.csv.gz"]
    scores = []
    for path in paths:
        table, cells = pd.read_csv(path).drop(columns="label"), []
        chosen = kentron.kmeans(table)
        for fit in (chosen, kentron.kmeans(table, k=2 * chosen.k)):
            found = kentron.explain(table, job=fit, refits=0)
            theirs = scikit_agreement(table[found.columns], fit.labels, len(found.rules))
            scores.append((found.agreement, theirs))
            cells += [len(found.rules), *(f"{score:.3f}" for score in scores[-1])]
        row(path.name.split(".")[0], chosen.k, *cells)
    means = [f"{score:.3f}" for score in np.reshape(scores, (-1, 4)).mean(axis=0)]
    row("mean", "", "", *means[:2], "", *means[2:])
    verdict("Least lead in agreement", min(ours - theirs for ours, theirs in scores), 0)


def verdicts(bench):
    header("Verdicts on clusters", *_VERDICTS)
    random, false = np.random.default_rng([bench.seed, 3000]), 0

    def judge(method, rows, k):
        fit = method(rows, k=k)
        return Counter(each.verdict for each in kentron.explain(rows, job=fit, refits=5).stability)

    def stretched(random, shape):
        return random.normal(size=shape) * np.r_[4, np.ones(shape[1] - 1)]

    for name, draw in (NOISE | {"a long Gaussian": stretched}).items():
        counts = Counter()
        for method in (kentron.kmeans, kentron.hierarchical) * (_CLOUDS // 2):
            shape = int(10 ** random.uniform(2, 3.3)), random.choice([2, 3, 10])
            counts += judge(method, draw(random, shape), random.integers(2, 5))
        false += counts["real"]
        row(f"{name}, {_CLOUDS} draws", *(counts[each] for each in _VERDICTS))
    if public := list(bench.labelled("convex")):
        counts = sum((judge(kentron.kmeans, rows, k) for _, rows, _, k in public), Counter())
        row(f"{len(public)} public convex sets", *(counts[each] for each in _VERDICTS))
    verdict("Slices of noise called real", false, 0, higher_is_better=False)


def scikit_explain(rows, labels, k, leaves):
    """A tree with its importances, and each cluster's mean overlap over the same kind of refits."""
    fitted = tree.DecisionTreeClassifier(max_leaf_nodes=leaves, random_state=0).fit(rows, labels)
    random, overlaps = np.random.default_rng(0), []
    for seed in range(_REFITS):
        drawn = np.unique(random.integers(len(rows), size=len(rows)))
        refitted = cluster.KMeans(k, random_state=seed).fit(rows[drawn]).labels_
        table = metrics.cluster.contingency_matrix(labels[drawn], refitted)
        unions = table.sum(axis=1, keepdims=True) + table.sum(axis=0) - table
        overlaps.append((table / unions).max(axis=1))
    return fitted.score(rows, labels), fitted.feature_importances_, np.mean(overlaps, axis=0)


def scikit_compare(first, second):
    scores = metrics.adjusted_rand_score, metrics.adjusted_mutual_info_score
    return [each(first, second) for each in (*scores, metrics.cluster.contingency_matrix)]


def speed(bench):
    header("Time", "scikit-learn", "Library", "Over HTTP", "Agreement: theirs, ours")
    cases = [("100,000 × 20, k=8", bench.overlapping(100_000, 20, 8), 8)]
    if bench.data:
        letter = pd.read_csv(bench.data / "large/letter.csv.gz").drop(columns="label")
        cases.append(("letter, 20,000 × 16, k=26", np.ascontiguousarray(letter, float), 26))
    ratios = []
    for name, rows, k in cases:
        fit, finer = kentron.kmeans(rows, k=k), kentron.kmeans(rows, k=2 * k)
        ours, found = bench.time(partial(kentron.explain, rows, job=fit), warm_up=True)
        peer = partial(scikit_explain, rows, fit.labels, k, len(found.rules))
        theirs, (agreement, *_) = bench.time(peer, slow=2)
        with Session(bench.server) as session:
            job, other = (session.job("kmeans", npy(rows), k=own)["id"] for own in (k, 2 * k))
            served, _ = bench.time(partial(session.job, "explain", b"", job=job), warm_up=True)
            ratios.append(theirs / ours)
            times = duration(theirs), against(ours, theirs), against(served, theirs)
            row(f"explain, {name}", *times, f"{agreement:.3f}, {found.agreement:.3f}")

            theirs, _ = bench.time(partial(scikit_compare, fit.labels, finer.labels))
            ours, _ = bench.time(partial(kentron.compare, job=fit, other=finer), warm_up=True)
            call = partial(session.job, "compare", b"", job=job, other=other)
            served, _ = bench.time(call, warm_up=True)
            times = duration(theirs), against(ours, theirs), against(served, theirs)
            row(f"compare with k={2 * k}", *times, "")
    verdict("explain on 100,000 × 20", ratios[0], 10)
