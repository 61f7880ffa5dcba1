"""Decides which replica holds each unfinished job. Each function runs inside a transaction.

A replica's row is its lease on its jobs. Taking over a job that is still being computed wastes work
but is safe, because the earlier holder's conditional writes no longer match the job's row.
"""

import time
from collections.abc import Collection
from typing import Any, NamedTuple

import sqlalchemy as sa

from kentron.jobs.lifecycle import Event, Released, TakenOver, next_state
from kentron.jobs.storage.schema import UNFINISHED, Job, jobs, replicas
from kentron.jobs.storage.store import update_job

_STEAL_AFTER_SECONDS = 1  # a job's own replica gets this long to start it, so few jobs move


class Heartbeat(NamedTuple):
    beats: int  # a counter that rises for as long as the replica lives
    progress: str  # JSON: the progress of the replica's running jobs, by id


class Changes(NamedTuple):
    gained: list[Job]  # oldest first
    lost: set[str]  # ids of jobs that finished, were deleted, or went to another replica


def renew(connection: sa.Connection, replica: str, heartbeat: Heartbeat) -> dict[str, Heartbeat]:
    """Record a replica's heartbeat. Returns the latest heartbeats of the other replicas."""
    values = heartbeat._asdict()
    if not connection.execute(replicas.update().filter_by(id=replica).values(values)).rowcount:
        connection.execute(replicas.insert().values(id=replica, **values))
    others = connection.execute(replicas.select().where(replicas.c.id != replica))
    return {row.id: Heartbeat(row.beats, row.progress) for row in others}


def revoke(connection: sa.Connection, replica_ids: Collection[str]) -> None:
    connection.execute(replicas.delete().where(replicas.c.id.in_(replica_ids)))


def release(connection: sa.Connection, replica: str) -> None:
    """Requeue the running jobs of a replica that is shutting down, and end its lease."""
    running = jobs.select().filter_by(replica=replica, status="running")
    _apply(connection, running.with_for_update(), Released())
    revoke(connection, [replica])


def reconcile(connection: sa.Connection, replica: str, held: set[str], free_slots: int) -> Changes:
    """Compare the ids of the jobs that a replica believes it holds with the table.

    The replica gains every job that no live replica is running. If there are none, it steals up to
    `free_slots` jobs that are queued at other replicas.
    """
    unfinished = jobs.c.status.in_(UNFINISHED)
    own = set(connection.scalars(sa.select(jobs.c.id).where(unfinished, jobs.c.replica == replica)))
    live = sa.select(replicas.c.id)
    abandoned = jobs.c.replica.is_(None) | jobs.c.replica.not_in(live) | jobs.c.id.in_(own - held)
    lockable = jobs.select().with_for_update(skip_locked=True)
    taken = _apply(connection, lockable.where(unfinished, abandoned), TakenOver(replica))
    if free_slots and not taken:
        waiting = lockable.where(jobs.c.status == "queued", jobs.c.replica != replica)
        overdue = waiting.where(jobs.c.created_at < time.time() - _STEAL_AFTER_SECONDS)
        taken = _apply(connection, overdue.limit(free_slots), TakenOver(replica))
    return Changes([job for job in taken if job.status == "queued"], held - own)


def _apply(connection: sa.Connection, query: sa.Select[Any], event: Event) -> list[Job]:
    """Apply an event to the jobs that `query` selects and locks. Returns their new states."""
    changed = []
    for row in connection.execute(query.order_by(jobs.c.id)).all():
        job = Job(**row._asdict())
        changed.append(next_state(job, event, time.time()).job)
        update_job(connection, job, changed[-1], {})
    return changed
