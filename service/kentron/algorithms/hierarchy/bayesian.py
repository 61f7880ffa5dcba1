"""Bayesian hierarchical clustering (Heller and Ghahramani 2005).

Each step merges the two clusters that are most probably one. That probability compares a single
cluster with every partition that their subtrees allow, under a Dirichlet process prior.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Indices, Labels, Matrix
from kentron.algorithms.hierarchy import evidence
from kentron.algorithms.hierarchy.evidence import BERNOULLI, FULL, Prior, log_evidence
from kentron.algorithms.hierarchy.tree import Edges, clusters_under, linkage_matrix
from kentron.algorithms.runtime.compiler import inlined, kernel, signed
from kentron.algorithms.runtime.execution import MAX_CALL_WORK, parallel_for, report, stage

_EXACT_WORK = 4e9  # rough cycles to score all pairs of rows, which limits the rows in the tree
_MIN_EXACT, _MAX_EXACT = 500, 5000  # bounds on that limit; the odds of 5000 rows take 200 MB
_PILOT_ROWS = 400  # rows that choose the prior; few, because each candidate builds a tree
_MAX_MERGES_PER_CALL = 32  # so that progress is reported smoothly
_BLOCK_ROWS = 4096  # rows labelled at once, which bounds the memory of their sufficient statistics


class Tree(NamedTuple):
    merges: Floats  # (rows - 1, 4), in SciPy's linkage layout
    probabilities: Floats  # (rows - 1,): the posterior probability of each merge
    log_evidence: float

    def labels(self) -> Labels:
        return clusters_under(self.merges, self.probabilities >= 0.5)


class _Forest(NamedTuple):
    """The trees built so far. Each is stored at the index of its first row."""

    sums: Floats  # (rows, statistics): the sufficient statistics
    log_priors: Floats  # log d: the prior mass of all the partitions that a tree allows
    log_joints: Floats  # log(d · the tree's evidence)
    odds: Floats  # (rows, rows): the log odds of each merge, below the diagonal only
    partners: Indices  # each cluster's best partner of lower index; stale if that has merged since
    max_odds: Floats  # an upper bound on the odds with those; -inf once the cluster is absorbed
    alive: Flags
    log_masses: Floats  # log(alpha · Γ(count)), indexed by count
    terms: Floats  # from `count_terms`


def max_exact_rows(prior: Prior) -> int:
    return int(np.clip((_EXACT_WORK / _pair_work(prior)) ** 0.5, _MIN_EXACT, _MAX_EXACT))


def likeliest_prior(rows: Floats, priors: list[Prior], alpha: float, seed: int) -> Prior:
    """Return the prior under which a tree on a sample of the rows has the highest evidence."""
    size = min(_PILOT_ROWS, max_exact_rows(priors[0]) // 3)
    pilot = np.random.default_rng(seed).permutation(rows)[:size]
    with stage("", 0, 0):
        return max(priors, key=lambda prior: build_tree(pilot, prior, alpha).log_evidence)


def build_tree(rows: Floats, prior: Prior, alpha: float) -> Tree:
    from scipy.special import expit, gammaln

    count, sums = len(rows), evidence.sufficient_stats(rows, prior)
    terms = evidence.count_terms(prior, count + 1)
    forest = _Forest(
        sums,
        log_priors=np.full(count, np.log(alpha)),
        log_joints=np.log(alpha) + _log_evidences(sums, prior, terms),
        odds=np.empty((count, count)),
        partners=np.zeros(count, np.int64),
        max_odds=np.full(count, -np.inf),
        alive=np.ones(count, bool),
        log_masses=np.log(alpha) + gammaln(np.arange(count + 1.0)),
        terms=terms,
    )

    def fill_odds(start: int, stop: int) -> None:
        _fill_odds(forest, prior, _workspace(prior), start, stop)

    parallel_for(fill_odds, count, count**2 * _pair_work(prior))
    edges, odds = Edges.empty(count), np.empty(count - 1)
    batch = min(int(MAX_CALL_WORK / (count * _pair_work(prior))) + 1, _MAX_MERGES_PER_CALL)
    for step in range(0, count - 1, batch):
        report(1 - (1 - step / count) ** 2)
        _merge(forest, prior, _workspace(prior), edges, odds, step, min(step + batch, count - 1))
    root_evidence = float(forest.log_joints[0] - forest.log_priors[0])
    return Tree(linkage_matrix(edges), expit(odds), root_evidence)


def likeliest_clusters(rows: Matrix, clusters: Floats, prior: Prior) -> tuple[Labels, Floats]:
    """Return each row's most probable cluster, and its negative log predictive density there."""
    labels, surprisals = np.empty(len(rows), np.int32), np.empty(len(rows))
    terms = evidence.count_terms(prior, int(clusters[:, 0].max()) + 1)
    cluster_evidences = _log_evidences(clusters, prior, terms)
    for top in range(0, len(rows), _BLOCK_ROWS):
        block = slice(top, top + _BLOCK_ROWS)
        sums = evidence.sufficient_stats(rows[block].astype(np.float64), prior)
        densities = _joint_evidences(sums, clusters, prior, terms) - cluster_evidences
        labels[block] = (densities + np.log(clusters[:, 0])).argmax(axis=1)
        surprisals[block] = -np.take_along_axis(densities, labels[block, None], 1)[:, 0]
        report(top / len(rows))
    return labels, surprisals


def _pair_work(prior: Prior) -> float:
    """Estimate the cycles for one call of `log_evidence`."""
    if prior.family == FULL:
        return 150 + prior.width**3 / 3 + 4 * prior.width**2
    return 150 + prior.width * (100 if prior.family == BERNOULLI else 6)


def _workspace(prior: Prior) -> Floats:
    return np.empty((prior.width * (prior.family == FULL),) * 2)


def _log_evidences(sums: Floats, prior: Prior, terms: Floats) -> Floats:
    return _joint_evidences(sums, np.zeros((1, sums.shape[1])), prior, terms).ravel()


def _joint_evidences(sums: Floats, others: Floats, prior: Prior, terms: Floats) -> Floats:
    out = np.empty((len(sums), len(others)))

    def fill(start: int, stop: int) -> None:
        _fill_joint_evidences(sums, others, prior, terms, _workspace(prior), out, start, stop)

    parallel_for(fill, len(sums), out.size * _pair_work(prior))
    return out


@kernel
def _fill_joint_evidences(
    sums: Floats,
    others: Floats,
    prior: Prior,
    terms: Floats,
    workspace: Floats,
    out: Floats,
    start: int,
    stop: int,
) -> None:
    for row in range(start, stop):
        for other in range(len(others)):
            out[row, other] = log_evidence(sums[row], others[other], prior, terms, workspace)


@inlined
def _log_odds(forest: _Forest, prior: Prior, workspace: Floats, one: int, other: int) -> float:
    together = log_evidence(forest.sums[one], forest.sums[other], prior, forest.terms, workspace)
    mass: float = forest.log_masses[int(forest.sums[one, 0] + forest.sums[other, 0])]
    return float(mass + together - forest.log_joints[one] - forest.log_joints[other])


@inlined
def _choose_partner(forest: _Forest, cluster: int) -> None:
    odds = forest.odds[cluster]
    best, best_odds = 0, odds[0]  # cluster 0 is never absorbed
    for other in range(1, cluster):
        if (odds[other] > best_odds) & forest.alive[other]:
            best, best_odds = other, odds[other]
    forest.partners[cluster], forest.max_odds[cluster] = best, best_odds


@inlined
def _likeliest_pair(forest: _Forest) -> tuple[int, int]:
    """A stale partner is replaced only when its cluster's bound is the highest (Müllner 2011)."""
    while True:
        cluster, best_odds = signed(0), -np.inf
        for other in range(1, len(forest.max_odds)):
            if forest.max_odds[other] > best_odds:
                cluster, best_odds = other, forest.max_odds[other]
        partner = forest.partners[cluster]
        if not cluster or (forest.alive[partner] and forest.odds[cluster, partner] == best_odds):
            return partner, cluster
        _choose_partner(forest, cluster)


@kernel
def _fill_odds(forest: _Forest, prior: Prior, workspace: Floats, start: int, stop: int) -> None:
    for cluster in range(start, stop):
        for other in range(cluster):
            forest.odds[cluster, other] = _log_odds(forest, prior, workspace, cluster, other)
        _choose_partner(forest, cluster)


@kernel
def _merge(
    forest: _Forest, prior: Prior, space: Floats, edges: Edges, odds: Floats, start: int, stop: int
) -> None:
    sums = forest.sums
    for step in range(start, stop):
        kept, absorbed = _likeliest_pair(forest)
        edges.rows[step, 0], edges.rows[step, 1], edges.heights[step] = kept, absorbed, step + 1
        odds[step] = forest.max_odds[absorbed]
        forest.alive[absorbed], forest.max_odds[absorbed] = False, -np.inf
        for entry in range(sums.shape[1]):
            sums[kept, entry] += sums[absorbed, entry]
        forest.log_joints[kept] += forest.log_joints[absorbed] + np.logaddexp(odds[step], 0)
        apart = forest.log_priors[kept] + forest.log_priors[absorbed]
        forest.log_priors[kept] = np.logaddexp(forest.log_masses[int(sums[kept, 0])], apart)
        for other in range(len(sums)):
            if other == kept or not forest.alive[other]:
                continue
            new_odds = _log_odds(forest, prior, space, kept, other)
            forest.odds[max(other, kept), min(other, kept)] = new_odds
            if other > kept and new_odds > forest.max_odds[other]:
                forest.partners[other], forest.max_odds[other] = kept, new_odds
        _choose_partner(forest, kept)
