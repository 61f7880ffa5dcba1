"""The job state machine. It is pure: callers supply the time and store the new row.

    queued --Dispatched--> running --> succeeded, failed or cancelled
       ^------- retry --------'

A queued job can also be cancelled or taken over. A finished job accepts no event.
"""

from typing import Any, NamedTuple

import msgspec
import orjson
from msgspec.structs import replace

from kentron.errors import TimedOutError, WorkerLostError
from kentron.jobs.storage.schema import Job
from kentron.schemas.jobs import Status

MAX_CRASHES = 3  # worker deaths per job; one or two may have a cause other than the job
MAX_ATTEMPTS = 25  # generous, because most server restarts are not the fault of a running job
MIN_RETRY_SECONDS, MAX_RETRY_SECONDS = 1, 15  # the maximum bounds the idle time after an outage


class Dispatched(msgspec.Struct):
    """The job was handed to the engine, which begins an attempt."""


class Started(msgspec.Struct):
    """A worker began to compute. On Dask, that can be long after the dispatch."""


class Succeeded(msgspec.Struct):
    options: str  # the options that the worker resolved; all three fields are JSON objects
    result: str
    arrays: str


class Failed(msgspec.Struct):
    problem: dict[str, Any]  # an error that another attempt would only repeat


class StorageUnavailable(msgspec.Struct):
    problem: dict[str, Any]
    waited: float  # the sum of the job's earlier retry delays, in seconds


class TimedOut(msgspec.Struct):
    """The attempt ran for longer than the job's timeout."""


class Preempted(msgspec.Struct):
    """A small job ran for too long on the worker that is reserved for small jobs."""


class Deferred(msgspec.Struct):
    """The job needs memory that other jobs hold, and will wait for it."""


class Crashed(msgspec.Struct):
    cause: str  # how the worker died, such as "killed by SIGKILL"


class Cancelled(msgspec.Struct):
    """The job's owner cancelled or deleted it."""


class Released(msgspec.Struct):
    """The job's server is shutting down in good order."""


class TakenOver(msgspec.Struct):
    replica: str  # the new holder: another replica, or the same server after a restart


type AttemptEnd = (
    Succeeded | Failed | StorageUnavailable | TimedOut | Preempted | Deferred | Crashed
)
type Event = Dispatched | Started | AttemptEnd | Cancelled | Released | TakenOver


class Transition(NamedTuple):
    job: Job
    retry_delay: float = 0  # seconds to wait before the next attempt


class InvalidTransitionError(Exception):
    """An event was applied to a job whose state does not allow it, which is a bug."""


def next_state(job: Job, event: Event, now: float) -> Transition:
    """Returns what `job` becomes when `event` happens at the Unix time `now`."""
    match job.status, event:
        case "queued", Dispatched():
            return Transition(replace(job, status="running", attempt=job.attempt + 1))
        case "running", Started() if job.started_at is None:
            return Transition(replace(job, started_at=now))
        case "running", Succeeded(resolved, result, arrays):
            options = orjson.dumps(orjson.loads(job.options) | orjson.loads(resolved)).decode()
            return _finish(job, "succeeded", now, options=options, result=result, arrays=arrays)
        case "running", Failed(problem):
            return _fail(job, problem, now)
        case "running", StorageUnavailable(problem, waited) if waited > job.timeout:
            return _fail(job, problem, now)
        case "running", StorageUnavailable(_, waited):
            # Waiting as long again doubles the delay. An outage does not count as an attempt.
            delay = min(max(MIN_RETRY_SECONDS, waited), MAX_RETRY_SECONDS)
            return Transition(_requeued(job, attempt=job.attempt - 1), delay)
        case "running", TimedOut():
            detail = f"The job ran for over {job.timeout:g} s. Raise `timeout`, or ask for less."
            return _fail(job, TimedOutError(detail).problem(), now)
        case "running", Preempted() if job.small:
            return Transition(_requeued(job, small=False))
        case "running", Deferred():
            return Transition(_requeued(job))
        case "running", Crashed(cause) if is_last_attempt(job):
            detail = (
                f"The job's worker died {MAX_CRASHES} times, the last time {cause}. "
                "That usually means that memory ran out: send less data, or give the workers more."
            )
            return _fail(job, WorkerLostError(detail).problem(), now)
        case "running", Crashed():
            return Transition(_requeued(job, crashes=job.crashes + 1))
        case "running", Released():
            return Transition(_requeued(job))
        case "running", TakenOver() if job.attempt >= MAX_ATTEMPTS:
            # A job whose memory use kills the whole container would otherwise do so forever.
            detail = (
                f"The job was started {MAX_ATTEMPTS} times, and the server died while running it. "
                "It may need more memory."
            )
            return _fail(job, WorkerLostError(detail).problem(), now)
        case "queued" | "running", TakenOver(replica):
            return Transition(_requeued(job, replica=replica))
        case "queued" | "running", Cancelled():
            return _finish(job, "cancelled", now)
    raise InvalidTransitionError(f"{type(event).__name__} cannot happen to this {job.status} job.")


def is_last_attempt(job: Job) -> bool:
    """Whether the job fails if its worker dies once more."""
    return job.crashes + 1 >= MAX_CRASHES


def _requeued(job: Job, **changes: Any) -> Job:
    return replace(job, status="queued", started_at=None, **changes)


def _finish(job: Job, status: Status, now: float, **fields: Any) -> Transition:
    expires_at = job.keep_for and now + job.keep_for
    return Transition(replace(job, status=status, finished_at=now, expires_at=expires_at, **fields))


def _fail(job: Job, problem: dict[str, Any], now: float) -> Transition:
    return _finish(job, "failed", now, error=msgspec.json.encode(problem).decode())
