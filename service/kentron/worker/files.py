"""The stored files that one call reads, and those that it writes."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import orjson
from numpy.lib import format as npy
from numpy.typing import NDArray

from kentron.algorithms.runtime.memory import require_memory
from kentron.jobs.engines.messages import ArrayInfo, Done
from kentron.jobs.storage.blobs import Blobs, BlobWriter, Part, inline, segment_name, segments
from kentron.models.model import Model
from kentron.models.serialization import DOCUMENT, decode_model, encode_model
from kentron.results.output import LazyArray, Output
from kentron.schemas.fields import Schema, array_fields
from kentron.schemas.models import CLUSTER_NAMES
from kentron.tables.readers.arrays import NPY_HEADER_BYTES, NpyHeader, read_npy
from kentron.tables.splitting.plan import StoredFile
from kentron.tables.table import ReaderOptions


class SegmentedArray(NamedTuple):
    """An array with an entry for each row, which partitions have stored in consecutive segments."""

    parts: list[Part]
    height: int
    dtype: str  # NumPy's name for the raw values, or "json" for the entries of a JSON list


class CallFiles:
    def __init__(
        self,
        parts: dict[str, Part],
        blobs: Blobs,
        blob_prefix: str | None = None,
        spill_folder: Path | None = None,
    ) -> None:
        self.parts, self.spill_folder = parts, spill_folder
        self._blobs, self._blob_prefix = blobs, blob_prefix
        self._written: dict[str, Part] = {}
        self._joined: dict[str, Part] = {}  # segments that partitions wrote for this call
        self._handed_over: list[Part] = []
        self._source_model: Model | None = None

    def under(self, prefix: str) -> CallFiles:
        """The parts of an earlier job, by the names that they have in that job."""
        own = (name for name in self.parts if name.startswith(prefix))
        parts = {name.removeprefix(prefix): self.parts[name] for name in own}
        return CallFiles(parts, self._blobs, self._blob_prefix, self.spill_folder)

    def read(self, name: str) -> memoryview:
        if len(stored := segments(self.parts, name)) == 1:
            return self._blobs.read(stored[0])
        size = sum(part.size for part in stored)
        require_memory(4 * size, "Converting this array", "Ask for .json.")
        return memoryview(b"".join(map(self._blobs.read, stored)))

    def read_array(self, name: str) -> NDArray[Any]:
        return read_npy(self.read(name))

    def read_json(self, name: str) -> Any:
        return orjson.loads(self.read(name))

    def read_rows(self, name: str, rows: range) -> NDArray[Any]:
        """Read some entries of a one-dimensional array, and fetch nothing else."""
        stored = segments(self.parts, name)
        head = self._blobs.read(stored[0], 0, NPY_HEADER_BYTES)
        _, _, dtype, offset = NpyHeader.parse(head, sum(part.size for part in stored))
        start, stop = (offset + row * dtype.itemsize for row in (rows.start, rows.stop))
        chunks = []
        for part in stored:
            if start < part.size and stop > 0:
                chunks.append(self._blobs.read(part, max(start, 0), stop))
            start, stop = start - part.size, stop - part.size
        return np.frombuffer(b"".join(chunks), dtype)

    def read_model(self, prefix: str = "source/") -> Model:
        """By default this is the model of the earlier job that `init` or `job` names."""
        document = self.read(prefix + DOCUMENT)
        model = decode_model(document, lambda name: self.read_array(prefix + name))
        if prefix + CLUSTER_NAMES in self.parts:
            model.cluster_names = self.read_json(prefix + CLUSTER_NAMES)
        return model

    def stored_file(self, part: Part | None = None) -> StoredFile:
        """By default this is the input. A job that was sent none has that of its option `job`."""
        part = part or self.parts.get("input") or self.parts["job/input"]
        address = self._blobs.address(part.blob) if part.blob else part.content or b""
        return StoredFile(part.size, partial(self._blobs.read, part), address, self._blobs.is_local)

    def source_model(self) -> Model:
        """The reader and the method share it. A partition, which must stay small, keeps none."""
        self._source_model = self._source_model or self.read_model()
        return self._source_model

    def reader_options(self, name: str = "input") -> ReaderOptions:
        """A job's options override those of its own dataset, but not those of `against`."""
        given: dict[str, Any] = {}
        for source in (
            ("input.options", "options") if name == "input" else ("options", f"{name}.options")
        ):
            given |= self.read_json(source) if source in self.parts else {}
        shows_cells = "id_column" in given or "request" in self.parts  # as names, or in an export
        are_features = "options" in self.parts and given.get("input") in (None, "pattern")
        model = self.source_model() if f"source/{DOCUMENT}" in self.parts else None
        if not model and "types" in given and DOCUMENT in self.parts:
            model = self.read_model("")  # it knows whether the job's release kept codes as text
        known = model.preprocessor.known_table() if model else None
        return ReaderOptions.of_job(given, known, verbatim=shows_cells, are_features=are_features)

    @contextmanager
    def writing(self, name: str) -> Iterator[BlobWriter]:
        with BlobWriter(self._blobs, self._blob_prefix, len(self._written)) as writer:
            yield writer
            self._written[name] = writer.finish()

    def write(self, name: str, *chunks: bytes | memoryview) -> None:
        # This repeats `writing`, to spare small jobs the cost of its generator.
        with BlobWriter(self._blobs, self._blob_prefix, len(self._written)) as writer:
            for chunk in chunks:
                writer.write(chunk)
            self._written[name] = writer.finish()

    def hand_over(self) -> dict[str, Part]:
        """In a partition: make what was written durable, and give it up to the coordinator."""
        written, self._written = self._written, {}
        self._blobs.sync(written.values())
        self._handed_over += written.values()
        return written

    def finish(self, output: Output[Any] | None) -> Done:
        """Store the output, if the call has one, and make every file durable."""
        done = self._write_output(output) if output else Done({})
        self._blobs.sync(self._written.values())
        done.parts = self._written | self._joined
        return done

    def delete(self, parts: Iterable[Part]) -> None:
        if keys := [part.blob for part in parts if part.blob]:
            self._blobs.try_delete(keys)  # the server's periodic sweep deletes any that remain

    def discard(self) -> None:
        self.delete([*self._written.values(), *self._joined.values(), *self._handed_over])

    def _write_output(self, output: Output[Any]) -> Done:
        if output.distances is not None:
            self._write_array("rows/distances", output.distances)
        if output.model:
            document, model_arrays = encode_model(output.model)
            self.write(DOCUMENT, document)
            if output.model.cluster_names:
                self.write(CLUSTER_NAMES, orjson.dumps(output.model.cluster_names))
            for name, array in model_arrays.items():
                self._write_array(name, array)
        schema: type[Schema] = type(output.result)
        fields, arrays = array_fields(schema), {}
        for name, marker in fields.items():
            if (values := getattr(output.result, name)) is not None:
                arrays[name] = ArrayInfo(
                    *self._write_array(f"arrays/{name}", values), marker.per_row
                )
        result = output.result.model_dump_json(exclude=set(fields))
        resolved = orjson.dumps(output.resolved).decode()
        return Done({}, resolved, result, msgspec.json.encode(arrays).decode())

    def _write_array(self, name: str, values: Any) -> tuple[str, tuple[int, ...]]:
        """Store numbers as .npy and lists as JSON. Returns the type and the shape."""
        if isinstance(values, np.ndarray):
            self.write(name, _npy_header(values.shape, values.dtype.str), as_bytes(values))
            return values.dtype.str, values.shape
        if isinstance(values, LazyArray):
            with self.writing(name) as writer:
                writer.write(_npy_header(values.shape, dtype := np.dtype(values.dtype).str))
                values.write_to(lambda block: writer.write(as_bytes(block)))
            return dtype, values.shape
        if isinstance(values, SegmentedArray):
            if values.dtype == "json":
                parts = [inline(b"["), *values.parts, inline(b"]")]
            else:
                parts = [inline(_npy_header((values.height,), values.dtype)), *values.parts]
            names = [name, *(segment_name(name, number) for number in range(len(parts) - 1))]
            self._joined |= zip(names, parts, strict=True)
            return values.dtype, (values.height,)
        self.write(name, orjson.dumps(values))
        return "json", (len(values), *([len(values[0])] if isinstance(values[0], list) else []))


def as_bytes(array: NDArray[Any]) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


@lru_cache(256)  # formatting a header is a noticeable share of a small job
def _npy_header(shape: tuple[int, ...], dtype: str) -> bytes:
    header = io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": dtype, "fortran_order": False, "shape": shape})
    return header.getvalue()
