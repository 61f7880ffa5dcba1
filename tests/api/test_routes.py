import io
import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import numpy as np
import polars as pl
import pytest

from kentron.api.app import create_app
from kentron.schemas.registry import TASKS
from tests.server import WAIT, assert_problem, npy, until

ROWS = [[0, 0], [0, 1], [9, 9], [9, 8]]
CSV = b"x,y\n0,0\n0,1\n9,9\n9,8\n"
CONTRACT = create_app().openapi()


def test_the_committed_contract_is_current():
    committed = json.loads((Path(__file__).parents[2] / "openapi/openapi.json").read_text())
    assert committed == CONTRACT, "run: kentron openapi > openapi/openapi.json"


def test_every_bound_in_the_contract_is_one_that_json_schema_applies():
    def check(node):
        if isinstance(node, dict):
            assert not node.keys() & {"le", "ge", "lt", "gt"}, node
            assert "maxLength" not in node or node.get("type") == "string", node
        if isinstance(node, dict | list):
            for child in node.values() if isinstance(node, dict) else node:
                check(child)

    check(CONTRACT)


def test_the_server_loads_neither_numba_nor_polars():
    code = "import sys, kentron.api.app; print({'numba', 'polars', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("task", TASKS)
def test_each_example_runs_and_its_answer_matches_the_contract(server, task):
    example = dict(TASKS[task].example)
    operation = CONTRACT["paths"][f"/v1/{task}"]["post"]
    for value, place in (
        (example, operation["requestBody"]),
        (server.job(task, **example), operation["responses"]["200"]),
    ):
        jsonschema.validate(
            value,
            place["content"]["application/json"]["schema"] | {"components": CONTRACT["components"]},
        )


def test_every_way_to_send_data_gives_one_answer(server):
    dataset = server.http.post("/v1/datasets", content=CSV).json()["id"]
    requests = [
        {"json": {"data": ROWS, "k": 2}},
        {
            "content": json.dumps({"k": 2, "data": ROWS}),
            "headers": {"Content-Type": "application/x-www-form-urlencoded"},
        },
        {"files": {"file": CSV}, "data": {"k": 2, "columns": '["x", "y"]'}},
        {"files": {"file": npy(np.array(ROWS))}, "data": {"k": 2}},
        {"content": CSV, "params": {"k": 2}},
        {"json": {"dataset": dataset, "k": 2}},
        {"data": {"dataset": dataset, "k": 2}},
    ]
    for request in requests:
        response = server.http.post(
            "/v1/kmeans", headers=WAIT | request.pop("headers", {}), **request
        )
        assert response.json()["result"]["centers"] == [[0, 0.5], [9, 8.5]]


def test_a_job_is_accepted_then_read(server):
    accepted = server.http.post("/v1/kmeans", json={"data": ROWS, "k": 2})
    assert accepted.status_code == 202
    job = server.finished(accepted.headers["Location"])
    assert job["id"] == accepted.json()["id"]
    assert (job["status"], job["progress"]["fraction"]) == ("succeeded", 1)
    assert job["created_at"] <= job["started_at"] <= job["finished_at"]
    assert (
        job["options"].items()
        >= {"effort": "balanced", "scale": "none", "missing": "skip", "seed": 0}.items()
    )
    brief = server.http.get(job["links"]["self"], params={"inline": "false"}).json()["result"]
    assert "labels" not in brief
    assert brief["sizes"] == [2, 2]


def test_arrays_in_every_format(server, random):
    rows = random.normal(size=(40_000, 3))
    rows[5, 1] = np.nan
    path = server.finished(server.submit("preprocess", npy(rows)))["links"]["data"].removesuffix(
        "json"
    )
    readers = {
        "json": lambda file: np.array(json.load(file), float),
        "npy": np.load,
        "csv": lambda file: pl.read_csv(file, has_header=False).to_numpy(),
        "parquet": lambda file: pl.read_parquet(file).to_numpy(),
    }
    for format_, read in readers.items():
        np.testing.assert_array_equal(
            read(io.BytesIO(server.http.get(path + format_).content)), rows
        )


def test_a_large_array_is_only_linked(server):
    job = server.finished(server.submit("kmeans", npy(np.arange(1_000_001) % 7), k=2))
    assert "labels" not in job["result"]
    assert len(server.http.get(job["links"]["labels"]).json()) == 1_000_001


def test_the_table_keeps_identifiers_and_text_as_they_were(server):
    text = (
        b"id,zip,=note,cluster,v\n9007199254740993,01234,=1+1,a,-1.5\n"
        b"12345678901234567890123,99999,-x,b,NA\n7,00001,@y,a,9\n"
    )
    path = server.finished(server.submit("kmeans", text, k=2, columns="v"))["links"]["self"]
    assert server.http.get(f"{path}/table.csv").text.splitlines() == [
        "id,zip,'=note,cluster,v,cluster_2,distance",
        "9007199254740993,01234,'=1+1,a,-1.5,0,0.0",
        "12345678901234567890123,99999,'-x,b,NA,-1,",
        "7,00001,'@y,a,9,1,0.0",
    ]
    frame = pl.read_parquet(server.http.get(f"{path}/table.parquet").content)
    assert frame.row(0) == ("9007199254740993", "01234", "=1+1", "a", -1.5, 0, 0.0)
    assert server.http.get(f"{path}/arrays/row_names.csv").text.split()[0] == "9007199254740993"


def test_listing_pages_and_filters(server):
    ids = [server.job("elbow", data=ROWS, k_max=2)["id"] for _ in range(3)]
    first = server.http.get(
        "/v1/jobs", params={"task": "elbow", "status": "succeeded", "limit": 2}
    ).json()
    second = server.http.get(first["next"]).json()
    assert [job["id"] for job in first["jobs"] + second["jobs"]][:3] == ids[::-1]


def test_a_long_job_shows_progress_and_can_be_cancelled(server):
    path = server.submit_long()
    until(lambda: server.http.get(path).json()["progress"]["stage"] not in ("queued", "reading"))
    assert server.http.get(path, headers={"Prefer": "wait=0.05"}).status_code == 202
    assert_problem(server.http.get(f"{path}/arrays/labels.npy"), 409, "running")
    with server.http.stream("GET", f"{path}/events") as stream:
        events = (json.loads(line[6:]) for line in stream.iter_lines() if line)
        assert next(events)["status"] == "running"
        assert server.http.post(f"{path}/cancel").json()["status"] == "cancelled"
        assert list(events)[-1]["status"] == "cancelled"
    assert server.http.delete(path).status_code == 204
    assert_problem(server.http.get(path), 404, "no job")


def test_an_error_that_only_the_worker_sees_fails_the_job(server):
    waited = server.run("kmeans", data=ROWS, k=9)
    assert_problem(waited, 422, "distinct")
    job = server.http.get(waited.headers["Location"])
    assert (job.status_code, job.json()["status"]) == (200, "failed")
    assert job.json()["error"]["detail"] == waited.json()["detail"]


def test_an_idempotency_key_returns_the_first_job(server):
    def post(k):
        return server.http.post(
            "/v1/kmeans",
            files={"file": CSV},
            data={"k": k},
            headers=WAIT | {"Idempotency-Key": "once"},
        )

    assert post(2).json() == post(2).json()
    assert_problem(post(3), 422, "Idempotency-Key")


def test_a_repeated_request_outlives_its_dataset(server):
    dataset = server.http.post("/v1/datasets", content=CSV).json()["id"]
    request = {"json": {"dataset": dataset, "k": 2}, "headers": WAIT | {"Idempotency-Key": "again"}}
    first = server.http.post("/v1/kmeans", **request).json()
    server.http.delete(f"/v1/datasets/{dataset}")
    assert server.http.post("/v1/kmeans", **request).json() == first


def test_a_dataset_keeps_its_reading_options(server):
    created = server.http.post(
        "/v1/datasets", files={"file": b"v\n1,5\n2,5\n"}, data={"decimal": ","}
    )
    assert (created.status_code, created.json()["rows"], created.json()["columns"]) == (201, 2, 1)
    assert server.http.get(created.headers["Location"]).json() == created.json()
    assert server.job("kmeans", dataset=created.json()["id"], k=1)["result"]["centers"] == [[2]]


@pytest.mark.parametrize(
    ("method", "path", "request_", "status", "words"),
    [
        ("POST", "/v1/kmeans", {"json": {"k": 2}}, 422, "no data"),
        ("POST", "/v1/kmeans", {"json": {"data": ROWS, "k": 0}}, 422, "`k`"),
        ("POST", "/v1/kmeans", {"json": {"data": ROWS, "dataset": "0" * 32}}, 422, "not both"),
        ("POST", "/v1/kmeans", {"json": {"dataset": "0" * 32}}, 404, "no dataset"),
        ("POST", "/v1/predict", {"json": {"data": ROWS, "job": "0" * 32}}, 404, "no job"),
        ("POST", "/v1/kmeans", {"content": '{"data": [[1]], "tol": NaN}'}, 400, "NaN"),
        ("POST", "/v1/kmeans", {"content": '{"data": ' + "[" * 10**6}, 413, "nested"),
        (
            "POST",
            "/v1/kmeans",
            {"content": "x", "headers": {"Content-Type": "multipart/form-data; boundary=b"}},
            400,
            "multipart",
        ),
        (
            "POST",
            "/v1/kmeans",
            {"files": {"file": CSV}, "data": {"columns": "[x"}},
            422,
            "'columns'",
        ),
        ("POST", "/v1/datasets", {"content": "x,y\n1,2\n3\n"}, 422, "row 2"),
        ("POST", "/v1/kmeans", {"json": {"data": ROWS, "columns": [2**70]}}, 422, "`columns"),
        (
            "POST",
            "/v1/kmeans",
            {"json": {"data": ROWS, "weights": [-1] * 10**5}},
            422,
            "weights[0]",
        ),
        ("POST", "/v1/k-means", {}, 404, "/v1/kmeans"),
        ("GET", "/v1/kmeans", {}, 405, "Not Allowed"),
        ("GET", "/v1/jobs?state=failed", {}, 422, "no parameter"),
        ("GET", "/v1/datasets?limit=1&limit=2", {}, 422, "twice"),
        ("POST", "/v1/kmeans?inline=true&inline=false", {"json": {"data": ROWS}}, 422, "twice"),
        ("GET", "/v1/jobs?limit=0", {}, 422, "`limit`"),
    ],
)
def test_problems(server, method, path, request_, status, words):
    assert_problem(server.http.request(method, path, **request_), status, words)
