from typing import Literal, Self

from pydantic import model_validator

from kentron.schemas.fields import Amount, ClusterCount, RowMatrix
from kentron.schemas.metrics import MetricOptions
from kentron.schemas.results import ClusteringResult

FROM_CENTROIDS = ("ward", "centroid", "median")  # these linkages need complete Euclidean rows


class HierarchicalOptions(MetricOptions):
    k: ClusterCount | None = None
    """With neither this nor `height`: the k with the best silhouette."""
    height: Amount | None = None
    """Merges up to and at this height are made."""
    linkage: (
        Literal["ward", "single", "complete", "average", "weighted", "centroid", "median", "genie"]
        | None
    ) = None
    """Default: `ward` for Euclidean rows, otherwise `average`."""

    def admits(self, name: str) -> bool:
        return super().admits(name) and not (name == "k" and self.height is not None)

    @model_validator(mode="after")
    def _check_cut_and_linkage(self) -> Self:
        if self.k and self.height is not None:
            raise ValueError("Give `k` or `height`, not both")
        if self.linkage in FROM_CENTROIDS and (
            self.is_matrix or self.r or self.metric not in (None, "euclidean")
        ):
            raise ValueError(
                f"linkage={self.linkage} needs rows and the Euclidean metric: use linkage=average"
            )
        if self.linkage in FROM_CENTROIDS and self.missing == "skip":
            raise ValueError(
                f"linkage={self.linkage} cannot skip missing values: "
                "use missing=knn, or linkage=average"
            )
        return self


class HierarchicalResult(ClusteringResult):
    merges: RowMatrix = None
    """In SciPy's linkage layout, over the rows that were not left out."""
