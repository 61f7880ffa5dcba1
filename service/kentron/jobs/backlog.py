"""Counts a replica's unfinished jobs, and keeps room in its queue for every tenant.

Half of the places are divided equally, with at least one for each tenant. The rest go to whoever
comes first. A lone tenant thus has them all.
"""

from collections import Counter

from kentron.errors import QueueFullError, counted
from kentron.jobs.storage.schema import Job


class Backlog:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._owners: dict[str, str] = {}  # by job id
        self._counts: Counter[str] = Counter()  # by owner

    def add(self, job: Job) -> None:
        if job.id not in self._owners:
            self._owners[job.id] = job.owner
            self._counts[job.owner] += 1

    def remove(self, job_id: str) -> None:
        if job_id in self._owners:
            self._counts[self._owners.pop(job_id)] -= 1

    def refusal(self, owner: str, tenants: int) -> QueueFullError | None:
        """Returns the error for one more job of this owner, or None if it has room."""
        own, reserved = self._counts[owner], max(1, self._limit // (2 * tenants))
        if own < reserved:
            return None
        shared_in_use = sum(max(0, count - reserved) for count in self._counts.values())
        if shared_in_use < self._limit - tenants * reserved:
            return None
        others = ", and the rest of the queue is for other tenants" if tenants > 1 else ""
        return QueueFullError(
            f"You have {counted(own, 'job')} waiting or running{others} "
            "(KENTRON_MAX_QUEUED_JOBS). Try again shortly."
        )
