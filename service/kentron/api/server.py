"""Runs the application under uvicorn."""

import asyncio
import gc
import math
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from kentron.api.access import Access
from kentron.api.app import check_root_path, create_app
from kentron.api.assign_route import WithDirectAssign
from kentron.api.metrics import Metrics
from kentron.api.middleware import RequestMiddleware
from kentron.api.protocol import LINGER_SECONDS, Protocol
from kentron.errors import StoppingError
from kentron.jobs.engines.allocator import reuse_freed_memory
from kentron.jobs.engines.launch import LaunchedWorker
from kentron.jobs.service import Service
from kentron.settings import Settings

STALL_SECONDS: float = 20  # outlasts a run of lost packets, which TCP resends at doubling intervals
GRACE_SECONDS: float = 3  # for open requests after the drain; both fit Docker's 10 s to stop
_TICKS_PER_SWEEP = 5  # uvicorn ticks ten times a second


class _Server(uvicorn.Server):
    def __init__(
        self, settings: Settings, worker: LaunchedWorker | None, key: str | None = None
    ) -> None:
        check_root_path(settings.root_path)
        app = create_app()
        app.state.service = self._service = Service(settings, worker)
        app.state.metrics = metrics = Metrics(self._service)
        access = Access(settings, self._service.tenants, private_key=key)
        config = uvicorn.Config(
            RequestMiddleware(WithDirectAssign(app), access, metrics, settings.root_path),
            settings.host,
            settings.port,
            http=Protocol,
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,  # seconds; longer than clients keep an idle connection
            timeout_graceful_shutdown=math.ceil(GRACE_SECONDS) + LINGER_SECONDS + 1,
        )
        super().__init__(config)

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_PER_SWEEP == 0:  # one sweep spares every request a timer of its own
            now = time.monotonic()
            for connection in self._connections():
                connection.enforce_deadline(now, STALL_SECONDS)
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Drain first: uvicorn waits for open requests, and some of those wait for jobs.
        await self._service.drain()
        asyncio.get_running_loop().call_later(GRACE_SECONDS, self._refuse_open_requests)
        await super().shutdown(sockets)

    def _refuse_open_requests(self) -> None:
        for connection in self._connections():
            connection.refuse(StoppingError())

    def _connections(self) -> list[Protocol]:
        return [each for each in self.server_state.connections if isinstance(each, Protocol)]


def serve(settings: Settings, worker: LaunchedWorker | None) -> None:
    reuse_freed_memory()
    server = _Server(settings, worker)
    gc.freeze()  # what the imports made lives forever, so the collector need not visit it
    server.run()


@contextmanager
def private_server(settings: Settings, worker: LaunchedWorker, key: str) -> Iterator[str]:
    """Serve from a thread on a free loopback port, to holders of `key` only. Yields the URL."""
    server, listener = _Server(settings, worker, key), socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield url
    finally:
        server.should_exit = True
        thread.join()
