"""Hides the differences between SQLite and PostgreSQL."""

from pathlib import Path
from typing import Any, Literal

import sqlalchemy as sa

_MIGRATION_LOCK = int.from_bytes(b"kentron")
_DISK_FULL = ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE", "53100")  # 53100 is PostgreSQL's disk_full
_LOST_RACE = ("23505", "40P01")  # a unique violation, a deadlock
_TRANSIENT = ("25006", "25P03")  # a standby after a failover, a transaction left idle
# These limits (in s, ms and s) make a dead server raise an error well before TCP would time out.
_TIMEOUTS = {"connect_timeout": "5", "tcp_user_timeout": "15000", "keepalives_idle": "10"}


def sqlite_engine(path: Path) -> sa.Engine:
    def create(connection: Any, record: object) -> None:
        # Lets the file shrink. The pragma writes and must precede WAL, so it runs only once.
        connection.execute("PRAGMA auto_vacuum=FULL")

    def configure(connection: Any, record: object) -> None:
        # The driver would begin no transaction for reads or migrations, so `begin` does it.
        connection.isolation_level = None
        for pragma in ("journal_mode=WAL", "synchronous=FULL", "busy_timeout=30000"):
            connection.execute(f"PRAGMA {pragma}")

    def begin(connection: sa.Connection) -> None:
        connection.connection.cursor().execute("BEGIN")

    path.touch(0o600)  # it holds users' data, and SQLite gives its log the same mode
    engine = _engine(sa.URL.create("sqlite", database=str(path)))
    sa.event.listen(engine, "first_connect", create)
    sa.event.listen(engine, "connect", configure)
    sa.event.listen(engine, "begin", begin)
    return engine


def postgresql_engine(address: str) -> sa.Engine:
    def configure(connection: Any, record: object) -> None:
        # Without this limit, a frozen replica would keep its rows locked forever.
        connection.execute("SET idle_in_transaction_session_timeout = '30s'")
        connection.commit()

    url = sa.make_url(address)
    url = url.set(drivername="postgresql+psycopg", query={**_TIMEOUTS, **url.query})
    engine = _engine(url, pool_pre_ping=True, isolation_level="READ COMMITTED")
    sa.event.listen(engine, "connect", configure)
    return engine


def _engine(url: sa.URL, **options: Any) -> sa.Engine:
    # Few threads use the engine, so the pool needs no limit and nobody waits for a connection.
    return sa.create_engine(
        url, hide_parameters=True, max_overflow=-1, pool_use_lifo=True, **options
    )


def with_snapshots(engine: sa.Engine) -> sa.Engine:
    """Returns an engine for reads, whose transactions each see one snapshot, as SQLite's do."""
    if engine.name == "sqlite":
        return engine
    return engine.execution_options(isolation_level="REPEATABLE READ")


def lock_for_migration(connection: sa.Connection) -> None:
    """Lock out other replicas until the transaction ends. SQLite has only one server."""
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))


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
