"""Builds the FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline

from kentron.api import (
    assign_route,
    dataset_routes,
    file_routes,
    health_routes,
    job_routes,
    model_routes,
    task_routes,
)
from kentron.api.contract import build_contract
from kentron.api.problems import ERROR_RESPONSES, install_handlers
from kentron.errors import SetupError

_STATIC = Path(__file__).parent / "static"
_ROUTE_MODULES = (
    *(task_routes, job_routes, file_routes, dataset_routes),
    *(model_routes, assign_route, health_routes),
)
# The report, which the front page shows in a frame, has inline styles and images.
_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
)
_PAGES = "/docs", "/openapi.json", "/static", "/static-offline-docs"


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with app.state.service.running():
        yield


async def _front_page() -> FileResponse:
    return FileResponse(_STATIC / "index.html", headers={"Content-Security-Policy": _POLICY})


def check_root_path(prefix: str) -> None:
    """Refuse a prefix that begins a route, since nobody could tell if a proxy had stripped it."""
    routes = (route for module in _ROUTE_MODULES for route in module.router.routes)
    paths = [*_PAGES, *(getattr(route, "path", "") for route in routes)]
    if prefix and any(f"{path}/".startswith(f"{prefix}/") for path in paths):
        raise SetupError(f"KENTRON_ROOT_PATH: Kentron's own routes use {prefix}. Try /kentron.")


def create_app() -> FastAPI:
    app = FastAPIOffline(
        title="Kentron",
        summary="Clustering over HTTP",
        version=version("kentron"),
        redoc_url=None,
        lifespan=_lifespan,
        responses=ERROR_RESPONSES,
        generate_unique_id_function=lambda route: route.name,
    )
    for routes in _ROUTE_MODULES:
        app.include_router(routes.router)
    app.mount("/static", StaticFiles(directory=_STATIC))
    app.add_api_route("/", _front_page, include_in_schema=False)
    install_handlers(app)
    app.openapi = cache(partial(build_contract, app))  # type: ignore[method-assign]
    return app
