from typing import Annotated, Any, Literal

from kentron.schemas.fields import Amount, Array, ClusterCount, Count, Numbers, RowMatrix
from kentron.schemas.options import PatternOptions, WeightedOptions
from kentron.schemas.results import ClusteringResult


class MixtureOptions(PatternOptions, WeightedOptions):
    k: ClusterCount | None = None
    """Default: the k with the lowest BIC."""
    covariance: Literal["full", "diag", "tied", "spherical"] = "full"
    max_iter: Count = 300
    tol: Amount = 1e-4
    """Stop when a step adds less than this to the mean log-likelihood."""


class MixtureResult(ClusteringResult):
    proportions: Numbers = None
    covariances: Annotated[Any, Array(("number",), (3,))] = None
    """One matrix for each component, of whatever kind, in the prepared space.

    With the notice `diagonals_only`, each is one row: its diagonal."""
    probabilities: RowMatrix = None
    """Each row's posterior for each component."""
    log_likelihood: float
    """Summed over the rows, in the prepared space."""
    bic: float
    """Lower is better."""
    iterations: int
    converged: bool
