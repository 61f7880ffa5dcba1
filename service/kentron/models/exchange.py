"""A model as one JSON file, for another server or the library. docs/models.md has the format."""

import hashlib
import struct
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import orjson
from numpy.typing import NDArray

from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import DataError, JobStateError, json_errors
from kentron.models.model import Model
from kentron.models.serialization import decode_model, encode_model
from kentron.models.validation import check_model
from kentron.schemas.models import ModelFacts
from kentron.schemas.registry import TASKS

FORMAT, _VERSION = "kentron-model", 1
_DTYPES = ("<f8", "<f4", "<i8", "<i4", "|b1")
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_UNCHECKED = ("checksum", "cluster_names")  # so that the names can be edited
_GROWTH = 20  # bytes of memory for each byte of the file, or of an array that is written to it

_Name = Annotated[str, msgspec.Meta(min_length=1, max_length=200)]


class _Array(msgspec.Struct):
    dtype: str
    shape: list[Annotated[int, msgspec.Meta(ge=0)]]
    values: list[float | bool | Literal["NaN", "Infinity", "-Infinity"]]


class _File(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    format: str = FORMAT
    format_version: Annotated[int, msgspec.Meta(ge=1)] = _VERSION
    task: str
    cluster_names: list[_Name] | None = None
    checksum: str | None = None
    model: dict[str, Any]
    arrays: dict[str, _Array]


def export_model(model: Model, task: str) -> bytes:
    document, arrays = encode_model(model)
    size = _GROWTH * sum(array.nbytes for array in arrays.values())
    require_memory(size, "Exporting this model", "Fit it on fewer rows, or use `kmeans`.")
    stored = {name: _as_json(array) for name, array in arrays.items()}
    file = _File(
        task=task, cluster_names=model.cluster_names, model=orjson.loads(document), arrays=stored
    )
    members = msgspec.to_builtins(file)
    return orjson.dumps(members | {"checksum": _checksum(members)})


def import_model(content: bytes | memoryview) -> tuple[Model, ModelFacts]:
    """Nothing is computed with the model until all of it has been checked."""
    require_memory(_GROWTH * len(content), "Reading this model", "Raise KENTRON_MEMORY_BYTES.")
    with json_errors("The model's file", DataError):
        members = msgspec.json.decode(bytes(content).removeprefix(b"\xef\xbb\xbf"))
        if not isinstance(members, dict) or members.get("format") != FORMAT:
            raise DataError("The file is not a model that Kentron exported.")
        try:
            return _checked(members)
        except JobStateError:
            raise DataError("The model was exported by a newer Kentron. Upgrade.") from None
        except (msgspec.ValidationError, ValueError, TypeError, KeyError, OverflowError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
            raise DataError(f"The model's file is damaged: {cause.rstrip('.')}.") from None


def _checked(members: dict[str, Any]) -> tuple[Model, ModelFacts]:
    if members["format_version"] > _VERSION:
        raise JobStateError
    file = msgspec.convert(members, _File)
    if file.checksum is not None and file.checksum != _checksum(members):
        raise ValueError("its content does not match its checksum")
    if file.task not in TASKS:
        raise ValueError("`task` is not one of Kentron's")
    types = [array.dtype for array in file.arrays.values()]
    types += _inline_types([file.model["mapping"], file.model["rule"]])
    if not all(each in _DTYPES for each in types):
        raise ValueError(f"an array's `dtype` is none of {', '.join(_DTYPES)}")
    with np.errstate(all="ignore"):
        model = decode_model(orjson.dumps(file.model), lambda name: _as_array(file.arrays[name]))
        model.cluster_names = file.cluster_names or None
        k = check_model(model)
    columns = [feature.name for feature in model.preprocessor.features]
    return model, ModelFacts(
        task=file.task, k=k, columns=columns, cluster_names=model.cluster_names
    )


def _as_json(array: NDArray[Any]) -> _Array:
    values = array.ravel().tolist()
    for at in np.flatnonzero(~np.isfinite(array)):
        values[at] = _NOT_FINITE[str(values[at])]
    return _Array(array.dtype.str, list(array.shape), values)


def _as_array(stored: _Array) -> NDArray[Any]:
    return np.array(stored.values, stored.dtype).reshape(stored.shape)


def _inline_types(value: Any) -> Iterator[Any]:
    """The types of the arrays within a document. An entry of `vectors` may be named so too."""
    if isinstance(value, dict):
        if not isinstance(value.get("dtype"), int | None):
            yield value["dtype"]
        value = [each for name, each in value.items() if name != "values"]
    for each in value if isinstance(value, list) else ():
        yield from _inline_types(each)


def _checksum(members: dict[str, Any]) -> str:
    """A hash of the values alone, which survives any tool that rewrites the JSON."""
    digest = hashlib.sha256()

    def add(value: Any) -> None:
        if type(value) in (int, float):
            digest.update(b"n" + struct.pack(">d", value + 0.0))  # the sum turns -0 into 0
        elif isinstance(value, list | dict):
            digest.update(b"[")
            for each in value if isinstance(value, list) else map(list, sorted(value.items())):
                add(each)
            digest.update(b"]")
        else:
            text = str(value).encode()
            digest.update(b"%b%d:%b" % (b"s" if isinstance(value, str) else b"c", len(text), text))

    add({name: value for name, value in members.items() if name not in _UNCHECKED})
    return digest.hexdigest()
