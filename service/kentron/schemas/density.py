from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from kentron.schemas.fields import Count, NotBoolean, RowNumbers
from kentron.schemas.metrics import MetricOptions
from kentron.schemas.results import ClusteringResult

Selection = Literal["significant", "eom", "leaf"]


class DensityOptions(MetricOptions):
    eps: Annotated[float, Field(gt=0), NotBoolean] | None = None
    """The radius of a neighbourhood, in the metric's units. Giving it runs DBSCAN, not HDBSCAN."""
    min_cluster_size: Annotated[int, Field(ge=2, le=1_000_000), NotBoolean] | None = None
    """Smaller groups are noise. Default: half the root of the rows, or with `eps` no limit."""
    min_samples: Count | None = None
    """The rows, its own included, that make a row's neighbourhood dense. More gives more noise.

    Default: 5 with `eps`, else `min_cluster_size` if that is given, else the log of the rows.
    """
    selection: Selection | None = None
    """How HDBSCAN picks clusters from its tree. `eom` and `leaf` are as in scikit-learn.

    Default: `eom` if `min_cluster_size` is given. Otherwise `significant`, which ignores splits
    that chance explains, and sets each cluster's edge by its own density.
    """

    @model_validator(mode="after")
    def _selection_needs_a_tree(self) -> Self:
        if self.eps and self.selection:
            raise ValueError("`selection` belongs to HDBSCAN, and `eps` to DBSCAN: leave one out")
        return self


class DensityResult(ClusteringResult):
    noise: int
    """How many rows are in no cluster. Their label is -1, and they have an outlier score."""
    left_out: int
    """How many rows could not be used. Their label is also -1, but their scores are null."""
    strengths: RowNumbers = None
    """From 1 in the heart of a cluster, down to 0 for noise."""
    outlier_scores: RowNumbers = None
    """From 0 in the heart of a cluster, toward 1 for a row far from all others."""
