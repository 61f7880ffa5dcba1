"""The job store's one suite, on both databases."""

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
from kentron.jobs import leases
from kentron.jobs.storage import store
from kentron.jobs.storage.blobs import Blobs, Part, inline
from kentron.jobs.storage.database import Database
from kentron.jobs.storage.pairing import pair
from kentron.jobs.storage.schema import metadata
from kentron.settings import Settings

ALONE = store.SharedInputs({}, None)
BLOB = Part(10**6, blob="b" * 32)


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    is_shared = request.param == "postgresql"
    url = request.getfixturevalue("postgres").new_database() if is_shared else None
    with closing(Database(Settings(data_dir=tmp_path, database_url=url))) as opened:
        yield opened


@pytest.fixture
def do(database):
    def do(operation, *arguments):
        async def write():
            return await database.write(lambda connection: operation(connection, *arguments))

        return asyncio.run(write())

    return do


def new_job(**fields):
    given = {"owner": "", "task": "kmeans", "small": True, "timeout": 1, "options": "{}"}
    return store.Job(id=store.new_id(), **given | {"replica": "a"} | fields)


def begun(job):
    return replace(job, status="running", attempt=job.attempt + 1, started_at=time.time())


def alive(do, *replicas):
    for replica in replicas:
        do(leases.beat, replica, leases.Heartbeat(0, "{}"))


def test_migrations_give_the_declared_schema(database):
    with database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_job_and_its_parts_come_back_as_they_went(do):
    job = new_job(options='{"name": "żółć \\u0000"}', keep_for=0.1 + 0.2)
    parts = {"input": BLOB, "a_%": inline(bytes(range(256))), "ab%": inline(b"")}
    do(store.accept, job, parts, ALONE)
    assert do(store.find, "", job.id) == job
    assert do(store.parts_of, job.id) == parts
    assert list(do(store.parts_of, job.id, "a_")) == ["a_%"]


@pytest.mark.parametrize("name", ["\0", "' OR 1=1 --", "x" * 100])
def test_odd_ids_are_not_found(do, name):
    for operation in (store.find, store.find_dataset):
        with pytest.raises(NotFoundError):
            do(operation, "", name)
    assert do(store.parts_of, "0" * 32, name) == {}


def test_pages_are_newest_first_and_each_owners_own(do):
    jobs = [do(store.accept, new_job(owner="ab"[at % 2]), {}, ALONE) for at in range(24)]
    assert do(store.page, "a", {}, jobs[20].id, 3) == jobs[18:13:-2]
    assert do(store.page, "a", {"status": "failed"}, None, 3) == []
    with pytest.raises(NotFoundError):
        do(store.find, "b", jobs[0].id)


def test_a_key_gives_the_first_job_or_a_refusal(do):
    keyed = partial(new_job, idempotency_key="key")
    first = do(store.accept, keyed(fingerprint="1"), {}, ALONE)
    assert do(store.accept, keyed(fingerprint="1"), {}, ALONE) == first
    with pytest.raises(OptionError):
        do(store.accept, keyed(fingerprint="2"), {}, ALONE)


def test_a_blob_goes_with_its_last_holder(do):
    do(store.add_dataset, "", "d" * 32, "{}", {"input": BLOB})
    job = do(
        store.accept, new_job(keep_for=1e-3), {}, store.SharedInputs({"input": "d" * 32}, None)
    )
    assert do(store.remove_dataset, "", "d" * 32) == set()
    assert do(store.unheld, {BLOB.blob, "c" * 32}) == {"c" * 32}
    do(store.cancel, "", job.id)
    time.sleep(0.01)
    assert do(store.remove_expired, 10) == (1, {BLOB.blob})


def test_more_blobs_go_at_once_than_a_statement_has_parameters(do):
    """As when a few dozen partitioned jobs expire together."""
    held = {str(at): Part(1, blob=f"{at:032x}") for at in range(1 << 16)}
    do(store.add_dataset, "", "d" * 32, "{}", held)
    assert len(do(store.remove_dataset, "", "d" * 32)) == len(held)


def test_a_stale_attempt_cannot_publish(do):
    queued = do(store.accept, new_job(), {}, ALONE)
    assert do(store.advance, queued, first := begun(queued), {})
    alive(do, "b")
    (taken,) = do(leases.settle, "b", set(), 0).gained
    assert do(store.advance, taken, begun(taken), {})
    assert not do(store.advance, first, first.ended("succeeded"), {"labels": inline(b"stale")})
    assert do(store.parts_of, queued.id) == {}


def test_a_final_write_can_be_repeated_when_its_commit_went_unheard(do):
    queued = do(store.accept, new_job(), {}, ALONE)
    done = begun(queued).ended("succeeded")
    for _ in range(2):
        assert do(store.advance, queued, done, {"labels": BLOB})
    assert do(store.cancel, "", queued.id) == done


def test_jobs_are_taken_only_from_the_dead_or_when_they_wait(do):
    alive(do, "a", "b")
    running, old, new = (
        do(store.accept, job, {}, ALONE)
        for job in (begun(new_job(created_at=1)), new_job(created_at=1), new_job())
    )
    assert do(leases.settle, "b", set(), 0) == ([], set())
    assert do(leases.settle, "b", set(), 5).gained == [replace(old, replica="b")]
    assert not do(store.advance, old, begun(old), {})
    assert do(leases.settle, "a", {running.id, old.id, new.id}, 0) == ([], {old.id})
    do(leases.dismiss, ["a"])
    gained = do(leases.settle, "b", {old.id}, 0).gained
    assert [(job.id, job.status) for job in gained] == [(running.id, "queued"), (new.id, "queued")]


def test_a_replica_finds_a_job_whose_acceptance_it_never_heard(do):
    alive(do, "a")
    job = do(store.accept, new_job(), {}, ALONE)
    assert do(leases.settle, "a", set(), 0).gained == [job]


def test_a_job_that_keeps_killing_servers_fails(do):
    job = do(store.accept, begun(new_job(attempt=leases.MOST_ATTEMPTS)), {}, ALONE)
    assert do(leases.settle, "b", set(), 0).gained == []
    assert "server died" in do(store.find, "", job.id).error


def test_the_second_to_attach_a_file_gets_the_firsts(do):
    job = do(store.accept, new_job(), {}, ALONE)
    assert do(store.attach, job, "plot", BLOB) == BLOB
    assert do(store.attach, job, "plot", inline(b"late")) == BLOB


def test_one_bad_write_spoils_no_other_in_its_batch(database):
    async def write_together():
        gate, job = threading.Event(), new_job()
        writes = [database.write(lambda _: gate.wait())]
        for each in (job, replace(new_job(), task=None), new_job()):
            writes.append(database.write(partial(store.accept, job=each, held={}, borrowed=ALONE)))
        gate.set()
        return await asyncio.gather(*writes, return_exceptions=True)

    outcomes = asyncio.run(write_together())[1:]
    assert [isinstance(outcome, store.Job) for outcome in outcomes] == [True, False, True]


def test_a_database_works_with_one_storage_only(do, tmp_path):
    own, empty, foreign = (Blobs(tmp_path / name) for name in ("own", "empty", "foreign"))
    foreign.folder.mkdir()
    foreign.claim("f" * 32)
    with pytest.raises(SetupError, match="another Kentron database"):
        do(pair, foreign, "foreign")
    assert do(pair, own, "own") == do(pair, own, "own") == own.owner()
    with pytest.raises(SetupError, match="same KENTRON_STORAGE_URL"):
        do(pair, empty, "empty")


@pytest.fixture
def two(postgres, tmp_path):
    settings = Settings(data_dir=tmp_path, database_url=postgres.new_database())
    with closing(Database(settings)) as one, closing(Database(settings)) as other:
        yield one, other


def race(two, first, second):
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
        early = thread.submit(asyncio.run, write(two[0], slowly))
        worked.wait(10)
        late = asyncio.run(write(two[1], second))
        return early.result(), late


def test_two_replicas_with_one_key_make_one_job(two):
    one, other = (
        partial(store.accept, job=new_job(idempotency_key="key"), held={}, borrowed=ALONE)
        for _ in range(2)
    )
    first, second = race(two, one, other)
    assert first == second


def test_deleting_a_dataset_spares_the_blob_that_another_replica_is_borrowing(two):
    with two[0].engine.begin() as connection:
        store.add_dataset(connection, "", "d" * 32, "{}", {"input": BLOB})
    borrowed = store.SharedInputs({"input": "d" * 32}, None)
    _, freed = race(
        two,
        partial(store.accept, job=new_job(), held={}, borrowed=borrowed),
        partial(store.remove_dataset, owner="", dataset="d" * 32),
    )
    assert freed == set()


def test_cancelling_sees_another_replicas_success(two):
    with two[0].engine.begin() as connection:
        job = store.accept(connection, new_job(), {}, ALONE)
    _, seen = race(
        two,
        partial(store.advance, before=job, after=job.ended("succeeded"), held={}),
        partial(store.cancel, owner="", job_id=job.id),
    )
    assert seen.status == "succeeded"
