"""Ties each named tenant to the `owner` in its rows, and gives it what its keys stored unnamed.

A new tenant takes over the owner of its first key that has data. No row changes, so replicas that
still hold that key as unnamed agree with those that do not. The rows of further keys are moved.
"""

import asyncio
import logging
from collections.abc import Collection, Mapping, Sequence

import sqlalchemy as sa

from kentron.errors import KentronError, SetupError
from kentron.jobs.storage import dialects
from kentron.jobs.storage.database import Database
from kentron.jobs.storage.schema import EXPIRING, models, tenants

KEYLESS = "keyless"  # the tenant that owns what a server stored while it had no keys

_OWNED = (*EXPIRING, models)
_KEPT_NAME_CHARS = 55  # with a suffix of nine, a name is still valid
_BATCH_ROWS = 1000  # per transaction, so that other writes wait for milliseconds
_ADOPT_SECONDS = 5  # bounds how long a row that a replica wrote under an old owner stays hidden

log = logging.getLogger(__name__)


class Tenants:
    def __init__(self, database: Database) -> None:
        self.count = 1  # of the owners that can send requests
        self._database = database
        self._heirs: dict[str, str] = {}  # by a named key's hash, the owner that gets its rows

    def register(
        self, named: Mapping[str, Sequence[str]], unnamed: Collection[str]
    ) -> dict[str, str]:
        """Takes key hashes, by tenant and without one. Returns the owner that each acts for."""
        stored: dict[str, str] = {}
        if named:
            try:
                with self._database.engine.begin() as connection:
                    stored = _store_tenants(connection, named)
            except sa.exc.DBAPIError as error:
                raise SetupError(f"The tenants cannot be stored: {error.orig}") from None
        owners = {key: stored[name] for name, keys in named.items() for key in keys}
        # A key that is moved to another tenant takes nothing along.
        taken = set(stored.values())
        self._heirs = {key: owner for key, owner in owners.items() if key not in taken}
        owners |= {key: key for key in unnamed}
        self.count = len(set(owners.values())) or 1  # a server without keys has one
        return owners

    async def adopt(self) -> None:
        """Move the rows that named keys stored as unnamed ones to their tenants."""
        for table in _OWNED if self._heirs else ():
            while key := await self._database.read(_any_owner_in, table, list(self._heirs)):
                moved = await self._database.write(
                    _move, table, key, self._heirs[key], essential=True
                )
                log.info("Gave a tenant an unnamed key's %s", table.name, extra={"rows": moved})

    async def adopt_forever(self) -> None:
        """Replicas that have not been restarted yet go on writing under the old owners."""
        while self._heirs:
            await asyncio.sleep(_ADOPT_SECONDS)
            try:
                await self.adopt()
            except KentronError, sa.exc.SQLAlchemyError:
                log.exception("An unnamed key's data was not moved; trying again")


def _store_tenants(connection: sa.Connection, named: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Returns the owner of every tenant that the database has ever had, by name."""
    dialects.lock_for_setup(connection)
    owners = {row.name: row.owner for row in connection.execute(tenants.select())}
    for name in named.keys() - owners.keys():
        with_data = (
            key
            for key in named[name]
            if key not in owners.values()
            and any(_any_owner_in(connection, table, [key]) for table in _OWNED)
        )
        owners[name] = "" if name == KEYLESS else next(with_data, name)
        connection.execute(tenants.insert().values(name=name, owner=owners[name]))
    return owners


def _any_owner_in(connection: sa.Connection, table: sa.Table, owners: list[str]) -> str | None:
    """Returns one of the owners that has a row in the table, if any has."""
    query = sa.select(table.c.owner).where(table.c.owner.in_(owners)).limit(1)
    owner: str | None = connection.scalar(query)
    return owner


def _move(connection: sa.Connection, table: sa.Table, old: str, new: str) -> int:
    """Move a batch of rows. Where both owners used a key or a name, the new owner's stands."""
    batch = sa.select(table.c.id).filter_by(owner=old).limit(_BATCH_ROWS).with_for_update()
    unique, instead = table.c.get("idempotency_key"), None
    if unique is None:  # a model then gets the end of its id as a suffix
        unique = table.c.name
        stem = sa.func.substr(unique, 1, _KEPT_NAME_CHARS, type_=sa.String)
        instead = stem + "-" + sa.func.substr(table.c.id, 25)
    kept = table.alias()
    clashes = sa.exists().where(kept.c.owner == new, kept.c[unique.name] == unique)
    update = table.update().where(table.c.id.in_(connection.scalars(batch).all()))
    values = {
        "owner": new,
        unique.name: sa.case((~clashes.correlate(table), unique), else_=instead),
    }
    return connection.execute(update.values(values)).rowcount
