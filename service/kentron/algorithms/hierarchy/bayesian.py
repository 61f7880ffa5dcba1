"""Bayesian hierarchical clustering (Heller and Ghahramani 2005).

The two clusters that most probably are one merge next. That probability weighs one cluster against
every way in which their subtrees could part the rows, under a Dirichlet process.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Indices, Labels, Matrix
from kentron.algorithms.hierarchy.evidence import (
    BERNOULLI,
    FULL,
    Prior,
    count_terms,
    log_evidence,
    row_sums,
)
from kentron.algorithms.hierarchy.tree import Edges, clusters_under, linkage_matrix
from kentron.algorithms.runtime.compiler import inlined, kernel, whole
from kentron.algorithms.runtime.execution import parallel_for, report, stage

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
    partners: Indices  # each cluster's best among those before it, unless that has since merged
    ceilings: Floats  # on the odds with any of those; minus infinity once the cluster is gone
    alive: Flags
    log_masses: Floats  # log(alpha · Γ(count))
    terms: Floats


def most_exact_rows(prior: Prior) -> int:
    return int(np.clip((_EXACT_WORK / _pair_work(prior)) ** 0.5, _FEWEST_EXACT, _MOST_EXACT))


def likeliest_prior(rows: Floats, priors: list[Prior], alpha: float, seed: int) -> Prior:
    """The one under which a tree on some of the rows has the most evidence."""
    size = min(_PILOT_ROWS, most_exact_rows(priors[0]) // 3)
    pilot = np.random.default_rng(seed).permutation(rows)[:size]
    with stage("", 0, 0):
        return max(priors, key=lambda prior: grow(pilot, prior, alpha).log_evidence)


def grow(rows: Floats, prior: Prior, alpha: float) -> Tree:
    from scipy.special import expit, gammaln

    count, sums = len(rows), row_sums(rows, prior)
    terms = count_terms(prior, count + 1)
    forest = _Forest(
        sums,
        log_priors=np.full(count, np.log(alpha)),
        log_joints=np.log(alpha) + _log_evidences(sums, prior, terms),
        odds=np.empty((count, count)),
        partners=np.zeros(count, np.int64),
        ceilings=np.full(count, -np.inf),
        alive=np.ones(count, bool),
        log_masses=np.log(alpha) + gammaln(np.arange(count + 1.0)),
        terms=terms,
    )

    def pair_up(start: int, stop: int) -> None:
        _pair_up(forest, prior, _workspace(prior), start, stop)

    parallel_for(pair_up, count, count**2 * _pair_work(prior))
    edges, odds = Edges.blank(count), np.empty(count - 1)
    for step in range(0, count - 1, _MERGES_BETWEEN_REPORTS):
        report(1 - (1 - step / count) ** 2)
        stop = min(step + _MERGES_BETWEEN_REPORTS, count - 1)
        _merge(forest, prior, _workspace(prior), edges, odds, step, stop)
    evidence = float(forest.log_joints[0] - forest.log_priors[0])
    return Tree(linkage_matrix(edges), expit(odds), evidence)


def likeliest_clusters(rows: Matrix, clusters: Floats, prior: Prior) -> tuple[Labels, Floats]:
    """For each row, the cluster of highest posterior, and minus the log of its density there."""
    labels, surprises = np.empty(len(rows), np.int32), np.empty(len(rows))
    terms = count_terms(prior, int(clusters[:, 0].max()) + 1)
    alone = _log_evidences(clusters, prior, terms)
    for top in range(0, len(rows), _ROWS_AT_ONCE):
        block = slice(top, top + _ROWS_AT_ONCE)
        sums = row_sums(rows[block].astype(np.float64), prior)
        densities = _log_predictives(sums, clusters, prior, terms) - alone
        labels[block] = (densities + np.log(clusters[:, 0])).argmax(axis=1)
        surprises[block] = -np.take_along_axis(densities, labels[block, None], 1)[:, 0]
        report(top / len(rows))
    return labels, surprises


def _pair_work(prior: Prior) -> float:
    if prior.family == FULL:
        return 150 + prior.width**3 / 3 + 4 * prior.width**2
    return 150 + prior.width * (100 if prior.family == BERNOULLI else 6)


def _workspace(prior: Prior) -> Floats:
    return np.empty((prior.width * (prior.family == FULL),) * 2)


def _log_evidences(sums: Floats, prior: Prior, terms: Floats) -> Floats:
    return _log_predictives(sums, np.zeros((1, sums.shape[1])), prior, terms).ravel()


def _log_predictives(sums: Floats, others: Floats, prior: Prior, terms: Floats) -> Floats:
    found = np.empty((len(sums), len(others)))

    def join(start: int, stop: int) -> None:
        _join_each(sums, others, prior, terms, _workspace(prior), found, start, stop)

    parallel_for(join, len(sums), found.size * _pair_work(prior))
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
    odds = forest.odds[cluster]
    best, most = 0, odds[0]  # cluster 0 outlives every merge
    for other in range(1, cluster):
        if (odds[other] > most) & forest.alive[other]:
            best, most = other, odds[other]
    forest.partners[cluster], forest.ceilings[cluster] = best, most


@inlined
def _likeliest_pair(forest: _Forest) -> tuple[int, int]:
    """A partner is sought anew only when its cluster's ceiling is the highest (Müllner 2011)."""
    while True:
        cluster, most = whole(0), -np.inf
        for other in range(1, len(forest.ceilings)):
            if forest.ceilings[other] > most:
                cluster, most = other, forest.ceilings[other]
        partner = forest.partners[cluster]
        if not cluster or (forest.alive[partner] and forest.odds[cluster, partner] == most):
            return partner, cluster
        _choose_partner(forest, cluster)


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
    sums = forest.sums
    for step in range(start, stop):
        kept, gone = _likeliest_pair(forest)
        edges.rows[step, 0], edges.rows[step, 1], edges.heights[step] = kept, gone, step + 1
        odds[step] = forest.ceilings[gone]
        forest.alive[gone], forest.ceilings[gone] = False, -np.inf
        for entry in range(sums.shape[1]):
            sums[kept, entry] += sums[gone, entry]
        forest.log_joints[kept] += forest.log_joints[gone] + np.logaddexp(odds[step], 0)
        apart = forest.log_priors[kept] + forest.log_priors[gone]
        forest.log_priors[kept] = np.logaddexp(forest.log_masses[int(sums[kept, 0])], apart)
        for other in range(len(sums)):
            if other == kept or not forest.alive[other]:
                continue
            found = _log_odds(forest, prior, workspace, kept, other)
            forest.odds[max(other, kept), min(other, kept)] = found
            if other > kept and found > forest.ceilings[other]:
                forest.partners[other], forest.ceilings[other] = kept, found
        _choose_partner(forest, kept)
