"""Routes for liveness, readiness and metrics."""

import logging
import time
from collections.abc import Iterator

import prometheus_client as prometheus
from fastapi import APIRouter, Request, Response
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from kentron.api.context import service_of
from kentron.errors import NotReadyError
from kentron.jobs.service import Service
from kentron.jobs.storage.schema import Job

# Histogram buckets in seconds: two per decade, up to the default limit on a job's time.
_BUCKETS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3600)

log = logging.getLogger(__name__)
router = APIRouter(tags=["Health"])


class Metrics(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service
        self.registry = prometheus.CollectorRegistry()
        self.registry.register(self)
        prometheus.ProcessCollector(registry=self.registry)
        self._durations = prometheus.Histogram(
            "kentron_job_duration_seconds",
            "From start to final state",
            ["task", "status"],
            buckets=_BUCKETS,
            registry=self.registry,
        )
        service.on_finish.append(self._record)

    def collect(self) -> Iterator[Metric]:
        runs, engine, now = self._service.runs.values(), self._service.slots.engine, time.time()
        waiting = [run.job.created_at for run in runs if not run.is_active]
        longest_wait, running = now - min(waiting, default=now), len(runs) - len(waiting)
        ready, restarts = engine.ready_workers, engine.restarts
        yield GaugeMetricFamily("kentron_queue_depth", "Jobs waiting for a worker", len(waiting))
        yield GaugeMetricFamily("kentron_queue_age_seconds", "The longest wait now", longest_wait)
        yield GaugeMetricFamily("kentron_jobs_running", "Jobs being computed", running)
        yield GaugeMetricFamily("kentron_workers_ready", "Workers that can run a job", ready)
        yield CounterMetricFamily("kentron_worker_restarts", "Workers that were replaced", restarts)

    def _record(self, job: Job) -> None:
        seconds = job.finished_at - job.started_at if job.finished_at and job.started_at else 0
        self._durations.labels(job.task, job.status).observe(seconds)
        fields = {"job": job.id, "task": job.task, "status": job.status}
        log.info("Job ended", extra=fields | {"seconds": round(seconds, 4)})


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
    body = prometheus.generate_latest(request.app.state.metrics.registry)
    return Response(body, media_type=prometheus.CONTENT_TYPE_LATEST)
