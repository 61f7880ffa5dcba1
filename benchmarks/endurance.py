"""Endurance: random kills, and many jobs"""

import signal
import time

import psutil

from benchmarks.harness import header, row, verdict
from benchmarks.load import load
from benchmarks.small_jobs import small_request
from tests.server import Server, npy

_KILLS, _JOBS_BETWEEN_KILLS, _MANY_JOBS = 50, 20, 20_000


def kills(bench):
    random, server, accepted = bench.random(), Server(bench.folder()), []
    uploads = [npy(bench.overlapping(count, 4, 5)) for count in (150, 3000, 40_000)]
    server.start()
    answers = [
        server.finished(server.submit("kmeans", upload, k=5))["result"] for upload in uploads
    ]
    for kill in range(_KILLS):
        accepted += [
            (server.submit("kmeans", uploads[at], k=5), at)
            for at in random.integers(3, size=_JOBS_BETWEEN_KILLS)
        ]
        time.sleep(random.uniform(0, 0.15))
        if kill % 2:
            server.stop(signal.SIGKILL)
            server.start()
        else:
            random.choice(server.workers()).kill()
    wrong = sum(server.finished(path).get("result") != answers[at] for path, at in accepted)
    server.stop()
    row(
        f"Lost or changed, of {len(accepted):,} jobs through {_KILLS} kills of the server or a "
        "worker",
        wrong,
    )
    return wrong


def footprint(server):
    processes = [psutil.Process(server.process.pid), *server.workers()]
    return sum(process.memory_info().rss for process in processes), sum(
        process.num_fds() for process in processes
    )


def run(bench):
    header("Measure", "Value")
    wrong, server, body = kills(bench), bench.server, small_request(bench)
    load([server.port], body, _MANY_JOBS // 10, 16)
    before = footprint(server)
    load([server.port], body, _MANY_JOBS, 16)
    after = footprint(server)
    row(
        f"Memory of all processes, before and after {_MANY_JOBS:,} jobs",
        f"{before[0] / 1e6:.0f} MB, {after[0] / 1e6:.0f} MB",
    )
    row("Open files", f"{before[1]}, {after[1]}")
    verdict("Jobs lost or changed", wrong, 0, higher_is_better=False)
    verdict("Growth in memory", after[0] / before[0], 1.05, higher_is_better=False)
