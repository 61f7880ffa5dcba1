"""Runs the application under uvicorn."""

import gc
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from kentron.api.access import Access
from kentron.api.app import create_app
from kentron.api.health_routes import Metrics
from kentron.api.middleware import RequestMiddleware
from kentron.jobs.engines.allocator import reuse_freed_memory
from kentron.jobs.engines.launch import LaunchedWorker
from kentron.jobs.service import Service
from kentron.settings import Settings

_MAX_HEADER_BYTES = 1 << 20  # far above real requests; it only bounds a connection's memory


class _Protocol(HttpToolsProtocol):
    """Limits the size of headers, which httptools does not, and avoids copying large bodies."""

    _header_bytes: int | None = None  # None outside the headers

    def on_message_begin(self) -> None:
        self._header_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if len(body) > HIGH_WATER_LIMIT and not self.cycle.body:
            # uvicorn's bytearray would copy the chunk twice; appending to b"" copies nothing.
            self.cycle.body = b""  # type: ignore[assignment]
        super().on_body(body)

    def data_received(self, data: bytes | memoryview) -> None:
        super().data_received(data)
        if self._header_bytes is not None:
            self._header_bytes += len(data)
            if self._header_bytes > _MAX_HEADER_BYTES:
                self.send_400_response("The request's headers are over 1 MiB.")


class _Server(uvicorn.Server):
    def __init__(
        self, settings: Settings, worker: LaunchedWorker | None, key: str | None = None
    ) -> None:
        app = create_app()
        app.state.service = self._service = Service(settings, worker)
        app.state.metrics = Metrics(self._service)
        config = uvicorn.Config(
            RequestMiddleware(app, Access(settings, self._service.tenants, private_key=key)),
            settings.host,
            settings.port,
            http=_Protocol,
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,  # seconds; longer than clients keep an idle connection
            timeout_graceful_shutdown=3,  # seconds for open responses to end, after the drain
        )
        super().__init__(config)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Drain first: uvicorn waits for open requests, and some of those wait for jobs.
        await self._service.drain()
        await super().shutdown(sockets)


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
