"""Options of the tasks that work from distances."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from kentron.schemas.fields import NotBoolean
from kentron.schemas.options import TableOptions

MetricName = Literal[
    "euclidean",
    "sqeuclidean",
    "manhattan",
    "chebyshev",
    "minkowski",
    "cosine",
    "correlation",
    "haversine",
    "matching",
    "jaccard",
    "gower",
]

# These options concern columns and their distances, which a proximity matrix does not have.
_COLUMN_OPTIONS = {"columns", "exclude", "types", "column_weights", "text"}
_ONLY_FOR_ROWS = _COLUMN_OPTIONS | {"metric", "r", "missing", "transform", "scale", "components"}


class MetricOptions(TableOptions):
    metric: MetricName | None = None
    """Default: `gower` if a used column is a category, otherwise `euclidean`.

    `haversine` takes a latitude and a longitude in degrees, and gives kilometres.
    """
    r: Annotated[float, Field(ge=1), NotBoolean] | None = None
    """Minkowski's order. Giving it implies that metric."""

    @property
    def metric_name(self) -> MetricName | None:
        return "minkowski" if self.r else self.metric

    @property
    def is_matrix(self) -> bool:
        return self.input in ("dissimilarity", "similarity")

    @model_validator(mode="after")
    def _metric_has_a_meaning(self) -> Self:
        if self.r is None and self.metric == "minkowski":
            raise ValueError("metric=minkowski needs `r`: 1 is Manhattan, 2 is Euclidean")
        if self.r is not None and self.metric not in (None, "minkowski"):
            raise ValueError(f"`r` has no meaning with metric={self.metric}: use metric=minkowski")
        if self.metric == "haversine":
            for name in ("column_weights", "transform", "scale", "components"):
                if getattr(self, name) not in (None, "none"):
                    raise ValueError(f"metric=haversine gives kilometres: leave `{name}` out")
        if self.is_matrix and (unusable := sorted(self.model_fields_set & _ONLY_FOR_ROWS)):
            raise ValueError(
                f"`{unusable[0]}` does not apply to a {self.input} matrix: leave it out"
            )
        return self
