"""The job state machine: a table of its transitions, and properties of any run of events."""

from contextlib import suppress

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from kentron.errors import DataError, UnavailableError
from kentron.jobs.lifecycle import (
    MAX_ATTEMPTS,
    MAX_CRASHES,
    MAX_RETRY_SECONDS,
    Cancelled,
    Crashed,
    Deferred,
    Dispatched,
    Failed,
    InvalidTransitionError,
    Preempted,
    Released,
    Started,
    StorageUnavailable,
    Succeeded,
    TakenOver,
    TimedOut,
    next_state,
)
from kentron.jobs.storage.schema import UNFINISHED, Job

NOW = 1000.0
BAD_DATA, OUTAGE = DataError("Bad data.").problem(), UnavailableError("No storage.").problem()
SUCCESS = Succeeded('{"k":2}', '{"cost":1}', "{}")
CRASH = Crashed("killed by SIGKILL")

QUEUED = Job(
    id="job",
    owner="",
    task="kmeans",
    small=True,
    timeout=60,
    keep_for=5,
    created_at=1,
    options='{"k":null,"seed":0}',
    replica="a",
)
DISPATCHED = replace(QUEUED, status="running", attempt=1)
RUNNING = replace(DISPATCHED, started_at=2)
REQUEUED = {"status": "queued", "started_at": None}
FINISHED = {"finished_at": NOW, "expires_at": NOW + 5}
RESULT = {"options": '{"k":2,"seed":0}', "result": '{"cost":1}', "arrays": "{}"}

RETRIED_EVENTS = [
    StorageUnavailable(OUTAGE, 0),
    Preempted(),
    Deferred(),
    CRASH,
    Released(),
    TakenOver("b"),
]
FINAL_EVENTS = [SUCCESS, Failed(BAD_DATA), TimedOut(), Cancelled()]
EVENTS = [Dispatched(), Started(), *RETRIED_EVENTS, *FINAL_EVENTS]


@pytest.mark.parametrize(
    ("job", "event", "changes"),
    [
        (QUEUED, Dispatched(), {"status": "running", "attempt": 1}),
        (QUEUED, TakenOver("b"), {"replica": "b"}),
        (replace(QUEUED, attempt=MAX_ATTEMPTS), TakenOver("b"), {"replica": "b"}),
        (QUEUED, Cancelled(), FINISHED | {"status": "cancelled"}),
        (replace(QUEUED, keep_for=None), Cancelled(), {"status": "cancelled", "finished_at": NOW}),
        (DISPATCHED, Started(), {"started_at": NOW}),
        (DISPATCHED, CRASH, REQUEUED | {"crashes": 1}),
        (RUNNING, SUCCESS, FINISHED | RESULT | {"status": "succeeded"}),
        (RUNNING, Cancelled(), FINISHED | {"status": "cancelled"}),
        (RUNNING, CRASH, REQUEUED | {"crashes": 1}),
        (RUNNING, Preempted(), REQUEUED | {"small": False}),
        (RUNNING, Deferred(), REQUEUED),
        (RUNNING, Released(), REQUEUED),
        (RUNNING, TakenOver("b"), REQUEUED | {"replica": "b"}),
    ],
)
def test_an_event_changes_exactly_these_fields(job, event, changes):
    assert next_state(job, event, NOW) == (replace(job, **changes), 0)


@pytest.mark.parametrize(
    ("job", "event", "code", "words"),
    [
        (RUNNING, Failed(BAD_DATA), "invalid-data", "Bad data."),
        (RUNNING, TimedOut(), "timed-out", "over 60 s"),
        (RUNNING, StorageUnavailable(OUTAGE, waited=61), "unavailable", "No storage."),
        (replace(RUNNING, crashes=MAX_CRASHES - 1), CRASH, "worker-lost", "SIGKILL"),
        (replace(RUNNING, attempt=MAX_ATTEMPTS), TakenOver("b"), "worker-lost", "server died"),
    ],
)
def test_a_failure_records_its_reason(job, event, code, words):
    failed, delay = next_state(job, event, NOW)
    assert (failed, delay) == (replace(job, status="failed", error=failed.error, **FINISHED), 0)
    problem = orjson.loads(failed.error)
    assert problem["type"] == f"urn:kentron:{code}"
    assert words in problem["detail"]


@pytest.mark.parametrize(
    ("job", "allowed"),
    [
        (QUEUED, {Dispatched, Cancelled, TakenOver}),
        (DISPATCHED, set(map(type, EVENTS)) - {Dispatched}),
        (RUNNING, set(map(type, EVENTS)) - {Dispatched, Started}),
        (replace(RUNNING, small=False), set(map(type, EVENTS)) - {Dispatched, Started, Preempted}),
    ],
)
def test_other_events_are_rejected(job, allowed):
    accepted = set()
    for event in EVENTS:
        with suppress(InvalidTransitionError):
            next_state(job, event, NOW)
            accepted.add(type(event))
    assert accepted == allowed


@pytest.mark.parametrize("event", EVENTS, ids=repr)
@pytest.mark.parametrize("final_event", FINAL_EVENTS, ids=repr)
def test_final_states_are_final(final_event, event):
    finished = next_state(RUNNING, final_event, NOW).job
    with pytest.raises(InvalidTransitionError):
        next_state(finished, event, NOW)


def test_an_outage_backs_off_uses_no_attempt_and_ends_after_the_timeout():
    job, delays = QUEUED, []
    while job.status == "queued":
        assert job == QUEUED
        job = next_state(job, Dispatched(), NOW).job
        job, delay = next_state(job, StorageUnavailable(OUTAGE, waited=sum(delays)), NOW)
        delays.append(delay)
    assert (job.status, delays) == ("failed", [1, 1, 2, 4, 8, 15, 15, 15, 0])


@given(st.lists(st.sampled_from([Dispatched(), Started()] * 3 + EVENTS), min_size=10, max_size=60))
def test_any_run_of_events_keeps_the_row_consistent(events):
    job = QUEUED
    for now, event in enumerate(events, 2):
        before = replace(job)
        with suppress(InvalidTransitionError):
            after, delay = next_state(job, event, now)
            assert job == before, "the argument was modified"
            assert next_state(job, event, now) == (after, delay)
            assert delay == 0 or (after.status == "queued" and delay <= MAX_RETRY_SECONDS)
            job = after
        assert (job.finished_at is None) == (job.status in UNFINISHED)
        assert (job.error is not None) == (job.status == "failed")
        assert (job.result is not None) == (job.status == "succeeded")
        assert job.status != "queued" or job.started_at is None
        assert job.crashes <= job.attempt
        assert job.crashes < MAX_CRASHES
        assert (job.id, job.owner, job.task, job.created_at) == ("job", "", "kmeans", 1)


@given(st.data())
def test_attempts_are_bounded_whatever_dies(data):
    """After MAX_ATTEMPTS, only the remaining crashes and one preemption can add attempts."""
    job = QUEUED
    while job.status == "queued":
        job = next_state(job, Dispatched(), NOW).job
        assert job.attempt <= MAX_ATTEMPTS + MAX_CRASHES
        events = [TakenOver("b")] * 8 + [CRASH] + [Preempted()] * job.small
        job = next_state(job, data.draw(st.sampled_from(events)), NOW).job
    assert job.status == "failed"
