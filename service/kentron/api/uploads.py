"""From a request to its options and its data. The data is stored as it came, unparsed."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import msgspec
from fastapi import Request
from python_multipart.multipart import parse_options_header

from kentron.api.multipart import MOST_OPTION_BYTES, Form
from kentron.api.spool import Spool
from kentron.errors import MalformedRequestError, TooLargeError, json_faults
from kentron.jobs.service import Service
from kentron.jobs.storage.blobs import Part
from kentron.schemas.fields import options_from_text

_OBJECT = re.compile(rb"(\xef\xbb\xbf)?\s*(?=\{)")
_FORM = re.compile(rb"\w+=[^\n]*")
_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Upload(NamedTuple):
    options: dict[str, Any]
    data: Part | None
    digest: bytes


@asynccontextmanager
async def received(
    request: Request, service: Service, hashed: bool = False, bare: bool = False
) -> AsyncIterator[Upload]:
    """A `bare` body is all data, even if it is JSON. The data is discarded if the block raises."""
    spool = Spool(service.blobs, hashed)
    try:
        yield await _receive(request, service, spool, bare)
    except BaseException:
        await spool.discard()
        raise


async def _receive(request: Request, service: Service, spool: Spool, bare: bool) -> Upload:
    media_type, parameters = parse_options_header(request.headers.get("content-type", ""))
    form = (
        Form(parameters.get(b"boundary", b""), spool)
        if media_type == b"multipart/form-data"
        else None
    )
    limit = service.settings.max_upload_bytes
    _check_size(float(request.headers.get("content-length", 0)), limit)
    size = 0
    async for chunk in request.stream():
        _check_size(size := size + len(chunk), limit)
        (form or spool).add(chunk)
        await spool.keep_pace()
    data = await spool.finish()

    fields: list[tuple[str, str | bytearray]] = [*request.query_params.multi_items()]
    options: dict[str, Any] = {}
    has_data = data.size > 0
    if form:
        form.finish()
        fields, has_data = fields + list(form.fields), form.has_file
    elif not bare and media_type in (
        b"application/json",
        b"application/x-www-form-urlencoded",
        b"",
    ):
        # curl calls everything a form unless told otherwise, so the content decides.
        body = service.blobs.read(data)
        if start := _OBJECT.match(body):
            document = body[start.end() :]
            options, has_data = (
                await asyncio.to_thread(split_json, document) if data.blob else split_json(document)
            )
        elif not data.blob and _FORM.fullmatch(body):
            fields, has_data = [*fields, *parse_qsl(str(body, "utf-8", "replace"))], False
    if not has_data:
        await spool.discard()
    digest = spool.digest.digest() if spool.digest and has_data else b""
    return Upload(
        options_from_text([field for field in fields if field[0] != "inline"], options),
        data if has_data else None,
        digest,
    )


def _check_size(size: float, limit: int) -> None:
    if size > limit:
        raise TooLargeError(
            f"The request is over the limit of {limit:,} bytes (KENTRON_MAX_UPLOAD_BYTES). "
            "Parquet and .npy are smaller than text."
        )


def split_json(body: memoryview) -> tuple[dict[str, Any], bool]:
    """The options, and whether there is `data` beside them."""
    with json_faults("The body", MalformedRequestError):
        members = _split(body)
        data = members.pop("data", None)
        if sum(map(len, members.values())) > MOST_OPTION_BYTES:
            raise TooLargeError(
                f"The options take over {MOST_OPTION_BYTES >> 20} MiB. Put the rows under `data`, "
                "with any weights as a column."
            )
        options = {name: msgspec.json.decode(value) for name, value in members.items()}
    return options, data is not None and data != msgspec.Raw(b"null")
