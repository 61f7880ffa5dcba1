"""The job store and the leases, tested on both SQLite and PostgreSQL."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from msgspec.structs import replace

from kentron.errors import NotFoundError, OptionError, SetupError
from kentron.jobs import leases, lifecycle
from kentron.jobs.service import cancel_job
from kentron.jobs.storage import holders, schema, store
from kentron.jobs.storage.blobs import Blobs, Part, inline
from kentron.jobs.storage.database import Database
from kentron.jobs.storage.pairing import pair
from kentron.jobs.storage.schema import Job, metadata
from kentron.settings import Settings
from tests.jobs.rows import UNSHARED, new_dataset, new_job

BLOB = Part(10**6, blob="b" * 32)


def started(job):
    return replace(job, status="running", attempt=job.attempt + 1, started_at=time.time())


def succeeded(job):
    return lifecycle.next_state(job, lifecycle.Succeeded("{}", "{}", "{}"), time.time()).job


def add_replicas(do, *replicas):
    for replica in replicas:
        do(leases.renew, replica, leases.Heartbeat(0, "{}"))


def test_migrations_give_the_declared_schema(database):
    with database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_job_and_its_parts_round_trip(do):
    job = new_job(options='{"name": "żółć \\u0000"}', keep_for=0.1 + 0.2)
    parts = {"input": BLOB, "a_%": inline(bytes(range(256))), "ab%": inline(b"")}
    do(store.insert_job, job, parts, UNSHARED)
    assert do(store.find_job, "", job.id) == job
    assert do(holders.parts_of, job.id) == parts
    assert list(do(holders.parts_of, job.id, "a_")) == ["a_%"]


@pytest.mark.parametrize("name", ["\0", "' OR 1=1 --", "x" * 100])
def test_odd_ids_are_not_found(do, name):
    for operation in (store.find_job, store.find_dataset):
        with pytest.raises(NotFoundError):
            do(operation, "", name)
    assert do(holders.parts_of, "0" * 32, name) == {}


def test_a_job_is_found_by_its_owner_only(do):
    job = do(store.insert_job, new_job(owner="a"), {}, UNSHARED)
    with pytest.raises(NotFoundError):
        do(store.find_job, "b", job.id)


def test_a_repeated_key_returns_the_first_job_or_an_error(do):
    keyed = partial(new_job, idempotency_key="key")
    first = do(store.insert_job, keyed(fingerprint="1"), {}, UNSHARED)
    assert do(store.insert_job, keyed(fingerprint="1"), {}, UNSHARED) == first
    with pytest.raises(OptionError):
        do(store.insert_job, keyed(fingerprint="2"), {}, UNSHARED)


def test_a_repeated_key_returns_the_first_dataset_until_that_expires(do):
    keyed = partial(new_dataset, idempotency_key="key", fingerprint="1")
    expired = do(store.insert_dataset, keyed(expires_at=1, fingerprint="0"), {"input": BLOB})
    first = do(store.insert_dataset, keyed(), {})
    assert do(store.insert_dataset, keyed(), {}) == first != expired
    assert do(store.insert_dataset, other := keyed(owner="b"), {}) == other
    with pytest.raises(OptionError):
        do(store.insert_dataset, keyed(fingerprint="2"), {})
    assert do(store.delete_expired, schema.datasets, 10) == (1, {BLOB.blob})


def test_a_blob_is_freed_with_its_last_holder(do):
    do(store.insert_dataset, new_dataset(id="d" * 32), {"input": BLOB})
    job = do(
        store.insert_job, new_job(keep_for=1e-3), {}, store.SharedInputs({"input": "d" * 32}, None)
    )
    assert do(store.delete_dataset, "", "d" * 32) == set()
    assert do(holders.unreferenced, {BLOB.blob, "c" * 32}) == {"c" * 32}
    do(cancel_job, "", job.id)
    time.sleep(0.01)
    assert do(store.delete_expired, schema.jobs, 10) == (1, {BLOB.blob})


@pytest.mark.slow
def test_more_blobs_are_freed_at_once_than_a_statement_has_parameters(do):
    """This happens when a few dozen partitioned jobs expire together."""
    parts = {str(n): Part(1, blob=f"{n:032x}") for n in range(1 << 16)}
    do(store.insert_dataset, new_dataset(id="d" * 32), parts)
    assert len(do(store.delete_dataset, "", "d" * 32)) == len(parts)


def test_a_stale_attempt_cannot_publish(do):
    queued = do(store.insert_job, new_job(), {}, UNSHARED)
    assert do(store.update_job, queued, first := started(queued), {})
    add_replicas(do, "b")
    (taken,) = do(leases.reconcile, "b", set(), 0).gained
    assert do(store.update_job, taken, started(taken), {})
    assert not do(store.update_job, first, succeeded(first), {"labels": inline(b"stale")})
    assert do(holders.parts_of, queued.id) == {}


def test_a_final_write_can_be_repeated_if_the_commits_reply_was_lost(do):
    queued = do(store.insert_job, new_job(), {}, UNSHARED)
    done = succeeded(started(queued))
    for _ in range(2):
        assert do(store.update_job, queued, done, {"labels": BLOB})
    assert do(cancel_job, "", queued.id) == done


def test_jobs_are_taken_only_from_dead_replicas_or_from_a_queue(do):
    add_replicas(do, "a", "b")
    running, old, new = (
        do(store.insert_job, job, {}, UNSHARED)
        for job in (started(new_job(created_at=1)), new_job(created_at=1), new_job())
    )
    assert do(leases.reconcile, "b", set(), 0) == ([], set())
    assert do(leases.reconcile, "b", set(), 5).gained == [replace(old, replica="b")]
    assert not do(store.update_job, old, started(old), {})
    assert do(leases.reconcile, "a", {running.id, old.id, new.id}, 0) == ([], {old.id})
    do(leases.revoke, ["a"])
    gained = do(leases.reconcile, "b", {old.id}, 0).gained
    assert [(job.id, job.status) for job in gained] == [(running.id, "queued"), (new.id, "queued")]


def test_a_replica_finds_a_job_whose_insert_it_never_saw_commit(do):
    add_replicas(do, "a")
    job = do(store.insert_job, new_job(), {}, UNSHARED)
    assert do(leases.reconcile, "a", set(), 0).gained == [job]


def test_a_stopping_replica_requeues_only_its_own_running_jobs(do):
    add_replicas(do, "a", "b")
    jobs = started(new_job()), started(new_job(replica="b")), succeeded(started(new_job()))
    own, *others = (do(store.insert_job, job, {}, UNSHARED) for job in jobs)
    do(leases.release, "a")
    requeued = replace(own, status="queued", started_at=None)
    assert [do(store.find_job, "", job.id) for job in jobs] == [requeued, *others]
    assert do(leases.renew, "b", leases.Heartbeat(1, "{}")) == {}


def test_a_job_that_keeps_killing_servers_fails(do):
    job = do(store.insert_job, started(new_job(attempt=lifecycle.MAX_ATTEMPTS)), {}, UNSHARED)
    assert do(leases.reconcile, "b", set(), 0).gained == []
    assert "server died" in do(store.find_job, "", job.id).error


def test_attaching_a_part_twice_returns_the_first(do):
    job = do(store.insert_job, new_job(), {}, UNSHARED)
    assert do(store.attach_part, job, "plot", BLOB) == BLOB
    assert do(store.attach_part, job, "plot", inline(b"late")) == BLOB


def test_one_bad_write_fails_no_other_in_its_batch(database):
    async def write_together():
        gate, job = threading.Event(), new_job()
        writes = [database.write(lambda _: gate.wait())]
        for each in (job, replace(new_job(), task=None), new_job()):
            writes.append(
                database.write(partial(store.insert_job, job=each, new_parts={}, shared=UNSHARED))
            )
        gate.set()
        return await asyncio.gather(*writes, return_exceptions=True)

    outcomes = asyncio.run(write_together())[1:]
    assert [isinstance(outcome, Job) for outcome in outcomes] == [True, False, True]


def test_a_database_works_with_one_storage_only(do, tmp_path):
    own, empty, foreign = (Blobs(tmp_path / name) for name in ("own", "empty", "foreign"))
    foreign.folder.mkdir()
    foreign.set_owner("f" * 32)
    with pytest.raises(SetupError, match="another Kentron database"):
        do(pair, foreign, "foreign")
    assert do(pair, own, "own") == do(pair, own, "own") == own.owner()
    with pytest.raises(SetupError, match="same KENTRON_STORAGE_URL"):
        do(pair, empty, "empty")


@pytest.fixture
def databases(postgres, tmp_path):
    settings = Settings(data_dir=tmp_path, database_url=postgres.new_database())
    with closing(Database(settings)) as one, closing(Database(settings)) as other:
        yield one, other


def race(databases, first, second):
    """`second` begins after `first` has done its work, and before it commits."""

    def slowly(connection):
        value = first(connection)
        worked.set()
        time.sleep(0.2)
        return value

    async def write(database, change):
        return await database.write(change)

    worked = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        early = thread.submit(asyncio.run, write(databases[0], slowly))
        worked.wait(10)
        late = asyncio.run(write(databases[1], second))
        return early.result(), late


@pytest.mark.slow
def test_two_replicas_with_one_key_make_one_job(databases):
    one, other = (
        partial(store.insert_job, job=new_job(idempotency_key="key"), new_parts={}, shared=UNSHARED)
        for _ in range(2)
    )
    first, second = race(databases, one, other)
    assert first == second


@pytest.mark.slow
def test_two_replicas_with_one_key_make_one_dataset(databases):
    one, other = (
        partial(store.insert_dataset, dataset=new_dataset(idempotency_key="key"), inputs={})
        for _ in range(2)
    )
    first, second = race(databases, one, other)
    assert first == second


@pytest.mark.slow
def test_deleting_a_dataset_keeps_a_blob_that_another_replica_starts_to_share(databases):
    with databases[0].engine.begin() as connection:
        store.insert_dataset(connection, new_dataset(id="d" * 32), {"input": BLOB})
    shared = store.SharedInputs({"input": "d" * 32}, None)
    _, freed = race(
        databases,
        partial(store.insert_job, job=new_job(), new_parts={}, shared=shared),
        partial(store.delete_dataset, owner="", dataset="d" * 32),
    )
    assert freed == set()


@pytest.mark.slow
def test_cancelling_sees_another_replicas_success(databases):
    with databases[0].engine.begin() as connection:
        job = store.insert_job(connection, new_job(), {}, UNSHARED)
    _, seen = race(
        databases,
        partial(store.update_job, old=job, new=succeeded(started(job)), outputs={}),
        partial(cancel_job, owner="", job_id=job.id),
    )
    assert seen.status == "succeeded"
