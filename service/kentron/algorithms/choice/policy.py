"""The one policy by which every method chooses k. It answers two questions.

Are there groups? There are if valleys of density part some clusters, or if the rows are more
clustered than noise. Otherwise k is 1.

How many? Each cluster votes for its k if a valley parts it from all its neighbours, and more
strongly against if not, and a sharp bend in the cost adds votes. Where groups overlap there are no
valleys to vote by. Then k is the most useful one: its clusters are distinct, by the silhouette, and
explain much of the variance, and each saves more than a cluster of noise would.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Labels
from kentron.algorithms.choice.candidates import Candidate, group_labels, measure
from kentron.algorithms.choice.noise import lead_over_noise
from kentron.algorithms.choice.screening import ScreenedRows
from kentron.schemas.results import Structure

MAX_AUTO_K = 300  # bounds the time; it also leaves a group about 30 rows of the largest sample

_INITIAL_REACH = 12  # small fits are cheap, so the search always goes this far
_STEP_DIVISOR = 15  # among many overlapping groups, a change in k of a fifteenth matters little
_MAX_ALTERNATIVES = 3  # keeps the list short enough to read

# These were set on generated groups and noise. Evidence of a valley is in standard deviations.
_NEUTRAL_EVIDENCE = 1.5  # a cluster with this much votes neither for nor against
_CLEAR_EVIDENCE = 2  # a cluster with more counts as parted
_MIN_SUPPORT = 2.5  # total evidence above neutral, which noise reaches about once in a hundred
_SURE_SUPPORT = 6  # a total that thousands of draws of noise, of six rows or more, did not reach
_MAX_VOTE_AGAINST = 1.5  # votes; a vote in favor is at most 1
_USUAL_GAIN_RATIO = 2  # even in noise, a center often gains twice what the next one does
_MAX_SPLIT_GAIN = 0.75  # of a uniform group's cost; it stands in for the gain after the last k
_BEND_VOTES, _MAX_NOISE_BEND = 3, 1.3  # votes per unit of bend; the bend that noise can reach
_MOSTLY = 0.9  # the share of clusters that must be parted for the structure to be clear

# These were set on real tables and embeddings with known classes, amid ranges that do as well.
_EXPLAINED_POWER = 0.5  # the silhouette alone favours a k of 2 that explains little
_K_POWER = 0.05  # ends the search where more clusters leave the silhouette level, as on a curve
_BIC_FACTOR = 1.3  # more than BIC's 1, since k-means picks the best of many splits
_FINER_MARGIN = 4 / 3  # how many times as useful a finer k must be, to replace a clear one


class Choice(NamedTuple):
    chosen: Candidate
    structure: Structure
    lead: float  # over noise, in standard deviations; 0 if there is none
    alternatives: list[int]

    @property
    def k(self) -> int:
        return self.chosen.k

    @property
    def parted(self) -> int:
        return _parted(self.chosen)


class Chooser:
    """Takes clusterings in the order of k, says how far to go, and chooses among them."""

    def __init__(self, screened: ScreenedRows) -> None:
        self.screened, self.lead = screened, lead_over_noise(screened)
        # Any category parts the rows, so it counts only if the rows are more than noise.
        self.rows = screened.jittered(keep_categories=self.lead > 0)
        self.candidates = [self._measure(1, np.zeros(len(self.rows), np.int32))]
        self._count = float(screened.weights.sum())
        self._trials: list[Candidate] = []

    def add(self, k: int, labels: Labels) -> None:
        """`labels` are those of the screened rows. A k that adds no group is passed over."""
        groups = group_labels(labels)
        if groups.max() >= self.candidates[-1].groups:
            self.candidates.append(self._measure(k, groups))

    def add_trial(self, k: int, labels: Labels) -> None:
        """Take a quick fit at a large k. It cannot be chosen, but may draw the search toward it."""
        self._trials.append(self._measure(k, group_labels(labels)))

    def reach(self) -> int:
        """Return the k up to which candidates are wanted: well past any that leads so far."""
        leaders = [max(self.candidates, key=lambda each: _valley_votes(each)[0]).groups]
        for trial in self._trials:
            if _parted(trial) >= trial.k / 3:
                leaders.append((trial.k + _parted(trial)) // 2)
        if self.lead:
            ahead = [each for each in self._trials if each.groups > self.candidates[-1].groups]
            known = [*self.candidates, *ahead]
            leaders.append(known[int(_usefulness(known, self._count).argmax())].groups)
        return max(_INITIAL_REACH, max(leaders) + max(5, max(leaders) // 3))

    def step(self) -> int:
        """Return how much to raise k by. The exact k matters only while the groups are parted."""
        last = self.candidates[-1]
        return 1 if _is_mostly_parted(last) else max(1, last.k // _STEP_DIVISOR)

    def choose(self, k_min: int = 1, k_max: float = np.inf) -> Choice:
        candidates, bends = self.candidates, _bends(self.candidates, self._count)
        in_range = np.array([k_min <= each.k <= k_max and each.groups > 1 for each in candidates])
        votes, support = np.array([_valley_votes(candidate) for candidate in candidates]).T
        support += _BEND_VOTES * (bends - _MAX_NOISE_BEND).clip(0, 0.5)
        are_parted = np.array([_is_mostly_parted(candidate) for candidate in candidates])
        are_clear = are_parted & (support > _SURE_SUPPORT)
        is_plausible = are_parted | _are_within_bic(candidates, self._count)
        is_supported = is_plausible & (support > _MIN_SUPPORT)
        votes = np.where(in_range & is_supported, votes + _BEND_VOTES * bends.clip(-1, 1.5), 0)
        usefulness = np.where(in_range, _usefulness(candidates, self._count), -np.inf)
        voted, best = int(votes.argmax()), int(usefulness.argmax())
        has_valleys = votes[voted] > 0
        if not in_range.any() or not (has_valleys or self.lead):
            return Choice(candidates[best if k_min > 1 else 0], "none", self.lead, [])
        # Slicing a group leaves fewer parted clusters, so a finer k with more has found new groups.
        only_slices = _parted(candidates[best]) <= _parted(candidates[voted])
        margin = _FINER_MARGIN if are_clear[voted] and only_slices else 1
        is_outdone = best > voted and usefulness[best] > margin * usefulness[voted]
        if has_valleys and not (is_outdone and self.lead):
            best = voted

        # Other levels at which the clusters are parted come first, the sharpest bend leading.
        groups = _curves(candidates)[0]
        is_level = (votes > groups / 2) & (bends > 0) & (_are_peaks(bends) | (bends > 2))
        ranked = [index for index in np.argsort(-bends) if is_level[index]]
        if not are_clear[best]:
            order = np.lexsort((-usefulness, ~_are_peaks(usefulness)))
            ranked += [index for index in order if usefulness[index] > 0]
        others = [candidates[index].k for index in dict.fromkeys(ranked) if index != best]
        structure: Structure = "clear" if are_clear[best] else "weak"
        return Choice(candidates[best], structure, self.lead, others[:_MAX_ALTERNATIVES])

    def judge(self, choice: Choice, k: int, labels: Labels) -> Choice:
        """Restate `choice` for the clustering that a method returns, which was no candidate."""
        chosen = self._measure(k, group_labels(labels))
        if choice.structure == "none" or chosen.groups == 1:
            return Choice(chosen, "none", self.lead, [])
        is_sure = choice.structure == "clear" or _valley_votes(chosen)[1] > _SURE_SUPPORT
        structure: Structure = "clear" if is_sure and _is_mostly_parted(chosen) else "weak"
        strays = k - chosen.groups  # any other k needs these clusters too
        others = [each + strays for each in (choice.k, *choice.alternatives) if each + strays != k]
        return Choice(chosen, structure, self.lead, others[:_MAX_ALTERNATIVES])

    def _measure(self, k: int, groups: Labels) -> Candidate:
        return measure(k, self.rows, self.screened.weights, groups)


def _curves(candidates: list[Candidate]) -> tuple[Floats, Floats]:
    """Return each candidate's number of groups, and its share of the cost of one cluster."""
    groups, costs = np.array([(each.groups, each.cost) for each in candidates]).T
    return groups, costs / (costs[0] or 1)


def _are_within_bic(candidates: list[Candidate], count: float) -> Flags:
    """Mark the candidates up to the minimum of BIC, past which clusters only fit the noise."""
    groups, costs = _curves(candidates)
    bic = count * np.log(costs + 1e-12) + _BIC_FACTOR * np.log(count) * groups
    return np.arange(len(candidates)) <= max(int(bic.argmin()), 1)


def _usefulness(candidates: list[Candidate], count: float) -> Floats:
    """Return each silhouette, weighted by the share of the variance that is explained."""
    groups, costs = _curves(candidates)
    silhouettes = np.array([candidate.silhouette for candidate in candidates])
    scores = silhouettes * (1 - costs).clip(0) ** _EXPLAINED_POWER / groups**_K_POWER
    return np.where(_are_within_bic(candidates, count), scores, 0)


def _bends(candidates: list[Candidate], count: float) -> Floats:
    """Return log(gain of a group / gain of the next) less its usual value; 0 for one group."""
    groups, costs = _curves(candidates)
    gains = np.r_[-np.diff(costs) / np.diff(groups), _MAX_SPLIT_GAIN * costs[-1] / groups[-1]]
    # A gain counts as at least the cost of one row, below which it is sampling noise.
    gains = np.maximum(gains, np.r_[costs[1:], costs[-1]] / count + 1e-300)
    return np.append(0, -np.diff(np.log(gains)) - np.log(_USUAL_GAIN_RATIO))


def _valley_votes(candidate: Candidate) -> tuple[float, float]:
    """Return the sum of the groups' votes, and their total evidence above neutral."""
    if candidate.groups == 1:
        return 0.0, 0.0
    margins = candidate.evidence - _NEUTRAL_EVIDENCE
    return margins.clip(-_MAX_VOTE_AGAINST, 1).sum(), margins.clip(0).sum()


def _parted(candidate: Candidate) -> int:
    return int((candidate.evidence > _CLEAR_EVIDENCE).sum())


def _is_mostly_parted(candidate: Candidate) -> bool:
    return _parted(candidate) >= _MOSTLY * candidate.groups


def _are_peaks(values: Floats) -> Flags:
    padded = np.r_[-np.inf, values, -np.inf]
    return np.asarray((values >= padded[:-2]) & (values >= padded[2:]))
