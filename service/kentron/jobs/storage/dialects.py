"""Hides the differences between SQLite and PostgreSQL."""

from pathlib import Path
from typing import Any, Literal

import sqlalchemy as sa

_SETUP_LOCK = int.from_bytes(b"kentron")
_DISK_FULL = ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE", "53100")  # 53100 is PostgreSQL's disk_full
_LOST_RACE = ("23505", "40P01")  # a unique violation, a deadlock
_TRANSIENT = ("25006", "25P03")  # a standby after a failover, a transaction left idle
# Few threads use an engine, so its pool needs no limit and nobody waits for a connection.
_ENGINE_OPTIONS: dict[str, Any] = {
    "hide_parameters": True,
    "max_overflow": -1,
    "pool_use_lifo": True,
}


def sqlite_engine(path: Path) -> sa.Engine:
    def create(connection: Any, record: object) -> None:
        # Lets the file shrink. The pragma writes and must precede WAL, so it runs only once.
        connection.execute("PRAGMA auto_vacuum=FULL")

    def configure(connection: Any, record: object) -> None:
        # The driver would begin no transaction for reads or migrations, so `begin` does it.
        connection.isolation_level = None
        # On macOS only `fullfsync` empties the drive's cache. Other systems ignore it.
        for pragma in (
            "journal_mode=WAL",
            "synchronous=FULL",
            "fullfsync=ON",
            "busy_timeout=30000",
        ):
            connection.execute(f"PRAGMA {pragma}")

    def begin(connection: sa.Connection) -> None:
        connection.connection.cursor().execute("BEGIN")

    path.touch(0o600)  # it holds users' data, and SQLite gives its log the same mode
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(path)), **_ENGINE_OPTIONS)
    sa.event.listen(engine, "first_connect", create)
    sa.event.listen(engine, "connect", configure)
    sa.event.listen(engine, "begin", begin)
    return engine


def postgresql_engine(address: str) -> sa.Engine:
    from kentron.jobs.storage import postgresql  # psycopg is an optional dependency

    return postgresql.create_engine(address, **_ENGINE_OPTIONS)


def with_snapshots(engine: sa.Engine) -> sa.Engine:
    """Returns an engine for reads, whose transactions each see one snapshot, as SQLite's do."""
    if engine.name == "sqlite":
        return engine
    return engine.execution_options(isolation_level="REPEATABLE READ")


def lock_for_setup(connection: sa.Connection) -> None:
    """Lock out other replicas until the transaction ends. SQLite has only one server."""
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SETUP_LOCK)))


def classify_error(error: Exception) -> Literal["full", "race", "unavailable"] | None:
    cause = getattr(error, "orig", None)
    code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None)
    if code in _DISK_FULL:
        return "full"
    if code in _LOST_RACE:
        return "race"
    if code in _TRANSIENT or isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError):
        return "unavailable"
    return None
