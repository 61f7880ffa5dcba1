"""Queries on named models. Each function runs inside a transaction.

A version never changes, and holds its own parts. Every write locks the model's row first, so the
name always points at a version that exists.
"""

import time
from typing import Any, NamedTuple

import sqlalchemy as sa
from msgspec.structs import asdict

from kentron.errors import ConflictError, NotFoundError, nearest_hint, quoted
from kentron.jobs.storage import holders
from kentron.jobs.storage.blobs import Parts
from kentron.jobs.storage.schema import Version, models, versions
from kentron.schemas.models import ModelReference

_MAX_HINT_NAMES = 1000  # enough to spot a misspelling, and quick to compare
_MODEL = models.select().filter_by(owner=sa.bindparam("owner"), name=sa.bindparam("name"))
_VERSION = versions.select().filter_by(model=sa.bindparam("model"), number=sa.bindparam("number"))

type _Row = sa.Row[*tuple[Any, ...]]


class Content(NamedTuple):
    """All of a version but its place among the others."""

    parts: Parts
    facts: str  # `ModelFacts` as JSON
    job: str | None


class Request(NamedTuple):
    owner: str
    name: str
    idempotency_key: str | None = None
    fingerprint: str | None = None


class History(NamedTuple):
    current: Version
    versions: list[Version]  # newest first


def find_version(
    connection: sa.Connection, owner: str, reference: ModelReference, lock: bool = False
) -> Version:
    model = _find_model(connection, owner, reference.name, lock)
    return _find_number(connection, model, reference.version or model.current)


def find_content(
    connection: sa.Connection, owner: str, reference: ModelReference, lock: bool = False
) -> Content:
    version = find_version(connection, owner, reference, lock)
    return Content(holders.parts_of(connection, version.id), version.facts, version.job)


def find_history(connection: sa.Connection, owner: str, name: str) -> History:
    model = _find_model(connection, owner, name)
    query = versions.select().filter_by(model=model.id).order_by(versions.c.number.desc())
    found = [Version(**row._asdict()) for row in connection.execute(query)]
    return History(next(each for each in found if each.number == model.current), found)


def list_models(
    connection: sa.Connection, owner: str, after: str, limit: int
) -> dict[str, Version]:
    """Returns each model's current version, by name."""
    is_current = (versions.c.model == models.c.id) & (versions.c.number == models.c.current)
    query = sa.select(models.c.name, versions).join_from(models, versions, is_current)
    query = query.where(models.c.owner == owner, models.c.name > after)
    rows = connection.execute(query.order_by(models.c.name).limit(limit))
    return {fields.pop("name"): Version(**fields) for fields in (row._asdict() for row in rows)}


def has_any(connection: sa.Connection) -> bool:
    return bool(connection.scalar(sa.select(models.c.id).limit(1)))


def find_repeated(connection: sa.Connection, request: Request) -> Version | None:
    """Returns the version that an earlier request with this idempotency key made, if any."""
    if not request.idempotency_key:
        return None
    own = sa.select(models.c.id).filter_by(owner=request.owner, name=request.name)
    query = versions.select().filter_by(idempotency_key=request.idempotency_key)
    if not (row := connection.execute(query.where(versions.c.model.in_(own))).first()):
        return None
    holders.check_fingerprint(row.fingerprint, request.fingerprint)
    return Version(**row._asdict())


def add_version(
    connection: sa.Connection, request: Request, version_id: str, content: Content
) -> Version:
    """Store a version and point the name at it. A repeated request gets the earlier version."""
    owner, name = request.owner, request.name
    model = connection.execute(_MODEL.with_for_update(), {"owner": owner, "name": name}).first()
    if earlier := find_repeated(connection, request):
        return earlier
    model_id, number = (model.id, model.latest + 1) if model else (version_id, 1)
    write = models.update().filter_by(id=model_id) if model else models.insert()
    # Of two replicas that create a name at once, one breaks the unique index, and tries again.
    connection.execute(
        write.values(id=model_id, owner=owner, name=name, current=number, latest=number)
    )
    version = Version(
        id=version_id,
        model=model_id,
        number=number,
        previous=model.current if model else None,
        created_at=time.time(),
        job=content.job,
        size=sum(part.size for part in content.parts.values()),
        facts=content.facts,
        idempotency_key=request.idempotency_key,
        fingerprint=request.fingerprint,
    )
    connection.execute(versions.insert(), asdict(version))
    holders.insert_parts(connection, version.id, content.parts)
    return version


def roll_back(connection: sa.Connection, owner: str, reference: ModelReference) -> Version:
    """Point the name at the version, or without one at that which the current one replaced."""
    model = _find_model(connection, owner, reference.name, lock=True)
    number = reference.version or _find_number(connection, model, model.current).previous
    if not number:
        raise ConflictError(f"{quoted(model.name)} has no version before {model.current}.")
    version = _find_number(connection, model, number)
    connection.execute(models.update().filter_by(id=model.id).values(current=number))
    return version


def delete(connection: sa.Connection, owner: str, reference: ModelReference) -> set[str]:
    """Delete one version, or without one the whole model. Returns the freed blobs' keys."""
    model = _find_model(connection, owner, reference.name, lock=True)
    if reference.version == model.current:
        raise ConflictError(
            f"Version {model.current} is the current one. Roll back first, or delete the model."
        )
    if reference.version:
        version = _find_number(connection, model, reference.version)
        successors = versions.update().filter_by(model=model.id, previous=version.number)
        connection.execute(successors.values(previous=version.previous))
        ids = [version.id]
    else:
        ids = list(connection.scalars(sa.select(versions.c.id).filter_by(model=model.id)))
        connection.execute(models.delete().filter_by(id=model.id))
    return holders.delete(connection, versions, ids)


def _find_model(connection: sa.Connection, owner: str, name: str, lock: bool = False) -> _Row:
    query = _MODEL.with_for_update() if lock else _MODEL
    if row := connection.execute(query, {"owner": owner, "name": name}).first():
        return row
    others = sa.select(models.c.name).filter_by(owner=owner).limit(_MAX_HINT_NAMES)
    names = connection.scalars(others).all()
    hint = nearest_hint(name, names) if names else "Name one with PUT /v1/models/{name}."
    raise NotFoundError(f"There is no model {quoted(name)}. {hint}")


def _find_number(connection: sa.Connection, model: _Row, number: int) -> Version:
    if row := connection.execute(_VERSION, {"model": model.id, "number": number}).first():
        return Version(**row._asdict())
    problem = f"{quoted(model.name)} has no version {number}."
    raise NotFoundError(f"{problem} Its current one is {model.current}.")
