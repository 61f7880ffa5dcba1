"""What jobs, datasets and models' versions have in common: they hold parts, which may be shared."""

from collections.abc import Iterable

import sqlalchemy as sa
from msgspec.structs import asdict

from kentron.errors import OptionError
from kentron.jobs.storage.blobs import Part, Parts
from kentron.jobs.storage.schema import parts

_INSERT_PARTS = parts.insert()
_PREFIX = sa.bindparam("prefix", type_=sa.String)
_PARTS_OF = sa.select(parts.c.name, parts.c.size, parts.c.content, parts.c.blob).where(
    parts.c.holder == sa.bindparam("holder"),
    sa.func.substr(parts.c.name, 1, sa.func.length(_PREFIX)) == _PREFIX,
)


def parts_of(connection: sa.Connection, holder: str, prefix: str = "") -> Parts:
    rows = connection.execute(_PARTS_OF, {"holder": holder, "prefix": without_nul(prefix)})
    return {name: Part(size, content, blob) for name, size, content, blob in rows}


def insert_parts(connection: sa.Connection, holder: str, named: Parts) -> None:
    if rows := [{"holder": holder, "name": name} | asdict(part) for name, part in named.items()]:
        connection.execute(_INSERT_PARTS, rows)


def delete(connection: sa.Connection, table: sa.Table, holders: Iterable[str]) -> set[str]:
    """Returns the keys of the blobs that no row refers to any more."""
    connection.execute(table.delete().where(table.c.id.in_(holders)))
    owned, others = parts.c.holder.in_(holders), parts.alias()
    is_shared = sa.exists().where(others.c.blob == parts.c.blob, others.c.holder.not_in(holders))
    freed = connection.scalars(sa.select(parts.c.blob).where(owned, ~is_shared)).all()
    connection.execute(parts.delete().where(owned))
    return set(filter(None, freed))


def unreferenced(connection: sa.Connection, blobs: set[str]) -> set[str]:
    return blobs - set(connection.scalars(sa.select(parts.c.blob).where(parts.c.blob.is_not(None))))


def check_fingerprint(earlier: str | None, repeated: str | None) -> None:
    if earlier != repeated:
        raise OptionError("This Idempotency-Key was used with another request. Send a new key.")


def without_nul(text: str) -> str:
    """Replace NUL, which a URL may contain and PostgreSQL rejects even in a comparison."""
    return text.replace("\0", "?")
