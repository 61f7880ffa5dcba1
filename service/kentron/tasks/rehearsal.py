"""Small jobs that a worker runs before it reports ready, to compile or load its kernels."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import orjson

from kentron.algorithms.compiler import CACHE_FOLDER
from kentron.jobs.blobs import Blobs, inline
from kentron.settings import Settings
from kentron.tasks.work import Work

_ROWS = [[row % 7, row * row % 11] for row in range(40)]
_SCENES: list[dict[str, Any]] = [
    {"data": _ROWS, "k": 3},
    {"data": [sum(row) for row in _ROWS], "k": 3, "scale": "zscore"},
    {"data": _ROWS * 210, "k": 2, "effort": "fast"},
]


def rehearse(slot: int, blobs: Blobs, settings: Settings) -> None:
    """Workers begin with different scenes, so that each compiles a share for all of them."""
    for step in range(len(_SCENES)):
        number = (slot + step) % len(_SCENES)
        options = dict(_SCENES[number])
        parts = {
            "input": inline(orjson.dumps(options.pop("data"))),
            "options": inline(orjson.dumps(options)),
        }
        with _compiled_once(number):
            import_module("kentron.tasks.kmeans").run(work := Work(parts, blobs, settings))
            work.discard()


@contextmanager
def _compiled_once(scene: int) -> Iterator[None]:
    CACHE_FOLDER.mkdir(parents=True, exist_ok=True)
    with (CACHE_FOLDER / f"scene-{scene}").open("a+") as marker:
        fcntl.flock(marker, fcntl.LOCK_EX)
        marker.seek(0)
        if compiled := marker.read():
            fcntl.flock(marker, fcntl.LOCK_UN)
        yield
        marker.write("" if compiled else "compiled")
