"""The inputs and requests from which `record.py` makes a release's data folder.

The groups are far apart and k is given wherever it can be, so that a better search in a later
release finds the same clusters.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from tests.server import npy

_random = np.random.default_rng(1)


def _members(height):
    """Three groups, in a column of every type."""
    group = np.arange(height) % 3

    def around(means, deviation):
        return (np.array(means)[group] + deviation * _random.normal(size=height)).round(2)

    def either(*pairs):
        return np.array(pairs)[group, (_random.random(height) < 0.25).astype(int)]

    days = around([18000, 19000, 20000], 40).astype(int)
    return pl.DataFrame(
        {
            "member id": [f"m{row}" for row in range(height)],
            "age": around([25, 45, 70], 1.5),
            "income": around([900, 5200, 2400], 90),
            "debt": around([40, 8, 90], 2),
            "stars": either((1, 2), (10, 5), (50, 20)),
            "size": either(("S", "S"), ("M", "L"), ("XL", "L")),
            "plan": either(("basic", "basic"), ("Gold", "café"), ("team", "team")),
            "zone": either((7, 7), (3, 3), (11, 12)),
            "active": either((True, True), (False, False), (True, False)),
            "smokes": either(("no", "no"), ("yes", "yes"), ("no", "yes")),
            "hand": either(("left", "left"), ("right", "right"), ("right", "right")),
            "state": either(("well", "tired"), ("well", "well"), ("ill", "ill")),
            "joined": days.astype("datetime64[D]").astype(str),
            "visits": _random.integers(1, 4, height),
        }
    )


def _csv(frame, **cells):
    """Each of `cells` maps a column's rows to their new values."""
    columns = frame.to_dict(as_series=False)
    for name, changes in cells.items():
        for row, value in changes.items():
            columns[name][row] = value
    return pl.DataFrame(columns).write_csv().encode()


def _matrix(height, width, dtype=np.float64):
    centers = 9 * np.random.default_rng(width).normal(size=(3, width))
    noise = _random.normal(size=(height, width))
    return (np.rint(16 * (centers[np.arange(height) % 3] + noise)) / 16).astype(dtype)


def _flags(height):
    usual = np.arange(12) // 4 == (np.arange(height) % 3)[:, None]
    return (usual ^ (_random.random(usual.shape) < 0.06)).astype(np.float64)


def _with_gaps(rows):
    rows[1, 0] = rows[2, -1] = rows[5] = np.nan
    return npy(rows)


def _new_members():
    """With gaps, unseen categories, a rank between two levels, a far row and an empty one."""
    frame = _members(9)
    cells = {name: {8: None} for name in frame.columns[1:]}
    for name, changes in {
        "age": {0: None, 6: 140.0},
        "income": {1: None, 6: 9000.0},
        "stars": {2: 35, 3: None},
        "size": {3: "XXL", 4: None},
        "plan": {1: "GOLD", 4: "trial", 5: None},
        "zone": {5: 99},
        "active": {7: None},
        "state": {7: "away"},
        "joined": {2: None},
    }.items():
        cells[name] |= changes
    return _csv(frame.select(reversed(frame.columns)), **cells)


_MEMBERS = _members(24)
_GAPS = {"age": {3: None, 10: None}, "debt": {5: None}, "plan": {7: None}, "stars": {8: None}}
_POINTS = _matrix(12, 2)

# Each input named "x" has further rows in "new x". Those of 64 KiB or more become blob files.
INPUTS = {
    "members": _csv(_MEMBERS),
    "new members": _new_members(),
    "gappy members": _csv(_MEMBERS, **_GAPS),
    "new gappy members": _new_members(),
    "many members": _csv(_members(120), **_GAPS),
    "new many members": _new_members(),
    "numbers": npy(_matrix(30, 3)),
    "new numbers": _with_gaps(_matrix(7, 3)),
    "singles": npy(_matrix(30, 3, np.float32)),
    "new singles": _with_gaps(_matrix(7, 3, np.float32)),
    "twelve columns": npy(_matrix(30, 12)),
    "new twelve columns": _with_gaps(_matrix(7, 12)),
    "flags": npy(_flags(21)),
    "new flags": _with_gaps(_flags(7)),
    "wide": npy(_matrix(258, 64, np.float32)),
    "new wide": _with_gaps(_matrix(7, 64, np.float32)),
    "semicolons": b"rent;area\n1.200;40\n1.300;42\n3.100;81\n3.200;83\n",
    "distances": npy(np.abs(_POINTS[:, None] - _POINTS).sum(axis=2)),
}

# Uploaded once, with these reading options. The jobs on these inputs name the dataset.
DATASETS = {"wide": {}, "semicolons": {"decimal": ","}, "numbers": {}}


class Case(NamedTuple):
    task: str
    input: str
    options: dict


_AMOUNTS = {"columns": ["age", "income", "debt"]}
_EVERY_TYPE = {
    "columns": [name for name in _MEMBERS.columns if name not in ("member id", "visits")],
    "types": {
        "stars": "ordinal",
        "size": {"ordinal": ["S", "M", "L", "XL"]},
        "plan": "nominal",
        "zone": "nominal",
        "smokes": "binary",
        "hand": "binary",
        "state": {"binary": "ill"},
    },
}
_MIXED = {"columns": ["age", "income", "debt", "plan"]}
_CATEGORIES = {"columns": ["plan", "size", "hand", "active"]}
_WEIGHTED = {"column_weights": {"age": 2, "plan": 0.5}}


def _three(task, input, /, **options):
    return Case(task, input, {"k": 3} | options)


MODELS = {
    "kmeans by position": _three("kmeans", "numbers"),
    "kmeans float32": _three("kmeans", "singles"),
    "kmeans one column": _three("kmeans", "members", columns=["age"]),
    "kmeans every type": _three("kmeans", "gappy members", **_EVERY_TYPE, **_WEIGHTED),
    "kmeans cosine": _three("kmeans", "twelve columns", metric="cosine"),
    "kmeans log1p, PCA": _three("kmeans", "members", **_MIXED, transform="log1p", components=2),
    "kmeans minmax, mean": _three(
        "kmeans", "gappy members", **_MIXED, scale="minmax", missing="mean"
    ),
    "kmeans robust, knn": _three(
        "kmeans", "gappy members", **_MIXED, scale="robust", missing="knn", impute_neighbors=3
    ),
    "kmeans zscore, em": _three("kmeans", "gappy members", **_MIXED, scale="zscore", missing="em"),
    "kmeans weights, drop_rows": _three(
        "kmeans", "gappy members", **_AMOUNTS, weights="visits", missing="drop_rows", scale="none"
    ),
    "elbow": Case("elbow", "members", _AMOUNTS | {"k_min": 3, "k_max": 3}),
    "kmedoids gower": _three("kmedoids", "gappy members", **_EVERY_TYPE, **_WEIGHTED),
    "kmedoids manhattan": _three("kmedoids", "members", **_MIXED, **_WEIGHTED, metric="manhattan"),
    "kmedoids minkowski": _three("kmedoids", "numbers", r=3),
    "kmedoids cosine": _three("kmedoids", "twelve columns", metric="cosine"),
    "kmedoids matching": _three("kmedoids", "members", **_CATEGORIES, metric="matching"),
    "hierarchical ward": _three("hierarchical", "gappy members", **_AMOUNTS),
    "hierarchical jaccard": _three(
        "hierarchical", "flags", metric="jaccard", column_weights={"0": 2}
    ),
    "hierarchical chebyshev, float32": _three("hierarchical", "singles", metric="chebyshev"),
    "hierarchical sqeuclidean": _three("hierarchical", "twelve columns", metric="sqeuclidean"),
    "hierarchical in blobs": _three("hierarchical", "wide", linkage="single"),
    "spectral": _three("spectral", "numbers"),
    "mixture full": _three("mixture", "gappy members", **_AMOUNTS),
    "mixture diag": _three("mixture", "members", **_MIXED, covariance="diag"),
    "mixture tied": _three("mixture", "twelve columns", covariance="tied"),
    "mixture spherical": _three("mixture", "numbers", covariance="spherical"),
    "bhc full": Case("bhc", "numbers", {}),
    "bhc diagonal": Case("bhc", "twelve columns", {}),
    "bhc bernoulli": Case("bhc", "flags", {}),
}

# Run on Dask, so that the arrays are stored in segments.
PARTITIONED = {"kmeans partitioned": _three("kmeans", "many members", **_MIXED, scale="zscore")}

WITHOUT_MODELS = {
    "preprocess": Case("preprocess", "gappy members", _MIXED | {"missing": "mean"}),
    "proximity": Case("proximity", "singles", {"nearest": 2}),
    "matrix": _three("kmedoids", "distances", input="dissimilarity"),
    "prediction": Case("predict", "new members", {"job": "kmeans every type"}),
    "failed": Case("kmeans", "semicolons", {"k": 9}),
}

# The server is killed while the first two run and the others wait. `job` and `init` name one of
# MODELS, and `against` one of DATASETS.
UNFINISHED = {
    "interrupted": _three("kmeans", "members", **_MIXED),
    "interrupted predict": Case("predict", "new numbers", {"job": "mixture spherical"}),
    "queued predict": Case("predict", "new members", {"job": "kmedoids gower"}),
    "queued predict, model in a blob": Case(
        "predict", "new wide", {"job": "hierarchical in blobs"}
    ),
    "queued refit": Case("kmeans", "members", {"init": "kmeans log1p, PCA"}),
    "queued, input in a blob": _three("kmeans", "wide"),
    "queued, with a dataset's options": Case("kmeans", "semicolons", {"k": 2}),
    "queued against": Case("proximity", "singles", {"against": "numbers", "nearest": 1}),
}
CANCELLED = {"cancelled": _three("mixture", "singles")}
