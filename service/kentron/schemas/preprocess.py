from kentron.schemas.fields import Integers, Numbers, RowMatrix, Schema
from kentron.schemas.options import PatternOptions
from kentron.schemas.results import Result


class PreprocessOptions(PatternOptions):
    pass


class Scaling(Schema):
    """A value became (value - shift) / divisor."""

    shift: float
    divisor: float


class PreprocessResult(Result):
    data: RowMatrix = None
    """The prepared matrix, without `dropped_rows`. Skipped gaps are null."""
    features: list[str]
    """What each column of `data` is."""
    filled: dict[str, int]
    """How many gaps were filled in each column."""
    dropped_rows: Integers = None
    scaled: dict[str, Scaling]
    explained_variance: Numbers = None
    """Each principal component's share."""
