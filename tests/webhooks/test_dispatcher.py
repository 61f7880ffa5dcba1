"""The dispatcher in this process, on a real database."""

import asyncio
import time
from contextlib import asynccontextmanager, closing

import pytest

from kentron.jobs.storage import store
from kentron.jobs.storage.database import Database
from kentron.jobs.webhooks import dispatcher, retries
from kentron.schemas.jobs import Delivery
from kentron.settings import Settings
from tests.jobs.rows import UNSHARED, new_job
from tests.jobs.test_service import until
from tests.webhooks.receiver import HANG_UP, SECRET, SILENCE, Receiver


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(dispatcher, "_POLL_SECONDS", 0.01)
    monkeypatch.setattr(dispatcher, "_CLOSING_SECONDS", 0.05)
    monkeypatch.setattr(retries, "_FIRST_DELAY_SECONDS", 0.01)


@asynccontextmanager
async def replica(folder, database_url=None):
    hooks = {"webhook_hosts": "127.0.0.1", "webhook_secret": SECRET}
    settings = Settings(data_dir=folder, database_url=database_url, **hooks)
    with closing(Database(settings)) as database:
        (running := dispatcher.Dispatcher(settings, database)).start()
        try:
            async with asyncio.timeout(20):  # less than a claim lasts
                yield database
        finally:
            await running.close()


async def end_jobs(database, url, count=1):
    jobs = [new_job(status="failed", finished_at=time.time(), webhook=url) for _ in range(count)]
    return await asyncio.gather(
        *(database.write(store.insert_job, job, {}, UNSHARED) for job in jobs)
    )


async def outcome(database, job):
    while job.webhook:
        job = await database.read(store.find_job, "", job.id)
    return Delivery.model_validate_json(job.delivery)


@pytest.mark.parametrize(("last", "status"), [(200, "delivered"), (410, "failed")])
def test_one_message_is_repeated_until_an_answer_ends_it(tmp_path, receiver, last, status):
    async def main():
        async with replica(tmp_path) as database:
            return await outcome(database, *await end_jobs(database, receiver.url))

    receiver.answers = [500, HANG_UP, last]
    delivery = asyncio.run(main())
    assert (delivery.status, delivery.attempts, len(receiver.events())) == (status, 3, 3)
    assert len({(each.headers["webhook-id"], each.body) for each in receiver.requests}) == 1


def test_a_slow_receivers_backlog_holds_up_no_other(tmp_path, receiver):
    async def main():
        async with replica(tmp_path) as database:
            await end_jobs(database, slow.url, 300)
            await until(lambda: len(slow.requests) >= 16)
            await outcome(database, *await end_jobs(database, receiver.url))

    with Receiver(usual_answer=SILENCE) as slow:
        asyncio.run(main())
    assert (len(slow.requests), len(receiver.requests)) == (16, 1)


def test_an_attempt_that_a_stop_cuts_short_is_repeated_at_the_next_start(tmp_path, receiver):
    async def main():
        async with replica(tmp_path) as database:
            (job,) = await end_jobs(database, receiver.url)
            await until(lambda: receiver.requests)
        async with replica(tmp_path) as database:
            return await outcome(database, job)

    receiver.answers = [SILENCE]
    delivery = asyncio.run(main())
    assert (delivery.status, delivery.attempts) == ("delivered", 2)


@pytest.mark.slow
def test_replicas_share_the_messages_and_repeat_none(tmp_path, postgres, receiver):
    async def main():
        url = postgres.new_database()
        async with replica(tmp_path, url) as database, replica(tmp_path, url):
            jobs = await end_jobs(database, receiver.url, 60)
            return [job.id for job in jobs if (await outcome(database, job)).attempts == 1]

    ids = asyncio.run(main())
    assert len(ids) == 60
    assert sorted(event["data"]["id"] for event in receiver.events()) == sorted(ids)
