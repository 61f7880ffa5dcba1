"""A call of each Python client against the bare HTTP request"""

import asyncio
import inspect
import io
import statistics
import time
from functools import partial

import httpx
import numpy as np
import orjson

from benchmarks.harness import Session, duration, header, row, verdict
from kentron import AsyncClient, Client
from tests.server import WAIT, npy

_TARGET, _MODEL = 1.2, "clients"
_ASSIGN = f"/v1/models/{_MODEL}/assign"


async def _value(returned):
    return await returned if inspect.isawaitable(returned) else returned


async def _bare_assign(send, rows):
    return orjson.loads(await send("POST", _ASSIGN, orjson.dumps(rows)))


async def _bare_job(send, rows):
    """The fastest way by hand: a few labels come inline, and many as a download."""
    path = f"/v1/kmeans?k=3&effort=fast&keep_for=5&inline={len(rows) < 10_000}"
    job = orjson.loads(await send("POST", path, npy(rows)))
    if "labels" not in job["result"]:
        np.load(io.BytesIO(await send("GET", f"{job['links']['self']}/arrays/labels.npy", None)))


async def _through_httpx(http, method, path, body):
    headers = WAIT | {"Content-Type": "application/octet-stream"}
    response = await _value(http.request(method, path, content=body, headers=headers))
    return response.raise_for_status().content


async def _medians(calls, rounds):
    """The calls take turns in a random order, so that a slow spell hits them all."""
    times, random = [[] for _ in calls], np.random.default_rng(0)
    for _ in range(rounds + 1):
        for at in random.permutation(len(calls)):
            start = time.perf_counter()
            await _value(calls[at]())
            times[at].append(time.perf_counter() - start)
    return [statistics.median(each[1:]) for each in times]


async def _compare(bench, clients, senders):
    rows = bench.overlapping(1_000_000, 8, 3)
    clients[0].models.put(_MODEL, clients[0].kmeans(rows[:1000], k=3))
    assign = _bare_assign, lambda client, data: client.models.assign(_MODEL, data)
    job = _bare_job, lambda client, data: client.kmeans(data, k=3, effort="fast", keep_for=5)
    cases = {
        "`assign`, 1 row": (*assign, rows[:1].tolist(), 100),
        "`assign`, 1,000 rows": (*assign, rows[:1000].tolist(), 50),
        "k-means, 150 × 8": (*job, rows[:150], 50),
        "k-means, 20,000 × 8": (*job, rows[:20_000], 15),
        "k-means, 1,000,000 × 8": (*job, rows, 2),
    }
    header("Call", "http.client", "httpx", "`Client`", "httpx, awaited", "`AsyncClient`")
    ratios = []
    for name, (bare, ours, data, rounds) in cases.items():
        calls = [partial(bare, send, data) for send in senders]
        calls += [partial(ours, client, data) for client in clients]
        least, plain, awaited, own, own_awaited = await _medians(calls, rounds * bench.repeats)
        ratios += [own / plain, own_awaited / awaited]
        cells = f"{duration(own)}, {ratios[-2]:.2f}", f"{duration(own_awaited)}, {ratios[-1]:.2f}"
        row(name, duration(least), duration(plain), cells[0], duration(awaited), cells[1])
    clients[0].models.delete(_MODEL)
    verdict("Time over httpx's, the worst case", max(ratios), _TARGET, higher_is_better=False)


async def _run(bench, server):
    settings = {"base_url": server.url, "timeout": 60, "trust_env": False}
    with Client(server.url) as client, httpx.Client(**settings) as http, Session(server) as session:
        async with AsyncClient(server.url) as awaited, httpx.AsyncClient(**settings) as async_http:
            senders = [
                lambda *request: _value(session.request(*request)),
                partial(_through_httpx, http),
                partial(_through_httpx, async_http),
            ]
            await _compare(bench, [client, awaited], senders)


def run(bench):
    asyncio.run(_run(bench, bench.server))
