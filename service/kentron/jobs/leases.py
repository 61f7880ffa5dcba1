"""Which replica holds each unfinished job. Each operation runs inside a transaction.

A replica's row is its lease on its jobs. Taking a job that is still being computed wastes work and
does no harm: the earlier holder's writes no longer match the job's row.
"""

import time
from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa
from msgspec.structs import replace

from kentron.errors import WorkerLostError
from kentron.jobs.storage.schema import jobs, replicas
from kentron.jobs.storage.store import UNFINISHED, Job, advance

MOST_ATTEMPTS = 25
_FAIR_WAIT_SECONDS = 1


class Heartbeat(NamedTuple):
    beats: int
    progress: str


class Changes(NamedTuple):
    gained: list[Job]  # oldest first
    lost: set[str]  # ended, deleted, or taken by another replica


def beat(connection: sa.Connection, replica: str, pulse: Heartbeat) -> dict[str, Heartbeat]:
    """Show that a replica is alive. Returns the others' last pulses."""
    values = pulse._asdict()
    if not connection.execute(replicas.update().filter_by(id=replica).values(values)).rowcount:
        connection.execute(replicas.insert().values(id=replica, **values))
    others = connection.execute(replicas.select().where(replicas.c.id != replica))
    return {row.id: Heartbeat(row.beats, row.progress) for row in others}


def dismiss(connection: sa.Connection, dead: Collection[str]) -> None:
    connection.execute(replicas.delete().where(replicas.c.id.in_(dead)))


def leave(connection: sa.Connection, replica: str) -> None:
    """Put a stopping replica's jobs back in the queue."""
    running = jobs.update().filter_by(replica=replica, status="running")
    connection.execute(running.values(status="queued", started_at=None))
    dismiss(connection, [replica])


def settle(connection: sa.Connection, replica: str, held: set[str], vacancies: int) -> Changes:
    """Compare the jobs that a replica thinks it holds with the table, and take on more.

    It gains those that no living replica holds, and for each vacancy one that waits at another.
    """
    unfinished = jobs.c.status.in_(UNFINISHED)
    own = set(connection.scalars(sa.select(jobs.c.id).where(unfinished, jobs.c.replica == replica)))
    living = sa.select(replicas.c.id)
    abandoned = jobs.c.replica.is_(None) | jobs.c.replica.not_in(living) | jobs.c.id.in_(own - held)
    taken = _locked(connection, unfinished & abandoned)
    if vacancies and not taken:
        waiting = (jobs.c.status == "queued") & (jobs.c.replica != replica)
        overdue = jobs.c.created_at < time.time() - _FAIR_WAIT_SECONDS
        taken = _locked(connection, waiting & overdue, vacancies)
    gained = [_take(connection, job, replica) for job in taken]
    return Changes([job for job in gained if job.status == "queued"], held - own)


def _locked(
    connection: sa.Connection, condition: sa.ColumnElement[bool], most: int | None = None
) -> list[Job]:
    query = jobs.select().where(condition).order_by(jobs.c.id).limit(most)
    return [
        Job(**row._asdict()) for row in connection.execute(query.with_for_update(skip_locked=True))
    ]


def _take(connection: sa.Connection, job: Job, replica: str) -> Job:
    taken = replace(job, status="queued", started_at=None, replica=replica)
    if job.status == "running" and job.attempt >= MOST_ATTEMPTS:
        # A job whose memory takes the whole container down would otherwise do so for ever.
        error = WorkerLostError(
            f"The job was begun {MOST_ATTEMPTS} times, and the server died under it. It may need "
            "more memory."
        )
        taken = job.failed(error.problem())
    advance(connection, job, taken, {})
    return taken
