"""Routes for named models: their versions and their exports."""

import hashlib
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Path, Query, Request, Response

from kentron.api.context import check_query, idempotency_key_of, owner_of, service_of
from kentron.api.contract import json_operation
from kentron.api.file_routes import file_response
from kentron.api.hang_up import while_connected
from kentron.api.options import RawOptions
from kentron.api.uploads import (
    MAX_SMALL_BODY_BYTES,
    members_of,
    receive_options,
    refuse_form,
    spooled_body,
)
from kentron.jobs.storage import named_models
from kentron.jobs.storage.schema import Version
from kentron.schemas.fields import MAX_COLUMNS, Count
from kentron.schemas.models import (
    ModelName,
    ModelPage,
    ModelReference,
    ModelSummary,
    NamedModel,
    NewVersion,
    Rollback,
)

_JSON = "application/json"
_AsVersion = Annotated[Count | None, Query(description="Default: the current one")]

router = APIRouter(prefix="/v1/models", tags=["Models"])


@router.put(
    "/{name}",
    status_code=201,
    response_model=ModelSummary,
    openapi_extra=json_operation(NewVersion, "Or the file that export.json gave.", has_key=True),
)
async def put_model(request: Request, name: ModelName) -> Response:
    """Make a new version, from a job or from an export, and point the name at it."""
    check_query(request)
    refuse_form(request)
    service, key = service_of(request), idempotency_key_of(request)
    async with spooled_body(request, service) as (file, digest):
        fingerprint = key and hashlib.sha256(digest).hexdigest()
        asked = named_models.Request(owner_of(request), name, key, fingerprint)
        members = {}
        if file.size <= MAX_SMALL_BODY_BYTES:
            members = await members_of(bytes(service.blobs.read(file)))
        if file.size > MAX_SMALL_BODY_BYTES or "format" in members:
            version = await service.models.add_exported(
                asked, file, partial(while_connected, request)
            )
        else:
            options = NewVersion.parse(RawOptions(members, []).decode())
            version = await service.models.add(asked, options)
    view = _summary(request, name, version)
    return _json(view, 201, {"Location": f"/v1/models/{name}"})


@router.get("", response_model=ModelPage)
async def list_models(
    request: Request,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    after: Annotated[ModelName | None, Query(description="Only the names after this one")] = None,
) -> Response:
    check_query(request, "limit", "after")
    found = await service_of(request).models.page(owner_of(request), after or "", limit + 1)
    shown = [_summary(request, name, version) for name, version in found.items()][:limit]
    url = request.url.include_query_params(after=shown[-1]["name"]) if len(found) > limit else None
    return _json({"models": shown, "next": url and f"{url.path}?{url.query}"})


@router.get("/{name}", response_model=NamedModel)
async def read_model(request: Request, name: ModelName) -> Response:
    current, versions = await service_of(request).models.history(owner_of(request), name)
    return _json(_summary(request, name, current) | {"versions": list(map(_view, versions))})


@router.post(
    "/{name}/rollback", response_model=ModelSummary, openapi_extra=json_operation(Rollback)
)
async def roll_back_model(request: Request, name: ModelName) -> Response:
    """Point the name at another of its versions."""
    options = Rollback.parse((await receive_options(request)).decode())
    reference = ModelReference(name, options.version)
    version = await service_of(request).models.roll_back(owner_of(request), reference)
    return _json(_summary(request, name, version))


@router.delete("/{name}", status_code=204)
async def delete_model(request: Request, name: ModelName) -> None:
    """Remove the model with all its versions. Jobs that were already accepted keep theirs."""
    check_query(request)
    await service_of(request).models.delete(owner_of(request), ModelReference(name))


@router.delete("/{name}/versions/{version}", status_code=204)
async def delete_version(
    request: Request, name: ModelName, version: Annotated[Count, Path()]
) -> None:
    """Remove a version other than the current one."""
    await service_of(request).models.delete(owner_of(request), ModelReference(name, version))


@router.get("/{name}/export.json", responses={200: {"content": {_JSON: {}}}})
async def export_json(request: Request, name: ModelName, version: _AsVersion = None) -> Response:
    """The model as a file, for another server or for `kentron.load_model`."""
    check_query(request, "version")
    return await _export(request, ModelReference(name, version), "json")


@router.get(
    "/{name}/export.sql", response_class=Response, responses={200: {"content": {"text/plain": {}}}}
)
async def export_sql(
    request: Request,
    name: ModelName,
    table: Annotated[str, Query(min_length=1, max_length=1000)],
    schema: Annotated[str | None, Query(max_length=1000, description="The table's")] = None,
    column: Annotated[
        list[str] | None,
        Query(max_length=MAX_COLUMNS, description="The table's name for each of the model's"),
    ] = None,
    version: _AsVersion = None,
) -> Response:
    """One SELECT that returns the table's columns and `cluster`."""
    check_query(request, "table", "schema", "version", repeatable="column")
    reference = ModelReference(name, version)
    return await _export(request, reference, "sql", table=table, schema=schema, columns=column)


async def _export(
    request: Request, reference: ModelReference, format: str, **options: Any
) -> Response:
    service = service_of(request)
    export = service.models.export(owner_of(request), reference, format=format, **options)
    file = await while_connected(request, export)
    try:
        return await file_response(request, [file], format)
    finally:
        await service.blobs.discard([file.blob])  # the response has opened it already


def _view(version: Version) -> dict[str, Any]:
    created_at = datetime.fromtimestamp(version.created_at, UTC)
    fields = {
        "version": version.number,
        "created_at": created_at,
        "job": version.job,
        "previous": version.previous,
    }
    return fields | dict(orjson.loads(version.facts))


def _summary(request: Request, name: str, version: Version) -> dict[str, Any]:
    path = f"{service_of(request).settings.root_path}/v1/models/{name}"
    links = {"self": path, "assign": f"{path}/assign", "export": f"{path}/export.json"}
    return {"name": name} | _view(version) | {"links": links}


def _json(view: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(orjson.dumps(view, option=orjson.OPT_UTC_Z), status, headers, _JSON)
