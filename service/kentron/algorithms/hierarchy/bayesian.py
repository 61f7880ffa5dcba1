"""Bayesian hierarchical clustering (Heller and Ghahramani 2005).

The two clusters that most probably are one merge next. That probability weighs one cluster against
every way in which their subtrees could part the rows, under a Dirichlet process.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels, Matrix
from kentron.algorithms.compiler import inlined, kernel
from kentron.algorithms.execution import report, spread, stage
from kentron.algorithms.hierarchy.evidence import (
    BERNOULLI,
    FULL,
    Prior,
    count_terms,
    log_evidence,
    row_sums,
)
from kentron.algorithms.hierarchy.tree import Edges, clusters_under, linkage_matrix

_EXACT_WORK = 4e9
_FEWEST_EXACT, _MOST_EXACT = 500, 5000
_PILOT_ROWS = 400
_MERGES_BETWEEN_REPORTS = 32
_ROWS_AT_ONCE = 4096


class Tree(NamedTuple):
    merges: Floats
    probabilities: Floats
    log_evidence: float

    def labels(self) -> Labels:
        return clusters_under(self.merges, self.probabilities >= 0.5)


class _Forest(NamedTuple):
    sums: Floats
    log_priors: Floats  # log d: the prior mass of all the partitions that a tree allows
    log_joints: Floats  # log(d · the tree's evidence)
    odds: Floats  # of each pair's merge, in logs; only entries left of the diagonal are used
    partners: Indices  # each cluster's best among those before it
    log_masses: Floats  # log(alpha · Γ(count))
    terms: Floats


def most_exact_rows(prior: Prior) -> int:
    return int(np.clip((_EXACT_WORK / _pair_work(prior)) ** 0.5, _FEWEST_EXACT, _MOST_EXACT))


def likeliest_prior(rows: Floats, priors: list[Prior], alpha: float, seed: int) -> Prior:
    """The one under which a tree on some of the rows has the most evidence."""
    pilot = np.random.default_rng(seed).permutation(rows)[
        : min(_PILOT_ROWS, most_exact_rows(priors[0]) // 3)
    ]
    with stage("", 0, 0):
        return max(priors, key=lambda prior: grow(pilot, prior, alpha).log_evidence)


def grow(rows: Floats, prior: Prior, alpha: float) -> Tree:
    from scipy.special import expit, gammaln

    count, sums = len(rows), row_sums(rows, prior)
    log_masses = np.log(alpha) + gammaln(np.arange(count + 1.0))
    forest = _Forest(
        sums,
        np.full(count, np.log(alpha)),
        np.empty(count),
        np.empty((count, count)),
        np.zeros(count, np.int64),
        log_masses,
        count_terms(prior, count + 1),
    )
    forest.log_joints[:] = (
        np.log(alpha)
        + _log_predictives(sums, np.zeros((1, sums.shape[1])), prior, forest.terms)[:, 0]
    )
    spread(
        lambda start, stop: _pair_up(forest, prior, _workspace(prior), start, stop),
        count,
        count**2 * _pair_work(prior),
    )
    edges, odds = Edges.blank(count), np.empty(count - 1)
    for step in range(0, count - 1, _MERGES_BETWEEN_REPORTS):
        report(1 - (1 - step / count) ** 2)
        _merge(
            forest,
            prior,
            _workspace(prior),
            edges,
            odds,
            step,
            min(step + _MERGES_BETWEEN_REPORTS, count - 1),
        )
    return Tree(
        linkage_matrix(edges), expit(odds), float(forest.log_joints[0] - forest.log_priors[0])
    )


def likeliest_clusters(rows: Matrix, clusters: Floats, prior: Prior) -> tuple[Labels, Floats]:
    """For each row, the cluster of highest posterior, and minus the log of its density there."""
    labels, surprises = np.empty(len(rows), np.int32), np.empty(len(rows))
    terms = count_terms(prior, int(clusters[:, 0].max()) + 1)
    alone = _log_predictives(clusters, np.zeros((1, clusters.shape[1])), prior, terms)[:, 0]
    for top in range(0, len(rows), _ROWS_AT_ONCE):
        block = slice(top, top + _ROWS_AT_ONCE)
        densities = (
            _log_predictives(
                row_sums(rows[block].astype(np.float64), prior), clusters, prior, terms
            )
            - alone
        )
        labels[block] = (densities + np.log(clusters[:, 0])).argmax(axis=1)
        surprises[block] = -np.take_along_axis(densities, labels[block, None], 1)[:, 0]
        report(top / len(rows))
    return labels, surprises


def _pair_work(prior: Prior) -> float:
    return 150 + (
        prior.width**3 / 3 + 4 * prior.width**2
        if prior.family == FULL
        else prior.width * (100 if prior.family == BERNOULLI else 6)
    )


def _workspace(prior: Prior) -> Floats:
    return np.empty((prior.width * (prior.family == FULL),) * 2)


def _log_predictives(sums: Floats, others: Floats, prior: Prior, terms: Floats) -> Floats:
    found = np.empty((len(sums), len(others)))
    spread(
        lambda start, stop: _join_each(
            sums, others, prior, terms, _workspace(prior), found, start, stop
        ),
        len(sums),
        found.size * _pair_work(prior),
    )
    return found


@kernel
def _join_each(
    sums: Floats,
    others: Floats,
    prior: Prior,
    terms: Floats,
    workspace: Floats,
    found: Floats,
    start: int,
    stop: int,
) -> None:
    for row in range(start, stop):
        for other in range(len(others)):
            found[row, other] = log_evidence(sums[row], others[other], prior, terms, workspace)


@inlined
def _log_odds(forest: _Forest, prior: Prior, workspace: Floats, one: int, other: int) -> float:
    together = log_evidence(forest.sums[one], forest.sums[other], prior, forest.terms, workspace)
    mass: float = forest.log_masses[int(forest.sums[one, 0] + forest.sums[other, 0])]
    return float(mass + together - forest.log_joints[one] - forest.log_joints[other])


@inlined
def _choose_partner(forest: _Forest, cluster: int) -> None:
    best = 0  # which outlives every merge
    for other in range(1, cluster):
        if forest.sums[other, 0] and forest.odds[cluster, other] > forest.odds[cluster, best]:
            best = other
    forest.partners[cluster] = best


@kernel
def _pair_up(forest: _Forest, prior: Prior, workspace: Floats, start: int, stop: int) -> None:
    for cluster in range(start, stop):
        for other in range(cluster):
            forest.odds[cluster, other] = _log_odds(forest, prior, workspace, cluster, other)
        _choose_partner(forest, cluster)


@kernel
def _merge(
    forest: _Forest,
    prior: Prior,
    workspace: Floats,
    edges: Edges,
    odds: Floats,
    start: int,
    stop: int,
) -> None:
    sums, partners = forest.sums, forest.partners
    for step in range(start, stop):
        gone, odds[step] = 0, -np.inf
        for cluster in range(1, len(sums)):
            if sums[cluster, 0] and forest.odds[cluster, partners[cluster]] > odds[step]:
                gone, odds[step] = cluster, forest.odds[cluster, partners[cluster]]
        kept = partners[gone]
        edges.rows[step, 0], edges.rows[step, 1], edges.heights[step] = kept, gone, step + 1
        for entry in range(sums.shape[1]):
            sums[kept, entry], sums[gone, entry] = sums[kept, entry] + sums[gone, entry], 0
        forest.log_joints[kept] += forest.log_joints[gone] + np.logaddexp(odds[step], 0)
        forest.log_priors[kept] = np.logaddexp(
            forest.log_masses[int(sums[kept, 0])], forest.log_priors[kept] + forest.log_priors[gone]
        )
        for other in range(len(sums)):
            if other == kept or not sums[other, 0]:
                continue
            found = forest.odds[max(other, kept), min(other, kept)] = _log_odds(
                forest, prior, workspace, kept, other
            )
            if other > kept and (partners[other] == kept or partners[other] == gone):
                _choose_partner(forest, other)
            elif other > kept and found > forest.odds[other, partners[other]]:
                partners[other] = kept
        _choose_partner(forest, kept)
