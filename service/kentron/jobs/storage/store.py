"""Queries on jobs and datasets. Each function runs inside a transaction.

A job is updated only from the state that the caller expects, so one of two racing updates wins.
SQLite has a single writer. On PostgreSQL, a write locks every row that its decision depends on.
"""

import secrets
import time
from typing import NamedTuple

import orjson
import sqlalchemy as sa
from msgspec.structs import asdict, replace

from kentron.errors import JobStateError, NotFoundError, quoted
from kentron.jobs.storage import holders, named_models, outbox
from kentron.jobs.storage.blobs import Part, Parts, inline
from kentron.jobs.storage.holders import insert_parts, parts_of, without_nul
from kentron.jobs.storage.schema import UNFINISHED, Dataset, Job, datasets, jobs
from kentron.schemas.models import ModelReference

_MAY_BE_GONE = "It may have expired or been deleted."
# Of an earlier job: its labels and ids, and all that reading its input again depends on.
_EARLIER_PARTS = ("input", "options", "model/", "source/", "arrays/labels", "arrays/row_names")
# The report on an explanation also draws these, even once the explained job has been deleted.
_DRAWN_ARRAYS = ("sizes", "centers", "breaks", "merges", "tree_rows", "outlier_scores")


class SharedInputs(NamedTuple):
    """The stored inputs whose blobs a new job shares."""

    datasets: dict[str, str]  # dataset ids, by the part name that each gets in the job
    model_of: str | None  # the id of the job whose model is needed, or a reference to a named one
    earlier_jobs: dict[str, str] | None = None  # the ids of those whose labels are, by option


def new_id() -> str:
    """Returns the time in microseconds, so that ids sort by age, followed by 72 random bits."""
    return f"{time.time_ns() // 1000:014x}{secrets.token_hex(9)}"


# Building a statement takes longer than running it, so the common ones are built once.
_INSERT_JOB = jobs.insert()
_UPDATE_JOB = jobs.update().where(
    jobs.c.id == sa.bindparam("job"),
    jobs.c.status == sa.bindparam("old_status"),
    jobs.c.attempt == sa.bindparam("old_attempt"),
    jobs.c.replica.is_not_distinct_from(sa.bindparam("old_replica")),
)
_STATE = ("status", "attempt", "replica", "started_at", "finished_at")
_MUTABLE = (*_STATE, "small", "crashes", "expires_at", "options", "error", "arrays", "result")
_FIND = jobs.select().where(jobs.c.id == sa.bindparam("job"), jobs.c.owner == sa.bindparam("owner"))
_FIND_AND_LOCK = _FIND.with_for_update()
_BY_KEY = jobs.select().filter_by(owner=sa.bindparam("owner"), idempotency_key=sa.bindparam("key"))
_DATASET = datasets.select().filter_by(id=sa.bindparam("dataset"), owner=sa.bindparam("owner"))
_DATASET_AND_LOCK = _DATASET.with_for_update()


def insert_job(connection: sa.Connection, job: Job, new_parts: Parts, shared: SharedInputs) -> Job:
    """Insert a job, or return the earlier one that has its idempotency key."""
    earlier = find_by_key(connection, job.owner, job.idempotency_key)
    if earlier and is_repeat(earlier, job.fingerprint):
        return earlier
    new_parts = new_parts | shared_parts(connection, job.owner, shared, lock=True)
    if earlier:
        _free_key(connection, jobs, earlier.id)
    connection.execute(_INSERT_JOB, asdict(job))
    insert_parts(connection, job.id, new_parts)
    outbox.add(connection, job)  # a quick job is inserted in its final state
    return job


def shared_parts(
    connection: sa.Connection, owner: str, shared: SharedInputs, lock: bool = False
) -> Parts:
    """Returns the parts of the datasets and of the model, by the names that a job gives them."""
    found: Parts = {}
    for name, dataset in shared.datasets.items():
        find_dataset(connection, owner, dataset, lock)
        for suffix, part in parts_of(connection, dataset, "input").items():
            found[suffix.replace("input", name, 1)] = part
    if shared.model_of:
        if reference := ModelReference.parse(shared.model_of):
            model = named_models.find_content(connection, owner, reference, lock).parts
        else:
            model = model_parts(connection, find_job(connection, owner, shared.model_of, lock))
        found |= {f"source/{name}": part for name, part in model.items()}
    # Jobs are locked in one order, so that two requests that name the same pair cannot deadlock.
    for option, job_id in sorted((shared.earlier_jobs or {}).items(), key=lambda each: each[1]):
        earlier = _labelled_parts(connection, find_job(connection, owner, job_id, lock))
        found |= {f"{option}/{name}": part for name, part in earlier.items()}
    return found


def model_parts(connection: sa.Connection, job: Job) -> Parts:
    if not (model := parts_of(connection, job.id, "model/")):
        raise JobStateError(
            f"Job {job.id} ({job.task}, {job.status}) has no model. "
            "Name a job that has succeeded in clustering rows, not a proximity matrix."
        )
    return model


def _labelled_parts(connection: sa.Connection, job: Job) -> Parts:
    stored = parts_of(connection, job.id)
    if "arrays/labels" not in stored:
        raise JobStateError(
            f"Job {job.id} ({job.task}, {job.status}) has no labels. "
            "Name a clustering or a prediction that has succeeded."
        )
    wanted = (*_EARLIER_PARTS, *(f"arrays/{name}" for name in _DRAWN_ARRAYS))
    shared = {name: part for name, part in stored.items() if name.startswith(wanted)}
    record = {field: getattr(job, field) for field in ("task", "options", "result", "arrays")}
    return shared | {"record": inline(orjson.dumps(record))}


def update_job(connection: sa.Connection, old: Job, new: Job, outputs: Parts) -> bool:
    """Compare and swap: store `new` if the row is still in the state `old`.

    Returns whether the row is now `new`, so the call can be repeated if a commit's reply is lost.
    """
    values = {name: getattr(new, name) for name in _MUTABLE}
    expected = {"old_status": old.status, "old_attempt": old.attempt, "old_replica": old.replica}
    if connection.execute(_UPDATE_JOB, {"job": old.id} | expected | values).rowcount:
        insert_parts(connection, old.id, outputs)
        outbox.add(connection, new)
        return True
    state = {name: values[name] for name in _STATE}
    return bool(connection.scalar(sa.select(jobs.c.id).filter_by(id=old.id, **state)))


def find_by_key(connection: sa.Connection, owner: str, key: str | None) -> Job | None:
    row = key and connection.execute(_BY_KEY, {"owner": owner, "key": key}).first()
    return Job(**row._asdict()) if row else None


def has_passed(expires_at: float | None) -> bool:
    return expires_at is not None and expires_at < time.time()


def is_repeat(earlier: Job | Dataset, fingerprint: str | None) -> bool:
    """Whether a request with the idempotency key of `earlier` is to be answered with it."""
    if has_passed(earlier.expires_at):
        return False
    holders.check_fingerprint(earlier.fingerprint, fingerprint)
    return True


def find_job(connection: sa.Connection, owner: str, job_id: str, lock: bool = False) -> Job:
    query = _FIND_AND_LOCK if lock else _FIND
    row = connection.execute(query, {"job": without_nul(job_id), "owner": owner}).first()
    if row is None or has_passed(row.expires_at):
        raise NotFoundError(f"There is no job {quoted(job_id)}. {_MAY_BE_GONE}")
    return Job(**row._asdict())


def find_with_parts(
    connection: sa.Connection, owner: str, job_id: str, prefix: str | None
) -> tuple[Job, Parts]:
    job = find_job(connection, owner, job_id)
    return job, {} if prefix is None else parts_of(connection, job_id, prefix)


def unfinished_ids(connection: sa.Connection, job_ids: set[str]) -> set[str]:
    query = sa.select(jobs.c.id).where(jobs.c.id.in_(job_ids), jobs.c.status.in_(UNFINISHED))
    return set(connection.scalars(query))


def delete_job(connection: sa.Connection, owner: str, job_id: str) -> set[str]:
    """Returns the keys of the blobs that no row refers to any more, as every deletion does."""
    job = find_job(connection, owner, job_id, lock=True)
    if job.status in UNFINISHED:
        outbox.add(connection, replace(job, status="cancelled", finished_at=time.time()))
    return holders.delete(connection, jobs, [job_id])


def delete_expired(connection: sa.Connection, table: sa.Table, limit: int) -> tuple[int, set[str]]:
    """Returns the number of jobs or datasets deleted, and the keys of the freed blobs."""
    query = sa.select(table.c.id).where(table.c.expires_at < time.time()).limit(limit)
    expired = list(connection.scalars(query.with_for_update(skip_locked=True)))
    return len(expired), holders.delete(connection, table, expired)


def insert_dataset(connection: sa.Connection, dataset: Dataset, inputs: Parts) -> Dataset:
    """Insert a dataset, or return the earlier one that has its idempotency key."""
    earlier = find_dataset_by_key(connection, dataset.owner, dataset.idempotency_key)
    if earlier and is_repeat(earlier, dataset.fingerprint):
        return earlier
    if earlier:
        _free_key(connection, datasets, earlier.id)
    connection.execute(datasets.insert(), asdict(dataset))
    insert_parts(connection, dataset.id, inputs)
    return dataset


def find_dataset_by_key(connection: sa.Connection, owner: str, key: str | None) -> Dataset | None:
    query = datasets.select().filter_by(owner=owner, idempotency_key=key)
    row = key and connection.execute(query).first()
    return Dataset(**row._asdict()) if row else None


def find_dataset(
    connection: sa.Connection, owner: str, dataset: str, lock: bool = False
) -> Dataset:
    query = _DATASET_AND_LOCK if lock else _DATASET
    row = connection.execute(query, {"dataset": without_nul(dataset), "owner": owner}).first()
    if row is None or has_passed(row.expires_at):
        raise NotFoundError(f"There is no dataset {quoted(dataset)}. {_MAY_BE_GONE}")
    return Dataset(**row._asdict())


def delete_dataset(connection: sa.Connection, owner: str, dataset: str) -> set[str]:
    find_dataset(connection, owner, dataset, lock=True)
    return holders.delete(connection, datasets, [dataset])


def attach_part(connection: sa.Connection, job: Job, name: str, part: Part) -> Part:
    """Add a part to a job. If another replica added that name first, returns that part instead."""
    find_job(connection, job.owner, job.id, lock=True)
    if earlier := parts_of(connection, job.id, name).get(name):
        return earlier
    insert_parts(connection, job.id, {name: part})
    return part


def _free_key(connection: sa.Connection, table: sa.Table, holder: str) -> None:
    connection.execute(table.update().filter_by(id=holder).values(idempotency_key=None))
