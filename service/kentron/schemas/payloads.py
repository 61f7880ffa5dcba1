"""A Python caller's data as a file, and its keywords as options, for the client and the library."""

import io
import os
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias, TypeVar

import numpy as np
import orjson
from numpy.lib import format as npy
from numpy.typing import NDArray

from kentron.schemas.options import ReadOptions

# A NumPy array, a pandas or polars frame or series, rows or records, a file's path or its bytes.
Data: TypeAlias = Any
Options = TypeVar("Options", bound=ReadOptions)


class _NpyFile(io.RawIOBase):
    """An array as a .npy file, read in place, because a copy would take as long as the upload."""

    def __init__(self, numbers: NDArray[Any]) -> None:
        header, facts = io.BytesIO(), npy.header_data_from_array_1_0(numbers)
        npy.write_array_header_1_0(header, facts)
        self._header, self._position = header.getvalue(), 0
        self._cells = numbers.ravel("F" if facts["fortran_order"] else "C").view(np.uint8)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._position = (0, self._position, len(self._header) + len(self._cells))[whence] + offset
        return self._position

    def readinto(self, buffer: Any, /) -> int:
        start = self._position - len(self._header)
        piece = memoryview(self._header[start:] if start < 0 else self._cells[start:].data)
        size = min(len(piece), len(buffer))
        buffer[:size] = piece[:size]
        self._position += size
        return size


def payload(data: Data) -> BinaryIO:
    """The data as an open file, in a binary format where possible. httpx streams it in chunks."""
    if isinstance(data, str | os.PathLike):
        return Path(data).open("rb")
    if isinstance(data, bytes):
        return io.BytesIO(data)
    if is_numeric_array(data):
        return io.BufferedReader(_NpyFile(np.asarray(data)))
    library, file = type(data).__module__.partition(".")[0], io.BytesIO()
    if library in ("pandas", "polars"):
        frame = data.to_frame() if hasattr(data, "to_frame") else data
        (_from_pandas(frame) if library == "pandas" else frame.lazy().collect()).write_ipc(file)
    elif not isinstance(data, np.ndarray) or data.dtype.hasobject:
        file.write(_as_json(data))
    elif np.ma.isMaskedArray(data):
        return payload(np.ma.filled(data.astype(float), np.nan))
    else:
        np.save(file, data)
    file.seek(0)
    return file


def is_numeric_array(data: Data) -> bool:
    is_plain = isinstance(data, np.ndarray) and not isinstance(data, np.ma.MaskedArray)
    return is_plain and data.dtype.kind in "fiub"


def checked_options(schema: type[Options], keywords: dict[str, Any]) -> Options:
    """Validate keywords as their JSON would be, so that arrays and tuples count as lists."""
    return schema.parse(orjson.loads(_as_json(keywords)))


def form_fields(schema: type[ReadOptions], keywords: dict[str, Any]) -> dict[str, str]:
    """The options are checked here, so that a misspelt one costs no upload."""
    given = checked_options(schema, keywords).model_dump(exclude_unset=True).items()
    return {name: v if isinstance(v, str) else _as_json(v).decode() for name, v in given}


def _as_json(value: Any) -> bytes:
    return orjson.dumps(
        value,
        default=lambda array: array.tolist() if hasattr(array, "tolist") else list(array),
        option=orjson.OPT_NON_STR_KEYS,
    )


def _from_pandas(frame: Any) -> Any:
    """Column by column, because polars' own conversion needs pyarrow."""
    import polars as pl

    positions = list(range(frame.shape[1]))
    numbered = frame.columns.inferred_type == "integer" and list(frame.columns) == positions
    columns = [
        (f"Unnamed: {at + 1}" if numbered else str(name), cells)
        for at, (name, cells) in enumerate(frame.items())
    ]
    if frame.index.inferred_type == "string" and not numbered:
        columns.insert(0, (frame.index.name or "Unnamed: 0", frame.index.to_series()))
    converted = []
    for name, cells in columns:
        if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "fiub":
            converted.append(pl.Series(name, cells.to_numpy()))
        else:
            values = cells.astype(object).where(cells.notna(), None).tolist()
            series = pl.Series(name, values, strict=False)
            if cells.dtype == "category":
                series = series.cast(pl.String).cast(pl.Categorical)
            converted.append(series)
    return pl.DataFrame(converted)
