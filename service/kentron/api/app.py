"""The application, and the server that runs it."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from kentron.api import dataset_routes, file_routes, health_routes, job_routes, task_routes
from kentron.api.access import Access
from kentron.api.contract import build_contract
from kentron.api.gate import Gate
from kentron.api.problems import DOCUMENTED, install_handlers
from kentron.jobs.service import Service
from kentron.settings import Settings


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with app.state.service.running():
        yield


def create_app() -> FastAPI:
    app = FastAPIOffline(
        title="Kentron",
        summary="Clustering over HTTP",
        version=version("kentron"),
        redoc_url=None,
        lifespan=_lifespan,
        responses=DOCUMENTED,
        generate_unique_id_function=lambda route: route.name,
    )
    for routes in (task_routes, job_routes, file_routes, dataset_routes, health_routes):
        app.include_router(routes.router)
    install_handlers(app)
    app.openapi = cache(partial(build_contract, app))  # type: ignore[method-assign]
    return app


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, service: Service) -> None:
        super().__init__(config)
        self._service = service

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Requests that wait on jobs are answered by the drain, so it cannot come after them.
        await self._service.drain()
        await super().shutdown(sockets)


def serve(settings: Settings) -> None:
    app = create_app()
    app.state.service = service = Service(settings)
    app.state.metrics = health_routes.Metrics(service)
    config = uvicorn.Config(
        Gate(app, Access(settings)),
        settings.host,
        settings.port,
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than clients' pools keep a connection
        timeout_graceful_shutdown=3,
    )
    _Server(config, service).run()
