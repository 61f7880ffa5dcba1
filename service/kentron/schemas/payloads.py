"""A Python caller's data as a file, and its keywords as options, for the client and the library."""

import io
import math
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import orjson
from numpy.lib import format as npy
from numpy.typing import NDArray

from kentron.errors import DataError, KentronError, OptionError, quoted
from kentron.schemas.options import ReadOptions

# A NumPy array, a pandas or polars frame or series, rows or records, a file's path or its bytes.
type Data = Any

_JSON_CELLS = (str, int, float, list, tuple, dict, np.ndarray, np.number, np.bool_, type(None))
# A text that a server would take for a number or a boolean, such as 7, -$1,200, 5% or true.
_VALUE = re.compile(r"[^\w\s<>]{0,2} ?\d[\d.,]*(e[-+]?\d+)? ?[^\w\s+]?|true|false", re.IGNORECASE)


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
        chunk = memoryview(self._header[start:] if start < 0 else self._cells[start:].data)
        size = min(len(chunk), len(buffer))
        buffer[:size] = chunk[:size]
        self._position += size
        return size


def payload(data: Data) -> BinaryIO:
    """The data as an open file, in a binary format where possible."""
    file = io.BytesIO()
    if isinstance(data, str | os.PathLike):
        return Path(data).open("rb")
    if isinstance(data, bytes | bytearray):
        return io.BytesIO(data)
    if is_numeric_array(data):
        return io.BufferedReader(_NpyFile(np.asarray(data)))
    if _package_of(data) == "pandas" and not find_spec("polars"):  # as with `kentron-client`
        _check_categories(data)
        return payload({"data": frame_cells(data)})
    if (frame := as_frame(data)) is not None:
        frame.write_ipc(file)
    elif np.ma.isMaskedArray(data) and not data.dtype.hasobject:
        return payload(np.ma.filled(data.astype(float), np.nan))
    elif isinstance(data, np.ndarray) and not data.dtype.hasobject:
        np.save(file, data)
    elif hasattr(data, "toarray"):  # one of SciPy's sparse matrices
        from scipy.sparse import save_npz

        save_npz(file, data.tocoo() if data.ndim == 1 else data.tocsr(), compressed=False)
    elif isinstance(data, Iterable) and not isinstance(data, io.IOBase):
        file.write(_as_json(list(data) if iter(data) is data else data, DataError, "The data"))
    else:
        advice = "Pass an array, a data frame, a list, or a file's path or bytes."
        raise DataError(f"Data of type {type(data).__name__} cannot be read. {advice}")
    file.seek(0)
    return file


def as_frame(data: Data) -> Any:
    """A pandas or polars frame or series as a polars frame, and None for anything else."""
    if not (package := _package_of(data)):
        return None
    return _from_pandas(data) if package == "pandas" else _widened(data).lazy().collect()


def is_frame(data: Data) -> bool:
    return _package_of(data) is not None


def frame_cells(data: Data) -> dict[str, list[Any]]:
    """The columns of a frame or series as lists, for JSON. A pandas frame needs no polars."""
    if _package_of(data) == "pandas":
        return {name: _json_cells(cells) for name, cells in _pandas_columns(data)}
    return {cells.name: list(map(_json_cell, cells.to_list())) for cells in as_frame(data)}


def is_numeric_array(data: Data) -> bool:
    is_plain = isinstance(data, np.ndarray) and not isinstance(data, np.ma.MaskedArray)
    return is_plain and data.dtype.kind in "fiub"


def checked_options[Options: ReadOptions](
    schema: type[Options], keywords: dict[str, Any]
) -> Options:
    """Validate keywords as their JSON would be, so that arrays and tuples count as lists."""
    options = {}
    for name, value in keywords.items():
        options[name] = orjson.loads(_as_json(value, OptionError, f"Option `{name}`"))
        if options[name] is None and value is not None:
            raise OptionError(f"Option `{name}` is NaN. To leave it out, pass None.")
    return schema.parse(options)


def form_fields(schema: type[ReadOptions], keywords: dict[str, Any]) -> dict[str, str]:
    """The options are checked here, so that a misspelt one costs no upload."""
    given = checked_options(schema, keywords).model_dump(exclude_unset=True).items()
    return {name: v if isinstance(v, str) else orjson.dumps(v).decode() for name, v in given}


def _as_json(value: Any, error: type[KentronError], subject: str) -> bytes:
    try:
        text = orjson.dumps(value, default=_as_list, option=orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError as cause:
        raise error(f"{subject} is not made of numbers, text, lists and dicts: {cause}.") from None
    if b"null" in text and _has_infinity(value):  # orjson wrote it as null, which means missing
        raise error(f"{subject} has an infinite value. Remove it, or make it missing.")
    return text


def _as_list(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else list(value)


def _has_infinity(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return math.isinf(value)
    value = list(value.values()) if isinstance(value, dict) else value
    value = value.tolist() if isinstance(value, np.ndarray) else value
    return isinstance(value, list | tuple) and any(map(_has_infinity, value))


def _package_of(data: Data) -> str | None:
    packages = (kind.__module__.partition(".")[0] for kind in type(data).__mro__)
    return next((package for package in packages if package in ("pandas", "polars")), None)


def _widened(data: Data) -> Any:
    """A series as a frame of one column."""
    return data.to_frame() if hasattr(data, "to_frame") else data


def _pandas_columns(data: Data) -> list[tuple[str, Any]]:
    """Each column with its name. An index of names comes first."""
    frame = _widened(data)
    positions = list(range(frame.shape[1]))
    numbered = frame.columns.inferred_type == "integer" and list(frame.columns) == positions
    columns = [
        (f"Unnamed: {at + 1}" if numbered else str(name), cells)
        for at, (name, cells) in enumerate(frame.items())
    ]
    if frame.index.inferred_type == "string" and not numbered:
        columns.insert(0, (frame.index.name or "Unnamed: 0", frame.index.to_series()))
    if len(dict(columns)) < len(columns):
        raise DataError("Two of the data frame's columns have the same name. Rename one.")
    return columns


def _has_plain_numbers(cells: Any) -> bool:
    return isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "fiub"


def _objects(cells: Any) -> list[Any]:
    return list(cells.astype(object).where(cells.notna(), None).tolist())


def _json_cells(cells: Any) -> list[Any]:
    if _has_plain_numbers(cells) and not np.isinf(cells).any():
        return list(cells.tolist())
    return list(map(_level_text if cells.dtype == "category" else _json_cell, _objects(cells)))


def _level_text(level: Any) -> str | None:
    """As polars writes it, so that a model knows its categories however they are sent."""
    return None if level is None else str(level).lower() if isinstance(level, bool) else str(level)


def _json_cell(cell: Any) -> Any:
    """Infinity goes as text, so that the server leaves out its row, and not the whole batch."""
    if isinstance(cell, _JSON_CELLS) and not (isinstance(cell, float) and math.isinf(cell)):
        return cell
    return cell.total_seconds() if isinstance(cell, timedelta) else str(cell)


def _check_categories(data: Data) -> None:
    """JSON has no categories, so a server would measure those that look like numbers."""
    for name, cells in _pandas_columns(data):
        if cells.dtype == "category":
            counts = cells.value_counts()
            values = sum(count for level, count in counts.items() if _VALUE.fullmatch(str(level)))
            if values and 2 * values >= counts.sum():
                raise DataError(
                    f"The categories of {quoted(name)} look like numbers or booleans, and only "
                    "polars can send them as categories. Install polars, or convert the column "
                    "with `astype(object)` and give it the type `nominal` in `types`."
                )


def _from_pandas(data: Data) -> Any:
    """Column by column, because polars' own conversion needs pyarrow."""
    import polars as pl

    converted = []
    for name, cells in _pandas_columns(data):
        if _has_plain_numbers(cells):
            converted.append(pl.Series(name, cells.to_numpy()))
        else:
            series = _repeated_texts(name, cells)
            if series is None:
                values = _objects(cells)
                series = pl.Series(name, values, strict=False)
            if series.dtype == pl.Object:  # such as intervals or periods
                series = pl.Series(name, [None if each is None else str(each) for each in values])
            if cells.dtype == "category":
                series = series.cast(pl.String).cast(pl.Categorical)
            converted.append(series)
    return pl.DataFrame(converted)


def _repeated_texts(name: str, cells: Any) -> Any:
    """Convert each distinct text once. Return None if a cell is neither text nor missing."""
    import polars as pl

    with suppress(TypeError, NotImplementedError):  # lists cannot be hashed
        codes, levels = cells.factorize()
        if len(levels) and levels.inferred_type == "string":
            return pl.Series(name, [None, *levels.tolist()]).gather(codes + 1)
    return None
