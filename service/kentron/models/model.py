from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.arrays import Matrix
from kentron.models.assigners import Assigner
from kentron.preprocessing.preprocessor import Preprocessor


@dataclass
class Model:
    preprocessor: Preprocessor
    assigner: Assigner
    usual_distance: float  # 99% of the training rows are within it
    options: dict[str, Any]  # those of the preparation, for a refit to start from

    def predictions(self, values: Matrix) -> dict[str, tuple[NDArray[Any], float]]:
        """Each array of `predict`'s result, and its value for a row that was left out."""
        labels, distances = np.empty(0, np.int32), np.empty(0)
        if len(values):
            labels, distances = self.assigner.assign(values)
        return {
            "labels": (labels, -1),
            "distances": (distances, np.nan),
            "unusual": (distances > self.usual_distance, False),
        }
