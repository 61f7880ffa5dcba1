import sqlite3
from contextlib import closing
from dataclasses import replace
from functools import partial

import duckdb
import numpy as np
import polars as pl
import psycopg
import pytest

import kentron
from kentron import KentronError
from kentron.algorithms.choice.distinctness import distinctness
from kentron.algorithms.choice.screening import ScreenedRows
from kentron.algorithms.runtime.execution import Control, supervised
from kentron.library.reading import read_data
from kentron.library.running import model_of
from kentron.methods import method_of
from kentron.methods.explanation.refits import Refitter
from kentron.methods.explanation.rows import rows_for_model
from kentron.models.assigners import NearestRow
from kentron.schemas.explain import ExplainOptions
from kentron.sql import identifier
from kentron.tables.source import MemorySource
from kentron.tables.table import Table
from tests.samples import blobs, same_groups, with_missing

CUSTOMERS = "examples/customers.csv"
ROWS, TRUTH = blobs(np.random.default_rng(0), 240, 4, 3)
_random = np.random.default_rng(1)
AWKWARD = pl.DataFrame(
    {
        'net "income"': _random.normal(size=400) * 1e-3,
        "who's %s": _random.choice(["O'Neil", "o'neil ", 'a"b\\', "x');--", "é?"], 400),
        "member": _random.random(400) < 0.5,
        "mood": _random.choice(["low", "medium", "high"], 400),
        "joined": np.datetime64("2021-01-01") + _random.integers(900, size=400),
    }
)
AWKWARD = pl.DataFrame(
    [each.scatter(np.unique(_random.integers(400, size=60)), None) for each in AWKWARD]
)
TYPES = ["DOUBLE PRECISION", "TEXT", "BOOLEAN", "TEXT", "DATE"]
slow = partial(pytest.param, marks=pytest.mark.slow)


def meets(condition, value):
    if value is None:
        return condition.or_missing
    value = value.isoformat() if hasattr(value, "isoformat") else value
    return (
        (condition.at_least is None or value >= condition.at_least)
        and (condition.below is None or value < condition.below)
        and (condition.one_of is None or value in condition.one_of)
        and value not in (condition.none_of or ())
    )


def rule_of_each_row(found, frame):
    met = [
        [
            number
            for number, rule in enumerate(found.rules)
            if all(meets(each, row[each.column]) for each in rule.conditions)
        ]
        for row in frame.iter_rows(named=True)
    ]
    assert max(map(len, met)) == 1
    return np.array([numbers[0] if numbers else -1 for numbers in met])


def labels_by_rules(found, frame):
    return np.array([*(rule.cluster for rule in found.rules), -1])[rule_of_each_row(found, frame)]


def verdicts(found):
    return [each.verdict for each in found.stability]


def notice(found, code):
    return next((each.message for each in found.notices if each.code == code), None)


@pytest.fixture(scope="module")
def awkward():
    fit = kentron.kmedoids(AWKWARD, k=12, columns=AWKWARD.columns)
    return fit, kentron.explain(AWKWARD, job=fit, max_rules=60, refits=0)


def test_the_figures_are_those_of_the_conditions(awkward):
    fit, found = awkward
    conditions = [each for rule in found.rules for each in rule.conditions]
    assert {each.column for each in conditions} == set(AWKWARD.columns)
    assert any(each.or_missing for each in conditions)
    numbers = rule_of_each_row(found, AWKWARD)
    for number, rule in enumerate(found.rules):
        own = fit.labels[numbers == number]
        assert rule.rows == len(own)
        assert rule.precision == np.mean(own == rule.cluster)
        assert rule.coverage == np.sum(own == rule.cluster) / fit.sizes[rule.cluster]
    assert found.agreement == np.mean(labels_by_rules(found, AWKWARD) == fit.labels) > 0.9


def assert_sql_follows_the_rules(found, connection, mark):
    unseen = AWKWARD[:20].with_columns(pl.lit("new").alias("who's %s"))
    frame = pl.concat([AWKWARD, unseen, AWKWARD.clear(1)])
    columns = ", ".join(map("{} {}".format, map(identifier, frame.columns), TYPES, strict=True))
    connection.execute(f"CREATE TABLE t (n INTEGER, {columns})")
    cells = frame.with_row_index().with_columns(pl.col("joined").cast(str)).rows()
    values = ", ".join([f"({', '.join([mark] * 6)})"] * len(cells))
    connection.execute(f"INSERT INTO t VALUES {values}", [cell for row in cells for cell in row])
    labels = connection.execute(f"SELECT {found.sql} FROM t ORDER BY n").fetchall()
    assert [label for (label,) in labels] == labels_by_rules(found, frame).tolist()


@pytest.mark.parametrize("engine", [sqlite3, slow(duckdb)])
def test_sql(awkward, engine):
    with closing(engine.connect(":memory:")) as connection:
        assert_sql_follows_the_rules(awkward[1], connection, "?")


@pytest.mark.slow
def test_sql_in_postgresql(awkward, postgres):
    with psycopg.connect(postgres.new_database()) as connection:
        assert_sql_follows_the_rules(awkward[1], connection, "%s")


def test_a_value_that_sql_cannot_hold_costs_only_the_sql():
    frame = pl.DataFrame({"kind": ["a\0b", "c\0d"] * 6})
    found = kentron.explain(frame, job=kentron.kmedoids(frame, k=2), refits=0)
    assert (found.sql, found.agreement) == (None, 1)
    assert "NUL" in notice(found, "no_sql")


def test_thresholds_are_round_and_in_the_tables_units(random):
    income = np.r_[random.uniform(11_300, 17_800, 50), random.uniform(53_100, 99_000, 50)]
    frame = pl.DataFrame({"income": income, "age": random.uniform(20, 60, 100)})
    options = {"transform": "log1p", "scale": "zscore", "column_weights": {"age": 1e-6}}
    found = kentron.explain(frame, job=kentron.kmeans(frame, k=2, **options), refits=0)
    assert [rule.text for rule in found.rules] == ["income < 50,000", "income ≥ 50,000"]
    assert found.importance == {"income": 1, "age": 0}


@pytest.mark.slow
def test_a_small_cluster_gets_a_rule():
    rows = np.r_[np.tile(ROWS, (5, 1)), ROWS[:3] + 500]
    found = kentron.explain(rows, job=kentron.kmeans(rows, k=4), refits=2)
    assert [rule.cluster for rule in found.rules] == [0, 1, 2, 3]
    assert verdicts(found) == ["real", "real", "real", "too_small"]
    fewer = kentron.explain(rows, job=kentron.kmeans(rows, k=4), refits=0, max_rules=2)
    assert notice(fewer, "no_rule")
    assert notice(fewer, "rough_rules")


def test_columns_that_say_the_same_share_the_credit(random):
    rows = random.normal(size=(300, 6)) + np.outer(np.arange(300) % 2, [20, 20, 20, 20, 20, 0])
    shares = kentron.explain(rows, job=kentron.kmeans(rows, k=2), refits=0).importance
    assert [shares[name] for name in "012345"] == pytest.approx([0.2] * 5 + [0], abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize(
    "task", ["kmeans", "elbow", "kmedoids", "hierarchical", "spectral", "mixture", "bhc"]
)
def test_every_method_finds_plain_groups_real(task):
    fit = getattr(kentron, task)(ROWS[:90])
    found = kentron.explain(ROWS[:90], job=fit, refits=2)
    assert (found.agreement, verdicts(found)) == (1, ["real"] * 3)
    assert min(each.jaccard for each in found.stability) > 0.95


@pytest.mark.parametrize("task", ["kmeans", slow("mixture"), slow("hierarchical")])
def test_slices_of_one_gaussian_are_not_real(task, random):
    rows = random.normal(size=(600, 2)) * [6, 1]
    found = kentron.explain(rows, job=getattr(kentron, task)(rows, k=2), refits=4)
    assert set(verdicts(found)) <= {"slice", "unstable"}
    if task == "kmeans":
        assert min(each.jaccard for each in found.stability) > 0.9


def test_slices_beside_a_real_group_are_not_real(random):
    rows = np.r_[random.normal(size=(600, 2)) * [6, 1], random.normal(60, size=(200, 2))]
    found = kentron.explain(rows, job=kentron.kmeans(rows, k=3), refits=4)
    assert verdicts(found) == ["overlapping", "overlapping", "real"]


@pytest.mark.slow
def test_a_round_cloud_cut_in_three_is_unstable(random):
    rows = random.normal(size=(300, 8))
    found = kentron.explain(rows, job=kentron.kmeans(rows, k=3), refits=5)
    assert verdicts(found) == ["unstable"] * 3


def rings(random):
    angles, radii = random.uniform(0, 7, 600), np.repeat([1, 4], 300) + random.normal(0, 0.1, 600)
    return np.c_[radii * np.cos(angles), radii * np.sin(angles), random.normal(0, 0.01, 600)]


@pytest.mark.slow
def test_rings_are_real_though_their_means_coincide(random):
    fit = kentron.hierarchical(rows := rings(random), k=2, linkage="single")
    found = kentron.explain(rows, job=fit, refits=2)
    assert verdicts(found) == ["real", "real"]
    assert found.importance["2"] < 0.01


@pytest.mark.slow
def test_a_thin_bridge_does_not_make_rings_one_cloud(random):
    rows = np.concatenate([rings(random) for _ in range(4)])
    labels = (np.hypot(rows[:, 0], rows[:, 1]) > 2.5).astype(np.int32)
    bridge = np.linspace([1, 0, 0], [4, 0, 0], 30)
    screened = ScreenedRows(np.r_[rows, bridge])
    labels = np.r_[labels, np.full(30, -1, np.int32)][screened.kept]
    assert distinctness(screened, labels, 2, may_bend=True).is_parted.all()


def test_noise_gets_rules_and_no_verdict(random):
    rows = np.r_[ROWS, random.uniform(60, 90, (40, 4))]
    model = model_of(kentron.hierarchical(ROWS, k=3))
    labels = np.r_[model.assigner.labels, np.full(40, -1, np.int32)]
    model = replace(model, assigner=NearestRow(rows, labels, model.assigner.metric))
    source, options = MemorySource(Table.from_matrix(rows)), ExplainOptions(job="example", refits=2)
    found = method_of("explain")(source, options, model).result
    assert ([rule.cluster for rule in found.rules], found.agreement) == ([-1, 0, 1, 2], 1)
    assert [each.cluster for each in found.stability] == [0, 1, 2]


def test_rows_left_out_are_counted_and_get_no_rule(random):
    rows = with_missing(random, ROWS, 0.1)
    fit = kentron.kmeans(rows, k=3, missing="drop_rows")
    found = kentron.explain(rows, job=fit, refits=2)
    assert found.rows == fit.sizes.sum() < len(rows)
    assert f"{len(rows) - found.rows} rows" in notice(found, "rows_left_out")
    assert [rule.cluster for rule in found.rules] == [0, 1, 2]


PEOPLE = pl.read_csv(CUSTOMERS).with_columns(
    lat=pl.col("age") / 2, lon=pl.col("basket"), often=pl.col("visits") > 6
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("kmeans", {"transform": {"income": "log1p"}, "scale": {"age": "robust"}}),
        ("kmeans", {"types": {"plan": "nominal"}, "components": 3, "metric": "cosine"}),
        ("kmeans", {"weights": "visits", "column_weights": {"age": 9}, "effort": "fast"}),
        ("kmedoids", {"metric": "gower", "types": {"visits": "ordinal"}}),
        ("hierarchical", {"r": 3, "linkage": "complete"}),
        ("mixture", {"covariance": "spherical"}),
    ],
)
def test_a_refit_of_all_the_rows_is_the_fit_itself(task, options):
    fit, given = getattr(kentron, task)(PEOPLE, k=7, **options), ExplainOptions(job="example")
    source, model = MemorySource(read_data(PEOPLE, given)), model_of(fit)
    refitter = Refitter(task, model, rows_for_model(source, model, given).prepared, 7)
    assert same_groups(refitter.labels(np.arange(240), fit.labels >= 0, 0), fit.labels)


def test_refits_that_fail_are_reported():
    rows = [[0, 0], [1, 5], [9, 9], [20, 3]]
    found = kentron.explain(rows, job=kentron.kmeans(rows, k=3))
    assert "distinct row" in notice(found, "failed_refits")
    assert verdicts(found) == ["too_small"] * 3


def test_weights_that_the_model_did_not_keep_are_asked_for():
    fit = kentron.kmeans(ROWS, k=3, weights=(weights := TRUTH + 1))
    assert notice(kentron.explain(ROWS, job=fit, refits=1), "unweighted")
    assert not kentron.explain(ROWS, job=fit, refits=1, weights=weights).notices


@pytest.mark.slow
def test_a_large_table_is_sampled(random):
    rows = blobs(random, 150_000, 2, 3, spread=30)[0]
    found = kentron.explain(rows, job=kentron.kmeans(rows, k=3), refits=2)
    assert "131,072 of the 150,000" in notice(found, "sampled")
    assert (found.rows, verdicts(found)) == (131_072, ["real"] * 3)


def test_the_thread_count_changes_nothing():
    model, options = model_of(kentron.kmeans(ROWS, k=5)), ExplainOptions(job="example", refits=5)
    answers = []
    for threads in (1, 3):
        with supervised(Control(threads)):
            source = MemorySource(Table.from_matrix(ROWS))
            answers.append(method_of("explain")(source, options, model).result)
    assert answers[0] == answers[1]


@pytest.mark.slow
def test_refusals():
    fit = kentron.kmeans(ROWS, k=3)
    with pytest.raises(KentronError, match="does not keep its rows"):
        kentron.explain(job=fit)
    with pytest.raises(KentronError, match="the model needs 4"):
        kentron.explain(ROWS[:, :2], job=fit)
    with pytest.raises(KentronError, match="No row is left"):
        kentron.explain([[None, None, None, "x"]], job=fit)
    many = np.arange(1001.0)
    with pytest.raises(KentronError, match="up to 1,000"):
        kentron.explain(many, job=kentron.kmeans(many, k=1001))
