"""A table in partitions gives what it gives whole."""

import gzip
import io
import os

import numpy as np
import orjson
import polars as pl
import pytest

from kentron.errors import KentronError
from tests.backends import Dask
from tests.server import WAIT, Server, npy

pytestmark = pytest.mark.slow

HEIGHT = 9000
_random = np.random.default_rng(3)
GROUPS = np.sort(_random.integers(4, size=HEIGHT))  # so that no partition is like another
ROWS = _random.normal(size=(HEIGHT, 3)) + 3 * np.eye(4, 3)[GROUPS]
ROW = np.arange(HEIGHT)
START = ROWS[:4].tolist()
FRAME = pl.DataFrame(
    {
        "customer id": [f"c{row}" for row in range(HEIGHT)],
        "age": ROWS[:, 0] + 40,
        "income": np.where(_random.random(HEIGHT) < 0.05, np.nan, 1000 * ROWS[:, 1] + 9000),
        "late": np.where(np.arange(HEIGHT) < 5000, np.nan, ROWS[:, 2]),
        "visits": _random.integers(3, size=HEIGHT),
        "plan": np.array(["basic", "Gold", "two\nlines", 'a "b", c'])[GROUPS],
        "member": GROUPS % 2 == 0,
    }
).fill_nan(None)
CSV = FRAME.write_csv().encode()
NUMBERS = pl.DataFrame(ROWS * 1000, ["a", "b", "c"]).select(pl.all().round(1))


def parquet(frame):
    frame.write_parquet(file := io.BytesIO(), row_group_size=frame.height // 9)
    return file.getvalue()


def csv(**columns):
    return pl.DataFrame(columns).fill_nan(None).write_csv(float_precision=3).encode()


def post(server, task, content, **options):
    fields = {
        name: value if isinstance(value, str) else orjson.dumps(value).decode()
        for name, value in options.items()
    }
    return server.http.post(f"/v1/{task}", files={"file": content}, data=fields, headers=WAIT)


def partitioned(server, task, content, **options):
    response = post(server, task, content, **options)
    assert response.status_code == 200, response.text
    job = response.json()
    notices = job["result"]["notices"]
    notices.remove(next(notice for notice in notices if notice["code"] == "partitioned"))
    return job


def assert_alike(one, other, path="result"):
    if isinstance(one, dict):
        assert one.keys() == other.keys(), path
        for key in one:
            assert_alike(one[key], other[key], f"{path}.{key}")
    elif isinstance(one, list) and one != other:
        assert len(one) == len(other), (path, one[:9], other[:9])
        for at, pair in enumerate(zip(one, other, strict=True)):
            assert_alike(*pair, f"{path}[{at}]")
    else:
        assert one == (pytest.approx(other, 1e-9, 1e-9) if isinstance(one, float) else other), path


def with_missing(rows):
    rows = np.where(np.random.default_rng(0).random(rows.shape) < 0.1, np.nan, rows)
    rows[2000:7000] = np.nan  # whole partitions
    return rows


MIXED = [[40, 9000, 0, 1, 0], [43, 9000, 0, 1, 1], [40, 12000, 3, 1, 1]]
PLAIN = (ROWS[:4] * 1000).tolist()
CASES = {
    "npy": (npy(ROWS), {"init": START}),
    "by column, float32": (npy(np.asfortranarray(ROWS, np.float32)), {"init": START}),
    "big-endian integers": (npy((ROWS * 1000).astype(">i2")), {"init": PLAIN}),
    "an idle center": (npy(ROWS), {"init": [*START, [99, 99, 99], [-99, 0, 0]]}),
    "gaps": (npy(with_missing(ROWS)), {"init": START}),
    "dropped rows": (npy(with_missing(ROWS)), {"init": START, "missing": "drop_rows"}),
    "filled": (npy(with_missing(ROWS)), {"init": START, "missing": "mean", "scale": "minmax"}),
    "cosine": (npy(ROWS * (GROUPS > 0)[:, None]), {"init": START, "metric": "cosine"}),
    "cosine, logged": (
        npy(ROWS + 9),
        {"init": (ROWS[:4] + 9).tolist(), "metric": "cosine", "transform": "log1p"},
    ),
    "csv": (CSV, {"init": MIXED, "scale": "zscore"}),
    "parquet": (parquet(FRAME), {"init": MIXED, "scale": "robust"}),
    "weights": (CSV, {"init": [[40, 0], [43, 1]], "weights": "visits", "missing": "drop_columns"}),
    "topics": (CSV, {"init": MIXED, "scale": "zscore", "text": "plan"}),
    "categories": (CSV, {"init": MIXED, "types": {"visits": "nominal"}, "scale": "zscore"}),
    "as saved by hand": (
        (
            "Règles\r\n\r\n"
            + NUMBERS.write_csv(separator=";", decimal_comma=True, line_terminator=";\r\n\r\n")
            + "Source: us\r\n"
        ).encode("cp1252"),
        {"init": PLAIN},
    ),
    "commas only late": (
        b"a;b\n" + b"1.500;2.250\n3.000;1.000\n" * 9000 + b"1.500,5;2,25\n",
        {"init": [[1500, 2250], [3000, 1000]]},
    ),
    "commas only in an unused column": (
        csv(
            a=ROWS[:, 0] + 9,
            b=ROWS[:, 1] + 9,
            tags=[f"x {row}" if row < 7000 else "3,4" for row in ROW],
        ),
        {"init": [[9, 9], [12, 9]], "exclude": ["tags"]},
    ),
    "thousands that show late": (
        csv(a=[f"{1000 + 200 * row:,}" for row in ROW], b=GROUPS),
        {"init": [[0, 0], [10**6, 1]]},
    ),
    "NA as a code, sorted": (
        csv(a=ROWS[:, 0], region=np.array(["EU", "NA", "NA", "SA"])[GROUPS], note="n" * 40),
        {"k": 1, "types": {"region": "nominal"}},
    ),
    "a counter that ends early": (
        csv(a=ROWS[:, 0], b=ROWS[:, 1], n=np.where(ROW < 8300, ROW, np.nan)),
        {"init": [[0, 0], [3, 0]]},
    ),
    "a shuffled counter, and an index that repeats": (
        csv(a=ROWS[:, 0], n=_random.permutation(HEIGHT), index=ROW % 3000, b=ROWS[:, 1]),
        {"init": [[0, 0], [3, 0]]},
    ),
    "a code for no value that shows late": (
        csv(a=np.where(ROW > 8990, -999, ROWS[:, 0] + 9), b=ROWS[:, 1] + 9),
        {"init": [[9, 9], [12, 9]], "transform": {"a": "log1p"}, "scale": {"b": "robust"}},
    ),
    "places across longitude 180": (
        csv(lat=ROWS[:, 0] + 60, lon=(ROWS[:, 1] + 359) % 360 - 180, depth=ROWS[:, 2]),
        {"init": [[60, 179, 0], [60, -178, 0], [63, 179, 0]], "scale": "zscore"},
    ),
    "answers that begin late": (
        csv(a=ROWS[:, 0], member=np.array(["", "No", "No", "Yes"])[GROUPS], b=ROWS[:, 1]),
        {"init": [[0, 0, 0], [3, 1, 0]]},
    ),
    "a category that begins late": (
        csv(
            a=ROWS[:, 0],
            b=ROWS[:, 1],
            plan=np.where(ROW < 5000, "", np.array(list("wxyz"))[GROUPS]),
        ),
        {"init": [[0, 0], [3, 0]]},
    ),
    "spaces, no header": (
        NUMBERS.write_csv(separator=" ", include_header=False).replace(" ", "  ").encode(),
        {"init": PLAIN},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_same_start_gives_the_same_result(on_dask, server, case):
    content, options = CASES[case]
    options = options | {"max_iter": 8}
    ours, whole = (
        partitioned(on_dask, "kmeans", content, **options),
        post(server, "kmeans", content, **options).json(),
    )
    for job in (ours, whole):
        job["result"]["notices"].sort(key=lambda notice: notice["message"])
    assert ours["result"]["labels"] == whole["result"]["labels"]
    assert_alike(ours["result"], whole["result"])
    assert ours["options"] == whole["options"]


@pytest.fixture(scope="module")
def both(on_dask, server):
    """The same job on each."""
    options = {"init": MIXED, "scale": "zscore", "max_iter": 8}
    return [(each, post(each, "kmeans", CSV, **options).json()) for each in (on_dask, server)]


def test_the_medians_of_large_clusters_come_from_a_sample_and_say_so(on_dask, random):
    values = random.lognormal(size=120_000).round(3)
    content = parquet(pl.DataFrame({"a": values, "b": values, "w": 1 + (values > 2)}))
    result = partitioned(on_dask, "kmeans", content, k=1, weights="w")["result"]
    (profile,), repeated = result["profile"], values.repeat(1 + (values > 2))
    assert profile["means"]["a"] == pytest.approx(repeated.mean())
    assert profile["medians"]["a"] == pytest.approx(np.median(repeated), rel=0.02)
    assert "sampled_medians" in [notice["code"] for notice in result["notices"]]


def test_predictions_are_the_same(both):
    content = FRAME.with_columns(pl.col("age") * 1.01).reverse().write_csv().encode()
    (on_dask, job), (server, whole_job) = both
    ours = partitioned(on_dask, "predict", content, job=job["id"])["result"]
    assert_alike(ours, post(server, "predict", content, job=whole_job["id"]).json()["result"])
    assert 0 < sum(ours["unusual"]) < HEIGHT / 10


@pytest.mark.parametrize(
    "file", ["labels.npy", "labels.csv", "labels.parquet", "row_names.json", "row_names.csv"]
)
def test_arrays_download_the_same(both, file):
    ours, whole = (each.http.get(f"{job['links']['self']}/arrays/{file}") for each, job in both)
    assert (ours.status_code, ours.content) == (200, whole.content)


@pytest.mark.parametrize(("format", "read"), [("csv", pl.read_csv), ("parquet", pl.read_parquet)])
def test_the_labelled_table_is_the_same(both, format, read):
    ours, whole = (
        read(each.http.get(f"{job['links']['self']}/table.{format}").content) for each, job in both
    )
    assert ours.drop("distance").equals(whole.drop("distance"))
    assert np.allclose(ours["distance"], whole["distance"])


def test_the_report_is_drawn(both):
    on_dask, job = both[0]
    assert on_dask.http.get(job["links"]["report"]).text.count("data:image") >= 3


def test_a_dataset_is_looked_into_in_partitions(on_dask, server):
    ours, whole = (each.http.post("/v1/datasets", content=CSV).json() for each in (on_dask, server))
    assert ours | {"id": "", "created_at": ""} == whole | {"id": "", "created_at": ""}


def test_a_columns_kind_is_that_of_most_of_its_cells(on_dask, server):
    """Not that of the first partition, nor of the most partitions."""
    words = np.where(ROW % 100 == 0, "words", "")
    content = csv(a=ROWS[:, 0], b=ROWS[:, 1], c=np.where(ROW < 7000, words, "1.5"), d="n" * 20)
    ours, whole = (each.http.post("/v1/datasets", content=content) for each in (on_dask, server))
    assert ours.json()["column_kinds"] == whole.json()["column_kinds"]
    assert ours.json()["column_kinds"][2] == "number"


DIGITS = _random.integers(10, size=(4000, 10))


@pytest.mark.parametrize(
    "content",
    [pl.DataFrame(DIGITS).write_csv().encode(), parquet(pl.DataFrame({"vector": DIGITS}))],
    ids=["csv", "vectors"],
)
def test_a_small_file_is_cut_by_the_size_of_its_numbers(on_dask, content):
    assert len(content) < 100_000 < DIGITS.nbytes / 3
    notices = post(on_dask, "kmeans", content, k=2).json()["result"]["notices"]
    assert "The rows were handled in 4 partitions." in [notice["message"] for notice in notices]


def test_seeding_finds_a_few_far_rows_and_costs_no_more(on_dask, run):
    rows = ROWS.copy()
    rows[4321:4324] += 1000
    result = partitioned(on_dask, "kmeans", npy(rows), k=5)["result"]
    assert result["sizes"][-1] == 3
    assert result["cost"] <= 1.001 * run("kmeans", rows, k=5)["cost"]


def test_the_elbow_recommends_the_same(on_dask, run):
    rows = ROWS + 3 * np.eye(4, 3)[GROUPS]
    result, whole = (
        partitioned(on_dask, "elbow", npy(rows), k_max=5)["result"],
        run("elbow", rows, k_max=5),
    )
    assert result["k"] == whole["k"] == 4
    assert result["curve"]["cost"] == pytest.approx(whole["curve"]["cost"], rel=0.02)


def spoilt(line):
    """Far beyond the head, which settles the dialect."""
    header, rows = NUMBERS.with_columns(note=pl.lit("n" * 300)).write_csv().encode().split(b"\n", 1)
    return b"".join([header, b"\n\n", rows, line, rows[: rows.index(b"\n") + 1] * 300])


FAULTS = {
    "text": (spoilt(b"1,oops,3,n\n"), {"k": 2}),
    "long row": (spoilt(b"1,2,3,4,5\n"), {"k": 2}),
    "short row": (spoilt(b"1,2\n"), {"k": 2}),
    "infinity": (spoilt(b"1,inf,3,n\n"), {"k": 2}),
    "totals": (pl.concat([NUMBERS, NUMBERS.sum()]).write_csv().encode(), {"k": 2}),
    "bad weight": (CSV, {"k": 2, "weights": "income"}),
    "bad level": (CSV, {"k": 2, "types": {"plan": {"ordinal": ["basic", "gold"]}}}),
    "no such column": (CSV, {"k": 2, "types": {"plam": "nominal"}}),
    "few distinct": (npy(np.tile(ROWS[:3], (3000, 1))), {"k": 4}),
    "nothing left": (npy(ROWS * [1, np.nan, 1]), {"k": 2, "columns": [1]}),
    "cut short": (npy(ROWS)[:-8], {"k": 2}),
}


@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_is_named_as_in_the_whole(on_dask, run, case):
    content, options = FAULTS[case]
    with pytest.raises(KentronError) as whole:
        run("kmeans", content, **options)
    assert post(on_dask, "kmeans", content, **options).json()["detail"] == str(whole.value)


def test_parquet_and_csv_are_read_in_parts_from_s3(s3, tmp_path, both):
    _, expected = both[1]
    with (
        Dask(workers=1, threads=2, memory="1GiB") as small,
        Server(
            tmp_path,
            dask_scheduler=small.address,
            storage_url=s3.new_storage(),
            partition_bytes=100_000,
        ) as server,
    ):
        for content in (parquet(FRAME), CSV):
            job = partitioned(server, "kmeans", content, init=MIXED, scale="zscore", max_iter=8)
            assert job["result"]["labels"] == expected["result"]["labels"]
        table = pl.read_parquet(server.http.get(f"{job['links']['self']}/table.parquet").content)
        assert table["cluster"].to_list() == expected["result"]["labels"]

        wide = parquet(pl.DataFrame(_random.integers(2, size=(250_000, 100), dtype=np.int8)))
        refusal = post(server, "hierarchical", wide)
        assert refusal.status_code == 413
        assert "not partitioned, because only `kmeans`" in refusal.json()["detail"]


def test_a_job_waits_while_its_worker_cannot_use_the_storage(s3, tmp_path):
    with (
        Dask(workers=1, environment={"AWS_SECRET_ACCESS_KEY": "wrong"}) as cluster,
        Server(tmp_path, dask_scheduler=cluster.address, storage_url=s3.new_storage()) as server,
    ):
        patient, hasty = (
            server.submit("kmeans", npy(ROWS), k=2, timeout=limit) for limit in (60, 0.5)
        )
        assert server.finished(hasty)["error"]["type"] == "urn:kentron:unavailable"
        assert server.status(patient) == "queued"
        cluster.client.run(
            os.putenv, "AWS_SECRET_ACCESS_KEY", s3.environment["AWS_SECRET_ACCESS_KEY"]
        )
        assert server.finished(patient)["status"] == "succeeded"


def test_a_batch_is_read_as_the_model_was(on_dask, server):
    def table(rents):
        rows = zip(rents, np.where(GROUPS % 2, "007", "7"), ROW % 50, strict=True)
        return "rent;code;area\n" + "".join(f"{rent};{code};{area}\n" for rent, code, area in rows)

    rents = [f"{group + 1}.{row % 900 + 100}" for row, group in enumerate(GROUPS)]
    training, batch = table(["1,5", *rents[1:]]), table([*rents[:-3], "abc", "-999", "2.000"])
    options, results = {"k": 4, "types": {"code": "nominal"}}, []
    for running, send in ((on_dask, partitioned), (server, lambda *a, **o: post(*a, **o).json())):
        model = send(running, "kmeans", training.encode(), **options)
        results.append(send(running, "predict", batch.encode(), job=model["id"])["result"])
        assert results[-1]["labels"][1:-3] == model["result"]["labels"][1:-3]
        assert results[-1]["labels"][-3] == -1
    assert results[0]["notices"] == results[1]["notices"]


def test_a_failed_prediction_leaves_no_files(on_dask):
    job = on_dask.job("kmeans", data=[1, 2, 9], k=2, missing="error")
    rows, before = np.r_[np.zeros(50_000), np.nan], on_dask.blobs()
    failure = post(on_dask, "predict", npy(rows), job=job["id"])
    assert "row 50,001" in failure.json()["detail"]
    on_dask.http.delete(failure.headers["Location"])
    assert on_dask.blobs() == before


WHOLE = {
    "PCA": ("kmeans", npy(ROWS), {"components": 2}),
    "size limits": ("kmeans", npy(ROWS), {"max_size": 3100}),
    "one column": ("kmeans", npy(ROWS), {"columns": [0]}),
    "missing=knn": ("kmeans", npy(with_missing(ROWS)), {"missing": "knn"}),
    "kinds of thing": (
        "kmeans",
        csv(a=ROWS[:, 0], b=ROWS[:, 1], c=np.where(ROW < 3000, "1", "words")),
        {},
    ),
    "gzip": ("kmeans", gzip.compress(CSV), {}),
    "JSON": ("kmeans", orjson.dumps(ROWS.tolist()), {}),
    "quotes": ("kmeans", CSV + b'c,1,1,1,1,5" disk,true\n', {}),
    "only `kmeans`": ("mixture", npy(ROWS), {}),
}


@pytest.mark.parametrize("reason", WHOLE)
def test_what_cannot_be_partitioned_runs_on_one_worker_and_says_why(on_dask, run, reason):
    task, content, options = WHOLE[reason]
    result = post(on_dask, task, content, k=3, **options).json()["result"]
    assert result["labels"] == run(task, content, k=3, **options)["labels"].tolist()
    assert reason in next(
        each["message"] for each in result["notices"] if each["code"] == "one_worker"
    )
