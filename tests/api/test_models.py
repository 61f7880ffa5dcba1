"""Named models over HTTP, with the client, and from the command line."""

import gzip
import json
import secrets
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing

import httpx
import numpy as np
import pandas as pd
import pytest

from kentron import Client
from kentron.errors import KentronError
from tests.models.customers import FITS, customers
from tests.server import Server, assert_problem, npy, until

ROWS = [{"x": 0, "y": 0}, {"x": 0, "y": 1}, {"x": 9, "y": 9}, {"x": 9, "y": 8}]


@pytest.fixture
def client(server):
    with Client(server.url) as connected:
        yield connected


@pytest.fixture
def name():
    return f"model-{secrets.token_hex(4)}"


@pytest.fixture
def path(client, name):
    client.models.put(name, client.kmeans(ROWS, k=2), ["low", "high"])
    return f"/v1/models/{name}"


@pytest.mark.parametrize("fit", FITS)
def test_assign_gives_the_answer_of_predict(client, name, fit):
    task, options = FITS[fit]
    client.models.put(name, getattr(client, task)(customers(0, 60), **options))
    rows = [*customers(1, 20), {"age": "old"}, {}]
    found, expected = client.models.assign(name, rows), client.predict(rows, job=name)
    for field in ("labels", "distances", "unusual"):
        np.testing.assert_array_equal(getattr(found, field), getattr(expected, field))
    assert found.labels[-1] == -1
    assert "rows_left_out" in [notice.code for notice in found.notices]


def test_assign_takes_every_form_and_stores_nothing(server, client, name, path):
    def stored():
        with closing(sqlite3.connect(server.folder / "kentron.sqlite")) as database:
            return database.execute("SELECT count(*) FROM parts").fetchone(), server.blobs()

    before, assign = stored(), f"{path}/assign"
    expected = {"labels": [1], "distances": [0.5], "unusual": [False], "names": ["high"]}
    for request in (
        {"json": {"data": [{"y": 9, "x": 9, "id": "a"}]}},
        {"json": {"data": [[9, 9]], "version": 1}},
        {"json": {"data": {"x": 9, "y": 9}}},
        {"json": [[9, 9]], "params": {"version": 1}},
        {"content": npy(np.array([[9, 9]], np.float32))},
        {"content": b"x;y\n9,0;9\n", "params": {"decimal": ","}},
        {"content": gzip.compress(b"[[9, 9]]"), "headers": {"Content-Encoding": "gzip"}},
    ):
        found = server.http.post(assign, **request).json()
        assert found == expected | {"notices": [], "version": 1}
    many = pd.DataFrame(ROWS * 2500)
    assert client.models.assign(name, many).labels.tolist() == [0, 0, 1, 1] * 2500
    assert stored() == before
    assert (
        f'kentron_assigned_rows_total{{model="{name}"}} 10007' in server.http.get("/metrics").text
    )


@pytest.mark.parametrize(
    ("method", "suffix", "request_", "status", "words"),
    [
        ("POST", "/assign", {"json": {"data": [{"x": 1}]}}, 422, "'y'"),
        ("POST", "/assign", {"json": {"data": [[1, 2, 3]]}}, 422, "3 columns"),
        ("POST", "/assign", {"content": b'{"data": [[1, '}, 422, "JSON"),
        ("POST", "/assign", {"json": {"x": 1, "y": 2}}, 422, "no data"),
        ("POST", "/assign", {"json": {"data": []}}, 422, "no rows"),
        ("POST", "/assign", {"json": {"data": ROWS, "verison": 1}}, 422, "'version'"),
        ("POST", "/assign?version=7", {"json": ROWS}, 404, "no version 7"),
        ("POST", "/assign", {"json": [[1, 2]] * 10_001}, 413, "predict"),
        ("POST", "/assign", {"content": b" " * (17 << 20)}, 413, "predict"),
        ("POST", "/assign", {"content": b"PAR1\x15"}, 415, "predict"),
        ("POST", "/assign", {"files": {"file": b"x,y\n1,2\n"}}, 415, "--data-binary"),
        ("PUT", "", {"files": {"file": b"{}"}}, 415, "--data-binary"),
        ("POST", "@1/assign", {"json": ROWS}, 422, "`version`"),
        ("POST", "x/assign", {"json": ROWS}, 404, "no model"),
        ("POST", "%00/assign", {"json": ROWS}, 422, "name"),
        ("POST", "/rollback", {}, 409, "no version before"),
        ("DELETE", "/versions/1", {}, 409, "current"),
        ("DELETE", "?version=1", {}, 422, "no parameter"),
        ("PUT", "", {"json": {"job": "0" * 32}}, 404, "no job"),
        ("PUT", "", {"json": {}}, 422, "`job`"),
        ("PUT", "", {"content": b""}, 422, "JSON object"),
        ("PUT", "", {"json": {"format": "kentron-model"}}, 422, "damaged"),
        ("PUT", "!", {"json": {"job": "0" * 32}}, 422, "name"),
        ("GET", "/export.sql", {}, 422, "`table`"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_problems(server, path, method, suffix, request_, status, words):
    assert_problem(server.http.request(method, path + suffix, **request_), status, words)


def test_a_refit_keeps_numbers_and_names_and_can_be_rolled_back(client, name):
    first = client.kmeans(ROWS, init=[[9, 9], [0, 0]])
    with pytest.raises(KentronError, match="1 name"):
        client.models.put(name, first, ["high"])
    client.models.put(name, first, ["high", "low"])
    client.job(first.job_id).delete()
    refit = client.kmeans.submit([{"x": 2 * row["x"], "y": row["y"]} for row in ROWS], init=name)
    second = client.models.put(name, refit)
    assert refit.record["options"]["init"] == f"{name}@1"
    assert (second.version, second.cluster_names, second.job) == (2, ["high", "low"], refit.id)

    def answer(**pin):
        found = client.models.assign(name, [[7, 7]], **pin)
        return found.version, found.names

    assert (answer(), answer(version=1)) == ((2, ["low"]), (1, ["high"]))
    assert client.predict([[7, 7]], job=f"{name}@1").names == ["high"]
    assert client.models.roll_back(name).version == 1
    assert answer() == (1, ["high"])
    client.models.delete(name, 2)
    assert client.models.put(name, f"{name}@1", []).version == 3  # a number is never given twice
    assert [each.version for each in client.models.get(name).versions] == [3, 1]
    assert answer() == (3, None)
    client.models.delete(name)
    assert name not in [model.name for model in client.models]
    with pytest.raises(KentronError, match="no model"):
        answer()


def test_a_rollback_skips_versions_that_were_rejected_or_deleted(client, name):
    job = client.kmeans(ROWS, k=2)
    for _ in range(3):
        client.models.put(name, job)
    assert client.models.roll_back(name).version == 2
    assert client.models.put(name, job).previous == 2
    client.models.delete(name, 2)
    assert client.models.roll_back(name).version == 1


def test_a_model_is_explained_on_the_rows_that_are_sent(client, name, path):
    assert client.explain(ROWS, job=name, refits=0).agreement == 1
    with pytest.raises(KentronError, match="no data"):
        client.explain(job=name)


def test_a_repeated_put_makes_one_version_and_pages_link_on(server, client, name, path):
    request = {"json": {"job": name}, "headers": {"Idempotency-Key": "once"}}
    assert [server.http.put(path, **request).json()["version"] for _ in range(2)] == [2, 2]
    client.models.put(f"{name}b", name)
    page = server.http.get("/v1/models", params={"after": name[:-1], "limit": 1}).json()
    following = server.http.get(page["next"]).json()
    assert [each["models"][0]["name"] for each in (page, following)] == [name, f"{name}b"]


def test_a_large_model_outlives_its_job_and_moves_by_file(server, client, name, tmp_path, random):
    rows, blobs = random.normal(size=(3000, 30)), set(server.blobs())
    result = client.hierarchical(rows, k=3, linkage="genie")
    client.models.put(name, result)
    client.job(result.job_id).delete()
    (file := tmp_path / "model.json").write_bytes(client.models.export(name))
    client.models.delete(name)
    assert set(server.blobs()) <= blobs
    assert client.models.put_file(name, file).job is None
    assert (client.models.assign(name, rows[:50]).labels == result.labels[:50]).all()
    client.models.delete(name)
    assert set(server.blobs()) <= blobs


@pytest.mark.slow
def test_the_command_line(server, client, name, tmp_path):
    def kentron(*words, status=0):
        command = [sys.executable, "-m", "kentron", "models", *words, "--url", server.url]
        run = subprocess.run(command, capture_output=True, cwd=tmp_path, check=False)
        assert run.returncode == status, run.stderr
        return run.stdout

    (tmp_path / "new.csv").write_text("x,y\n9,9\n0,0\n")
    names = "--cluster-name", "low", "--cluster-name", "high"
    kentron("put", name, "--job", client.kmeans(ROWS, k=2).job_id, *names)
    (tmp_path / "model.json").write_bytes(kentron("export", name))
    assert json.loads(kentron("put", name, "--file", "model.json"))["version"] == 2
    for model in (name, "./model.json"):
        assert json.loads(kentron("assign", model, "new.csv"))["names"] == ["high", "low"]
    assert json.loads(kentron("rollback", name))["version"] == 1
    assert len(json.loads(kentron("show", name))["versions"]) == 2
    assert b'FROM "people" AS t' in kentron("sql", name, "people")
    assert name.encode() in kentron("list")
    kentron("delete", name)
    kentron("show", name, status=1)


@pytest.mark.slow
def test_tenants_roles_a_small_cache_and_restarts(tmp_path):
    keys = "a:write:w, a:assign:s, a:read:r, b:write:b"
    with Server(tmp_path, tenant_keys=keys, workers=1, model_cache_bytes=30_000) as server:

        def call(key, method, path, **request):
            headers = {"Authorization": f"Bearer {key}"}
            return server.http.request(method, path, headers=headers, **request)

        def label(key, name="m0"):
            return call(key, "POST", f"/v1/models/{name}/assign", json=[[9, 9]])

        with Client(server.url, "w") as client:
            for number in range(6):  # more than the cache holds
                client.models.put(f"m{number}", client.kmeans(ROWS, k=number % 2 + 1))
            client.models.put("big", client.hierarchical(np.arange(6000.0).reshape(-1, 2), k=2))
        for number in (*range(6), *range(6)):
            assert label("s", f"m{number}").json()["labels"] == [number % 2]
        assert_problem(label("s", "big"), 413, "KENTRON_MODEL_CACHE_BYTES")
        assert label("r").status_code == 200
        assert_problem(label("b"), 404, "no model")
        for method, path in (("GET", "/v1/models/m0/export.json"), ("POST", "/v1/kmeans")):
            assert_problem(call("s", method, path), 403, "only")
        assert 'model="m0"' in call("r", "GET", "/metrics").text
        assert 'model="m0"' not in call("b", "GET", "/metrics").text
        (serving,) = [
            each for each in server.workers() if "kentron.worker.serving" in each.cmdline()
        ]
        serving.kill()
        assert label("s").status_code == 200
        server.stop()
        server.start()
        assert label("s").json()["version"] == 1


@pytest.mark.slow
def test_replicas_follow_a_new_version_within_a_second_and_no_call_fails(tmp_path, postgres):
    shared = {"database_url": postgres.new_database(), "storage_url": tmp_path / "blobs"}
    with (
        Server(tmp_path / "one", workers=1, **shared) as one,
        Server(tmp_path / "other", workers=1, **shared) as other,
        Client(one.url) as client,
    ):
        result, answers, done = client.kmeans(ROWS, k=2), [], threading.Event()
        client.models.put("m", result)

        def keep_assigning():
            with httpx.Client(base_url=other.url, timeout=120) as http:
                while not done.wait(0.002):
                    answers.append(http.post("/v1/models/m/assign", json=[[9, 9]]).json())

        (caller := threading.Thread(target=keep_assigning)).start()
        try:
            until(lambda: answers)
            for version in (2, 3, 4):
                client.models.put("m", result)
                changed = time.monotonic()
                client.models.delete("m", version - 1)
                until(lambda version=version: answers[-1].get("version") == version, seconds=10)
                assert time.monotonic() - changed < 1
        finally:
            done.set()
            caller.join()
        assert all(answer.get("labels") == [1] for answer in answers)
