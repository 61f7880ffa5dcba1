"""The service in this process, with a fake engine, so that a test decides when each call ends."""

import asyncio
import threading
from functools import wraps

import pytest

from kentron.errors import NotFoundError, UnavailableError
from kentron.jobs import deferred_insert, lifecycle, run
from kentron.jobs import service as service_module
from kentron.jobs.engines.budget import MemoryBudget
from kentron.jobs.engines.interface import WorkerDiedError
from kentron.jobs.engines.messages import STARTED, Done, Failed, Stopped
from kentron.jobs.service import Service, cancel_job
from kentron.jobs.storage import listing, store
from kentron.jobs.storage.blobs import inline
from kentron.jobs.storage.schema import Job
from kentron.settings import Settings
from tests.jobs.rows import new_dataset

NOTHING_SHARED = store.SharedInputs({}, None)
DONE = Done({"arrays/labels": inline(b"labels")}, result='{"cost":1}')


class FakeWorker:
    def __init__(self, started):
        self._started = started

    def start(self, call, on_progress):
        self.call, self.outcome = call, asyncio.get_running_loop().create_future()
        self.was_stopped = asyncio.Event()
        on_progress(STARTED)
        self._started.put_nowait(self)
        return self.outcome

    def stop(self):
        self.was_stopped.set()

    def set_threads(self, threads):
        pass


class FakeEngine:
    """It always has an idle worker, and room for one large job."""

    is_local, capacity = True, 1

    def __init__(self, *_):
        self.started, self.memory = asyncio.Queue(), MemoryBudget(1)

    def start(self, on_idle):
        pass

    async def close(self):
        pass

    def has_idle(self):
        return True

    def acquire(self, memory):
        return FakeWorker(self.started)

    def release(self, worker):
        pass


@pytest.fixture
def service(tmp_path, monkeypatch):
    monkeypatch.setattr(service_module, "Pool", FakeEngine)
    return Service(Settings(data_dir=tmp_path, drain_seconds=0))


def while_running(test):
    """Run an async test inside the service's lifespan."""

    @wraps(test)
    def wrapper(service, **arguments):
        async def main():
            async with asyncio.timeout(20), service.running():
                await test(service, **arguments)

        asyncio.run(main())

    return wrapper


def new_job(**fields):
    defaults = {"owner": "", "task": "kmeans", "small": True, "timeout": 60, "options": "{}"}
    return Job(id=store.new_id(), **defaults | fields)


async def submit(service, max_delay=0, **fields):
    inputs = {"input": inline(b"1\n2\n")}
    return (await service.submit(new_job(**fields), inputs, NOTHING_SHARED, max_delay))[0]


async def next_worker(service):
    return await service.slots.engine.started.get()


async def final_state(service, job):
    await service.wait(job, 10)
    return (await service.find("", job.id))[0]


async def until(condition):
    while not condition():  # noqa: ASYNC110 (the conditions have no event to wait on)
        await asyncio.sleep(0.001)


def record_calls(monkeypatch, database, method):
    """Returns a list that receives the function passed to each later read or write."""
    calls, original = [], getattr(database, method)

    def recording(function, *arguments, **options):
        calls.append(getattr(function, "func", function))  # unwrap a partial
        return original(function, *arguments, **options)

    monkeypatch.setattr(database, method, recording)
    return calls


@while_running
async def test_a_quick_job_whose_caller_waits_is_stored_in_one_write(service, monkeypatch):
    monkeypatch.setattr(run, "_RUNNING_WRITE_SECONDS", 10)
    writes = record_calls(monkeypatch, service.database, "write")
    submission = asyncio.create_task(submit(service, max_delay=10))
    (await next_worker(service)).outcome.set_result(DONE)
    job = await final_state(service, await submission)
    assert (job.status, job.attempt) == ("succeeded", 1)
    assert await service.find("", job.id, "arrays/") == (job, DONE.parts)
    assert (writes.count(store.insert_job), writes.count(store.update_job)) == (1, 0)


@pytest.mark.parametrize("order", [("cancel", "finish"), ("finish", "cancel")], ids="-".join)
@while_running
async def test_the_first_of_two_queued_final_writes_wins(service, monkeypatch, order):
    job, worker = await submit(service), await next_worker(service)
    await until(lambda: service.runs[job.id].job.status == "running")
    task, writer_may_go = service.runs[job.id].task, threading.Event()
    service.database.write(lambda _: writer_may_go.wait(10))
    writes = record_calls(monkeypatch, service.database, "write")
    for step in order:
        if step == "cancel":
            cancelling = asyncio.create_task(service.cancel("", job.id))
            await until(lambda: cancel_job in writes)
        else:
            worker.outcome.set_result(DONE)
            await until(lambda: store.update_job in writes)
    writer_may_go.set()
    answer, _ = await asyncio.gather(cancelling, task)
    stored, outputs = await service.find("", job.id, "arrays/")
    assert stored == answer
    expected = {"cancel": ("cancelled", None, {}), "finish": ("succeeded", DONE.result, DONE.parts)}
    assert (stored.status, stored.result, outputs) == expected[order[0]]


@while_running
async def test_a_storage_outage_is_retried_after_a_delay(service, monkeypatch):
    monkeypatch.setattr(lifecycle, "MIN_RETRY_SECONDS", 0.05)
    job, clock = await submit(service), asyncio.get_running_loop().time
    (await next_worker(service)).outcome.set_result(Failed(UnavailableError("Down.").problem()))
    failed_at = clock()
    (await next_worker(service)).outcome.set_result(DONE)
    assert clock() - failed_at >= 0.05
    job = await final_state(service, job)
    assert (job.status, job.attempt, job.crashes) == ("succeeded", 1, 0)


@while_running
async def test_the_third_crash_fails_the_job(service):
    job = await submit(service)
    for is_last in (False, False, True):
        worker = await next_worker(service)
        assert worker.call.is_last_attempt == is_last
        worker.outcome.set_exception(WorkerDiedError("killed by SIGKILL"))
    assert "died 3 times, the last time killed" in (await final_state(service, job)).error


@pytest.mark.parametrize(("outcome", "status"), [(Stopped(), "failed"), (DONE, "succeeded")])
@while_running
async def test_a_timeout_fails_a_job_unless_its_result_arrives(service, outcome, status):
    job, worker = await submit(service, timeout=0.01), await next_worker(service)
    await worker.was_stopped.wait()
    worker.outcome.set_result(outcome)
    job = await final_state(service, job)
    assert (job.status, "timed-out" in (job.error or "")) == (status, status == "failed")


@while_running
async def test_a_slow_small_job_is_requeued_as_large(service, monkeypatch):
    monkeypatch.setattr(run, "_SMALL_JOB_SECONDS", 0.01)
    _, large_worker = await submit(service, small=False), await next_worker(service)
    job, worker = await submit(service), await next_worker(service)
    await worker.was_stopped.wait()
    worker.outcome.set_result(Stopped())
    large_worker.outcome.set_result(DONE)
    (await next_worker(service)).outcome.set_result(DONE)
    job = await final_state(service, job)
    assert (job.status, job.small, job.attempt, job.crashes) == ("succeeded", False, 2, 0)


async def job_of_another_replica(service):
    return await service.database.write(store.insert_job, new_job(replica="b"), {}, NOTHING_SHARED)


@while_running
async def test_polling_stops_when_a_wait_for_another_replica_times_out(service, monkeypatch):
    job = await job_of_another_replica(service)
    reads = record_calls(monkeypatch, service.database, "read")
    await service.wait(job, 0.1)
    assert reads.count(store.unfinished_ids) > 0
    reads.clear()
    await asyncio.sleep(0.2)
    assert reads.count(store.unfinished_ids) == 0


@while_running
async def test_one_waiters_timeout_does_not_affect_another(service):
    job = await job_of_another_replica(service)
    long_wait = asyncio.create_task(service.wait(job, 60))
    await service.wait(job, 0.1)
    assert not long_wait.done()
    await service.database.write(cancel_job, "", job.id)
    await asyncio.wait_for(long_wait, 5)


async def submit_on_dataset(service):
    """Returns the submission of a job whose caller waits, and its worker."""
    parts, shared = {"input": inline(b"1\n2\n")}, store.SharedInputs({"input": "d"}, None)
    await service.database.write(store.insert_dataset, new_dataset(id="d"), parts)
    found = await service.find_shared("", shared)
    submission = asyncio.create_task(service.submit(new_job(), {}, shared, 60, found))
    worker = await next_worker(service)
    assert worker.call.parts == parts
    return submission, worker


@pytest.fixture
def patient_inserts(monkeypatch):
    monkeypatch.setattr(run, "_RUNNING_WRITE_SECONDS", 60)
    monkeypatch.setattr(deferred_insert, "_MAX_DELAY_SECONDS", 60)


@pytest.mark.usefixtures("patient_inserts")
@while_running
async def test_a_job_on_a_dataset_computes_before_its_insert(service):
    submission, worker = await submit_on_dataset(service)
    worker.outcome.set_result(DONE)
    job, _ = await submission
    stored, parts = await service.find("", job.id, "")
    assert (stored.status, set(parts)) == ("succeeded", {"input", "arrays/labels"})


@pytest.mark.usefixtures("patient_inserts")
@while_running
async def test_a_job_whose_dataset_is_deleted_before_its_insert_is_refused(service):
    submission, worker = await submit_on_dataset(service)
    await service.datasets.delete("", "d")
    worker.outcome.set_result(DONE)
    with pytest.raises(NotFoundError):
        await submission
    await until(lambda: not service.runs)
    assert not await service.database.read(listing.list_jobs, "", {}, None, 1)
