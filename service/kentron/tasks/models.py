"""What a clustering job keeps for `predict`: one JSON document, with large arrays beside it as
.npy.
"""

from itertools import count
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.arrays import Matrix
from kentron.errors import JobStateError
from kentron.tables.mapping import Mapping
from kentron.tasks.rules import Rule
from kentron.tasks.work import Work

FORMAT = 1
_MOST_INLINE_VALUES = 256


class Model(msgspec.Struct):
    mapping: Mapping
    rule: Rule
    usual_distance: float  # 99% of the training rows are within it
    options: dict[str, Any]  # those of the preparation, for a refit to start from
    format: int = FORMAT

    def predictions(self, values: Matrix) -> dict[str, tuple[NDArray[Any], float]]:
        """Each array of `predict`'s result, and its value for a row that was left out."""
        labels, distances = np.empty(0, np.int32), np.empty(0)
        if len(values):
            labels, distances = self.rule.assign(values)
        return {
            "labels": (labels, -1),
            "distances": (distances, np.nan),
            "unusual": (distances > self.usual_distance, False),
        }


def save_model(work: Work, model: Model) -> None:
    numbers = count()

    def as_json(array: Any) -> dict[str, Any]:
        if array.size <= _MOST_INLINE_VALUES and np.isfinite(array).all():
            return {"dtype": array.dtype.str, "values": array.tolist()}
        name = f"model/{next(numbers)}.npy"
        work.write_array(name, array)
        return {"part": name}

    work.write("model/model.json", msgspec.json.encode(model, enc_hook=as_json))


def load_model(work: Work, holder: str = "source/") -> Model:
    def as_array(kind: type, stored: dict[str, Any]) -> Any:
        if "part" in stored:
            return work.read_array(holder + stored["part"]).copy()
        return np.array(stored["values"], stored["dtype"])

    document = work.read_json(f"{holder}model/model.json")
    if document["format"] > FORMAT:
        raise JobStateError(
            "That job's model was made by a newer Kentron. Upgrade this one, or fit again."
        )
    return msgspec.convert(document, Model, dec_hook=as_array)
