"""Tells whether new rows fall into a model's clusters as its training rows did."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from kentron.algorithms.arrays import Indices
from kentron.errors import quoted
from kentron.models.model import UNUSUAL_SHARE, Model
from kentron.tables.table import Notices

_CHANCE = 0.001  # of a false notice of each kind, so a daily job sees one every few years
# Among enough rows any difference is certain, so a share must also move by this part of itself.
_MIN_CHANGE = 0.1
# Clusters fit their own rows best, so up to this many times the unusual share is to be expected.
_UNUSUAL_FACTOR = 2
_MAX_LISTED = 3  # clusters in a notice


def describe_drift(
    model: Model, sizes: Indices, noise: int, unusual: int, notices: Notices
) -> dict[str, Any]:
    """Add the notices about a batch with these cluster sizes, and return its result's fields."""
    count, training = int(sizes.sum()) + noise, sum(model.sizes) + model.noise
    noise_share = model.noise / training if training else 0
    if count and _has_more_unusual(unusual, count, training, noise_share):
        before = noise_share + UNUSUAL_SHARE * (1 - noise_share)
        notices.add(
            "many_unusual",
            f"{unusual / count:.1%} of the rows are unusual, against {before:.0%} in "
            "training. Check the columns' units, or refit the model.",
        )
    if count and (moved := _moved_clusters(sizes.tolist(), count, model.sizes, training)):
        names = list(map(quoted, model.cluster_names)) if model.cluster_names else range(len(sizes))
        changes = ", ".join(
            f"{names[at]} from {model.sizes[at] / training:.1%} to {sizes[at] / count:.1%}"
            for at in moved[:_MAX_LISTED]
        )
        message = f"The clusters' shares have moved by more than chance: cluster {changes}."
        notices.add("shares_moved", f"{message} If these rows are typical, refit the model.")
    return {
        "unusual_share": unusual / count if count else None,
        "shares": (sizes / count).tolist() if count else None,
        "training_shares": (np.array(model.sizes) / training).tolist() if training else None,
    }


def _has_more_unusual(unusual: int, count: int, training: int, noise_share: float) -> bool:
    training = training or 1000 * count  # if its size is unknown, the share is taken as exact
    share = _UNUSUAL_FACTOR * UNUSUAL_SHARE + (1 + _MIN_CHANGE) * noise_share
    expected = max(min(share, 1) * training, 1)
    return _score(unusual, count, expected, training) > -NormalDist().inv_cdf(_CHANCE)


def _moved_clusters(
    sizes: list[int], count: int, training_sizes: list[int], training: int
) -> list[int]:
    """The clusters whose shares differ surely, by Bonferroni's correction, the surest first."""
    scores = {
        cluster: abs(_score(size, count, before, training))
        for cluster, (size, before) in enumerate(zip(sizes, training_sizes, strict=False))
        if abs(size / count - before / training) > _MIN_CHANGE * before / training
    }
    limit = -NormalDist().inv_cdf(_CHANCE / 2 / max(len(sizes), 1))
    return sorted((each for each in scores if scores[each] > limit), key=scores.__getitem__)[::-1]


def _score(hits: float, count: float, earlier_hits: float, earlier_count: float) -> float:
    """The signed root of the G statistic for two proportions, which is close to a normal score.

    Unlike Pearson's statistic, it stays modest when one row falls into a rare cluster.
    """
    pooled, statistic = (hits + earlier_hits) / (count + earlier_count), 0.0
    for own, total in ((hits, count), (earlier_hits, earlier_count)):
        for observed, expected in ((own, total * pooled), (total - own, total * (1 - pooled))):
            statistic += 2 * observed * math.log(observed / expected) if observed else 0
    return math.copysign(math.sqrt(max(statistic, 0)), hits / count - pooled)
