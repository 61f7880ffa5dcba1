"""What follows from an attempt at delivery. It reads no clock: callers supply the time."""

import random
from datetime import UTC, datetime
from typing import NamedTuple

from kentron.jobs.storage.schema import Message
from kentron.schemas.jobs import Delivery

ATTEMPT_SECONDS: float = 15  # Standard Webhooks recommends 15 to 30
_FIRST_DELAY_SECONDS = 1  # most failures are a receiver's restart
_MAX_DELAY_SECONDS = 3600  # bounds the wait after a long outage
_GIVE_UP_SECONDS = 3 * 24 * 3600  # outlasts a weekend
_JITTER = 0.25  # spreads out the retries of messages that failed together


class Failure(NamedTuple):
    reason: str  # it is shown and logged, so it quotes neither the URL nor the answer
    retry_after: float = 0  # the seconds that the receiver asked for
    is_final: bool = False


def delivery_after(message: Message, failure: Failure | None, now: float) -> Delivery:
    attempts = message.attempts
    if not failure:
        at = datetime.fromtimestamp(now, UTC)
        return Delivery(status="delivered", attempts=attempts, delivered_at=at)
    if failure.is_final or now - message.finished_at > _GIVE_UP_SECONDS:
        return Delivery(status="failed", attempts=attempts, error=failure.reason)
    backoff = _FIRST_DELAY_SECONDS * 2 ** (attempts - 1)
    delay = min(max(backoff, failure.retry_after), _MAX_DELAY_SECONDS)
    at = datetime.fromtimestamp(now + delay * random.uniform(1, 1 + _JITTER), UTC)
    return Delivery(status="pending", attempts=attempts, error=failure.reason, next_attempt_at=at)
