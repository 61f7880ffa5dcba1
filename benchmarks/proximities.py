"""Distances, silhouettes, k-medoids and linkage"""

from functools import partial

import fastcluster
import genieclust
import kmedoids
import numkong
import numpy as np
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.metrics import pairwise_distances, silhouette_score

from benchmarks.harness import against, duration, header, row, verdict
from kentron.algorithms.distances.metrics import Metric
from kentron.algorithms.distances.spaces import RowSpace
from kentron.algorithms.hierarchy import chains, spanning
from kentron.algorithms.hierarchy.tree import linkage_matrix
from kentron.algorithms.medoids import find_medoids
from kentron.algorithms.silhouette import mean_silhouettes


def matrix(rows, *metric):
    return RowSpace(rows, Metric(*metric)).between().matrix()


def distance_cases(bench):
    rows = bench.overlapping(6000, 64, 8)
    for name, theirs, r, target in (
        ("euclidean", "euclidean", None, 3),
        ("manhattan", "cityblock", None, 3),
        ("chebyshev", "chebyshev", None, 3),
        ("minkowski", "minkowski", 3, 30),
    ):
        order = {"p": r} if r else {}
        peers = {
            "SciPy": lambda theirs=theirs, order=order: squareform(pdist(rows, theirs, **order))
        }
        if name == "euclidean":
            peers["scikit-learn"] = partial(pairwise_distances, rows)
        options = {"metric": name} | ({"r": r} if r else {})
        yield (
            f"{name}{f' r={r}' if r else ''}, 6,000 × 64",
            target,
            peers,
            partial(matrix, rows, name, r),
            ("proximity", rows, "matrix", options),
        )

    flags = bench.random().random((6000, 512)) < 0.3
    packed = np.packbits(flags, axis=1)
    peers = {
        "NumKong": lambda: np.asarray(
            numkong.cdist(
                packed, packed, metric="jaccard", dtype="uint1", out_dtype="float64", threads=0
            )
        )
    }
    yield (
        "Jaccard, 6,000 × 512 bits",
        4,
        peers,
        partial(matrix, flags.astype(np.float32), "jaccard"),
        ("proximity", flags, "matrix", {"metric": "jaccard"}),
    )


def clustering_cases(bench):
    rows = bench.overlapping(20_000, 8, 10)
    labels = (rows[:, :3] > 0) @ [1, 2, 4]
    yield (
        "silhouette, 20,000 × 8",
        8,
        {"scikit-learn": partial(silhouette_score, rows, labels)},
        lambda: mean_silhouettes(RowSpace(rows, Metric()), [labels])[0],
        None,
    )

    few = rows[:8000]
    given = cdist(few, few)  # the peer's matrix is not timed; Kentron's distances are

    def ours():
        return (
            cdist(few, few[find_medoids(RowSpace(few, Metric()), 10, None, 0).rows])
            .min(axis=1)
            .sum()
        )

    yield (
        "k-medoids, 8,000 × 8, k=10",
        2,
        {"kmedoids": lambda: kmedoids.fasterpam(given, 10, random_state=0).loss},
        ours,
        ("kmedoids", few, "labels", {"k": 10}),
    )

    half = rows[:10_000]
    for name, data, target, peer, edges in (
        ("ward", rows, 3, fastcluster.linkage_vector, lambda: chains.ward(rows)),
        (
            "average",
            half,
            2,
            fastcluster.linkage,
            lambda: chains.matrix_linkage(matrix(half), complete=False),
        ),
    ):
        request = "hierarchical", data, "labels", {"k": 10, "linkage": name}
        yield (
            f"{name}, {len(data):,} × 8",
            target,
            {"fastcluster": partial(peer, data, name)},
            lambda edges=edges: linkage_matrix(edges()),
            request,
        )

    peers = {
        "fastcluster": lambda: fastcluster.linkage_vector(rows, "single")[:, 2],
        "genieclust": lambda: genieclust.Genie(10, gini_threshold=1).fit(rows).distances_,
    }
    yield (
        "single, 20,000 × 8",
        2,
        peers,
        lambda: linkage_matrix(spanning.spanning_tree(RowSpace(rows, Metric())))[:, 2],
        ("hierarchical", rows, "labels", {"k": 10, "linkage": "single"}),
    )


def run(bench):
    header("Work", "Fastest peer", "In process", "Over HTTP")
    verdicts = []
    for cases in (distance_cases, clustering_cases):
        for name, target, peers, ours, request in cases(bench):
            peer, theirs, expected = bench.fastest(peers)
            seconds, found = bench.time(ours, warm_up=True)
            assert (
                found <= expected * 1.001
                if peer == "kmedoids"
                else np.allclose(found, expected, atol=1e-6)
            )
            over_http = (
                against(bench.over_http(*request[:3], **request[3])[0], theirs) if request else ""
            )
            row(name, f"{peer}, {duration(theirs)}", against(seconds, theirs), over_http)
            verdicts.append((name, theirs / seconds, target))
    for entry in verdicts:
        verdict(*entry)
