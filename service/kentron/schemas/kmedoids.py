from kentron.schemas.fields import ClusterCount, Integers
from kentron.schemas.metrics import MetricOptions
from kentron.schemas.options import WeightedOptions
from kentron.schemas.results import ClusteringResult


class KMedoidsOptions(MetricOptions, WeightedOptions):
    k: ClusterCount | None = None
    """Default: the k with the best silhouette."""


class KMedoidsResult(ClusteringResult):
    medoids: Integers = None
    """Row numbers."""
    medoid_names: list[str | None] | None = None
    cost: float
    """Σ weight · distance to the medoid."""
