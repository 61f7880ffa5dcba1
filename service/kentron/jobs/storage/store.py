"""Operations on jobs, datasets and their parts. Each runs inside a transaction.

A job changes only from the state that the caller names, so of two racing changes one wins.
SQLite has one writer. On PostgreSQL, a change locks each row that it decides by.
"""

import secrets
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from kentron.errors import JobStateError, NotFoundError, OptionError, quoted
from kentron.jobs.storage.blobs import Part
from kentron.jobs.storage.schema import datasets, jobs, parts
from kentron.schemas.jobs import Status

UNFINISHED = ("queued", "running")


class Job(msgspec.Struct, kw_only=True):
    """A row of the job table. Times are seconds since 1970; `options` to `result` are JSON."""

    id: str
    owner: str
    task: str
    status: Status = "queued"
    small: bool
    timeout: float
    keep_for: float | None = None
    attempt: int = 0
    crashes: int = 0
    idempotency_key: str | None = None
    fingerprint: str | None = None
    created_at: float = msgspec.field(default_factory=time.time)
    started_at: float | None = None
    finished_at: float | None = None
    expires_at: float | None = None
    options: str
    error: str | None = None
    arrays: str | None = None
    result: str | None = None
    replica: str | None = None

    def ended(self, status: Status, **fields: Any) -> "Job":
        now = time.time()
        expires_at = self.keep_for and now + self.keep_for
        return msgspec.structs.replace(
            self, status=status, finished_at=now, expires_at=expires_at, **fields
        )

    def failed(self, problem: dict[str, Any]) -> "Job":
        return self.ended("failed", error=msgspec.json.encode(problem).decode())


class SharedInputs(NamedTuple):
    """The datasets, by the part name that each is to have, and the model that a new job needs."""

    datasets: dict[str, str]
    model_of: str | None


def new_id() -> str:
    """Microseconds, so that ids sort by age, and then 72 random bits."""
    return f"{time.time_ns() // 1000:014x}{secrets.token_hex(9)}"


# Building a statement takes longer than running it, so those of every job are built once.
_INSERT_JOB, _INSERT_PARTS = jobs.insert(), parts.insert()
_ADVANCE = jobs.update().where(
    jobs.c.id == sa.bindparam("job"),
    jobs.c.status == sa.bindparam("from_status"),
    jobs.c.attempt == sa.bindparam("from_attempt"),
    jobs.c.replica.is_not_distinct_from(sa.bindparam("from_replica")),
)
_STATE = ("status", "attempt", "replica", "started_at", "finished_at")
_CHANGING = (*_STATE, "small", "crashes", "expires_at", "options", "error", "arrays", "result")
_WITHOUT_RESULT = sa.select(*(column for column in jobs.c if column.name != "result"))
_FIND = jobs.select().where(jobs.c.id == sa.bindparam("job"), jobs.c.owner == sa.bindparam("owner"))
_FIND_AND_LOCK = _FIND.with_for_update()
_KEYED = jobs.select().filter_by(owner=sa.bindparam("owner"), idempotency_key=sa.bindparam("key"))
_DATASET = sa.select(datasets.c.description).filter_by(
    id=sa.bindparam("dataset"), owner=sa.bindparam("owner")
)
_DATASET_AND_LOCK = _DATASET.with_for_update()
_PREFIX = sa.bindparam("prefix", type_=sa.String)
_PARTS_OF = sa.select(parts.c.name, parts.c.size, parts.c.content, parts.c.blob).where(
    parts.c.holder == sa.bindparam("holder"),
    sa.func.substr(parts.c.name, 1, sa.func.length(_PREFIX)) == _PREFIX,
)


def accept(
    connection: sa.Connection, job: Job, held: dict[str, Part], borrowed: SharedInputs
) -> Job:
    """Insert a job, or return the earlier one that has its idempotency key."""
    if earlier := keyed(connection, job.owner, job.idempotency_key):
        if earlier.expires_at and earlier.expires_at < time.time():
            connection.execute(jobs.update().filter_by(id=earlier.id).values(idempotency_key=None))
        elif earlier.fingerprint == job.fingerprint:
            return earlier
        else:
            raise OptionError("This Idempotency-Key was used with another request. Send a new key.")
    held = dict(held)
    for name, dataset in borrowed.datasets.items():
        find_dataset(connection, job.owner, dataset, lock=True)
        for suffix, part in parts_of(connection, dataset, "input").items():
            held[suffix.replace("input", name, 1)] = part
    if borrowed.model_of:
        source = find(connection, job.owner, borrowed.model_of, lock=True)
        model = parts_of(connection, source.id, "model/")
        if not model:
            raise JobStateError(
                f"Job {source.id} ({source.task}, {source.status}) has no model. "
                "Name a job that has succeeded in clustering rows, not a proximity matrix."
            )
        held |= {f"source/{name}": part for name, part in model.items()}
    connection.execute(_INSERT_JOB, msgspec.structs.asdict(job))
    _hold(connection, job.id, held)
    return job


def advance(connection: sa.Connection, before: Job, after: Job, held: dict[str, Part]) -> bool:
    """Whether the job was still as `before`, and so has become `after`.

    It is safe to repeat when a commit's fate is unknown.
    """
    values = {name: getattr(after, name) for name in _CHANGING}
    condition = {
        "job": before.id,
        "from_status": before.status,
        "from_attempt": before.attempt,
        "from_replica": before.replica,
    }
    if connection.execute(_ADVANCE, values | condition).rowcount:
        _hold(connection, before.id, held)
        return True
    state = {name: values[name] for name in _STATE}
    return bool(connection.scalar(sa.select(jobs.c.id).filter_by(id=before.id, **state)))


def cancel(connection: sa.Connection, owner: str, job_id: str) -> Job:
    """A job that has finished stays as it is."""
    job = find(connection, owner, job_id, lock=True)
    if job.status in UNFINISHED:
        advance(connection, job, cancelled := job.ended("cancelled"), {})
        return cancelled
    return job


def keyed(connection: sa.Connection, owner: str, key: str | None) -> Job | None:
    row = key and connection.execute(_KEYED, {"owner": owner, "key": key}).first()
    return Job(**row._asdict()) if row else None


def find(connection: sa.Connection, owner: str, job_id: str, lock: bool = False) -> Job:
    query = _FIND_AND_LOCK if lock else _FIND
    row = connection.execute(query, {"job": _storable(job_id), "owner": owner}).first()
    if row is None or (row.expires_at and row.expires_at < time.time()):
        raise NotFoundError(
            f"There is no job {quoted(job_id)}. It may have expired or been deleted."
        )
    return Job(**row._asdict())


def unfinished(connection: sa.Connection, job_ids: list[str]) -> set[str]:
    query = sa.select(jobs.c.id).where(jobs.c.id.in_(job_ids), jobs.c.status.in_(UNFINISHED))
    return set(connection.scalars(query))


def page(
    connection: sa.Connection, owner: str, filters: dict[str, str], before: str | None, limit: int
) -> list[Job]:
    alive = jobs.c.expires_at.is_(None) | (jobs.c.expires_at >= time.time())
    query = _WITHOUT_RESULT.filter_by(owner=owner, **filters).where(alive)
    if before:
        query = query.where(jobs.c.id < before)
    rows = connection.execute(query.order_by(jobs.c.id.desc()).limit(limit))
    return [Job(**row._asdict()) for row in rows]


def remove(connection: sa.Connection, owner: str, job_id: str) -> set[str]:
    """Returns the blobs that nothing holds any more, as do the other removals."""
    find(connection, owner, job_id, lock=True)
    return _release(connection, jobs, [job_id])


def remove_expired(connection: sa.Connection, most: int) -> tuple[int, set[str]]:
    query = sa.select(jobs.c.id).where(jobs.c.expires_at < time.time()).limit(most)
    expired = list(connection.scalars(query.with_for_update(skip_locked=True)))
    return len(expired), _release(connection, jobs, expired)


def add_dataset(
    connection: sa.Connection, owner: str, dataset: str, description: str, held: dict[str, Part]
) -> None:
    connection.execute(datasets.insert().values(id=dataset, owner=owner, description=description))
    _hold(connection, dataset, held)


def find_dataset(connection: sa.Connection, owner: str, dataset: str, lock: bool = False) -> str:
    query, values = _DATASET_AND_LOCK if lock else _DATASET, {"dataset": _storable(dataset)}
    description: str | None = connection.scalar(query, values | {"owner": owner})
    if description is None:
        raise NotFoundError(f"There is no dataset {quoted(dataset)}. It may have been deleted.")
    return description


def remove_dataset(connection: sa.Connection, owner: str, dataset: str) -> set[str]:
    find_dataset(connection, owner, dataset, lock=True)
    return _release(connection, datasets, [dataset])


def parts_of(connection: sa.Connection, holder: str, prefix: str = "") -> dict[str, Part]:
    rows = connection.execute(_PARTS_OF, {"holder": holder, "prefix": _storable(prefix)})
    return {name: Part(size, content, blob) for name, size, content, blob in rows}


def parts_of_job(connection: sa.Connection, job: Job) -> dict[str, Part]:
    return parts_of(connection, find(connection, job.owner, job.id).id)


def attach(connection: sa.Connection, job: Job, name: str, part: Part) -> Part:
    """Returns the part that the job now has by that name: another replica may have been first."""
    find(connection, job.owner, job.id, lock=True)
    if earlier := parts_of(connection, job.id, name).get(name):
        return earlier
    _hold(connection, job.id, {name: part})
    return part


def unheld(connection: sa.Connection, blobs: set[str]) -> set[str]:
    return blobs - set(connection.scalars(sa.select(parts.c.blob).where(parts.c.blob.is_not(None))))


def _storable(text: str) -> str:
    """PostgreSQL refuses a NUL even in a comparison, and a URL may hold one."""
    return text.replace("\0", "?")


def _hold(connection: sa.Connection, holder: str, held: dict[str, Part]) -> None:
    if held:
        rows = [
            {"holder": holder, "name": name, **msgspec.structs.asdict(part)}
            for name, part in held.items()
        ]
        connection.execute(_INSERT_PARTS, rows)


def _release(connection: sa.Connection, table: sa.Table, holders: Iterable[str]) -> set[str]:
    connection.execute(table.delete().where(table.c.id.in_(holders)))
    released, others = parts.c.holder.in_(holders), parts.alias()
    is_shared = sa.exists().where(others.c.blob == parts.c.blob, others.c.holder.not_in(holders))
    freed = connection.scalars(sa.select(parts.c.blob).where(released, ~is_shared)).all()
    connection.execute(parts.delete().where(released))
    return set(filter(None, freed))
