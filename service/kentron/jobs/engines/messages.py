"""The messages between the server and a worker, sent as length-prefixed msgpack frames."""

import struct
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, BinaryIO

import msgspec

from kentron.jobs.storage.blobs import Parts, new_blob_prefix

FRAME_LENGTH = struct.Struct("!I")


class Call(msgspec.Struct):
    """Asks a worker to run `entry`, which names a task or another operation, such as an export."""

    entry: str
    parts: Parts
    threads: int = 1
    is_last_attempt: bool = False
    blob_prefix: str = msgspec.field(default_factory=new_blob_prefix)  # for the call's output blobs


class DaskCall(msgspec.Struct):
    """A call, together with the server's settings that a Dask worker needs."""

    call: Call
    topic: str  # the Dask event topic on which the worker reports progress
    storage: str | None  # the storage's URL or folder, or None if all parts are sent inline
    database_id: str  # the id of the database that the storage must be paired with
    max_unpacked_bytes: int
    partition_bytes: int


class ControlMessage(msgspec.Struct):
    """Changes a call. It has its own socket, so it may arrive before the call does."""

    blob_prefix: str  # identifies the call
    threads: int  # 0 leaves the count as it is
    cancelled: bool
    granted: float  # bytes of memory, in answer to `Reserve`


class Ready(msgspec.Struct, tag=True):
    """The worker has warmed up and can take calls."""

    resident_bytes: int


class Reserve(msgspec.Struct, tag=True):
    """The call is about to allocate this many bytes, and waits for a `ControlMessage`."""

    size: float


class Progress(msgspec.Struct, tag=True):
    stage: str
    fraction: float


STARTED = Progress("reading", 0)


class Done(msgspec.Struct, tag=True):
    """The call succeeded, and its blobs are durable. `options`, `result` and `arrays` are JSON."""

    parts: Parts
    options: str = "{}"
    result: str = "{}"
    arrays: str = "{}"


class Failed(msgspec.Struct, tag=True):
    problem: dict[str, Any]


class Stopped(msgspec.Struct, tag=True):
    """The call was cancelled before it finished."""


class Deferred(msgspec.Struct, tag=True):
    """The call was stopped for lack of memory. It can run again once this many bytes are free."""

    memory: float


class ArrayInfo(msgspec.Struct, array_like=True):
    """An entry of `Done.arrays`. The part is a .npy file, or JSON if `dtype` is "json"."""

    dtype: str
    shape: tuple[int, ...]
    per_row: bool


class Assign(msgspec.Struct, array_like=True):
    """Asks the serving process to label the rows in `body` with a version of a named model."""

    version_id: str
    version: int
    body: bytes
    options: bytes  # the reading options as JSON, or empty
    parts: Parts = {}  # the version's, once the process has answered `NotLoaded`


class Assigned(msgspec.Struct, tag=True):
    document: bytes  # an `Assignment` as JSON
    rows: int
    unusual: int


class NotLoaded(msgspec.Struct, tag=True):
    """The version is not in the cache."""


type Answer = Assigned | NotLoaded | Failed
type Outcome = Done | Failed | Stopped | Deferred
type WorkerMessage = Ready | Reserve | Progress | Outcome

decode_assign = msgspec.msgpack.Decoder(Assign).decode
decode_answer = msgspec.msgpack.Decoder(Answer).decode
decode_call = msgspec.msgpack.Decoder(Call).decode
decode_control_message = msgspec.msgpack.Decoder(ControlMessage).decode
decode_outcome = msgspec.msgpack.Decoder(Outcome).decode
decode_worker_message = msgspec.msgpack.Decoder(WorkerMessage).decode


@lru_cache(16)  # one response decodes the same document several times
def decode_arrays(document: str | None) -> Mapping[str, ArrayInfo]:
    return msgspec.json.decode(document or "{}", type=dict[str, ArrayInfo])


def encode_frame(message: Call | ControlMessage | WorkerMessage | Assign | Answer) -> bytes:
    body = msgspec.msgpack.encode(message)
    return FRAME_LENGTH.pack(len(body)) + body


def read_frames(stream: BinaryIO) -> Iterator[bytes]:
    while length := stream.read(FRAME_LENGTH.size):
        yield stream.read(*FRAME_LENGTH.unpack(length))
