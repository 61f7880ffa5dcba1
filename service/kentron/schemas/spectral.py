from kentron.schemas.fields import ClusterCount, Numbers
from kentron.schemas.metrics import MetricOptions
from kentron.schemas.results import ClusteringResult


class SpectralOptions(MetricOptions):
    k: ClusterCount | None = None
    """Default: by the widest gap between eigenvalues."""


class SpectralResult(ClusteringResult):
    eigenvalues: Numbers = None
    """The lowest of the graph's normalised Laplacian. One near 0 stands for each cluster."""
