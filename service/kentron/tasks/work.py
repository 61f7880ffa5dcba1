"""One call's inputs, and the files that it makes."""

import io
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import orjson
from numpy.lib import format as npy
from numpy.typing import DTypeLike, NDArray

from kentron.algorithms.runtime.execution import stage
from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import UnavailableError
from kentron.jobs.messages import ArrayInfo, Done
from kentron.jobs.storage.blobs import Blobs, BlobWriter, Part, inline, segment_name, segments
from kentron.schemas.fields import Schema, array_fields
from kentron.schemas.options import ReadOptions
from kentron.tables.readers.formats import NPY_HEADER_BYTES, NpyHeader, read_npy, read_table
from kentron.tables.splitting.plan import StoredFile
from kentron.tables.table import ReaderOptions, Table
from kentron.tasks.crew import Cluster

Options = TypeVar("Options", bound=ReadOptions)


_READ_OPTIONS = set(ReadOptions.model_fields)
_MEMORY_FOR_A_WHOLE_INPUT = 2.5  # times its size, at the least


class Work:
    def __init__(
        self,
        parts: dict[str, Part],
        blobs: Blobs,
        max_unpacked_bytes: int = 1 << 30,
        blob_prefix: str | None = None,
        scratch: Path | None = None,
    ) -> None:
        self.parts, self.max_unpacked_bytes, self.scratch = parts, max_unpacked_bytes, scratch
        self.resolved: dict[str, Any] = {}  # options whose defaults depended on the data
        self.cluster: Cluster | None = None
        self.whole_above = math.inf  # bytes of input past which reading it whole needs a reason
        self.whole_because = "only `kmeans`, `elbow` and `predict` run in partitions"
        self._blobs, self._blob_prefix = blobs, blob_prefix
        self._is_whole = False
        self._made: dict[str, Part] = {}
        self._adopted: dict[str, Part] = {}  # that other workers made
        self._handed: list[Part] = []
        self._arrays: dict[str, ArrayInfo] = {}

    def read(self, name: str) -> memoryview:
        if len(stored := segments(self.parts, name)) == 1:
            return self._blobs.read(stored[0])
        size = sum(part.size for part in stored)
        require_memory(4 * size, "Converting this array", "Ask for .json.")
        return memoryview(b"".join(map(self._blobs.read, stored)))

    def read_rows(self, name: str, rows: range) -> NDArray[Any]:
        """Some entries of an array that has one axis."""
        stored = segments(self.parts, name)
        head = self._blobs.read(stored[0], 0, NPY_HEADER_BYTES)
        _, _, dtype, offset = NpyHeader.of(head, sum(part.size for part in stored))
        start, stop = (offset + row * dtype.itemsize for row in (rows.start, rows.stop))
        stretches = []
        for part in stored:
            if start < part.size and stop > 0:
                stretches.append(self._blobs.read(part, max(start, 0), stop))
            start, stop = start - part.size, stop - part.size
        return np.frombuffer(b"".join(stretches), dtype)

    def source(self, part: Part | None = None) -> StoredFile:
        part = part or self.parts["input"]
        address = self._blobs.address(part.blob) if part.blob else part.content or b""
        return StoredFile(part.size, partial(self._blobs.read, part), address, self._blobs.is_local)

    def read_array(self, name: str) -> NDArray[Any]:
        return read_npy(self.read(name))

    def read_json(self, name: str) -> Any:
        return orjson.loads(self.read(name))

    def options(self, schema: type[Options]) -> Options:
        return schema.model_validate(self.read_json("options"))

    def read_options(self, name: str = "input") -> ReaderOptions:
        """The job's, over those that a dataset was uploaded with."""
        given: dict[str, Any] = {}
        for source in (f"{name}.options", "options"):
            given |= self.read_json(source) if source in self.parts else {}
        shows_cells = "id_column" in given or "request" in self.parts  # as names, or in an export
        return ReaderOptions(
            **{key: given[key] for key in given.keys() & _READ_OPTIONS}, verbatim=shows_cells
        )

    def table(self, name: str = "input") -> Table:
        if (size := self.parts[name].size) > self.whole_above:
            self._is_whole = True
            require_memory(_MEMORY_FOR_A_WHOLE_INPUT * size, "The input", "Send less of it.")
        with stage("reading", 0, 0.05):
            table = read_table(self.read(name), self.read_options(name), self.max_unpacked_bytes)
        if why := self.why_whole():
            table.notices.add("one_worker", why)
        return table

    def why_whole(self) -> str | None:
        if not self._is_whole:
            return None
        return f"The job is not partitioned, because {self.whole_because}."

    @contextmanager
    def writing(self, name: str) -> Iterator[BlobWriter]:
        with BlobWriter(self._blobs, self._blob_prefix, len(self._made)) as writer:
            yield writer
            self._made[name] = writer.finish()

    def write(self, name: str, *pieces: bytes | memoryview) -> None:
        with self.writing(name) as writer:
            for piece in pieces:
                writer.write(piece)

    def write_array(self, name: str, array: NDArray[Any]) -> None:
        self.write(name, _npy_header(array.shape, array.dtype), as_bytes(array))

    @contextmanager
    def streaming(
        self, field: str, shape: tuple[int, ...], dtype: DTypeLike
    ) -> Iterator[BlobWriter]:
        """For an array of the result that is too large to hold: write its values in order."""
        with self.writing(f"arrays/{field}") as writer:
            writer.write(_npy_header(shape, np.dtype(dtype)))
            yield writer
        self._arrays[field] = ArrayInfo(np.dtype(dtype).str, shape, per_row=True)

    def hand_over(self) -> dict[str, Part]:
        """What has been made so far, durable, for another worker's call to `join`."""
        made, self._made = self._made, {}
        self._blobs.sync(made.values())
        self._handed += made.values()
        return made

    def join(self, name: str, pieces: list[Part], height: int, dtype: DTypeLike | None) -> None:
        """An array with an entry for each row, from its values in pieces: raw, or else JSON."""
        if dtype is None:
            spelt, pieces = "json", [inline(b"["), *pieces, inline(b"]")]
        else:
            spelt = np.dtype(dtype).str
            pieces = [inline(_npy_header((height,), np.dtype(dtype))), *pieces]
        names = [name, *(segment_name(name, number) for number in range(len(pieces) - 1))]
        self._adopted |= zip(names, pieces, strict=True)
        if name.startswith("arrays/"):
            self._arrays[name.removeprefix("arrays/")] = ArrayInfo(spelt, (height,), per_row=True)

    def delete(self, parts: Iterable[Part]) -> None:
        with suppress(UnavailableError):  # the sweep will
            self._blobs.delete(part.blob for part in parts)

    def finish(self, result: Schema | None) -> Done:
        fields = array_fields(type(result)) if result else {}
        for name, marker in fields.items():
            values = getattr(result, name)
            if isinstance(values, np.ndarray):
                self.write_array(f"arrays/{name}", values)
                self._arrays[name] = ArrayInfo(values.dtype.str, values.shape, marker.per_row)
            elif values is not None:
                self.write(f"arrays/{name}", orjson.dumps(values))
                shape = (
                    (len(values), len(values[0])) if isinstance(values[0], list) else (len(values),)
                )
                self._arrays[name] = ArrayInfo("json", shape, marker.per_row)
        self._blobs.sync(self._made.values())
        return Done(
            self._made | self._adopted,
            orjson.dumps(self.resolved).decode(),
            result.model_dump_json(exclude=set(fields)) if result else "{}",
            msgspec.json.encode(self._arrays).decode(),
        )

    def discard(self) -> None:
        self.delete([*self._made.values(), *self._adopted.values(), *self._handed])


def as_bytes(array: NDArray[Any]) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


@lru_cache(256)
def _npy_header(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bytes:
    header = io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    return header.getvalue()
