from typing import Annotated, Any, Literal, Self

from pydantic import model_validator

from kentron.schemas.fields import Array, Count, DatasetId, Integers, RowMatrix, RowTexts
from kentron.schemas.metrics import MetricOptions
from kentron.schemas.options import PatternOptions
from kentron.schemas.results import Result


class ProximityOptions(PatternOptions, MetricOptions):
    output: Literal["dissimilarity", "similarity"] = "dissimilarity"
    form: Literal["square", "condensed"] = "square"
    """`condensed` is the upper triangle, row by row, as SciPy has it."""
    dtype: Literal["float64", "float32"] = "float64"
    against: DatasetId | None = None
    """A second dataset, whose rows are the matrix's columns."""
    nearest: Count | None = None
    """Give only this many nearest others for each row."""

    def second_dataset(self) -> str | None:
        return self.against

    @model_validator(mode="after")
    def _form_has_a_meaning(self) -> Self:
        if self.form == "condensed" and (self.against or self.nearest):
            raise ValueError(
                "form=condensed has no meaning with `against` or `nearest`: leave it out"
            )
        return self


class ProximityResult(Result):
    matrix: Annotated[Any, Array(("number", "null"), (1, 2), per_row=True)] = None
    """Without `dropped_rows`. null where two rows share no column."""
    neighbors: Annotated[Any, Array(("integer",), (2,), per_row=True)] = None
    """Row numbers, nearest first; -1 where there are too few."""
    distances: RowMatrix = None
    """To the `neighbors`: similarities, if `output` says so."""
    dropped_rows: Integers = None
    against_names: RowTexts = None
