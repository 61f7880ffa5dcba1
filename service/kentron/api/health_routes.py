"""Routes for liveness, readiness and metrics."""

import prometheus_client as prometheus
from fastapi import APIRouter, Request, Response

from kentron.api.context import owner_of, service_of
from kentron.errors import NotReadyError

router = APIRouter(tags=["Health"])


@router.get("/healthz")
async def alive() -> dict[str, str]:
    return {"status": "alive"}


@router.get("/readyz")
async def ready(request: Request) -> dict[str, str]:
    """200 once a worker has its kernels and k-means can run."""
    service = service_of(request)
    if service.slots.paused:
        raise NotReadyError("The server is stopping.")
    if not service.is_database_up:
        raise NotReadyError("The database does not answer.")
    if not service.slots.engine.ready_workers:
        raise NotReadyError("No worker is ready yet. Jobs are accepted, and will wait.")
    if not await service.blobs.is_reachable():
        raise NotReadyError("The storage is unreachable or denies access.")
    return {"status": "ready"}


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(request: Request) -> Response:
    """For Prometheus."""
    shown = request.app.state.metrics
    collectors = shown.registry, shown.of_models(owner_of(request))
    body = b"".join(map(prometheus.generate_latest, collectors))
    return Response(body, media_type=prometheus.CONTENT_TYPE_LATEST)
