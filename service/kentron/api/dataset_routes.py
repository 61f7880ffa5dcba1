"""Routes for datasets, which are uploaded once and used by many jobs."""

import hashlib
from datetime import UTC, datetime
from functools import partial
from typing import Annotated

import orjson
from fastapi import APIRouter, Query, Request, Response

from kentron.api.context import check_query, idempotency_key_of, owner_of, service_of
from kentron.api.contract import json_operation, upload_operation
from kentron.api.hang_up import while_connected
from kentron.api.options import check_options
from kentron.api.uploads import receive_options, receive_upload
from kentron.errors import OptionError
from kentron.jobs.datasets import NewDataset
from kentron.jobs.storage import schema
from kentron.jobs.storage.blobs import inline
from kentron.schemas.fields import Identifier
from kentron.schemas.jobs import Dataset, DatasetOptions, DatasetPage
from kentron.schemas.preview import Preview, PreviewOptions

_JSON = "application/json"

router = APIRouter(prefix="/v1/datasets", tags=["Datasets"])


@router.post("", status_code=201, response_model=Dataset, openapi_extra=upload_operation())
async def upload_dataset(request: Request) -> Response:
    """The format is told from the content. Reading options are kept for the jobs that use it."""
    service, key = service_of(request), idempotency_key_of(request)
    async with receive_upload(request, service, hashed=key is not None, data_only=True) as upload:
        options = DatasetOptions.parse(upload.options)
        if upload.data is None:
            advice = "Send the file as the body, or as the multipart `file`."
            raise OptionError(f"There is no data. {advice}")
    reading = options.model_dump_json(exclude_unset=True, exclude={"keep_for"}).encode()
    parts = {"input": upload.data, "input.options": inline(reading)}
    given = options.model_dump_json(exclude_unset=True).encode()
    fingerprint = key and hashlib.sha256(given + upload.digest).hexdigest()
    new = NewDataset(owner_of(request), parts, options.keep_for, key, fingerprint)
    dataset = await service.datasets.add(new, partial(while_connected, request))
    return Response(_as_json(dataset), 201, {"Location": f"/v1/datasets/{dataset.id}"}, _JSON)


@router.get("", response_model=DatasetPage)
async def list_datasets(
    request: Request,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    before: Annotated[
        Identifier | None, Query(description="Only datasets older than this one")
    ] = None,
) -> Response:
    check_query(request, "limit", "before")
    datasets, has_more = await service_of(request).datasets.page(owner_of(request), before, limit)
    next_page = None
    if has_more:
        url = request.url.include_query_params(before=datasets[-1].id)
        next_page = f"{url.path}?{url.query}"
    body = {"datasets": [orjson.Fragment(_as_json(each)) for each in datasets], "next": next_page}
    return Response(orjson.dumps(body), media_type=_JSON)


@router.get("/{dataset_id}", response_model=Dataset)
async def read_dataset(request: Request, dataset_id: str) -> Response:
    dataset = await service_of(request).datasets.find(owner_of(request), dataset_id)
    return Response(_as_json(dataset), media_type=_JSON)


@router.post(
    "/{dataset_id}/preview", response_model=Preview, openapi_extra=json_operation(PreviewOptions)
)
async def preview_dataset(request: Request, dataset_id: str) -> Response:
    """Its columns and first rows, and what a job with these options would use."""
    options = await check_options(PreviewOptions, await receive_options(request))
    preview = service_of(request).datasets.preview(owner_of(request), dataset_id, options.given)
    return Response(await while_connected(request, preview), media_type=_JSON)


@router.delete("/{dataset_id}", status_code=204)
async def delete_dataset(request: Request, dataset_id: str) -> None:
    """Jobs that were already accepted keep their data."""
    await service_of(request).datasets.delete(owner_of(request), dataset_id)


def _as_json(dataset: schema.Dataset) -> bytes:
    """Splice the expiry into the stored JSON object, without parsing its column names."""
    expires_at = dataset.expires_at and datetime.fromtimestamp(dataset.expires_at, UTC)
    return b'%s,"expires_at":%s}' % (dataset.description[:-1].encode(), orjson.dumps(expires_at))
