"""One call's inputs, and the files that it makes."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
import numpy as np
import orjson
from numpy.lib import format as npy
from numpy.typing import DTypeLike, NDArray

from kentron.algorithms.execution import stage
from kentron.jobs.blobs import Blobs, BlobWriter, Part
from kentron.jobs.messages import ArrayInfo, Done
from kentron.schemas.fields import Schema, array_fields
from kentron.schemas.options import ReadOptions
from kentron.tables.reading import read_npy, read_table
from kentron.tables.table import Table

Options = TypeVar("Options", bound=ReadOptions)


class Work:
    def __init__(
        self,
        parts: dict[str, Part],
        blobs: Blobs,
        most_unpacked_bytes: int = 1 << 30,
        family: str | None = None,
    ) -> None:
        self.parts = parts
        self.resolved: dict[str, Any] = {}  # options whose defaults depended on the data
        self._blobs, self._most_unpacked_bytes = blobs, most_unpacked_bytes
        self._family = family
        self._made: dict[str, Part] = {}
        self._arrays: dict[str, ArrayInfo] = {}

    def read(self, name: str) -> memoryview:
        return self._blobs.read(self.parts[name])

    def read_array(self, name: str) -> NDArray[Any]:
        return read_npy(self.read(name))

    def read_json(self, name: str) -> Any:
        return orjson.loads(self.read(name))

    def options(self, schema: type[Options]) -> Options:
        return schema.model_validate(self.read_json("options"))

    def table(self, name: str = "input") -> Table:
        """Read by the job's reading options, over those that a dataset was uploaded with."""
        given: dict[str, Any] = {}
        for source in (f"{name}.options", "options"):
            given |= self.read_json(source) if source in self.parts else {}
        options = ReadOptions.model_validate(
            {key: given[key] for key in given.keys() & ReadOptions.model_fields.keys()}
        )
        with stage("reading", 0, 0.05):
            return read_table(self.read(name), options, self._most_unpacked_bytes)

    @contextmanager
    def writing(self, name: str) -> Iterator[BlobWriter]:
        with BlobWriter(self._blobs, self._family, len(self._made)) as writer:
            yield writer
            self._made[name] = writer.finish()

    def write(self, name: str, content: bytes | memoryview) -> None:
        with self.writing(name) as writer:
            writer.write(content)

    def write_array(self, name: str, array: NDArray[Any]) -> None:
        with self.writing(name) as writer:
            writer.write(_npy_header(array.shape, array.dtype))
            writer.write(as_bytes(array))

    @contextmanager
    def streaming(
        self, field: str, shape: tuple[int, ...], dtype: DTypeLike
    ) -> Iterator[BlobWriter]:
        """For an array of the result that is too large to hold: write its values in order."""
        with self.writing(f"arrays/{field}") as writer:
            writer.write(_npy_header(shape, np.dtype(dtype)))
            yield writer
        self._arrays[field] = ArrayInfo(np.dtype(dtype).str, shape, per_row=True)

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
            self._made,
            orjson.dumps(self.resolved).decode(),
            result.model_dump_json(exclude=set(fields)) if result else "{}",
            msgspec.json.encode(self._arrays).decode(),
        )

    def discard(self) -> None:
        self._blobs.delete(part.blob for part in self._made.values())


def as_bytes(array: NDArray[Any]) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


@lru_cache(256)
def _npy_header(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bytes:
    header = io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    return header.getvalue()
