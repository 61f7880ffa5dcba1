"""Timing, tables and a server, for the suites."""

import csv
import http.client
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import orjson

from kentron.settings import Settings
from tests.server import Server, npy

_SLOW_SECONDS = 5
_SETTLE_SECONDS, _GLANCES = 0.25, 10

# Rows, columns, k and type.
KMEANS_CASES = [
    (10_000, 8, 8, np.float64),
    (1_000_000, 2, 64, np.float64),
    (1_000_000, 16, 16, np.float64),
    (200_000, 32, 100, np.float64),
    (200_000, 128, 256, np.float32),
    (50_000, 768, 256, np.float32),
]


class Bench(ExitStack):
    def __init__(self, repeats, seed, data):
        super().__init__()
        self.repeats, self.seed, self.data = repeats, seed, data

    def random(self):
        return np.random.default_rng(self.seed)

    def folder(self):
        return Path(self.enter_context(tempfile.TemporaryDirectory()))

    @cached_property
    def server(self):
        compile_kernels = [sys.executable, "-m", "kentron.worker.warmup"]
        subprocess.run(compile_kernels, check=True)
        server = self.enter_context(Server(self.folder()))
        server.wait_for_workers(Settings().workers + 1)
        return server

    def overlapping(self, count, width, k, dtype=np.float64):
        """Unit Gaussians whose centers are near enough for Lloyd to need dozens of iterations."""
        random = self.random()
        centers = random.normal(size=(k, width)) * max(0.35, 4 / width**0.5)
        return (
            centers[random.integers(k, size=count)]
            + random.standard_normal((count, width), np.float32)
        ).astype(dtype)

    def labelled(self, shape):
        """The name, rows, labels and k of each public set of this shape."""
        if not self.data:
            return
        with (self.data / "labelled/index.csv").open() as file:
            entries = [entry for entry in csv.DictReader(file) if entry["shape"] == shape]
        for entry in entries:
            table = np.loadtxt(
                self.data / f"labelled/{entry['name']}.csv", delimiter=",", skiprows=1
            )
            yield entry["name"], table[:, :-1].copy(), table[:, -1], int(entry["k"])

    def time(self, call, warm_up=False, slow=_SLOW_SECONDS, before=lambda: None):
        """The median time and the last value. A call that takes over `slow` seconds runs once.

        `before` runs ahead of each timed call.
        """
        _settle()
        if warm_up:
            call()
        before()
        seconds, value = timed(call)
        times, repeats = [seconds], self.repeats * (5 if seconds < 0.05 else 1)
        while len(times) < repeats and min(times) < slow:
            before()
            seconds, value = timed(call)
            times.append(seconds)
        return statistics.median(times), value

    def fastest(self, peers, **timing):
        """The name, time and value of the fastest of several calls."""
        entries = [(name, *self.time(call, **timing)) for name, call in peers.items()]
        return min(entries, key=lambda entry: entry[1])

    def over_http(self, task, content, download, as_dataset=False, **options):
        """Time an upload, which may be a request of its own, the job, and one array's download."""
        content = npy(content) if isinstance(content, np.ndarray) else content
        with Session(self.server) as session:

            def call():
                if as_dataset:
                    dataset = session.dataset(content)
                    return session.fetch(task, b"", download, dataset=dataset, **options)
                return session.fetch(task, content, download, **options)

            seconds, job = self.time(call, warm_up=True, before=session.delete_all)
        return seconds, job["result"]


class Session:
    """A bare connection, which adds less to a time than a client would. It deletes its jobs."""

    def __init__(self, server):
        self._connection = http.client.HTTPConnection("127.0.0.1", server.port)
        self._made = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.delete_all()
        self._connection.close()

    def delete_all(self):
        while self._made:
            self.request("DELETE", self._made.pop())

    def request(self, method, path, body=None, kind="application/octet-stream"):
        self._connection.request(method, path, body, {"Prefer": "wait", "Content-Type": kind})
        response = self._connection.getresponse()
        answer = response.read()
        assert response.status in (200, 201, 204), answer[:500]
        return answer

    def dataset(self, content):
        name = orjson.loads(self.request("POST", "/v1/datasets", content))["id"]
        self._made.append(f"/v1/datasets/{name}")
        return name

    def job(self, task, content, kind="application/octet-stream", **options):
        path = f"/v1/{task}?inline=false&{urlencode(options)}"
        job = orjson.loads(self.request("POST", path, content, kind))
        self._made.append(job["links"]["self"])
        return job

    def download(self, job, name):
        return self.request("GET", f"{job['links']['self']}/{name}")

    def fetch(self, task, content, array, **options):
        """A job, once one of its arrays has been read."""
        job = self.job(task, content, **options)
        self._connection.request("GET", f"{job['links']['self']}/arrays/{array}.npy")
        np.lib.format.read_array(self._connection.getresponse())
        return job


def _settle():
    """OpenMP and BLAS threads spin for a while after their work."""
    pause = _SETTLE_SECONDS / _GLANCES
    for _ in range(_GLANCES):
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 10:
            return


def timed(call):
    start = time.perf_counter()
    value = call()
    return time.perf_counter() - start, value


def header(*names):
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def duration(seconds):
    return (
        f"{seconds:.2f} s"
        if seconds >= 1
        else f"{seconds * 1e3:.{0 if seconds >= 0.02 else 1}f} ms"
    )


def against(ours, theirs):
    return f"{duration(ours)}, {theirs / ours:.1f}×"


def verdict(name, measured, target, higher_is_better=True):
    met = measured >= target if higher_is_better else measured <= target
    print(f"\n{name}: {measured:.4g} (target {target:g}: {'met' if met else 'MISSED'})", flush=True)


def shape_name(count, width, k, dtype):
    return f"{count:,} × {width}, k={k}" + (", float32" if dtype == np.float32 else "")
