from dataclasses import dataclass, field
from typing import Any

from kentron.models.assigners import Assigner
from kentron.preprocessing.preprocessor import Preprocessor

UNUSUAL_SHARE = 0.01  # of the training rows lie beyond `usual_distance`


@dataclass
class Model:
    preprocessor: Preprocessor  # from a table's rows to coordinates
    assigner: Assigner  # from coordinates to labels and distances
    usual_distance: float  # 99% of the training rows are within this distance of their cluster
    options: dict[str, Any]  # the preparation's options, which a refit inherits
    sizes: list[int]  # each cluster's training rows; empty if the stored format did not keep them
    noise: int = 0  # the training rows that are in no cluster
    cluster_names: list[str] | None = None  # a named model's, which are stored beside it
    fitting: dict[str, Any] = field(default_factory=dict)  # its task and options, if they are known
