"""Connects to PostgreSQL, directly or through a pooler, on one host or the first of several."""

import re
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict

from kentron.errors import SetupError

# These limits (in s, ms and s) make a dead server raise an error well before TCP would time out.
_TIMEOUTS = {"connect_timeout": "5", "tcp_user_timeout": "15000", "keepalives_idle": "10"}
# Without this limit, a frozen replica would keep its rows locked forever.
_IDLE_LIMIT = "idle_in_transaction_session_timeout = '30s'"
_HOST_LIST = re.compile(r"(?P<head>[^/]*//(?:[^@]*@)?+)(?P<hosts>[^/?]*,[^/?]*)(?P<tail>.*)")


def create_engine(address: str, **options: Any) -> sa.Engine:
    try:
        engine = sa.create_engine(
            _parse(address),
            client_encoding="utf8",
            isolation_level="READ COMMITTED",
            pool_pre_ping=True,
            **options,
        )
    except ValueError, sa.exc.ArgumentError, psycopg.ProgrammingError:
        raise SetupError(  # the parsers' own messages may quote the password
            "KENTRON_DATABASE_URL should be like postgresql://user:password@host:5432/database. "
            "Separate several hosts with commas, and write an @ in the password as %40."
        ) from None
    sa.event.listen(engine, "connect", _configure_session)
    sa.event.listen(engine, "begin", _configure_transaction)
    return engine


def _parse(address: str) -> sa.URL:
    defaults = dict(_TIMEOUTS)
    if listed := _HOST_LIST.fullmatch(address):
        # SQLAlchemy takes a list of hosts only in the query, so libpq splits that part.
        hosts = conninfo_to_dict(f"postgresql://{listed['hosts']}")
        defaults |= {name: str(value) for name, value in hosts.items()}
        defaults["target_session_attrs"] = "read-write"  # passes over standbys
        address = listed["head"] + listed["tail"]
    url = sa.make_url(address)
    if "@" in (url.host or "") or "user" in defaults:
        raise ValueError("Part of the password was taken for the host.")
    return url.set(drivername="postgresql+psycopg", query={**defaults, **url.query})


def _configure_session(connection: psycopg.Connection[Any], record: Any) -> None:
    """Keep state in the session only if it is this connection's own.

    A pooler may give each transaction another session, which lacks this connection's settings and
    prepared statements. It shows itself by greeting its clients with a made-up process id.
    """
    query = "SELECT pg_backend_pid(), current_setting('server_encoding')"
    ((process, encoding),) = connection.execute(query).fetchall()
    if encoding != "UTF8":
        connection.close()
        raise SetupError(
            f"The database's encoding is {encoding}, and Kentron needs UTF8. Make one with "
            "`createdb --encoding=UTF8 --template=template0`, and copy any jobs with pg_dump."
        )
    record.info["is_pooled"] = process != connection.info.backend_pid
    if record.info["is_pooled"]:
        connection.prepare_threshold = None
    else:
        connection.execute(f"SET {_IDLE_LIMIT}")
    connection.commit()


def _configure_transaction(connection: sa.Connection) -> None:
    if connection.info["is_pooled"]:
        connection.exec_driver_sql(f"SET LOCAL {_IDLE_LIMIT}")
