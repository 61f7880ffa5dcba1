"""The used columns that set each cluster apart, as numbers and in words."""

import math
from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices
from kentron.preprocessing.features import Feature
from kentron.preprocessing.places import offsets, position_text
from kentron.preprocessing.prepared import Prepared
from kentron.results.averages import TrueAverages
from kentron.schemas.results import Trait

MAX_VALUE_LENGTH = 200  # characters, so that one long cell cannot swell the result
_MAX_TRAITS = 5  # keeps a profile short enough to read at a glance
_MIN_DEVIATION = 0.25  # in standard deviations; a smaller difference is hardly visible
_MAX_SORTED = 32  # columns; among more, a few passes find the leading ones sooner than a sort


class Contrast(NamedTuple):
    """Each cluster's means beside the overall ones. Deviations are in the clustering's own terms,
    which under log1p are logarithms.
    """

    prepared: Prepared
    means: Floats  # (k, features), in the user's units
    overall: Floats
    deviations: Floats  # (k, features); 0 where a feature has no order or no value
    steps: Floats  # (features,): the difference that rounding must not hide
    measured: set[int]  # the features whose means are from the table's own numbers
    overall_texts: dict[int, str]  # filled as they are needed

    def leading(self) -> list[list[int]]:
        """The features on which each cluster is farthest from the overall mean, in order."""
        sizes = np.abs(self.deviations)
        return [
            [at for at in columns if sizes.item(cluster, at) >= _MIN_DEVIATION]
            for cluster, columns in enumerate(_highest(sizes).tolist())
        ]

    def trait(self, cluster: int, at: int) -> Trait:
        return Trait(
            column=self.prepared.preprocessor.features[at].name,
            center=self.means.item(cluster, at),
            overall=self.overall.item(at),
            deviation=self.deviations.item(cluster, at),
        )

    def most_varied(self, clusters: list[int]) -> tuple[int, float] | None:
        """The feature in which these clusters differ most, and the least step between them."""
        if not (ranges := np.ptp(self.deviations[clusters], axis=0)).any():
            return None
        steps = np.diff(np.sort(self.means[clusters, at := int(ranges.argmax())]))
        return (at, float(steps[steps > 0].min())) if (steps > 0).any() else None

    def phrase(self, cluster: int, at: int, step: float = math.inf) -> str:
        """Numbers are rounded, but not so far as to hide a difference of `step`."""
        preprocessor = self.prepared.preprocessor
        feature = preprocessor.features[at]
        for place in preprocessor.places:  # "high longitude" would mislead around 180°
            if at in place.columns:
                phrase = f"near {position_text(*self.means[cluster, place.columns])}"
                names = "/".join(preprocessor.features[each].name for each in place.columns)
                return f"{names} {phrase}" if len(preprocessor.places) > 1 else phrase
        name = f"column {feature.name}" if feature.name.isdecimal() else feature.name
        mean, overall = self.means.item(cluster, at), self.overall.item(at)
        if feature.type == "binary":
            return share_phrase(name, feature.levels[-1][:MAX_VALUE_LENGTH], mean, overall)
        if feature.type == "ordinal" and at not in self.measured:
            return _rank_phrase(name, feature, mean, overall)
        if feature.type == "date":
            day, usual = (np.datetime64(round(days), "D") for days in (mean, overall))
            return f"{name} about {day}, against {usual} overall"
        gap = self.steps.item(at)
        if at not in self.overall_texts:
            self.overall_texts[at] = _rounded(overall, gap)
        own, usual_text = _rounded(mean, min(gap, step)), self.overall_texts[at]
        return f"{name} about {own}, against {usual_text} overall"


def contrast(
    prepared: Prepared, code_means: Floats, centers: Floats, averages: TrueAverages | None
) -> Contrast:
    """A place is described by `centers`: its mean on the map is not its mean on the sphere."""
    preprocessor, stats = prepared.preprocessor, prepared.stats
    features, means = preprocessor.features, preprocessor.untransform(code_means)
    overall = preprocessor.untransform(stats.mean[None])[0]
    is_ordered = [feature.type != "nominal" for feature in features]
    measured = {
        at: averages.columns[column]
        for at, column in enumerate(prepared.args.columns if averages else ())
        if averages and column in averages.columns and features[at].type in ("ratio", "ordinal")
    }
    with np.errstate(all="ignore"):
        deviations = (code_means - stats.mean) / (stats.deviation * is_ordered)
        if averages and measured:
            own, theirs = np.array([*measured]), np.array([*measured.values()])
            means, overall = means.copy(), overall.copy()
            means[:, own], overall[own] = averages.means[:, theirs], averages.overall[theirs]
            # A cluster can be high in logarithms or filled values, though its true mean is not.
            deviations[:, own] *= deviations[:, own] * (means[:, own] - overall[own]) > 0
        for place in preprocessor.places:
            pair = place.columns
            means[:, pair] = place.to_degrees(centers[:, pair])
            deviations[:, pair] = (
                offsets(means[:, pair], overall[pair]) / stats.deviation[pair].max()
            )
        gaps = np.abs(means - overall)
    deviations[~np.isfinite(deviations)] = 0
    steps = gaps.min(axis=0, where=np.abs(deviations) >= _MIN_DEVIATION, initial=np.inf) / 2
    return Contrast(prepared, means, overall, deviations, steps, set(measured), {})


def share_phrase(name: str, level: str, share: float, overall: float) -> str:
    return f"{_percent(share)} {name} = {level}, against {_percent(overall)} overall"


def _percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if 1e-9 < share < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 - 1e-9 else f"{abs(share):.0%}"


def _highest(sizes: Floats) -> Indices:
    """The columns of each row's few highest values, in order. Of equal ones the first wins."""
    if sizes.shape[1] <= _MAX_SORTED:
        return (-sizes).argsort(kind="stable")[:, :_MAX_TRAITS]
    left, rows, found = sizes.copy(), np.arange(len(sizes)), []
    for _ in range(_MAX_TRAITS):
        found.append(left.argmax(axis=1))
        left[rows, found[-1]] = -1
    return np.array(found).T


def _rank_phrase(name: str, feature: Feature, rank: float, overall: float) -> str:
    own, usual = (feature.levels[round(each)][:MAX_VALUE_LENGTH] for each in (rank, overall))
    if own == usual:
        return f"{name} about {own}, but {'higher' if rank > overall else 'lower'} than overall"
    return f"{name} about {own}, against {usual} overall"


def _rounded(value: float, step: float) -> str:
    """Write two digits, or as many more as show a difference of `step`."""
    if (size := abs(value)) == 0 or size * 1e4 < step < math.inf:  # next to that, it is nothing
        return "0"
    place = math.floor(math.log10(min(size / 10, max(step, size * 1e-12)) or size))
    if not 1e-6 < size < 1e15:
        return f"{value:.{math.floor(math.log10(size)) - place + 1}g}"
    if place >= 0:
        whole = round(round(value, -place))
        return f"{whole:,}" if size >= 10_000 else str(whole)  # a year has no comma
    text = f"{value:,.{-place}f}" if size >= 10_000 else f"{value:.{-place}f}"
    return text.rstrip("0").rstrip(".")
