"""The process that serves named models: `python -m kentron.worker.serving OTHER QUICK`.

The arguments are the descriptors of its sockets to the server. It exits when either closes.
"""

import gc
import os
import signal
import socket
import sys
import threading
from collections import OrderedDict
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import orjson

from kentron.algorithms.runtime.execution import Control, supervised
from kentron.errors import TooLargeError, UnsupportedFormatError
from kentron.jobs.engines import messages
from kentron.jobs.engines.allocator import reuse_freed_memory
from kentron.jobs.engines.messages import Answer, Assign, Assigned, Failed, NotLoaded
from kentron.jobs.storage import open_blobs
from kentron.jobs.storage.blobs import Blobs, Parts
from kentron.logs import configure_logging
from kentron.methods.assign import ReadyModel
from kentron.schemas.models import MAX_ASSIGN_BYTES, MAX_ASSIGN_ROWS, USE_PREDICT
from kentron.settings import Settings
from kentron.tables.readers.formats import detect_format, read_table
from kentron.tables.table import ReaderOptions, Table
from kentron.worker.execution import explain_error
from kentron.worker.files import CallFiles
from kentron.worker.warmup import warm_up_assigning

_SWITCH_SECONDS = 0.0005  # Python's 5 ms would let a batch's thread hold up a quick call that long
_LOADED_GROWTH = 20  # bytes of Python objects for each byte of a model's JSON
_BATCH_MEMORY = 12 * MAX_ASSIGN_BYTES  # what reading and preparing the largest body takes


class _Loaded(NamedTuple):
    model: ReadyModel
    size: int


class ModelCache:
    """Holds the most recently used versions, within a budget of bytes."""

    def __init__(self, blobs: Blobs, budget: int) -> None:
        self._blobs, self._budget = blobs, budget
        self._loaded: OrderedDict[str, _Loaded] = OrderedDict()
        self._size = 0

    def get(self, version_id: str) -> _Loaded | None:
        with suppress(KeyError):  # the other thread may evict it at any point
            self._loaded.move_to_end(version_id)
            return self._loaded[version_id]
        return None

    def load(self, version_id: str, parts: Parts) -> _Loaded:
        """Only one thread calls this."""
        size = sum(
            part.size * (_LOADED_GROWTH if name.endswith(".json") else 1)
            for name, part in parts.items()
        )
        if size > self._budget:
            problem = f"The model takes {size:,} bytes, and `assign` holds {self._budget:,}"
            raise TooLargeError(f"{problem} (KENTRON_MODEL_CACHE_BYTES). {USE_PREDICT}")
        while self._size + size > self._budget:
            self._size -= self._loaded.popitem(last=False)[1].size
        model = CallFiles(parts, self._blobs).read_model("")
        loaded = self._loaded[version_id] = _Loaded(ReadyModel(model, MAX_ASSIGN_ROWS), size)
        self._size += size
        return loaded


def answer(call: Assign, cache: ModelCache) -> Answer:
    try:
        if not (loaded := cache.get(call.version_id)):
            if not call.parts:
                return NotLoaded()
            loaded = cache.load(call.version_id, call.parts)
        given = orjson.loads(call.options) if call.options else {}
        fields = loaded.model.assign_file(call.body, given, _read)
        rows, unusual = len(fields["labels"]), int(np.count_nonzero(fields["unusual"]))
        fields["version"] = call.version
        return Assigned(orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY), rows, unusual)
    except Exception as error:  # noqa: BLE001 (the call fails; the process lives on)
        return Failed(explain_error(error).problem())


def _read(content: bytes, reading: ReaderOptions) -> Table:
    # polars can abort on a damaged binary file, which here would end everyone's calls.
    if detect_format(body := memoryview(content)) not in ("text", "npy"):
        raise UnsupportedFormatError(f"`assign` takes JSON, CSV and .npy. {USE_PREDICT}")
    return read_table(body, reading, MAX_ASSIGN_BYTES)


def _serve(channel: socket.socket, cache: ModelCache) -> None:
    try:
        with supervised(Control(threads=1, memory=_BATCH_MEMORY)):
            for frame in messages.read_frames(channel.makefile("rb")):
                reply = answer(messages.decode_assign(frame), cache)
                channel.sendall(messages.encode_frame(reply))
    finally:
        os._exit(0)


def main(other: socket.socket, quick: socket.socket) -> None:
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # as a worker does
    reuse_freed_memory()
    sys.setswitchinterval(_SWITCH_SECONDS)
    settings = Settings()
    configure_logging(settings.log_level)
    cache = ModelCache(open_blobs(settings.storage, settings.data_dir), settings.model_cache_bytes)
    threading.Thread(target=_serve, args=(quick, cache), daemon=True).start()
    warm_up_assigning()
    gc.freeze()
    _serve(other, cache)


if __name__ == "__main__":
    main(*(socket.socket(fileno=int(descriptor)) for descriptor in sys.argv[1:3]))
