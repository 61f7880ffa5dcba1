from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from kentron.schemas.fields import (
    MAX_CLUSTERS,
    Amount,
    ClusterCount,
    Count,
    FailFast,
    NotBoolean,
    Numbers,
)
from kentron.schemas.models import JobOrModel
from kentron.schemas.options import PatternOptions, WeightedOptions
from kentron.schemas.results import ClusteringResult

_Numbers = Annotated[list[float], FailFast]
_ONE_FOR_EACH_CLUSTER = Field(min_length=1, max_length=MAX_CLUSTERS, fail_fast=True)
_Centers = (
    Annotated[list[_Numbers], _ONE_FOR_EACH_CLUSTER] | Annotated[list[float], _ONE_FOR_EACH_CLUSTER]
)


class CentroidOptions(PatternOptions, WeightedOptions):
    effort: Literal["fast", "balanced", "best"] = "balanced"
    """How far to search, counted in work, not time. More never gives a higher cost."""
    metric: Literal["euclidean", "cosine"] | None = None
    """Default: `euclidean`."""

    @model_validator(mode="after")
    def _cosine_needs_whole_rows(self) -> Self:
        if self.metric == "cosine" and self.missing == "skip":
            raise ValueError(
                "Cosine cannot skip missing values: use missing=knn, em, mean or drop_rows"
            )
        return self


class KMeansOptions(CentroidOptions):
    k: ClusterCount | None = None
    """Default: chosen from the data, as `elbow` does. With `init`, as many as that has."""
    init: _Centers | JobOrModel | None = None
    """Centers in the user's units, a job or a model. Lloyd runs from there, numbering kept."""
    max_iter: Count = 300
    tol: Amount | None = None
    """Stop when a step saves less than this share of the cost. Default: 0 up to 32,768 rows."""
    min_size: Annotated[Amount, NotBoolean] | None = None
    """The fewest rows in a cluster or, with `weights`, its least total weight."""
    max_size: Annotated[float, Field(gt=0), NotBoolean] | None = None
    """The most rows in a cluster or, with `weights`, its greatest total weight."""

    @property
    def has_size_limits(self) -> bool:
        return bool(self.min_size or self.max_size)

    def source_job(self) -> str | None:
        return self.init if isinstance(self.init, str) else None

    @model_validator(mode="after")
    def _init_is_the_whole_start(self) -> Self:
        if isinstance(self.init, list) and self.k not in (None, len(self.init)):
            raise ValueError(
                f"`k` is {self.k}, but `init` has {len(self.init)} centers: leave `k` out"
            )
        if self.init and self.effort == "best":
            raise ValueError("`init` runs plain Lloyd, so effort=best does not apply: drop one")
        return self

    @model_validator(mode="after")
    def _sizes_are_in_order(self) -> Self:
        if self.min_size and self.max_size and self.min_size > self.max_size:
            raise ValueError(
                f"`min_size` ({self.min_size:.12g}) is above `max_size` ({self.max_size:.12g})"
            )
        return self


class KMeansResult(ClusteringResult):
    cost: float
    """Σ weight · ‖row - center‖² over all rows, in the prepared space."""
    cluster_costs: Numbers = None
    explained: float
    """The share of the one-cluster cost that the clusters remove."""
    iterations: int
    converged: bool
    exact: bool
    """Whether the cost is the proven optimum."""
    breaks: Numbers = None
    """For one column: the minimum, then each cluster's maximum."""
