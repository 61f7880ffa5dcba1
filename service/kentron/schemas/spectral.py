from kentron.schemas.fields import ClusterCount, Numbers
from kentron.schemas.metrics import MetricOptions
from kentron.schemas.results import Clustering


class SpectralOptions(MetricOptions):
    k: ClusterCount | None = None
    """Default: by the widest gap between eigenvalues."""


class SpectralResult(Clustering):
    eigenvalues: Numbers = None
    """The lowest of the graph's normalised Laplacian. One near 0 stands for each cluster."""
