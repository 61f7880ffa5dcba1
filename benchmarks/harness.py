"""Timing, tables and a server, for the suites."""

import csv
import http.client
import io
import json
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

from kentron.settings import Settings
from tests.server import Server

_SLOW_SECONDS = 5
_SETTLE_SECONDS = 0.25  # OpenMP and BLAS threads spin for a while after their work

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
        subprocess.run(
            [sys.executable, "-m", "kentron.tasks.rehearsal"], check=True
        )  # compile first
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

    def time(self, call, warm_up=False):
        """The median time and the last value. A call that takes over 5 s is timed once."""
        time.sleep(_SETTLE_SECONDS)
        if warm_up:
            call()
        times = []
        while (
            len(times) < self.repeats * (5 if times and times[0] < 0.05 else 1)
            and min(times, default=0) < _SLOW_SECONDS
        ):
            seconds, value = timed(call)
            times.append(seconds)
        return statistics.median(times), value

    def fastest(self, peers):
        """The name, time and value of the fastest of several calls."""
        return min(
            ((name, *self.time(call)) for name, call in peers.items()), key=lambda entry: entry[1]
        )

    def over_http(self, task, content, download, **options):
        """Time an upload, the job, and the download of one array."""
        if isinstance(content, np.ndarray):
            np.save(file := io.BytesIO(), content)
            content = file.getvalue()
        connection, jobs = http.client.HTTPConnection("127.0.0.1", self.server.port), []

        def request(method, path, body=None):
            connection.request(
                method, path, body, {"Prefer": "wait", "Content-Type": "application/octet-stream"}
            )
            response = connection.getresponse()
            answer = response.read()
            assert response.status in (200, 204), answer[:500]
            return answer

        def call():
            jobs.append(
                json.loads(
                    request("POST", f"/v1/{task}?inline=false&{urlencode(options)}", content)
                )
            )
            return np.load(
                io.BytesIO(request("GET", f"{jobs[-1]['links']['self']}/arrays/{download}.npy"))
            )

        seconds, _ = self.time(call, warm_up=True)
        for job in jobs:
            request("DELETE", job["links"]["self"])
        connection.close()
        return seconds, jobs[-1]["result"]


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
