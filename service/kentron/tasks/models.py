"""What a clustering job keeps for `predict`: one JSON document, with large arrays beside it as
.npy.
"""

from itertools import count
from typing import Any

import msgspec
import numpy as np

from kentron.algorithms.arrays import Floats, Labels, Matrix
from kentron.algorithms.distances import RowSpace
from kentron.algorithms.kmeans.fit import nearest_centers
from kentron.algorithms.metrics import Metric
from kentron.algorithms.neighbors import nearest_neighbors
from kentron.algorithms.rows import as_rows, squared_distances
from kentron.errors import JobStateError
from kentron.tables.mapping import Mapping
from kentron.tasks.work import Work

FORMAT = 1
_MOST_INLINE_VALUES = 256


class NearestCenter(msgspec.Struct, tag=True):
    centers: Floats
    cosine: bool

    def assign(self, values: Matrix) -> tuple[Labels, Floats]:
        """Each row's cluster, and its distance from it."""
        labels = nearest_centers(values, self.centers)
        return labels, self.distances(values, labels)

    def distances(self, values: Matrix, labels: Labels) -> Floats:
        squares = squared_distances(as_rows(values), self.centers, labels)
        return np.divide(squares, 2, out=squares) if self.cosine else np.sqrt(squares, out=squares)


class NearestRow(msgspec.Struct, tag=True):
    """The rows are medoids, or all the training rows."""

    rows: Matrix
    labels: Labels
    metric: Metric

    def assign(self, values: Matrix) -> tuple[Labels, Floats]:
        distances = RowSpace(self.rows, self.metric, values).from_visitors()
        nearest, lengths = nearest_neighbors(distances, 1, skip_self=False)
        return self.labels[nearest[:, 0]], lengths[:, 0]


Rule = NearestCenter | NearestRow


class Model(msgspec.Struct):
    mapping: Mapping
    rule: Rule
    usual_distance: float  # 99% of the training rows are within it
    options: dict[str, Any]  # those of the preparation, for a refit to start from
    format: int = FORMAT


def save_model(work: Work, model: Model) -> None:
    numbers = count()

    def as_json(array: Any) -> dict[str, Any]:
        if array.size <= _MOST_INLINE_VALUES and np.isfinite(array).all():
            return {"dtype": array.dtype.str, "values": array.tolist()}
        name = f"model/{next(numbers)}.npy"
        work.write_array(name, array)
        return {"part": name}

    work.write("model/model.json", msgspec.json.encode(model, enc_hook=as_json))


def load_model(work: Work) -> Model:
    def as_array(kind: type, stored: dict[str, Any]) -> Any:
        if "part" in stored:
            return work.read_array(f"source/{stored['part']}").copy()
        return np.array(stored["values"], stored["dtype"])

    document = work.read_json("source/model/model.json")
    if document["format"] > FORMAT:
        raise JobStateError(
            "That job's model was made by a newer Kentron. Upgrade this one, or fit again."
        )
    return msgspec.convert(document, Model, dec_hook=as_array)
