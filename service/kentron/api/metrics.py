"""The figures that /metrics shows."""

import logging
import time
from collections.abc import Iterator
from functools import cache
from http import HTTPMethod

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from kentron.jobs.service import Service
from kentron.jobs.storage.schema import Job

# Histogram buckets in seconds: two per decade, up to the default limit on a job's time.
_BUCKETS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3600)
_REQUEST_BUCKETS = _BUCKETS[:11]  # to just past the longest wait that a caller can ask for
_METHODS = frozenset(HTTPMethod)

log = logging.getLogger(__name__)


class _ModelMetrics(Collector):
    def __init__(self, service: Service, owner: str) -> None:
        self._counts, self._owner = service.serving.counts, owner

    def collect(self) -> Iterator[Metric]:
        assigned = CounterMetricFamily("kentron_assigned_rows", "By `assign`", labels=["model"])
        unusual = CounterMetricFamily("kentron_unusual_rows", "Among those", labels=["model"])
        for (owner, name), counts in self._counts.items():
            if owner == self._owner:
                assigned.add_metric([name], counts.assigned)
                unusual.add_metric([name], counts.unusual)
        yield from (assigned, unusual)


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
        requests = prometheus.Histogram(
            "kentron_http_request_duration_seconds",
            "From the end of the headers to the end of the response",
            ["method", "route", "status"],
            buckets=_REQUEST_BUCKETS,
            registry=self.registry,
        )
        self._requests = cache(requests.labels)  # `labels` costs more than the observation
        service.on_finish.append(self._record)

    def record_request(self, method: str, route: str | None, status: int, seconds: float) -> None:
        """`route` is a template, never a path, so that callers cannot make up new series."""
        method = method if method in _METHODS else "other"
        self._requests(method, route or "other", status).observe(seconds)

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
        failures, undeleted = self._service.blobs.failed_deletes, len(self._service.blobs.undeleted)
        yield CounterMetricFamily("kentron_failed_deletes", "Deletes that were refused", failures)
        yield GaugeMetricFamily("kentron_undeleted_blobs", "Blobs to delete again", undeleted)

    def of_models(self, owner: str) -> Collector:
        """A tenant sees only its own models, as everywhere else."""
        return _ModelMetrics(self._service, owner)

    def _record(self, job: Job) -> None:
        seconds = job.finished_at - job.started_at if job.finished_at and job.started_at else 0
        self._durations.labels(job.task, job.status).observe(seconds)
        fields = {"job": job.id, "task": job.task, "status": job.status}
        log.info("Job ended", extra=fields | {"seconds": round(seconds, 4)})
