"""Small durable jobs: 150 × 4, k=3"""

import json
import os
import time

import numpy as np

from benchmarks.harness import duration, header, row, verdict
from benchmarks.load import load, plain_servers

_CONNECTIONS = 16


def small_request(bench):
    return json.dumps({"data": bench.overlapping(150, 4, 3).round(2).tolist(), "k": 3}).encode()


def run(bench):
    body, server = small_request(bench), bench.server
    with plain_servers() as ports:
        load(ports, body, 100, _CONNECTIONS)
        theirs, _ = load(ports, body, 1000, _CONNECTIONS)
    load([server.port], body, 300, _CONNECTIONS)
    ours, _ = load([server.port], body, 3000, _CONNECTIONS)
    idle = np.percentile(load([server.port], body, 500, 1)[1], 95)
    long_jobs = [server.submit_long() for _ in range(2 * os.cpu_count())]
    time.sleep(1)
    busy = np.percentile(load([server.port], body, 500, 1)[1], 95)
    for path in long_jobs:
        server.http.delete(path)
    header("Measure", "Value")
    row("Plain scikit-learn route, jobs a second", f"{theirs:.0f}")
    row("Kentron, jobs a second", f"{ours:.0f}")
    row("95th percentile, idle", duration(idle))
    row("95th percentile, pool full of long jobs", duration(busy))
    verdict("Throughput", ours / theirs, 3)
    verdict("Slowdown beside long jobs", busy / idle, 5, higher_is_better=False)
