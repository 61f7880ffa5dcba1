"""Errors that a caller is told about. Each becomes an RFC 9457 problem."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

import msgspec


class KentronError(Exception):
    """The message is the problem's `detail`: it names the cause and what to change."""

    status, code, title = 500, "internal-error", "Internal error"

    def problem(self) -> dict[str, Any]:
        return {
            "type": f"urn:kentron:{self.code}",
            "title": self.title,
            "status": self.status,
            "detail": str(self),
        }


class MalformedRequestError(KentronError):
    status, code, title = 400, "malformed-request", "Malformed request"


class NotFoundError(KentronError):
    status, code, title = 404, "not-found", "Not found"


class RequestTimeoutError(KentronError):
    status, code, title = 408, "request-timeout", "The request stalled"


class JobStateError(KentronError):
    status, code, title = 409, "wrong-job-state", "The job's state does not allow this"


class ConflictError(KentronError):
    status, code, title = 409, "conflict", "The model's versions do not allow this"


class TooLargeError(KentronError):
    status, code, title = 413, "too-large", "Too large"


class UnsupportedFormatError(KentronError):
    status, code, title = 415, "unsupported-format", "Unsupported format"


class OptionError(KentronError):
    status, code, title = 422, "invalid-option", "Invalid option"


class DataError(KentronError):
    status, code, title = 422, "invalid-data", "Invalid data"


class TimedOutError(KentronError):
    status, code, title = 422, "timed-out", "The job ran out of time"


class WorkerLostError(KentronError):
    status, code, title = 500, "worker-lost", "The worker died"


class NotReadyError(KentronError):
    status, code, title = 503, "not-ready", "Not ready"


class StoppingError(NotReadyError):
    def __init__(self) -> None:
        super().__init__("The server is stopping. Send the request again.")


class UnavailableError(KentronError):
    """A write that raises this may have been made all the same."""

    status, code, title = 503, "unavailable", "The database or the storage is out of reach"


class StorageFullError(KentronError):
    status, code, title = 507, "storage-full", "Storage is full"

    def __init__(self) -> None:
        super().__init__("The server's disk is full. Delete jobs or datasets, and try again.")


class QuotaExceededError(KentronError):
    status, code, title = 507, "quota-exceeded", "The tenant's storage is full"


class UnauthorizedError(KentronError):
    status, code, title = 401, "unauthorized", "An API key is needed"


class ForbiddenError(KentronError):
    status, code, title = 403, "forbidden", "The key does not allow this"


class ForeignRequestError(KentronError):
    status, code, title = 403, "foreign-request", "Foreign host or origin"


class QueueFullError(KentronError):
    status, code, title = 429, "queue-full", "The queue is full"


class UnreachableError(KentronError):
    status, code, title = 503, "unreachable", "The server did not answer"


class RelayedError(KentronError):
    """A problem that arose in another process."""

    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem["detail"])
        self._problem = problem
        self.status, self.title = problem["status"], problem["title"]
        self.code = problem["type"].rpartition(":")[2]

    def __reduce__(self) -> tuple[Any, ...]:
        return RelayedError, (self._problem,)

    def problem(self) -> dict[str, Any]:
        return self._problem


class SetupError(Exception):
    """Kentron cannot start as it is configured. The message is for its operator."""


class IndivisibleError(Exception):
    """A job cannot run in partitions. The message is a clause that follows "because"."""


class TooFewRowsError(DataError):
    """There are fewer distinct rows than k. A search over k stops at this error."""


def too_few_distinct(k: int, distinct: int) -> TooFewRowsError:
    return TooFewRowsError(
        f"k is {k:,}, but the data has only {counted(distinct, 'distinct row')} (rows of weight 0 "
        "do not count). Ask for at most that many clusters."
    )


@contextmanager
def json_errors(subject: str, kind: type[KentronError]) -> Iterator[None]:
    """Turn the JSON decoder's exceptions into errors for the caller."""
    try:
        yield
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        advice = " JSON has no infinity, and NaN is allowed only in the data."
        advice = advice if "invalid character" in str(error) else ""
        raise kind(f"{subject} is not valid JSON: {error}.{advice}") from None
    except RecursionError:
        raise TooLargeError("The JSON is nested too deeply.") from None


def nearest_hint(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests the known name most like `name`, or lists the first few."""
    by_folded = {option.casefold(): option for option in known}
    if close := get_close_matches(name[:100].casefold(), by_folded, n=1):
        return f"Did you mean {quoted(by_folded[close[0]])}?"
    return f"Choose from: {listed(by_folded.values(), limit=30)}."


def quoted(value: object) -> str:
    """Quote a user's value for a message, shortened to fit a line."""
    text = str(value)
    return f"'{text}'" if len(text) <= 60 else f"'{text[:57]}...'"


def listed(values: Iterable[object], limit: int = 8) -> str:
    items = list(values)
    rest = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(map(quoted, items[:limit])) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def number_text(value: object) -> str:
    """A result's value, with as many digits as a reader wants."""
    if not isinstance(value, float):
        return "none" if value is None else str(value)
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def printable(text: str) -> str:
    """Replace the control characters that a terminal would obey, or that XML forbids."""
    return "".join(character if character.isprintable() else " " for character in text)
