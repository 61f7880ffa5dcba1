"""What passes between the server and a worker: msgpack frames, each behind its length."""

import struct
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, BinaryIO, TypeAlias

import msgspec

from kentron.jobs.storage.blobs import Part, new_blob_prefix

FRAME_LENGTH = struct.Struct("!I")


class Call(msgspec.Struct):
    """Run `kentron.tasks.<entry>`: a task, or a call such as an export."""

    entry: str
    parts: dict[str, Part]
    threads: int = 1
    blob_prefix: str = msgspec.field(default_factory=new_blob_prefix)  # of the blobs that it writes
    is_last_try: bool = False


class DaskCall(msgspec.Struct):
    """A call, with what a Dask worker cannot know of the server."""

    call: Call
    topic: str  # for progress
    storage: str | None  # None if the parts are all inline
    database: str  # the storage's owner
    max_unpacked_bytes: int
    partition_bytes: int


class ControlMessage(msgspec.Struct):
    """A change to a call, which may overtake it."""

    blob_prefix: str  # the call's
    threads: int
    cancelled: bool


class Ready(msgspec.Struct, tag=True):
    pass


class Progress(msgspec.Struct, tag=True):
    stage: str
    fraction: float


BEGUN = Progress("reading", 0)


class Done(msgspec.Struct, tag=True):
    """Its blobs are durable already. `options`, `result` and `arrays` are JSON."""

    parts: dict[str, Part]
    options: str = "{}"
    result: str = "{}"
    arrays: str = "{}"


class Failed(msgspec.Struct, tag=True):
    problem: dict[str, Any]


class Stopped(msgspec.Struct, tag=True):
    pass


class ArrayInfo(msgspec.Struct, array_like=True):
    """An entry of `Done.arrays`. The part is a .npy file, or JSON if `dtype` is "json"."""

    dtype: str
    shape: tuple[int, ...]
    per_row: bool


Ending: TypeAlias = Done | Failed | Stopped
Report: TypeAlias = Ready | Progress | Ending

read_call = msgspec.msgpack.Decoder(Call).decode
read_control_message = msgspec.msgpack.Decoder(ControlMessage).decode
read_ending = msgspec.msgpack.Decoder(Ending).decode
read_report = msgspec.msgpack.Decoder(Report).decode


@lru_cache(16)  # one response asks several times
def read_arrays(document: str | None) -> Mapping[str, ArrayInfo]:
    return msgspec.json.decode(document or "{}", type=dict[str, ArrayInfo])


def framed(message: Call | ControlMessage | Report) -> bytes:
    body = msgspec.msgpack.encode(message)
    return FRAME_LENGTH.pack(len(body)) + body


def frames(stream: BinaryIO) -> Iterator[bytes]:
    while length := stream.read(FRAME_LENGTH.size):
        yield stream.read(*FRAME_LENGTH.unpack(length))
