"""The library's results, against those of the client."""

import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import kentron
from kentron import Client, KentronError
from kentron.schemas.registry import TASKS
from tests.samples import blobs, with_missing

CUSTOMERS = "examples/customers.csv"
ROWS = blobs(np.random.default_rng(1), 400, 5, 3)[0]
WIDE = blobs(np.random.default_rng(2), 3000, 300, 4)[0]  # large enough for BLAS to use threads
INPUTS = {
    "float64": ROWS,
    "float32, strided": ROWS.astype(np.float32)[::-2],
    "integers": np.asfortranarray(ROWS.astype(int)),
    "missing values": with_missing(np.random.default_rng(3), ROWS, 0.1),
    "masked": np.ma.masked_greater(ROWS, 12),
    "lists": ROWS[:40].tolist(),
    "path": CUSTOMERS,
    "pandas": pd.read_csv(CUSTOMERS),
    "polars": pl.read_csv(CUSTOMERS),
}
WITH_K = {"kmeans", "kmedoids", "hierarchical", "spectral", "mixture"}


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url) as client:
        yield client


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    for (name, one), (_, other) in zip(ours, theirs, strict=True):
        assert type(one) is type(other), name
        if isinstance(one, np.ndarray):
            assert (one.dtype, one.shape) == (other.dtype, other.shape), name
            assert one.tobytes() == other.tobytes(), name
        else:
            assert one == other, name


def assert_same_through_both(client, task, data, **options):
    ours, theirs = getattr(kentron, task)(data, **options), getattr(client, task)(data, **options)
    assert_same(ours, theirs)
    if getattr(ours, "centers", None) is not None:
        assert_same(kentron.predict(data, job=ours), client.predict(data, job=theirs.job_id))
    return ours, theirs


@pytest.mark.parametrize("kind", INPUTS)
@pytest.mark.parametrize("task", [task for task in TASKS if "job" not in TASKS[task].example])
def test_every_task_on_every_kind_of_data(client, task, kind):
    options = {"k": 3} if task in WITH_K else {"k_max": 4} if task == "elbow" else {}
    assert_same_through_both(client, task, INPUTS[kind], **options)


@pytest.mark.parametrize(
    ("task", "data", "options"),
    [
        ("kmeans", WIDE, {"k": 4, "components": 20, "weights": np.arange(3000) % 5}),
        ("kmeans", ROWS[:, 0], {"k": 4}),
        ("kmeans", ROWS, {"init": ROWS[:3], "columns": range(5), "metric": "cosine"}),
        ("mixture", WIDE[:, :60], {"k": 2, "scale": "robust"}),
        ("kmedoids", CUSTOMERS, {"k": 3, "metric": "gower", "id_column": 0}),
        ("spectral", np.abs(ROWS[:50, :1] - ROWS[:50, 0]), {"input": "dissimilarity"}),
        ("proximity", WIDE[:1500, :4], {"form": "condensed", "dtype": "float32"}),
        ("proximity", ROWS, {"nearest": 3, "output": "similarity"}),
        ("preprocess", ROWS.astype(np.float32), {"components": 0.9}),
        ("predict", [[2, 2]], {"job": "example"}),
        ("explain", ROWS[:, :2], {"job": "example", "refits": 3}),
        ("compare", [1, 1, 1, 2, 2, 2, 2, 3, 3], {"job": "example", "classes": 0}),
    ],
)
def test_options(client, task, data, options):
    assert_same_through_both(client, task, data, **options)


def test_results_and_data_stand_for_ids(client):
    ours, theirs = assert_same_through_both(client, "kmeans", ROWS, k=3, scale="minmax")
    assert_same(kentron.kmeans(ROWS[::2], init=ours), client.kmeans(ROWS[::2], init=theirs.job_id))
    against = client.upload(ROWS[:7]).id
    assert_same(kentron.proximity(ROWS, against=ROWS[:7]), client.proximity(ROWS, against=against))
    for job, words in [(theirs, "server's job"), (theirs.job_id, "earlier result itself")]:
        with pytest.raises(KentronError, match=words):
            kentron.predict(ROWS, job=job)
    with pytest.raises(KentronError, match="no model"):
        kentron.predict(ROWS, job=kentron.preprocess(ROWS))


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (ROWS, {"kk": 2}),
        (ROWS[:2], {"k": 3}),
        (ROWS[:0], {}),
        (ROWS[None], {}),
        (b"a,b\n1,2\n3,x\n", {}),
    ],
)
def test_errors_are_those_of_the_server(client, data, options):
    problems = []
    for kmeans in (kentron.kmeans, client.kmeans):
        with pytest.raises(KentronError) as raised:
            kmeans(data, **options)
        problems.append((raised.value.status, raised.value.code, str(raised.value)))
    assert problems[0] == problems[1]


def test_other_containers_are_read_as_their_contents():
    class Subclass(pd.DataFrame):
        pass

    expected = kentron.preprocess(ROWS).data
    as_csv = bytearray(pd.DataFrame(ROWS, columns=list("abcde")).to_csv(index=False).encode())
    for data in (Subclass(ROWS), sparse.csr_matrix(ROWS), map(tuple, ROWS), as_csv):
        assert (kentron.preprocess(data, scale="none").data == expected).all()
    binned = pd.DataFrame({"band": pd.cut(ROWS[:, 0], 3)})
    assert len(kentron.preprocess(binned).features) == 3


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        ([[1.0, np.inf], [2, 3]], {}, "infinite"),
        ([{"x": np.float32("-inf")}, {"x": 2}], {}, "infinite"),
        (ROWS, {"k": np.nan}, "`k` is NaN"),
        (ROWS, {"seed": np.random.default_rng(0)}, "`seed` is not made of"),
        (None, {}, "NoneType cannot be read"),
        (io.BytesIO(b"a,b"), {}, "BytesIO cannot be read"),
        (pd.DataFrame(ROWS[:, :2], columns=["x", "x"]), {}, "same name"),
    ],
)
def test_what_json_would_distort_is_refused(data, options, words):
    with pytest.raises(KentronError, match=words):
        kentron.kmeans(data, **options)


def test_a_result_shares_no_memory_with_the_data_or_its_model():
    rows = ROWS.copy()
    prepared, tree = kentron.preprocess(rows), kentron.hierarchical(rows, k=3)
    assert (rows == ROWS).all()
    labels = tree.labels.copy()
    rows[:], tree.labels[:] = 0, 0
    assert (prepared.data == ROWS).all()
    assert (kentron.predict(ROWS, job=pickle.loads(pickle.dumps(tree))).labels == labels).all()


def test_calls_from_several_threads():
    calls = [
        lambda: kentron.kmeans(WIDE, k=6, components=10),
        lambda: kentron.kmeans(WIDE, k=9),
        lambda: kentron.spectral(ROWS, k=3),
        lambda: kentron.mixture(WIDE[:, :20], k=3),
        lambda: kentron.hierarchical(CUSTOMERS),
    ]
    alone = [call() for call in calls]
    with ThreadPoolExecutor(6) as pool:
        for number, result in enumerate(pool.map(lambda call: call(), calls * 3)):
            assert_same(result, alone[number % len(calls)])
