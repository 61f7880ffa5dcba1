"""The answer in plain words: how clear the clusters are, and who is in each."""

from collections import Counter
from typing import Any, Literal, NamedTuple

import numpy as np

from kentron.errors import counted
from kentron.report.notation import column_title
from kentron.report.scene import NAMED_ROWS, Scene

_TIGHT, _LOOSE = 0.5, 0.25  # mean silhouettes, as they are customarily read
_MAX_TRAITS, _MIN_Z_SCORE = 3, 0.25  # as in a result's profile
_ANY_SHAPE = ("density", "spectral")


class Verdict(NamedTuple):
    tone: Literal["good", "fair", "poor", "plain"]
    headline: str
    meaning: str = ""


_STRUCTURES = {
    "clear": Verdict(
        "good",
        "The clusters are clear.",
        "Few rows lie between them, so they are natural groups in the data.",
    ),
    "weak": Verdict(
        "fair",
        "The clusters overlap.",
        "The data has a pattern, but no sharp borders. Use the clusters as a summary, and expect "
        "that some rows could as well be in a neighbouring one. Most real tables are like this.",
    ),
    "none": Verdict(
        "poor",
        "No natural groups were found.",
        "The rows form one cloud. They can still be divided, but the borders would be arbitrary.",
    ),
}
STABILITY = {
    "real": Verdict("good", "A real group"),
    "overlapping": Verdict("fair", "Overlaps others"),
    "slice": Verdict("poor", "A slice of one cloud"),
    "unstable": Verdict("poor", "Unstable"),
    "too_small": Verdict("plain", "Too small to judge"),
}
# What is said of the clusters that have each of those verdicts: of one, and of several.
_STABILITY_CLAUSES = {
    "real": ("is a real group", "are real groups"),
    "overlapping": ("overlaps its neighbours", "overlap their neighbours"),
    "slice": ("is a slice of one cloud", "are slices of one cloud"),
    "unstable": ("is unstable", "are unstable"),
    "too_small": ("is too small to judge", "are too small to judge"),
}


def clarity(scene: Scene) -> Verdict:
    """From the strongest evidence that there is: refits, the choice of k, or the silhouettes."""
    if scene.k > 1 and scene.explanation and scene.explanation["stability"]:
        return _from_stability(scene.explanation["stability"])
    if structure := scene.result.get("structure"):
        return _STRUCTURES[structure]
    if not scene.sizes.any():
        return Verdict("poor", "No row is in a cluster.")
    if not scene.silhouettes:
        return Verdict("plain", "There is only one cluster, so there is nothing to compare.")
    mean = float(scene.silhouettes[0].mean())
    score = f"The average silhouette is {mean:.2f}, where 1 is a perfect fit and 0 is a border."
    untested = "Whether they are natural groups was not tested: the task `explain` does that."
    if mean > _TIGHT:
        return Verdict("good", "Most rows fit their cluster well.", f"{score} {untested}")
    if scene.task in _ANY_SHAPE or scene.options.get("linkage") in ("single", "genie"):
        caveat = "It favours round clusters, and this method also finds long and bent ones."
        headline = "The clusters are not compact and round."
        return Verdict("plain", headline, f"{score} {caveat} The task `explain` tests any shape.")
    if mean > _LOOSE:
        return Verdict("fair", "The clusters lie close together.", f"{score} {untested}")
    return Verdict("poor", "The clusters overlap heavily.", f"{score} {untested}")


def _from_stability(stability: list[dict[str, Any]]) -> Verdict:
    counts = Counter(each["verdict"] for each in stability)
    if counts["real"] == len(stability):
        meaning = "Each is found again when rows are resampled, and stands apart from the others."
        return Verdict("good", "Every cluster is a real group.", meaning)
    clauses = [
        f"{counts[verdict]:,} {wordings[counts[verdict] > 1]}"
        for verdict, wordings in _STABILITY_CLAUSES.items()
        if counts[verdict]
    ]
    meaning = f"Of the {counted(len(stability), 'cluster')}, {joined(clauses)}."
    if counts["real"]:
        return Verdict("fair", "Only some clusters are real groups.", meaning)
    if counts["too_small"] == len(stability):
        return Verdict("plain", "The clusters are too small to judge.")
    if 2 * counts["overlapping"] >= len(stability):
        return Verdict("fair", "The clusters overlap.", meaning)
    return Verdict("poor", "No cluster stands apart as a real group.", meaning)


def agreement(adjusted_rand: float) -> Verdict:
    score = f"The adjusted Rand index is {adjusted_rand:z.2f}, where 1 is the same and 0 is chance."
    if adjusted_rand > 1 - 1e-12:
        return Verdict("good", "The groups are the same.", "Only their names may differ.")
    if adjusted_rand >= 0.9:
        return Verdict("good", "The groups are nearly the same.", score)
    if adjusted_rand >= 0.65:
        return Verdict("fair", "The groups are broadly alike.", score)
    if adjusted_rand >= 0.2:
        return Verdict("fair", "The groups agree only in part.", score)
    return Verdict("poor", "The groups have little in common.", score)


def traits(scene: Scene, cluster: int) -> list[str]:
    """What sets a cluster apart: from its profile, or for new rows from the sample."""
    if profile := scene.result.get("profile"):
        return list(profile[cluster]["description"].split("; "))
    if not (scene.labels == cluster).any():
        return []
    scores = np.array([contrast.z_scores[cluster] for contrast in scene.contrasts])
    phrases = []
    for at in np.argsort(-np.abs(scores), kind="stable")[:_MAX_TRAITS]:
        (column, level, _), is_high = scene.contrasts[at], scores[at] > 0
        if abs(scores[at]) < _MIN_Z_SCORE:
            break
        if level is None:
            phrases.append(f"{column_title(column)} {'above' if is_high else 'below'} average")
        else:
            phrases.append(
                f"{'more' if is_high else 'less'} often {column_title(column)} = {level}"
            )
    return phrases or ["near the overall average"]


def members(scene: Scene) -> dict[int, list[str]]:
    """The names in each cluster, if the rows have names and are few enough to list."""
    if not scene.names or not len(scene.names) == scene.population <= NAMED_ROWS:
        return {}
    found: dict[int, list[str]] = {cluster: [] for cluster in range(-1, scene.k)}
    for name, label in zip(scene.names, scene.labels.tolist(), strict=True):
        found[label] += [name] if name else []
    return found


def joined(items: list[Any]) -> str:
    """As in "1, 2 and 3"."""
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last
