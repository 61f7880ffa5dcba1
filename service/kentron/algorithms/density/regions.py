"""What HDBSCAN and DBSCAN both return."""

from typing import NamedTuple

from kentron.algorithms.arrays import Flags, Floats, Labels

NOISE = -1


class Regions(NamedTuple):
    """The arrays have an entry for each point, but `reaches`, which has one for each cluster."""

    labels: Labels
    strengths: Floats
    outlier_scores: Floats
    core_distances: Floats
    reaches: Floats  # a new row joins the cluster of its nearest anchor if that is within this
    is_anchor: Flags
