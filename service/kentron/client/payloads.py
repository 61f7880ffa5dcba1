"""Data as binary that the server reads without parsing text, and options as form fields."""

import io
import os
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import orjson

from kentron.schemas.options import ReadOptions

# A NumPy array, a pandas or polars frame or series, rows or records, a file's path or its bytes.
Data: TypeAlias = Any


def payload(data: Data) -> bytes | Path:
    if isinstance(data, str | os.PathLike):
        return Path(data)
    if isinstance(data, bytes):
        return data
    library, file = type(data).__module__.partition(".")[0], io.BytesIO()
    if library in ("pandas", "polars"):
        frame = data.to_frame() if hasattr(data, "to_frame") else data
        (_from_pandas(frame) if library == "pandas" else frame.lazy().collect()).write_ipc(file)
    elif isinstance(data, np.ndarray) and not data.dtype.hasobject:
        if np.ma.isMaskedArray(data):
            data = np.ma.filled(data.astype(float), np.nan)
        np.save(file, data)
    else:
        return _as_json(data)
    return file.getvalue()


def form_fields(schema: type[ReadOptions], options: dict[str, Any]) -> dict[str, str]:
    """Checked here, so that a misspelt option costs no upload."""
    checked = schema.parse(orjson.loads(_as_json(options))).model_dump(exclude_unset=True)
    return {
        name: value if isinstance(value, str) else _as_json(value).decode()
        for name, value in checked.items()
    }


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
