from dataclasses import dataclass, field
from typing import Any

from kentron.models.assigners import Assigner
from kentron.preprocessing.preprocessor import Preprocessor


@dataclass
class Model:
    preprocessor: Preprocessor  # from a table's rows to coordinates
    assigner: Assigner  # from coordinates to labels and distances
    usual_distance: float  # 99% of the training rows are within this distance of their cluster
    options: dict[str, Any]  # the preparation's options, which a refit inherits
    sizes: list[int]  # each cluster's training rows; empty if the stored format did not keep them
    fitting: dict[str, Any] = field(default_factory=dict)  # its task and options, if they are known
