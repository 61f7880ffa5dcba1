"""What `predict` says about rows that have moved away from the training rows."""

import numpy as np
import pytest

import kentron

CENTERS = np.array([[0, 0], [10, 0], [0, 10]])


def draw(random, count, shares=(0.6, 0.3, 0.1), spread=1):
    return CENTERS[random.choice(3, count, p=shares)] + spread * random.normal(size=(count, 2))


def codes(result):
    return {notice.code for notice in result.notices}


@pytest.mark.parametrize("training", [60, 5000])
def test_rows_like_the_training_rows_raise_no_notice(random, training):
    for _ in range(10):
        model = kentron.kmeans(draw(random, training), k=3)
        for count in (1, 5, 100, 20_000):
            assert not codes(kentron.predict(draw(random, count), job=model))


def test_moved_shares_are_reported_beside_those_of_training(random):
    model = kentron.kmeans(draw(random, 2000), k=3)
    found = kentron.predict(np.r_[draw(random, 500, (0.3, 0.3, 0.4)), [[np.nan] * 2]], job=model)
    assert found.training_shares == pytest.approx(model.sizes / 2000)
    assert found.shares == pytest.approx(np.bincount(found.labels[:500]) / 500)
    assert codes(found) == {"rows_left_out", "shares_moved"}
    assert f"1 from {found.training_shares[1]:.1%} to {found.shares[1]:.1%}" in str(found.notices)


def test_many_unusual_rows_are_reported(random):
    model = kentron.kmeans(draw(random, 2000), k=3)
    found = kentron.predict(draw(random, 500, spread=1.5), job=model)
    assert found.unusual_share == found.unusual.mean() > 0.05
    assert codes(found) == {"many_unusual"}
