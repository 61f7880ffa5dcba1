"""Draws weighted samples from rows in memory. Strata lower their variance."""

import math

import numpy as np
from numpy.random import Generator

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.kmeans.data import Sample, SamplingWeights
from kentron.algorithms.matrix.rows import Rows, squared_distance, take_rows, weight_of
from kentron.algorithms.runtime.compiler import kernel, unsigned
from kentron.algorithms.runtime.execution import parallel_for

_MAX_PARTS, _PART_ROWS = 4, 32_768  # rows are drawn in fixed parts, so threads change no sample


def draw_by_weight(rows: Rows, size: float, random: Generator) -> Sample:
    """Draw one row from each of about `size` consecutive spans of equal weight."""
    count = math.ceil(size)
    shares = (np.arange(count) + random.random(count)) / count
    if not len(rows.weights):
        chosen, total = (shares * rows.height).astype(np.int64), float(rows.height)
    else:
        cumulative = rows.weights.cumsum()
        chosen, total = cumulative.searchsorted(shares * cumulative[-1], "right"), cumulative[-1]
    values = take_rows(rows, np.minimum(chosen, rows.height - 1))
    return Sample(values, np.full(count, total / max(count, 1)))


def draw_by_scheme(
    rows: Rows,
    labels: Labels,
    centers: Floats,
    scheme: SamplingWeights,
    size: int,
    random: Generator,
) -> Sample:
    parts, k = min(_MAX_PARTS, rows.height // _PART_ROWS + 1), len(centers)
    jitter = random.random(size + 3 * k)  # each cluster may need a few extra
    drawn, weights = np.empty((parts, len(jitter)), np.int64), np.zeros((parts, len(jitter)))
    scheme = SamplingWeights(scheme.by_cost * size, scheme.by_cluster * size)
    arguments = rows, labels, centers, scheme, jitter, np.empty((parts, 2, k + 16)), drawn, weights
    parallel_for(_draw, parts, rows.height * (rows.width + 10), *arguments)
    return Sample(take_rows(rows, drawn[weights > 0]), weights[weights > 0])


@kernel
def _draw(
    rows: Rows,
    labels: Labels,
    centers: Floats,
    scheme: SamplingWeights,
    jitter: Floats,
    workspace: Floats,
    drawn: Indices,
    weights: Floats,
    start: int,
    stop: int,
) -> None:
    """Fill the first entries of each part's `drawn` and `weights`. `scheme` gives expected draws.

    Each cluster's rows are cut into strata of one expected draw, which falls at a random place in
    its stratum. So no cluster is missed, and periodic data cannot align with the draws.
    """
    parts = len(drawn)
    for part in range(start, stop):
        until_draw, rest_of_stratum = workspace[part, 0], workspace[part, 1]
        used, count = len(jitter) * part // parts, 0
        for cluster in range(len(centers)):
            used += 1
            until_draw[cluster] = jitter[used % len(jitter)]
            rest_of_stratum[cluster] = 1 - until_draw[cluster]
        for index in range(rows.height * part // parts, rows.height * (part + 1) // parts):
            row = unsigned(index)
            own = unsigned(labels[row])
            cost = squared_distance(rows, row, centers, own)
            rate = scheme.by_cluster[own] + scheme.by_cost * cost
            until_draw[own] -= rate * weight_of(rows, row)
            draws = 0
            while until_draw[own] < 0:
                used += 1
                place = jitter[used % len(jitter)]
                until_draw[own] += rest_of_stratum[own] + place
                rest_of_stratum[own], draws = 1 - place, draws + 1
            if draws and count < len(jitter):
                drawn[part, count], weights[part, count] = row, draws / rate
                count += 1
