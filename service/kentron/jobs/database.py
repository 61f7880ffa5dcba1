"""Transactions, off the event loop. Writes share one connection, and under load one commit."""

import asyncio
import queue
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from kentron.errors import KentronError, StorageFullError
from kentron.jobs.reserve import Reserve

Value = TypeVar("Value")

_LONGEST_BATCH = 256
_DISK_FULL = ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE")


class _Write(NamedTuple):
    change: Callable[[sa.Connection], Any]
    frees_room: bool
    committed: "asyncio.Future[Any]"


class Database:
    def __init__(self, path: Path) -> None:
        self.engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)), hide_parameters=True
        )
        sa.event.listen(self.engine, "connect", _configure_sqlite)
        sa.event.listen(self.engine, "begin", _begin)
        self._reserve = Reserve(path.with_name("reserve"))
        self._reserve.release()  # opening the database needs room too
        self._migrate()
        self._writes: queue.SimpleQueue[_Write | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write_batches, name="writer", daemon=True)
        self._writer.start()

    async def read(self, query: Callable[[sa.Connection], Value]) -> Value:
        def run() -> Value:
            with self.engine.begin() as connection:
                return query(connection)

        return await asyncio.to_thread(run)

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
        self.engine.dispose()

    def _migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", "kentron.jobs:migrations")
        with self.engine.begin() as config.attributes["connection"]:
            command.upgrade(config, "head")

    def _write_batches(self) -> None:
        with self.engine.connect() as connection:
            while True:
                batch = [self._writes.get()]
                while len(batch) < _LONGEST_BATCH and not self._writes.empty():
                    batch.append(self._writes.get())
                if writes := list(filter(None, batch)):
                    loop = writes[0].committed.get_loop()
                    loop.call_soon_threadsafe(
                        _announce, writes, _commit(connection, writes, self._reserve)
                    )
                if None in batch:
                    return


def _commit(connection: sa.Connection, writes: list[_Write], reserve: Reserve) -> list[Any]:
    """Each change's value or exception. One that breaks the batch fails alone."""
    outcomes: list[Any] = []
    has_room = all(write.frees_room for write in writes) or reserve.hold()
    try:
        with connection.begin():
            for change, frees_room, _ in writes:
                try:
                    outcomes.append(
                        change(connection) if has_room or frees_room else StorageFullError()
                    )
                except KentronError as refusal:
                    outcomes.append(refusal)
    except Exception as error:  # noqa: BLE001 (it is handed to the caller)
        if len(writes) > 1:
            return [_commit(connection, [write], reserve)[0] for write in writes]
        if getattr(getattr(error, "orig", None), "sqlite_errorname", None) not in _DISK_FULL:
            return [error]
        if writes[0].frees_room and reserve.release():
            return _commit(connection, writes, reserve)
        return [StorageFullError()]
    return outcomes


def _announce(writes: list[_Write], outcomes: list[Any]) -> None:
    for (_, _, committed), outcome in zip(writes, outcomes, strict=True):
        if committed.cancelled():
            continue
        if isinstance(outcome, Exception):
            committed.set_exception(outcome)
        else:
            committed.set_result(outcome)


def _configure_sqlite(connection: Any, record: object) -> None:
    # Left to itself, the driver begins no transaction for reads or for migrations.
    connection.isolation_level = None
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "busy_timeout=30000"):
        connection.execute(f"PRAGMA {pragma}")


def _begin(connection: sa.Connection) -> None:
    connection.connection.cursor().execute("BEGIN")
