"""Ways to pick flat clusters from the condensed tree. Each marks some of the tree's clusters."""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Indices
from kentron.algorithms.density.condensed import CondensedTree
from kentron.algorithms.runtime.compiler import kernel

# About one sample in ten of even or Gaussian noise in a plane has a split with more contrast. On a
# line, where any gap parts the rows, that takes the second value.
_CHANCE_CONTRAST, _CHANCE_CONTRAST_ON_A_LINE = 0.65, 2.0
_SIZE_ERRORS = 2  # standard errors of a cluster's mean that are taken off its contrast
_SPLIT_CONTRAST = 0.5  # of those; enough for more splits, once one has shown there are groups
# Excess of mass takes density in one dimension fewer than the rows have. The full power breaks
# thin clusters into pieces, and the usual power of 1 merges groups in many dimensions.
_MASS_DIMENSIONS = 0.5, 4  # the limits; above, a cluster's mass would be that of a few rows


class Growth(NamedTuple):
    """The rows within a radius grow as that radius to the power of `dimension` / `power`."""

    dimension: float
    power: int  # 2 if the metric is a squared length, otherwise 1


class Significant(NamedTuple):
    marked: Flags
    contrast: float  # of the split with the most, in units of what chance gives


def leaves(tree: CondensedTree) -> Flags:
    marked = np.ones(len(tree.parents), bool)
    marked[tree.parents] = False  # the root's parent, -1, stands for the root itself
    return marked


def excess_of_mass(tree: CondensedTree, exponent: float = 1, allowed: Flags | None = None) -> Flags:
    """Choose the disjoint clusters with the most stability, as Campello et al. do. The density at a
    radius is taken to be that radius to the power of minus `exponent`.
    """
    own = tree.own_sums(1.0)
    sizes, unit = tree.subtree_sums(own), tree.formed[-1] or 1.0
    with np.errstate(all="ignore"):
        joined, formed, ended = (
            (unit / radii) ** exponent for radii in (tree.joined, tree.formed, tree.ended())
        )
        inherited = np.where(sizes > own, (sizes - own) * formed, 0)
        stabilities = tree.own_sums(joined) + inherited - sizes * ended
    if allowed is not None:
        stabilities[~allowed] = -np.inf
    marked = np.zeros(len(sizes), bool)
    _mark_stablest(tree.parents, stabilities, np.zeros(len(sizes)), marked)
    return marked


def significant(tree: CondensedTree, min_samples: int, growth: Growth) -> Significant:
    """Choose by excess of mass among the splits that stand out, or else take all rows as one.

    No radius may be 0. A cluster's contrast is the mean log ratio of its rows' density to that at
    which it meets another. Chance varies the log of one estimate by 1 / √`min_samples`, which is
    the contrast's unit.
    """
    sizes = tree.subtree_sums(tree.own_sums(1.0))
    mean_logs = tree.subtree_sums(tree.own_sums(np.log(tree.joined))) / sizes
    ratios = growth.dimension / growth.power * (np.log(tree.ended()) - mean_logs)
    contrasts = np.sqrt(min_samples) * (ratios - _SIZE_ERRORS / np.sqrt(sizes))
    # A branch stands out as much as its best cluster does, and a split as its second best branch.
    branches = -tree.subtree_minima(-contrasts)[:-1]
    order = np.lexsort((-branches, parents := tree.parents[:-1]))
    seconds = order[np.flatnonzero(np.diff(parents[order], prepend=-1)) + 1]
    splits = np.zeros(len(sizes))
    splits[parents[seconds]] = branches[seconds]
    chance = max(_CHANCE_CONTRAST, _CHANCE_CONTRAST_ON_A_LINE / growth.dimension**2)
    if (contrast := float(splits.max()) / chance) <= 1:
        return Significant(np.arange(len(sizes)) == len(sizes) - 1, contrast)
    allowed = np.append(np.minimum(branches, splits[parents]) > _SPLIT_CONTRAST * chance, False)
    exponent = float(np.clip(growth.dimension - 1, *_MASS_DIMENSIONS)) / growth.power
    return Significant(excess_of_mass(tree, exponent, allowed), contrast)


@kernel
def _mark_stablest(parents: Indices, stabilities: Floats, below: Floats, marked: Flags) -> None:
    for cluster in range(len(parents) - 1):
        marked[cluster] = stabilities[cluster] >= below[cluster]
        below[parents[cluster]] += stabilities[cluster] if marked[cluster] else below[cluster]
