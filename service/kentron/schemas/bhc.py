from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from kentron.schemas.fields import RowIntegers, RowMatrix, RowNumbers
from kentron.schemas.options import PatternOptions
from kentron.schemas.results import ClusteringResult


class BhcOptions(PatternOptions):
    alpha: Annotated[float, Field(ge=1e-100, le=1e100)] | None = None
    """The Dirichlet process's concentration; more favours more clusters. If it is given, the tree
    is cut where a merge's probability falls below a half. Otherwise it is 1, and k is chosen.
    """
    likelihood: Literal["gaussian", "bernoulli"] | None = None
    """Default: `bernoulli` if every column is 0/1 or a category, otherwise `gaussian`."""

    @model_validator(mode="after")
    def _needs_whole_rows(self) -> Self:
        if self.missing == "skip":
            raise ValueError("`bhc` cannot skip missing values: use missing=knn, or `mixture`")
        if self.column_weights:
            raise ValueError("`bhc` learns each column's spread, so it takes no `column_weights`")
        return self


class BhcResult(ClusteringResult):
    merges: RowMatrix = None
    """In SciPy's linkage layout. The height is the order of the merge."""
    merge_probabilities: RowNumbers = None
    """That each merge's rows are one cluster."""
    log_evidence: float
    tree_rows: RowIntegers = None
    """The rows in the tree, if it holds only a sample."""
