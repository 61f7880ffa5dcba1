from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from kentron.schemas.fields import RowIntegers, RowMatrix, RowNumbers
from kentron.schemas.options import PatternOptions
from kentron.schemas.results import ClusteringResult


class BhcOptions(PatternOptions):
    alpha: Annotated[float, Field(ge=1e-100, le=1e100)] | None = None
    """The Dirichlet process's concentration. More favours more clusters."""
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
    """That each merge's rows are one cluster. The tree is cut where this falls below a half."""
    log_evidence: float
    tree_rows: RowIntegers = None
    """The rows in the tree, if it holds only a sample."""
