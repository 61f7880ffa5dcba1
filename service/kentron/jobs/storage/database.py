"""Transactions, off the event loop. Writes share one thread, and under load one commit."""

import asyncio
import fcntl
import queue
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from kentron.errors import KentronError, SetupError, StorageFullError, UnavailableError
from kentron.jobs.storage import dialects
from kentron.jobs.storage.reserve import Reserve
from kentron.settings import Settings

Value = TypeVar("Value")

_LONGEST_BATCH = 256


class _Write(NamedTuple):
    change: Callable[[sa.Connection], Any]
    frees_room: bool
    committed: "asyncio.Future[Any]"


class Database:
    def __init__(self, settings: Settings) -> None:
        self.is_shared = settings.database_url is not None
        self._reserve: Reserve | None = None
        with ExitStack() as opened:
            if settings.database_url:
                self.engine = dialects.postgresql_engine(settings.database_url.get_secret_value())
            else:
                _lock_folder(settings, opened)
                self.engine = dialects.sqlite_engine(settings.data_dir / "kentron.sqlite")
                self._reserve = Reserve(settings.data_dir / "reserve", self.engine)
                self._reserve.release()  # opening the database needs room too
            opened.callback(self.engine.dispose)
            self._migrate()
            self._opened = opened.pop_all()
        self._snapshots = dialects.with_snapshots(self.engine)
        # Not the loop's own threads, which a slow disk or storage can keep busy.
        self._readers = ThreadPoolExecutor(thread_name_prefix="reader")
        self._writes: queue.SimpleQueue[_Write | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write_batches, name="writer", daemon=True)
        self._writer.start()

    async def read(self, query: Callable[[sa.Connection], Value]) -> Value:
        def run() -> Value:
            with self._snapshots.begin() as connection:
                return query(connection)

        try:
            return await asyncio.get_running_loop().run_in_executor(self._readers, run)
        except sa.exc.DBAPIError as error:
            raise _unavailable(error) if dialects.fault_of(error) else error from error

    def write(
        self, change: Callable[[sa.Connection], Value], frees_room: bool = False
    ) -> "asyncio.Future[Value]":
        """Changes commit in the order of these calls, whether or not anyone still awaits them.

        A change may run twice. If it raises a KentronError, it does so before it writes.
        On a full disk only one that `frees_room`, or lets a job end, is made.
        """
        committed: asyncio.Future[Value] = asyncio.get_running_loop().create_future()
        self._writes.put(_Write(change, frees_room, committed))
        return committed

    def close(self) -> None:
        self._writes.put(None)
        self._writer.join()
        self._readers.shutdown(cancel_futures=True)
        self._opened.close()

    def _migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", "kentron.jobs.storage:migrations")
        try:
            with self.engine.begin() as config.attributes["connection"]:
                dialects.lock_for_migration(config.attributes["connection"])
                command.upgrade(config, "head")
        except sa.exc.DBAPIError as error:
            raise SetupError(f"The database cannot be opened: {error.orig}") from None
        except CommandError as error:
            raise SetupError(
                f"The database is a newer Kentron's, or another program's: {error}"
            ) from None

    def _write_batches(self) -> None:
        while True:
            batch = [self._writes.get()]
            while len(batch) < _LONGEST_BATCH and not self._writes.empty():
                batch.append(self._writes.get())
            if writes := list(filter(None, batch)):
                loop = writes[0].committed.get_loop()
                loop.call_soon_threadsafe(_announce, writes, self._commit(writes))
            if None in batch:
                return

    def _commit(self, writes: list[_Write], may_repeat: bool = True) -> list[Any]:
        """Each change's value or exception. One that breaks the batch fails alone."""
        reserve = self._reserve
        has_room = not reserve or all(write.frees_room for write in writes) or reserve.hold()
        try:
            with self.engine.begin() as connection:
                return [_outcome(connection, write, has_room) for write in writes]
        except Exception as error:  # noqa: BLE001 (it is handed to the caller)
            fault = dialects.fault_of(error)
            if fault == "unavailable":  # the commit may have been made, so none is repeated
                return [_unavailable(error) for _ in writes]
            if len(writes) > 1:
                return [self._commit([write])[0] for write in writes]
            if fault == "race":
                return self._commit(writes, False) if may_repeat else [_unavailable(error)]
            if fault == "full":
                made_room = writes[0].frees_room and reserve and reserve.release()
                return self._commit(writes) if made_room else [StorageFullError()]
            return [error]


def _lock_folder(settings: Settings, opened: ExitStack) -> None:
    lock = opened.enter_context((settings.data_dir / "server.lock").open("a"))
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise SetupError(
            f"Another Kentron server is using {settings.data_dir}. Give each its own --data-dir, "
            "or let them share a KENTRON_DATABASE_URL."
        ) from None


def _outcome(connection: sa.Connection, write: _Write, has_room: bool) -> Any:
    try:
        return write.change(connection) if has_room or write.frees_room else StorageFullError()
    except KentronError as refusal:
        return refusal


def _unavailable(cause: Exception) -> UnavailableError:
    error = UnavailableError("The database did not answer. Try again shortly.")
    error.__cause__ = cause
    return error


def _announce(writes: list[_Write], outcomes: list[Any]) -> None:
    for (_, _, committed), outcome in zip(writes, outcomes, strict=True):
        if committed.cancelled():
            continue
        if isinstance(outcome, Exception):
            committed.set_exception(outcome)
        else:
            committed.set_result(outcome)
