"""Small jobs that compile the kernels, or load them from the cache.

A worker runs the k-means ones before it reports ready. `python -m kentron.worker.warmup` runs
them all: once in the background on a first start, and when an image is built.
"""

import fcntl
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import orjson

from kentron.algorithms.runtime.compiler import CACHE_FOLDER
from kentron.jobs.engines.messages import Done
from kentron.jobs.storage.blobs import Blobs, Parts, inline
from kentron.worker.context import CallContext
from kentron.worker.execution import run_call
from kentron.worker.files import CallFiles

_ROWS = [[row % 7, row * row % 11] for row in range(40)]
_INCOMPLETE = [[1, None], *_ROWS]
# These are ordered so that two workers, starting from opposite ends, have about equal work.
_KMEANS_JOBS: list[dict[str, Any]] = [
    {"data": [sum(row) for row in _ROWS], "k": 3, "scale": "zscore"},
    {"data": [{"x": x, "y": y} for x, y in _ROWS], "k": 3, "effort": "fast"},  # with medians
    {"data": _ROWS * 420, "k": 2},
    {"data": [row * 65 for row in _ROWS], "init": [row * 65 for row in _ROWS[:2]]},  # with bounds
]
_OTHER_JOBS: list[tuple[str, dict[str, Any]]] = [
    ("elbow", {"data": _ROWS, "metric": "cosine"}),
    ("kmeans", {"data": _INCOMPLETE, "k": 2}),
    ("preprocess", {"data": _INCOMPLETE, "missing": "knn"}),
    ("preprocess", {"data": _INCOMPLETE, "missing": "em"}),
    ("proximity", {"data": [[0, 1], [1, 1]], "metric": "jaccard"}),
    ("kmeans", {"data": _ROWS, "k": 2, "types": {"0": "nominal"}}),
    ("kmeans", {"data": _ROWS, "k": 3, "min_size": 26, "weights": [1, 3] * 20}),
    ("kmedoids", {"data": _INCOMPLETE}),
    ("hierarchical", {"data": _ROWS}),
    ("hierarchical", {"data": _ROWS, "linkage": "genie"}),
    ("hierarchical", {"data": _ROWS, "linkage": "centroid", "k": 2}),
    ("density", {"data": _ROWS * 2}),
    ("mixture", {"data": _ROWS, "k": 2}),
    ("bhc", {"data": _ROWS}),
    ("explain", {"data": _ROWS, "job": "example", "refits": 1}),
    ("compare", {"data": _ROWS[:9], "job": "example", "classes": 0}),
]
ALL_COMPILED = CACHE_FOLDER / "all"


def warm_up(slot: int = 0) -> None:
    """Load the k-means kernels. Alternate workers go in reverse, and so share the compiling."""
    for number in sorted(range(len(_KMEANS_JOBS)), reverse=slot % 2 == 1):
        with _compiled_once(f"kmeans-{number}"):
            _run("kmeans", _KMEANS_JOBS[number])


def warm_up_assigning() -> None:
    """Load what the commonest calls of `assign` need: k-means models, with texts and gaps."""
    records = [{"x": x, "y": y, "kind": "ab"[x % 2]} for x, y in _ROWS]
    with _compiled_once("assign"):
        fit = _run("kmeans", {"data": records, "k": 2, "types": {"kind": "nominal"}})
        model = {f"source/{name}": part for name, part in fit.parts.items()}
        for rows in (records[:1], records * 1000, [{"x": "1", "y": None, "kind": "c"}]):
            _run("predict", {"data": rows, "job": "0" * 32}, model)


def compile_the_rest() -> subprocess.Popen[bytes] | None:
    """Start a low-priority process, which ends early if its standard input closes."""
    if ALL_COMPILED.exists() and ALL_COMPILED.stat().st_size:
        return None
    command = [sys.executable, "-P", "-m", __name__, "--background"]
    return subprocess.Popen(command, stdin=subprocess.PIPE)


def _run(task: str, request: dict[str, Any], shared: Parts | None = None) -> Done:
    options = {name: value for name, value in request.items() if name != "data"}
    files = {"input": orjson.dumps(request["data"]), "options": orjson.dumps(options)}
    parts = {name: inline(content) for name, content in files.items()} | (shared or {})
    return run_call(task, CallContext(CallFiles(parts, Blobs(None)), sys.maxsize))


def _larger_jobs() -> Iterator[tuple[str, dict[str, Any]]]:
    """Jobs that reach the kernels which are used only on many rows."""
    random = np.random.default_rng(0).random
    yield "hierarchical", {"data": random((2000, 2)).tolist(), "linkage": "single", "k": 2}
    yield "density", {"data": random((2000, 2)).tolist(), "eps": 0.03}
    yield "proximity", {"data": random((1000, 40)).tolist(), "nearest": 1}
    yield "spectral", {"data": random((300, 2)).tolist(), "k": 2}
    yield "spectral", {"data": (random((3000, 2)) * [300, 1]).tolist(), "k": 2}  # a thin graph
    gappy = np.where(random((3000, 3)) < 0.1, np.nan, random((3000, 3)))
    yield "preprocess", {"data": gappy.tolist(), "missing": "knn"}
    yield "kmeans", {"data": random(40_000).tolist(), "k": 2}


@contextmanager
def _compiled_once(name: str) -> Iterator[None]:
    """Hold a lock while compiling, so that other processes wait and then load from the cache."""
    CACHE_FOLDER.mkdir(parents=True, exist_ok=True)
    with (CACHE_FOLDER / name).open("a+") as marker:
        fcntl.flock(marker, fcntl.LOCK_EX)
        marker.seek(0)
        if compiled := marker.read():
            fcntl.flock(marker, fcntl.LOCK_UN)
        yield
        marker.write("" if compiled else "compiled")


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    if "--background" in sys.argv:
        os.nice(19)
        threading.Thread(target=_exit_with_parent, daemon=True).start()
    else:
        warm_up()
        warm_up_assigning()
    with _compiled_once(ALL_COMPILED.name):
        for task, request in (*_OTHER_JOBS, *_larger_jobs()):
            _run(task, request)
