"""A sample of the prepared rows on which to choose k. Partitions give the same one as the whole."""

from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from kentron.algorithms.arrays import Floats, Indices
from kentron.algorithms.choice.screening import ScreenedRows
from kentron.algorithms.matrix.columns import column_stats
from kentron.algorithms.matrix.rows import missing_counts
from kentron.preprocessing.missing import fit_imputer
from kentron.preprocessing.prepared import Prepared
from kentron.preprocessing.preprocessor import Preprocessor
from kentron.preprocessing.rows import PreparedRows, encode_rows
from kentron.tables.source import Partition
from kentron.tables.table import Notices

_MAX_ROWS, _MIN_ROWS = 8192, 3000  # valleys need a few dozen rows for each group
_MAX_CELLS = 1 << 22  # lowers the row limit beyond 512 columns, to bound the time and memory
_AMBIGUOUS_SHARE = 1 / 3  # a row that lacks this much of its values could be in several groups


class _Draw(NamedTuple):
    keys: Floats  # random, and above 1 for an ambiguous row; the sample has the lowest
    rows: Indices  # numbers in the whole table
    codes: Floats
    weights: Floats


def screened_rows(prepared: Prepared, among: Indices | None = None) -> tuple[ScreenedRows, Indices]:
    """Return the screened sample of a table in memory, and its positions among the rows kept.

    If `among` lists some of those rows, the sample is from them, and the positions are among them.
    """
    screened, numbers = screened_sample(prepared, among)
    offered = np.arange(len(prepared.rows.codes)) if among is None else among
    return screened, prepared.rows.in_table(offered).searchsorted(numbers)


def screened_sample(
    prepared: Prepared, among: Indices | None = None
) -> tuple[ScreenedRows, Indices]:
    """Return the screened sample, and its rows' numbers in the table."""
    preprocessor = prepared.preprocessor
    size = min(_MAX_ROWS, max(_MIN_ROWS, _MAX_CELLS // sum(preprocessor.widths())))
    draw = _Draw(*map(np.concatenate, zip(*prepared.map(_draw, size, among), strict=True)))
    chosen = _lowest(draw.keys, size)
    if 2 * len(plain := chosen[draw.keys[chosen] < 1]) >= len(chosen):
        chosen = plain
    codes, features = draw.codes[chosen], preprocessor.features
    if np.isnan(codes).any():  # one donor, since the mean of several may lie between the groups
        codes[:, np.isnan(codes).all(axis=0)] = 0
        imputer = fit_imputer("knn", codes, None, features, column_stats(codes), 1, True, Notices())
        codes = imputer.fill(codes, features)
    nominal = np.array([feature.type == "nominal" for feature in features])
    to_coordinates = partial(_coordinates, _euclidean(prepared))
    screened = ScreenedRows(codes, draw.weights[chosen], to_coordinates, nominal)
    return screened, draw.rows[chosen][screened.kept]


def _draw(partition: Partition, rows: PreparedRows, size: int, among: Indices | None) -> _Draw:
    table, positions = rows.table, np.arange(len(rows.codes)) if among is None else among
    random = np.random.Generator(np.random.PCG64(0).advance(partition.first_row))
    keys = random.random(table.height)
    if rows.raw_stats.missing.any():
        given = encode_rows(table, rows.args) if rows.args.preprocessor.imputer else rows
        is_ambiguous = missing_counts(given.codes) >= _AMBIGUOUS_SHARE * given.codes.shape[1]
        keys += given.for_every_row(is_ambiguous, False)
    if rows.weights is not None:
        positions = positions[rows.weights[positions] > 0]
    positions = positions[_lowest(keys[rows.in_table(positions)], size)]
    numbers = rows.in_table(positions)
    weights = np.ones(len(positions)) if rows.weights is None else rows.weights[positions]
    codes = rows.codes[positions].astype(np.float64)
    return _Draw(keys[numbers], partition.first_row + numbers, codes, weights)


def _lowest(keys: Floats, count: int) -> Indices:
    """Return the positions of the `count` lowest keys, in their original order."""
    return np.arange(len(keys)) if len(keys) <= count else np.sort(keys.argpartition(count)[:count])


def _euclidean(prepared: Prepared) -> Preprocessor:
    """Return a preprocessor whose Euclidean distances resemble those of the method's metric."""
    preprocessor, stats = prepared.preprocessor, prepared.stats
    if not preprocessor.metric_type.on_codes:
        return preprocessor
    ranges = np.where(stats.high > stats.low, stats.high - stats.low, 1)
    is_cosine = preprocessor.metric_type.presences  # like Jaccard, cosine ignores shared absences
    return replace(
        preprocessor, metric_name="cosine" if is_cosine else "euclidean", divisors=ranges
    )


def _coordinates(preprocessor: Preprocessor, codes: Floats) -> Floats:
    return np.asarray(preprocessor.project_and_normalise(preprocessor.expand(codes))[0], np.float64)
