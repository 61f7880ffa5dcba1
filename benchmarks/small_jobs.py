"""Small durable jobs: 150 × 4, k=3"""

import asyncio
import json
import os
import re
import subprocess
import sys
import time

import numpy as np
import psutil
import uvloop

from benchmarks.harness import duration, header, row, verdict
from tests.server import free_port, until

_CONNECTIONS = 16


def load(ports, body, count, connections):
    """Jobs a second, and each one's latency. The client is bare, since it shares the cores."""
    head = "POST /v1/kmeans HTTP/1.1\r\nHost: localhost\r\nPrefer: wait\r\n"
    head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    request, remaining, latencies = head.encode() + body, iter(range(count)), []

    async def caller(port):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for _ in remaining:
            start = time.perf_counter()
            writer.write(request)
            headers = await reader.readuntil(b"\r\n\r\n")
            answer = await reader.readexactly(int(re.search(rb"content-length: (\d+)", headers)[1]))
            assert headers.startswith(b"HTTP/1.1 200"), answer
            latencies.append(time.perf_counter() - start)
        writer.close()

    async def callers():
        await asyncio.gather(*(caller(ports[at % len(ports)]) for at in range(connections)))

    start = time.perf_counter()
    uvloop.run(callers())
    return count / (time.perf_counter() - start), latencies


def plain_rate(body):
    """One single-threaded process for each core, each with callers of its own."""
    ports = [free_port() for _ in range(os.cpu_count())]
    command = [
        sys.executable,
        "-m",
        "uvicorn",
        "benchmarks.plain_route:app",
        "--log-level=error",
        "--port",
    ]
    servers = [
        subprocess.Popen(
            [*command, str(port)],
            env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        )
        for port in ports
    ]
    try:
        for server in servers:
            until(lambda server=server: psutil.Process(server.pid).net_connections())
        load(ports, body, 100, _CONNECTIONS)
        return load(ports, body, 1000, _CONNECTIONS)[0]
    finally:
        for server in servers:
            server.terminate()
            server.wait()


def small_request(bench):
    return json.dumps({"data": bench.overlapping(150, 4, 3).round(2).tolist(), "k": 3}).encode()


def run(bench):
    body, server = small_request(bench), bench.server
    theirs = plain_rate(body)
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
