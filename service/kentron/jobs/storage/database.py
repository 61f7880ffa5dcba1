"""Runs transactions off the event loop. One thread makes all writes, and commits them in groups."""

import asyncio
import fcntl
import queue
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, NamedTuple

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from kentron.errors import KentronError, SetupError, StorageFullError, UnavailableError
from kentron.jobs.storage import dialects
from kentron.jobs.storage.reserve import Reserve
from kentron.settings import Settings

_MAX_BATCH = 256  # writes per commit; bounds how long the first write of a batch waits
_MIGRATION_TRIES = 5  # a deadlock with a running replica is possible, and rarely repeats


class _Write(NamedTuple):
    change: Callable[[sa.Connection], Any]
    essential: bool
    committed: asyncio.Future[Any]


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
                self._reserve.release()  # opening the database needs space too
            opened.callback(self.engine.dispose)
            self._migrate()
            self._opened = opened.pop_all()
        self._snapshots = dialects.with_snapshots(self.engine)
        # Reads get their own threads, because slow blob storage can occupy all of the loop's.
        self._readers = ThreadPoolExecutor(thread_name_prefix="reader")
        self._writes: queue.SimpleQueue[_Write | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write_batches, name="writer", daemon=True)
        self._writer.start()

    async def read[*Args, Value](
        self, query: Callable[[sa.Connection, *Args], Value], *args: *Args
    ) -> Value:
        def run() -> Value:
            with self._snapshots.begin() as connection:
                return query(connection, *args)

        try:
            return await asyncio.get_running_loop().run_in_executor(self._readers, run)
        except sa.exc.DBAPIError as error:
            raise _unavailable(error) if dialects.classify_error(error) else error from error

    def write[*Args, Value](
        self, change: Callable[[sa.Connection, *Args], Value], *args: *Args, essential: bool = False
    ) -> asyncio.Future[Value]:
        """Queue `change(connection, *args)`. Changes commit in order, even if nobody awaits them.

        A change may run twice, and may raise a KentronError only before it writes. On a full disk,
        only `essential` changes are made: those that free space or let jobs finish.
        """
        committed: asyncio.Future[Value] = asyncio.get_running_loop().create_future()
        self._writes.put(_Write(lambda connection: change(connection, *args), essential, committed))
        return committed

    def close(self) -> None:
        self._writes.put(None)
        self._writer.join()
        self._readers.shutdown(cancel_futures=True)
        self._opened.close()

    def _migrate(self, tries: int = _MIGRATION_TRIES) -> None:
        config = Config()
        config.set_main_option("script_location", "kentron.jobs.storage:migrations")
        try:
            with self.engine.begin() as config.attributes["connection"]:
                dialects.lock_for_setup(config.attributes["connection"])
                command.upgrade(config, "head")
        except sa.exc.DBAPIError as error:
            if tries == 1 or dialects.classify_error(error) != "race":
                raise SetupError(f"The database cannot be opened: {error.orig}") from None
            self._migrate(tries - 1)
        except CommandError as error:
            problem = "The database belongs to a newer Kentron or to another program"
            raise SetupError(f"{problem}: {error}") from None

    def _write_batches(self) -> None:
        while True:
            batch = [self._writes.get()]
            while len(batch) < _MAX_BATCH and not self._writes.empty():
                batch.append(self._writes.get())
            if writes := list(filter(None, batch)):
                loop = writes[0].committed.get_loop()
                loop.call_soon_threadsafe(_resolve_futures, writes, self._commit(writes))
            if None in batch:
                return

    def _commit(self, writes: list[_Write], may_retry: bool = True) -> list[Any]:
        """Returns each change's value or exception. A failed batch is retried write by write."""
        reserve = self._reserve
        has_space = not reserve or all(write.essential for write in writes) or reserve.acquire()
        try:
            with self.engine.begin() as connection:
                return [_apply(connection, write, has_space) for write in writes]
        except Exception as error:  # noqa: BLE001 (it is handed to the caller)
            kind = dialects.classify_error(error)
            if kind == "unavailable":  # the commit may have succeeded, so do not repeat it
                return [_unavailable(error) for _ in writes]
            if len(writes) > 1:
                return [self._commit([write])[0] for write in writes]
            if kind == "race":
                return self._commit(writes, False) if may_retry else [_unavailable(error)]
            if kind == "full":
                made_space = writes[0].essential and reserve and reserve.release()
                return self._commit(writes) if made_space else [StorageFullError()]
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


def _apply(connection: sa.Connection, write: _Write, has_space: bool) -> Any:
    try:
        return write.change(connection) if has_space or write.essential else StorageFullError()
    except KentronError as error:
        return error


def _unavailable(cause: Exception) -> UnavailableError:
    error = UnavailableError("The database did not answer. Try again shortly.")
    error.__cause__ = cause
    return error


def _resolve_futures(writes: list[_Write], outcomes: list[Any]) -> None:
    for (_, _, committed), outcome in zip(writes, outcomes, strict=True):
        if committed.cancelled():
            continue
        if isinstance(outcome, Exception):
            committed.set_exception(outcome)
        else:
            committed.set_result(outcome)
