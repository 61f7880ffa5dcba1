from typing import Self

from pydantic import model_validator

from kentron.schemas.fields import ClusterCount, Schema
from kentron.schemas.kmeans import CentroidOptions, KMeansResult


class ElbowOptions(CentroidOptions):
    k_min: ClusterCount = 1
    k_max: ClusterCount | None = None
    """Default: grows as the data calls for it, to at most 300."""

    @model_validator(mode="after")
    def _range_is_not_empty(self) -> Self:
        if self.k_max and self.k_max < self.k_min:
            raise ValueError(f"`k_max` ({self.k_max}) is below `k_min` ({self.k_min})")
        return self


class Curve(Schema):
    """One entry for each k; null where a score is undefined."""

    k: list[int]
    cost: list[float]
    pair_cost: list[float]
    """W_k: the sum of squared distances over ordered pairs of rows in the same cluster."""
    calinski_harabasz: list[float | None]
    silhouette: list[float | None]
    davies_bouldin: list[float | None]
    """Lower is better."""
    bic: list[float | None]
    """Lower is better."""
    gap: list[float | None]


class ElbowResult(KMeansResult):
    curve: Curve
    picks: dict[str, int]
    """Each rule's k."""
    recommended_by: str
    """The entry of `picks` that `k` follows."""
