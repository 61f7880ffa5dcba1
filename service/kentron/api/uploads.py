"""Splits a request into its options and its data. The data is stored unparsed."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import msgspec
from fastapi import Request
from python_multipart.multipart import parse_options_header

from kentron.api.multipart import MAX_OPTION_BYTES, Form
from kentron.api.spool import Spool
from kentron.errors import MalformedRequestError, TooLargeError, json_errors
from kentron.jobs.service import Service
from kentron.jobs.storage.blobs import Part
from kentron.schemas.fields import options_from_text

# curl labels every body a form unless told otherwise, so for these types the content decides.
_SNIFFED_TYPES = (b"application/json", b"application/x-www-form-urlencoded", b"")
_OBJECT = re.compile(rb"(\xef\xbb\xbf)?\s*(?=\{)")  # what may precede a JSON object
_FORM = re.compile(rb"\w+=[^\n]*")
_NAN_STAND_IN = b"-0.0E-000"  # valid both as a number and inside a string, and written by nobody
_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Upload(NamedTuple):
    options: dict[str, Any]
    data: Part | None
    digest: bytes  # the data's hash, or empty if none was asked for


@asynccontextmanager
async def receive_upload(
    request: Request, service: Service, hashed: bool = False, data_only: bool = False
) -> AsyncIterator[Upload]:
    """With `data_only`, even a JSON body is all data. The data is discarded if the block raises."""
    spool = Spool(service.blobs, hashed)
    try:
        yield await _receive(request, service, spool, data_only)
    except BaseException:
        await spool.discard()
        raise


async def _receive(request: Request, service: Service, spool: Spool, data_only: bool) -> Upload:
    media_type, parameters = parse_options_header(request.headers.get("content-type", ""))
    is_multipart = media_type == b"multipart/form-data"
    form = Form(parameters.get(b"boundary", b""), spool) if is_multipart else None
    limit = service.settings.max_upload_bytes
    _check_size(float(request.headers.get("content-length", 0)), limit)
    size = 0
    async for chunk in request.stream():
        _check_size(size := size + len(chunk), limit)
        (form or spool).add(chunk)
        await spool.flush_if_full()
    data = await spool.finish()

    fields: list[tuple[str, str | bytearray]] = [*request.query_params.multi_items()]
    options: dict[str, Any] = {}
    has_data = data.size > 0
    if form:
        form.finish()
        fields, has_data = fields + list(form.fields), form.has_file
    elif not data_only and media_type in _SNIFFED_TYPES:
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
    options = options_from_text([field for field in fields if field[0] != "inline"], options)
    return Upload(options, data if has_data else None, digest)


def _check_size(size: float, limit: int) -> None:
    if size > limit:
        raise TooLargeError(
            f"The request is over the limit of {limit:,} bytes (KENTRON_MAX_UPLOAD_BYTES). "
            "Parquet and .npy are smaller than text."
        )


def split_json(body: memoryview) -> tuple[dict[str, Any], bool]:
    """Returns a JSON body's options, and whether it also has `data`, which is left unparsed."""
    with json_errors("The body", MalformedRequestError):
        members = _members(body)
        data = members.pop("data", None)
        if sum(map(len, members.values())) > MAX_OPTION_BYTES:
            raise TooLargeError(
                f"The options take over {MAX_OPTION_BYTES >> 20} MiB. Put the rows under `data`, "
                "with any weights as a column."
            )
        options = {
            name: msgspec.json.decode(bytes(value).replace(_NAN_STAND_IN, b"NaN"))
            for name, value in members.items()
        }
    return options, data is not None and data != msgspec.Raw(b"null")


def _members(body: memoryview) -> dict[str, msgspec.Raw]:
    try:
        return _decode_members(body)
    except msgspec.DecodeError:  # Python writes NaN for a missing value, which is not JSON
        return _decode_members(bytes(body).replace(b"NaN", _NAN_STAND_IN))
