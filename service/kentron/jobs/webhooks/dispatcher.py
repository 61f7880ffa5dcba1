"""Empties the outbox. Every replica does so, and a claim gives each attempt to one of them."""

import asyncio
import logging
import time
from collections import Counter
from contextlib import suppress

import sqlalchemy as sa

from kentron.errors import KentronError, OptionError
from kentron.jobs.storage import outbox
from kentron.jobs.storage.database import Database
from kentron.jobs.storage.schema import Message
from kentron.jobs.webhooks import retries
from kentron.jobs.webhooks.retries import Failure
from kentron.settings import Settings

_POLL_SECONDS = 0.5  # bounds how late a retry is, or a message that another replica added
_MAX_ATTEMPTS_AT_ONCE = 256  # a quarter of the usual limit on open files
_MAX_PER_RECEIVER = 16  # so that a slow receiver leaves room for the others
_CLAIM_FACTOR = 2  # a claim lasts this many times as long as an attempt may
_CLOSING_SECONDS = 1  # enough for a healthy receiver, within Docker's 10 s to stop

log = logging.getLogger(__name__)


class Dispatcher:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._database, self._woken = database, asyncio.Event()
        self._attempts: dict[asyncio.Task[None], str] = {}  # the receiver of each
        self._polling: asyncio.Task[None] | None = None
        self._sender = None
        if settings.webhook_hosts:
            from kentron.jobs.webhooks.sender import Sender  # httpx would slow every start

            self._sender = Sender(settings)

    def check(self, url: str) -> None:
        """Raise unless the URL is allowed. No name is resolved, and no connection made."""
        if not self._sender:
            raise OptionError(
                "Webhooks are off on this server. Leave `webhook` out, or ask its operator to set "
                "KENTRON_WEBHOOK_HOSTS."
            )
        self._sender.allowed_url(url)

    def start(self) -> None:
        if self._sender:
            self._polling = asyncio.create_task(self._poll_forever())

    def wake(self) -> None:
        """Look for messages now. This only saves time: polling finds them all."""
        self._woken.set()

    async def close(self) -> None:
        if self._polling:
            self._polling.cancel()
        if self._attempts:
            _, unfinished = await asyncio.wait(self._attempts, timeout=_CLOSING_SECONDS)
            for attempt in unfinished:
                attempt.cancel()
            await asyncio.gather(*unfinished, return_exceptions=True)

    async def _poll_forever(self) -> None:
        is_failing = False
        while True:
            self._woken.clear()
            try:
                await self._begin_due()
                is_failing = False
            except KentronError, sa.exc.SQLAlchemyError:
                if not is_failing:
                    log.exception("The webhooks' outbox cannot be read")
                is_failing = True
            with suppress(TimeoutError):
                await asyncio.wait_for(self._woken.wait(), _POLL_SECONDS)

    async def _begin_due(self) -> None:
        """Begin as many attempts as there is room for."""
        load = Counter(self._attempts.values())
        while room := _MAX_ATTEMPTS_AT_ONCE - load.total():
            full = [receiver for receiver, count in load.items() if count >= _MAX_PER_RECEIVER]
            due, chosen = await self._database.read(outbox.due, full, room), []
            for id_, receiver in due.items():
                if load[receiver] < _MAX_PER_RECEIVER:
                    load[receiver] += 1
                    chosen.append(id_)
            if chosen:
                await self._begin(chosen)
            if len(due) < room:  # otherwise, one receiver's backlog may hide others' messages
                return

    async def _begin(self, ids: list[str]) -> None:
        seconds = _CLAIM_FACTOR * retries.ATTEMPT_SECONDS
        for message in await self._database.write(outbox.claim, ids, seconds, essential=True):
            attempt = asyncio.create_task(self._attempt(message))
            self._attempts[attempt] = message.receiver
            attempt.add_done_callback(self._on_attempt_done)

    async def _attempt(self, message: Message) -> None:
        assert self._sender
        # An attempt that is cut short is recorded too, so that nobody waits for its claim to end.
        failure: Failure | None = Failure("Kentron stopped before the receiver had answered.")
        try:
            failure = await self._sender.send(message)
        except Exception:
            log.exception("A webhook could not be sent", extra={"job": message.id})
            failure = Failure("Kentron could not send the request. Its log has the cause.")
        finally:
            delivery = retries.delivery_after(message, failure, time.time())
            fields = {"job": message.id, "attempt": message.attempts, "status": delivery.status}
            if failure:
                log.warning("Webhook not delivered", extra=fields | {"reason": failure.reason})
            else:
                log.info("Webhook delivered", extra=fields)
            await self._database.write(outbox.record, message, delivery, essential=True)

    def _on_attempt_done(self, attempt: asyncio.Task[None]) -> None:
        del self._attempts[attempt]
        if not attempt.cancelled() and (error := attempt.exception()):
            log.error("A webhook's outcome was not stored, so it will be resent", exc_info=error)
        self.wake()
