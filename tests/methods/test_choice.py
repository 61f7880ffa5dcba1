"""The policy by which every method chooses k."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from benchmarks.families import FAMILIES, NOISE
from tests.samples import same_groups, with_missing

METHODS = ["kmeans", "kmedoids", "hierarchical", "spectral", "mixture", "bhc"]
each_method = pytest.mark.parametrize("task", METHODS)


def three_groups(random):
    truth = np.arange(180) % 3
    centers = np.array([[0, 0, 0, 9], [9, 9, 0, 0], [0, 9, 9, 9]])
    return centers[truth] + random.normal(size=(180, 4)), truth


def overlapping_groups(random):
    """Three groups that differ in every column, but leave no valley."""
    return np.eye(3).repeat(3, axis=1)[np.arange(900) % 3] * 1.15 + random.normal(size=(900, 9))


# Each changes rows in a way that adds no group.
DISTRACTIONS = {
    "repeated rows": lambda random, rows: np.tile(rows, (4, 1)),
    "whole numbers": lambda random, rows: np.rint(rows),
    "gaps": lambda random, rows: with_missing(random, rows, 0.05),
    "wide and correlated": lambda random, rows: (
        rows @ np.linalg.qr(random.normal(size=(40, 4)))[0].T
        + random.normal(size=(len(rows), 40)) / 10
    ),
}


@pytest.mark.parametrize("family", sorted(FAMILIES.keys() - {"barely apart", "scattered"}))
def test_the_true_k_is_found_unprompted(run, family):
    rows, k = FAMILIES[family](np.random.default_rng(2027))
    assert run("kmeans", rows)["k"] == k


@each_method
def test_parted_groups_are_clear(run, random, task):
    rows, truth = three_groups(random)
    found = run(task, rows)
    assert same_groups(found["labels"], truth)
    assert found["structure"] == "clear"
    assert found["evidence"] in found.notice("k_chosen")


@each_method
def test_a_given_k_has_no_verdict(run, random, task):
    options = {"alpha": 1} if task == "bhc" else {"k": 2}
    found = run(task, three_groups(random)[0], **options)
    assert (found["structure"] is None) == (task != "bhc")


def test_overlapping_groups_are_weak_and_still_get_a_k(run, random):
    found = run("kmeans", overlapping_groups(random))
    assert (found["structure"], found["k"]) == ("weak", 3)
    assert "more clustered than noise" in found["evidence"]
    assert found["alternatives"]
    assert 3 not in found["alternatives"]


def test_fitting_every_possible_row_is_no_evidence(run):
    """A rating beside a rare flag allows ten rows, so a larger k costs nothing even in noise."""
    for random in map(np.random.default_rng, range(12)):
        rating = random.choice(5, 2000, p=[0.23, 0.08, 0.3, 0.06, 0.33])
        rows = np.c_[random.random(2000) < 0.04, rating].astype(float)
        assert run("kmeans", rows)["structure"] == "none"


def test_a_few_associated_categories_are_not_noise(run, random):
    ticket = random.choice(["first", "second", "third"], 1000)
    deck = np.where(random.random(1000) < np.where(ticket == "first", 0.7, 0.3), "upper", "lower")
    assert run("kmeans", {"ticket": ticket.tolist(), "deck": deck.tolist()})["k"] > 1


@pytest.mark.parametrize("task", ["kmeans", "kmedoids", "mixture"])
def test_combinations_of_categories_are_not_groups(run, random, task):
    groups = random.integers(3, size=900)
    table = dict(
        zip("abc", (np.eye(3)[groups] * 8 + random.normal(size=(900, 3))).T.tolist(), strict=True)
    )
    table |= {name: random.choice(list("pqrs"), 900).tolist() for name in ("shop", "plan")}
    found = run(task, table, columns=list(table), scale="balanced")
    assert found["k"] == 3


def test_long_tails_do_not_hide_groups(run, random):
    truth = np.arange(600) % 2
    rows = np.exp(random.normal(truth[:, None] * 1.5, 1.5, (600, 6)))
    assert run("kmeans", rows)["structure"] == "weak"


@pytest.mark.parametrize("kind", NOISE)
@pytest.mark.parametrize("shape", [(40, 3), (500, 2), (400, 12)], ids=str)
def test_noise_has_no_structure(run, random, kind, shape):
    found = run("kmeans", NOISE[kind](random, shape))
    assert (found["structure"], found["k"], found["alternatives"]) == ("none", 1, [])
    assert found.notice("no_structure")


@each_method
def test_no_method_cuts_noise(run, random, task):
    assert run(task, random.random((400, 3)))["k"] == 1


@each_method
@pytest.mark.parametrize("distraction", DISTRACTIONS)
def test_what_adds_no_group_changes_no_k(run, random, task, distraction):
    spoil = DISTRACTIONS[distraction]
    assert run(task, spoil(random, three_groups(random)[0]))["k"] == 3
    assert run(task, spoil(random, random.normal(size=(180, 4)) * 2))["k"] == 1


@each_method
def test_one_far_row_does_not_hide_the_groups(run, random, task):
    rows, truth = three_groups(random)
    found = run(task, np.vstack([rows, [900, -900, 0, 0]]))
    assert same_groups(found["labels"][:-1], truth)


@each_method
def test_six_rows_in_two_groups(run, task):
    rows = [[0, 0.1], [0.2, 1], [1.1, 0.4], [20, 20.3], [20.4, 21], [21.2, 19.8]]
    assert run(task, rows)["labels"].tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("task", ["kmeans", "kmedoids", "mixture"])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_scale_of_the_weights_is_no_evidence(run, random, task, unit):
    weights = (unit * random.uniform(1, 2, 180)).tolist()
    assert run(task, three_groups(random)[0], weights=weights)["k"] == 3
    assert run(task, random.normal(size=(180, 4)), weights=weights)["k"] == 1


@pytest.mark.parametrize("task", ["kmedoids", "hierarchical"])
def test_a_distance_matrix_is_judged_like_its_rows(run, random, task):
    for rows, k in ((three_groups(random)[0], 3), (random.normal(size=(180, 4)), 1)):
        assert run(task, squareform(pdist(rows)), input="dissimilarity")["k"] == k


def test_the_seed_does_not_change_k(run, random):
    rows = overlapping_groups(random)
    assert len({run("kmeans", rows, seed=seed)["k"] for seed in range(4)}) == 1


def test_the_search_passes_a_hundred_topics(run, random):
    topics = random.normal(size=(120, 100)).repeat(20, axis=0)
    found = run("kmeans", topics + random.normal(size=topics.shape) * 0.6, metric="cosine")
    assert found["k"] == 120


def test_a_chosen_k_obeys_the_limit_on_iterations(run, random):
    found = run("kmeans", overlapping_groups(random), max_iter=1, effort="fast")
    assert (found["iterations"], found["converged"]) == (1, False)
    assert run("kmeans", overlapping_groups(random), tol=0.5).options["tol"] == 0.5


@pytest.mark.parametrize("task", [*METHODS, "elbow"])
def test_the_options_of_a_job_that_chose_k_reproduce_it(run, random, task):
    found = run(task, rows := overlapping_groups(random))
    assert run(task, rows, **found.options)["labels"].tolist() == found["labels"].tolist()
