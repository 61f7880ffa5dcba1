"""What differs between SQLite and PostgreSQL."""

from pathlib import Path
from typing import Any, Literal

import sqlalchemy as sa

_MIGRATION_LOCK = int.from_bytes(b"kentron")
_DISK_FULL = ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE", "53100")
_LOST_A_RACE = ("23505", "40P01")  # a unique violation, a deadlock
_TRANSIENT = ("25006", "25P03")  # a standby after a failover, a transaction left idle
_GIVING_UP = {"connect_timeout": "5", "tcp_user_timeout": "15000", "keepalives_idle": "10"}


def sqlite_engine(path: Path) -> sa.Engine:
    def create(connection: Any, record: object) -> None:
        # Or the file would never shrink. It must precede WAL, and it writes, so readers omit it.
        connection.execute("PRAGMA auto_vacuum=FULL")

    def configure(connection: Any, record: object) -> None:
        # Left to itself, the driver begins no transaction for reads or for migrations.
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
        # Or a frozen replica would keep its rows locked for ever.
        connection.execute("SET idle_in_transaction_session_timeout = '30s'")
        connection.commit()

    url = sa.make_url(address)
    url = url.set(drivername="postgresql+psycopg", query={**_GIVING_UP, **url.query})
    engine = _engine(url, pool_pre_ping=True, isolation_level="READ COMMITTED")
    sa.event.listen(engine, "connect", configure)
    return engine


def _engine(url: sa.URL, **options: Any) -> sa.Engine:
    # The threads that use it are few, so none need wait for a connection.
    return sa.create_engine(
        url, hide_parameters=True, max_overflow=-1, pool_use_lifo=True, **options
    )


def with_snapshots(engine: sa.Engine) -> sa.Engine:
    """For reading: all the statements of a transaction see one moment, as they do in SQLite."""
    if engine.name == "sqlite":
        return engine
    return engine.execution_options(isolation_level="REPEATABLE READ")


def lock_for_migration(connection: sa.Connection) -> None:
    """Until the transaction ends. SQLite has one server, which holds its folder's lock."""
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))


def fault_of(error: Exception) -> Literal["full", "race", "unavailable"] | None:
    cause = getattr(error, "orig", None)
    code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None)
    if code in _DISK_FULL:
        return "full"
    if code in _LOST_A_RACE:
        return "race"
    if code in _TRANSIENT or isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError):
        return "unavailable"
    return None
