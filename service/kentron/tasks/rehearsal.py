"""Small jobs that compile the kernels, or load them from the cache.

A worker runs the k-means ones before it reports ready. `python -m kentron.tasks.rehearsal` runs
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

from kentron.algorithms.runtime.compiler import CACHE_FOLDER
from kentron.tasks.examples import run_example

_ROWS = [[row % 7, row * row % 11] for row in range(40)]
_GAPPY = [[1, None], *_ROWS]
# The first two compile about as much as the last, which has Lloyd's kernels alone.
_OPENING: list[dict[str, Any]] = [
    {"data": [sum(row) for row in _ROWS], "k": 3, "scale": "zscore"},
    {"data": _ROWS, "k": 3, "effort": "fast"},
    {"data": _ROWS * 420, "k": 2},
    {"data": _ROWS, "init": _ROWS[:2]},
]
_REST: list[tuple[str, dict[str, Any]]] = [
    ("elbow", {"data": _ROWS, "metric": "cosine"}),
    ("kmeans", {"data": _GAPPY, "k": 2}),
    ("preprocess", {"data": _GAPPY, "missing": "knn"}),
    ("preprocess", {"data": _GAPPY, "missing": "em"}),
    ("proximity", {"data": [[0, 1], [1, 1]], "metric": "jaccard"}),
    ("kmedoids", {"data": _ROWS}),
    ("hierarchical", {"data": _ROWS}),
    ("hierarchical", {"data": _ROWS, "linkage": "genie"}),
    ("mixture", {"data": _ROWS, "k": 2}),
    ("bhc", {"data": _ROWS}),
]
ALL_COMPILED = CACHE_FOLDER / "all"


def rehearse(slot: int = 0) -> None:
    """Workers begin at opposite ends, so that each compiles a share for all of them."""
    for number in sorted(range(len(_OPENING)), reverse=slot % 2 == 1):
        with _compiled_once(f"opening-{number}"):
            run_example("kmeans", _OPENING[number])


def compile_the_rest() -> "subprocess.Popen[bytes] | None":
    """In an idle-priority process, which ends when its standard input closes."""
    if ALL_COMPILED.exists() and ALL_COMPILED.stat().st_size:
        return None
    command = [sys.executable, "-P", "-m", __name__, "--background"]
    return subprocess.Popen(command, stdin=subprocess.PIPE)


def _larger_jobs() -> Iterator[tuple[str, dict[str, Any]]]:
    """For the kernels that only many rows call for."""
    random = np.random.default_rng(0).random
    yield "hierarchical", {"data": random((2000, 2)).tolist(), "linkage": "single", "k": 2}
    yield "proximity", {"data": random((1000, 40)).tolist(), "nearest": 1}
    yield "spectral", {"data": random((300, 2)).tolist(), "k": 2}
    yield "kmeans", {"data": random(40_000).tolist(), "k": 2}


@contextmanager
def _compiled_once(name: str) -> Iterator[None]:
    CACHE_FOLDER.mkdir(parents=True, exist_ok=True)
    with (CACHE_FOLDER / name).open("a+") as marker:
        fcntl.flock(marker, fcntl.LOCK_EX)
        marker.seek(0)
        if compiled := marker.read():
            fcntl.flock(marker, fcntl.LOCK_UN)
        yield
        marker.write("" if compiled else "compiled")


def _leave_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    if "--background" in sys.argv:
        os.nice(19)
        threading.Thread(target=_leave_with_parent, daemon=True).start()
    else:
        rehearse()
    with _compiled_once(ALL_COMPILED.name):
        for task, request in (*_REST, *_larger_jobs()):
            run_example(task, request)
