import numpy as np
import pytest

from kentron.algorithms.matrix.averages import cluster_averages


@pytest.mark.parametrize("seed", range(30))
def test_whole_weights_give_the_averages_of_repeated_rows(seed):
    random = np.random.default_rng(seed)
    count, k = (40_000 if seed < 2 else random.integers(1, 200)), random.integers(1, 9)
    plain = random.normal(size=count)
    gappy = np.where(random.random(count) < 0.5, np.nan, plain)
    columns = [
        plain,
        gappy,
        np.sort(plain),
        plain.round(),
        plain.astype(np.float32),
        plain * 0 + 0.1,
    ]
    labels = random.integers(-1, k, count).astype(np.int32)
    repeats = random.integers(0, 4, count) if seed % 2 else np.ones(count, int)
    weights = repeats * 0.1 if seed % 2 else None
    found = cluster_averages(columns, weights, labels, np.bincount(labels[labels >= 0], None, k))
    for column, means, medians in zip(columns, found.means, found.medians, strict=True):
        for cluster in range(k):
            own = column.astype(float).repeat(repeats * (labels == cluster) * ~np.isnan(column))
            expected = (own.mean(), np.median(own)) if len(own) else (np.nan, np.nan)
            assert (means[cluster], medians[cluster]) == pytest.approx(expected, nan_ok=True)
