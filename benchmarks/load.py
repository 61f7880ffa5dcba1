"""Load on a server from many callers, and the plain scikit-learn routes as a server."""

import asyncio
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import uvloop

from tests.server import free_port, until


def load(ports, body, count, connections, path="/v1/kmeans"):
    """Calls a second, and each one's latency. The client is bare, since it shares the cores."""
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nPrefer: wait\r\n"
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


@contextmanager
def plain_servers():
    """Yield the ports of one single-threaded process for each core."""
    ports = [free_port() for _ in range(os.cpu_count())]
    command = [sys.executable, "-m", "uvicorn", "benchmarks.plain_route:app", "--log-level=error"]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    servers = [subprocess.Popen([*command, "--port", str(port)], env=environment) for port in ports]
    try:
        for server in servers:
            until(lambda server=server: psutil.Process(server.pid).net_connections())
        yield ports
    finally:
        for server in servers:
            server.terminate()
            server.wait()
