"""Splits a request into its options and its data. The data is stored unparsed."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import numpy as np
from fastapi import Request
from python_multipart.multipart import parse_options_header

from kentron.api.child_process import ChildProcesses
from kentron.api.compression import GZIP_MAGIC, decompressed, is_compressed, peek
from kentron.api.json_body import JsonBody, has_only_data, is_object, split_json, split_json_file
from kentron.api.multipart import Form
from kentron.api.options import RawOptions
from kentron.api.spool import Spool
from kentron.errors import (
    DataError,
    MalformedRequestError,
    OptionError,
    TooLargeError,
    UnsupportedFormatError,
)
from kentron.jobs.service import Service
from kentron.jobs.storage.blobs import INLINE_BYTES, Blobs, Part

# curl labels every body a form unless told otherwise, so these may each be JSON or a form.
_REQUEST_TYPES = (b"application/json", b"application/x-www-form-urlencoded", b"")
_FORM = re.compile(rb"\w+=[^\n]*")
_HEAD_BYTES = 1024  # enough to see how a body begins, even under gzip's header and code tables
MAX_SMALL_BODY_BYTES = 1 << 20  # of a body without data: room for thousands of names

_MAX_CONTENT_TYPE_CHARS = 1000  # bounds the time to parse it; a boundary has at most 70
_MAX_DATASET_OPTION_BYTES = 128 << 10  # these are validated on the event loop, in up to 50 ms
# Within both of these, splitting a JSON body holds the interpreter's lock for about 50 ms at most.
_THREAD_BYTES, _THREAD_SIGNS = 16 << 20, 150_000
_children = ChildProcesses(at_a_time=2)  # so that one huge body does not hold up all the others


class Upload(NamedTuple):
    raw_options: RawOptions
    inline: str | None  # the field that shapes the response, and is not one of the job's options
    data: Part | None
    digest: bytes  # the data's hash, or empty if none was asked for

    @property
    def options(self) -> dict[str, Any]:
        """A dataset's options. Those of a job may be long, and go through `check_options`."""
        if sum(map(len, self.raw_options.texts())) > _MAX_DATASET_OPTION_BYTES:
            limit = _MAX_DATASET_OPTION_BYTES >> 10
            raise TooLargeError(f"A dataset's options take over {limit} KiB. Give them to the job.")
        return self.raw_options.decode()


@asynccontextmanager
async def receive_upload(
    request: Request, service: Service, hashed: bool = False, data_only: bool = False
) -> AsyncIterator[Upload]:
    """With `data_only`, no label makes the body a request: it is a file unless it shows otherwise.

    The data is discarded if the block raises.
    """
    spool = Spool(service.blobs, hashed)
    try:
        yield await _receive(request, service, spool, data_only)
    except BaseException:
        await spool.discard()
        raise


@asynccontextmanager
async def spooled_body(request: Request, service: Service) -> AsyncIterator[tuple[Part, bytes]]:
    """The body as it is, and its hash. It is discarded when the block ends."""
    settings, spool = service.settings, Spool(service.blobs, hashed=True)
    try:
        async for chunk in _decoded(
            request, settings.max_upload_bytes, settings.max_unpacked_bytes
        ):
            spool.add(chunk)
            await spool.flush_if_full()
        file = await spool.finish()
        assert spool.digest
        try:
            yield file, spool.digest.digest()
        finally:
            await service.blobs.discard([file.blob])
    finally:
        await spool.discard()


def refuse_form(request: Request) -> None:
    """Its boundaries and fields would otherwise be taken for a table's title and footnotes."""
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        advice = "Send the file itself as the body, as `curl --data-binary @FILE` does."
        raise UnsupportedFormatError(f"This route takes no form. {advice}")


async def read_body(request: Request, limit: int) -> bytes:
    refuse_form(request)
    return b"".join([chunk async for chunk in _decoded(request, limit, limit)])


async def split_in_memory(body: bytes) -> JsonBody:
    """As `split_json`, and any other body is all data. Invalid JSON counts as invalid data."""
    if has_only_data(body) or not is_object(body):
        return JsonBody({}, bool(body))
    try:
        if len(body) <= INLINE_BYTES:
            return split_json(body)
        found = await asyncio.to_thread(_split_if_quick, memoryview(body), False)
        return found if found is not None else await _children.run(split_json, body)
    except MalformedRequestError as error:
        raise DataError(str(error)) from None


async def members_of(body: bytes) -> dict[str, bytes]:
    """The members of a body that should hold only options."""
    if not is_object(body):
        raise OptionError("The body must be a JSON object.")
    members, has_data = await split_in_memory(body)
    return members | ({"data": b"[]"} if has_data else {})  # so that it is refused as unknown


async def receive_options(request: Request) -> RawOptions:
    """For a route that takes no data. Its body is optional."""
    body = await read_body(request, MAX_SMALL_BODY_BYTES)
    return RawOptions(await members_of(body) if body else {}, query_fields(request))


def query_fields(request: Request) -> list[tuple[str, bytes | bytearray]]:
    return [(name, value.encode()) for name, value in request.query_params.multi_items()]


def _decoded(request: Request, limit: int, unpacked_limit: int) -> AsyncIterator[bytes]:
    chunks, codings = _chunks(request, limit), request.headers.getlist("content-encoding")
    return decompressed(chunks, unpacked_limit) if is_compressed(codings) else chunks


async def _receive(request: Request, service: Service, spool: Spool, data_only: bool) -> Upload:
    content_type = request.headers.get("content-type", "")[:_MAX_CONTENT_TYPE_CHARS]
    media_type, parameters = parse_options_header(content_type)
    is_multipart = media_type.lower() == b"multipart/form-data"
    form = Form(parameters.get(b"boundary", b""), spool) if is_multipart else None
    may_be_file = data_only or media_type.lower() not in _REQUEST_TYPES
    compressed = is_compressed(request.headers.getlist("content-encoding"))

    chunks = _chunks(request, service.settings.max_upload_bytes)
    head = await anext(chunks)
    is_gzip_file = not compressed and head.startswith(GZIP_MAGIC)
    if is_gzip_file and not data_only and is_object(peek(head, _HEAD_BYTES)):
        compressed = may_be_file = True  # left packed, a request would lose its options
    if compressed:
        chunks = decompressed(_chained(head, chunks), service.settings.max_unpacked_bytes)
    else:
        (form or spool).add(head)
    async for chunk in chunks:
        (form or spool).add(chunk)
        await spool.flush_if_full()
    data = await spool.finish()

    fields = query_fields(request)
    members: dict[str, bytes] = {}
    has_data = data.size > 0
    if form:
        form.finish()
        fields, has_data = [*fields, *form.fields], form.has_file
    elif is_object(body := service.blobs.read(data)):
        members, has_data = await _split(service.blobs, data, body, may_be_file)
    elif not may_be_file and not data.blob and _FORM.fullmatch(body):
        pairs = parse_qsl(str(body, "utf-8", "replace"))
        fields, has_data = [*fields, *((name, value.encode()) for name, value in pairs)], False
    if not has_data:
        await spool.discard()
    digest = spool.digest.digest() if spool.digest and has_data else b""
    inline, *others = {bytes(value) for name, value in fields if name == "inline"} or [b""]
    if others:
        raise OptionError("`inline` is given twice.")
    options = RawOptions(members, [field for field in fields if field[0] != "inline"])
    shown = inline[:_HEAD_BYTES].decode(errors="replace") if inline else None
    return Upload(options, shown, data if has_data else None, digest)


async def _chunks(request: Request, limit: int) -> AsyncIterator[bytes]:
    """Yield the body, of which the first chunk is long enough to show the format."""
    _check_size(float(request.headers.get("content-length", 0)), limit)
    size, head = 0, b""
    async for chunk in request.stream():
        is_in_head = size < _HEAD_BYTES
        _check_size(size := size + len(chunk), limit)
        if not is_in_head:
            yield chunk
        elif len(head := head + chunk) >= _HEAD_BYTES:
            yield head
    if size < _HEAD_BYTES:
        yield head


async def _chained(head: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield head
    async for chunk in rest:
        yield chunk


def _check_size(size: float, limit: int) -> None:
    if size > limit:
        raise TooLargeError(
            f"The request is over the limit of {limit:,} bytes (KENTRON_MAX_UPLOAD_BYTES). "
            "Parquet and .npy are smaller than text."
        )


async def _split(blobs: Blobs, data: Part, body: memoryview, may_be_file: bool) -> JsonBody:
    if not data.blob:
        return split_json(body, may_be_file)
    if data.size <= _THREAD_BYTES:
        found = await asyncio.to_thread(_split_if_quick, body, may_be_file)
        if found is not None:
            return found
    return await _children.run(split_json_file, blobs.folder / data.blob, may_be_file)


def _split_if_quick(body: memoryview, may_be_file: bool) -> JsonBody | None:
    """Members and NaNs are what takes time beyond the bytes, so their signs are counted first."""
    characters = np.frombuffer(body, np.uint8)
    signs = sum(np.count_nonzero(characters == sign) for sign in b":N")
    return split_json(body, may_be_file) if signs <= _THREAD_SIGNS else None
