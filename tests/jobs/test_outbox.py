"""Every way in which a job ends adds one message, and each attempt belongs to one replica."""

import time

import pytest
from msgspec.structs import replace

from kentron.jobs import leases, lifecycle
from kentron.jobs.service import cancel_job
from kentron.jobs.storage import outbox, schema, store
from kentron.jobs.webhooks.retries import Failure, delivery_after
from tests.jobs.rows import UNSHARED, new_job

URL = "http://127.0.0.1/done?token=secret"
SUCCEEDED = lifecycle.Succeeded("{}", "{}", "{}")


@pytest.fixture
def insert(do):
    def insert(**fields):
        job = new_job(**{"status": "running", "webhook": URL} | fields)
        return do(store.insert_job, job, {}, UNSHARED)

    return insert


def claim_all(connection, seconds=60):
    return outbox.claim(connection, list(outbox.due(connection, [], 100)), seconds)


def end(connection, job, event):
    return store.update_job(connection, job, lifecycle.next_state(job, event, time.time()).job, {})


def record(connection, message, failure):
    """Returns the job afterwards."""
    outbox.record(connection, message, delivery_after(message, failure, time.time()))
    return store.find_job(connection, "", message.id)


def test_every_ending_adds_exactly_one_message(do, insert):
    quick = insert(status="succeeded", finished_at=1, idempotency_key="key")
    assert insert(status="succeeded", finished_at=1, idempotency_key="key") == quick
    succeeded, timed_out, cancelled, deleted, requeued = (insert() for _ in range(5))
    lost = insert(attempt=lifecycle.MAX_ATTEMPTS)
    expired = insert(keep_for=1e-6)
    final = lifecycle.next_state(succeeded, SUCCEEDED, time.time()).job
    for _ in range(2):  # as if the first commit's reply was lost
        assert do(store.update_job, succeeded, final, {})
        do(cancel_job, "", cancelled.id)
    assert not do(end, cancelled, SUCCEEDED)
    do(end, timed_out, lifecycle.TimedOut())
    do(end, expired, SUCCEEDED)
    do(end, requeued, lifecycle.Crashed("killed"))
    do(end, insert(webhook=None), SUCCEEDED)
    for job in (deleted, succeeded):
        do(store.delete_job, "", job.id)
    assert do(store.delete_expired, schema.jobs, 9)[0] == 1
    do(leases.reconcile, "b", set(), 0)
    assert {message.id: message.status for message in do(claim_all)} == {
        **dict.fromkeys((quick.id, succeeded.id, expired.id), "succeeded"),
        **dict.fromkeys((timed_out.id, lost.id), "failed"),
        **dict.fromkeys((cancelled.id, deleted.id), "cancelled"),
    }


def test_a_claim_excludes_others_until_it_runs_out(do, insert):
    job = insert(status="failed", finished_at=time.time())
    (first,), (second,) = do(claim_all, -1), do(claim_all)
    assert (first.attempts, second.attempts) == (1, 2)
    assert do(outbox.claim, [job.id], 60) == []
    assert do(record, first, Failure("too late", is_final=True)) == job
    delivered = do(record, first, None)
    assert '"delivered"' in delivered.delivery
    assert delivered == replace(job, webhook=None, delivery=delivered.delivery)
    assert do(record, second, Failure("no")) == delivered
    assert do(lambda connection: connection.execute(schema.outbox.select()).all()) == []


def test_a_receiver_is_one_tenants_host_and_port(do, insert):
    urls = "http://localhost:1/a", "http://a:b@LOCALHOST:1?c@d", "http://localhost:2/a"
    jobs = [insert(status="failed", finished_at=1, webhook=url) for url in urls]
    jobs.append(insert(status="failed", finished_at=1, webhook=urls[0], owner="other"))
    first = do(outbox.due, [], 9)[jobs[0].id]
    assert do(outbox.due, [first], 9).keys() == {job.id for job in jobs[2:]}
