"""A model as named files: one JSON document, and its large arrays. Nothing is pickled."""

from collections.abc import Callable, Mapping
from types import GenericAlias
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.distances.metrics import Metric
from kentron.algorithms.gaussian import Gaussian
from kentron.algorithms.hierarchy.evidence import Prior
from kentron.algorithms.matrix.linear import PrincipalComponents
from kentron.algorithms.mixture.em import Mixture
from kentron.errors import JobStateError
from kentron.models import assigners, format1, format2
from kentron.models.model import Model
from kentron.preprocessing.features import Feature
from kentron.preprocessing.missing import Imputer
from kentron.preprocessing.places import Place
from kentron.preprocessing.preprocessor import Preprocessor

DOCUMENT = "model/model.json"
_MAX_INLINE_VALUES = 256  # a larger array is quicker to read and write as .npy

STORED_AS: dict[type, type[msgspec.Struct]] = {
    Model: format2.Model,
    Preprocessor: format2.Mapping,
    Feature: format2.Feature,
    Place: format2.Place,
    Imputer: format1.Filler,
    Gaussian: format1.Gaussian,
    PrincipalComponents: format1.Components,
    Metric: format1.Metric,
    Mixture: format1.Mixture,
    Prior: format1.Prior,
    assigners.NearestCenter: format1.NearestCenter,
    assigners.NearestRow: format1.NearestRow,
    assigners.WithinReach: format2.WithinReach,
    assigners.HighestPosterior: format1.HighestPosterior,
    assigners.HighestPredictive: format1.HighestPredictive,
}
# The stored fields whose attributes have other names.
_RENAMED = {
    "rule": "assigner",
    "mapping": "preprocessor",
    "filler": "imputer",
    "charges": "missing_costs",
    "stand_ins": "fill_values",
}
ATTRIBUTES = {
    kind: {name: _RENAMED.get(name, name) for name in kind.__struct_fields__ if name != "format"}
    for kind in STORED_AS.values()
}
_RESTORED_AS = {stored: kind for kind, stored in STORED_AS.items()}


def encode_model(model: Model) -> tuple[bytes, dict[str, NDArray[Any]]]:
    """The document, and the arrays that it names."""
    arrays: dict[str, NDArray[Any]] = {}

    def as_json(array: Any) -> dict[str, Any]:
        if array.size <= _MAX_INLINE_VALUES and np.isfinite(array).all():
            return {"dtype": array.dtype.str, "values": array.tolist()}
        arrays[name := f"model/{len(arrays)}.npy"] = array
        return {"part": name}

    return msgspec.json.encode(_stored(model), enc_hook=as_json), arrays


def decode_model(document: bytes | memoryview, read_array: Callable[[str], NDArray[Any]]) -> Model:
    def as_array(kind: type, stored: dict[str, Any]) -> Any:
        if "part" in stored:
            return read_array(stored["part"]).copy()
        return np.array(stored["values"], stored["dtype"])

    fields = msgspec.json.decode(document)
    if fields["format"] > 2:
        raise JobStateError("That model was made by a newer Kentron. Upgrade, or fit again.")
    if fields["format"] == 1:
        stored = format2.upgraded(msgspec.convert(fields, format1.Model, dec_hook=as_array))
    else:
        stored = msgspec.convert(fields, format2.Model, dec_hook=as_array)
    model: Model = _restored(stored)
    return model


def _stored(value: Any) -> Any:
    if type(value) is list:
        return _converted(value, STORED_AS)
    kind = STORED_AS[type(value)]
    fields = [getattr(value, name) for name in ATTRIBUTES[kind].values()]
    return kind(*[_stored(f) if type(f) in STORED_AS or type(f) is list else f for f in fields])


def _restored(value: Any) -> Any:
    if kind := _RESTORED_AS.get(type(value)):
        names = ATTRIBUTES[type(value)].items()
        return kind(**{attribute: _restored(getattr(value, name)) for name, attribute in names})
    return _converted(value, _RESTORED_AS) if type(value) is list else value


def _converted(structs: list[Any], kinds: Mapping[Any, Any]) -> Any:
    """A list may hold thousands of features, so msgspec converts its structs, by field name."""
    if not structs or type(structs[0]) not in kinds:
        return list(structs)
    return msgspec.convert(
        structs, GenericAlias(list, kinds[type(structs[0])]), from_attributes=True
    )
