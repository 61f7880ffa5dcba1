"""`explain` and `compare` on a server, where they share the parts of other jobs."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import kentron
from kentron import Client
from tests.samples import blobs
from tests.server import WAIT, Server, assert_problem, npy

CUSTOMERS = "examples/customers.csv"


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.mark.slow
def test_a_job_is_explained_from_its_own_input_after_its_dataset_is_gone(client):
    text = pl.read_csv(CUSTOMERS).write_csv(separator="~", null_value="-").encode()
    dataset = client.upload(text, delimiter="~")
    options = {"k": 6, "weights": np.arange(240) % 7}
    fit = client.kmeans(dataset, **options)
    client.delete(dataset)
    found = client.explain(job=fit.job_id, refits=3)
    own = kentron.kmeans(CUSTOMERS, **options)
    expected = kentron.explain(CUSTOMERS, job=own, refits=3, weights=options["weights"])
    assert found.model_dump(exclude={"notices"}) == expected.model_dump(exclude={"notices"})
    assert client.explain(pl.read_csv(CUSTOMERS)[:50], job=fit.job_id, refits=0).rows == 50


def test_a_prediction_is_compared_by_the_ids_of_its_input(client):
    fit = client.kmeans(CUSTOMERS, k=4)
    later = client.predict(pl.read_csv(CUSTOMERS).reverse()[:200], job=fit.job_id)
    found = client.compare(job=fit.job_id, other=later.job_id)
    assert (found.adjusted_rand, found.rows.compared, found.rows.only_in_job) == (1, 200, 40)
    by_plan = client.compare(job=fit.job_id, classes="plan")
    assert (by_plan.others, by_plan.notices) == (["free", "plus", "premium"], [])


def test_jobs_that_cannot_be_used(server):
    matrix = server.job("kmedoids", data=[1, 7, 8, 6, 9, 2], input="dissimilarity", k=2)["id"]
    prepared = server.job("preprocess", data=[1, 2])["id"]
    assert_problem(server.run("explain", job=matrix), 409, "no model")
    assert_problem(server.run("explain", job="example"), 422, "no data")
    assert_problem(server.run("compare", job=matrix, other=prepared), 409, "no labels")
    assert_problem(server.run("compare", job=matrix, other="0" * 32), 404, "no job")
    assert server.job("compare", job=matrix, other=matrix)["result"]["adjusted_rand"] == 1


@pytest.mark.slow
def test_accepted_jobs_outlive_their_sources_and_a_restart(tmp_path, random):
    rows = npy(blobs(random, 30_000, 3, 3, spread=30)[0])
    with Server(tmp_path, workers=1) as server:
        paths = [server.submit("kmeans", rows, k=k) for k in (3, 4)]
        first, second = (server.finished(path)["id"] for path in paths)
        blocker = server.submit_long()
        accepted = [
            server.http.post(f"/v1/{task}", json={"job": first} | options).headers["Location"]
            for task, options in (("explain", {}), ("compare", {"other": second}))
        ]
        assert [server.status(path) for path in accepted] == ["queued"] * 2
        for path in paths:
            server.http.delete(path).raise_for_status()
        server.stop(9)
        server.start().http.delete(blocker)
        explained, compared = (server.finished(path)["result"] for path in accepted)
        assert (explained["rows"], len(compared["split"])) == (30_000, 1)
        for path in accepted:
            server.http.delete(path)
        assert not server.blobs()


@pytest.mark.slow
def test_another_tenants_jobs_are_not_found(tmp_path):
    with Server(tmp_path, api_keys="ann,bob", workers=1) as server:

        def post(key, task, **request):
            headers = WAIT | {"Authorization": f"Bearer {key}"}
            return server.http.post(f"/v1/{task}", json=request, headers=headers)

        ann, bob = (post(key, "kmeans", data=[1, 2, 9], k=2).json()["id"] for key in ("ann", "bob"))
        assert post("bob", "compare", job=bob, other=bob).status_code == 200
        for task, request in [
            ("explain", {"job": ann}),
            ("explain", {"job": ann, "data": [1]}),
            ("compare", {"job": ann, "classes": 0}),
            ("compare", {"job": bob, "other": ann}),
        ]:
            assert_problem(post("bob", task, **request), 404, "no job")


@pytest.mark.slow
def test_the_command_line_needs_no_file(server, client, tmp_path):
    def run(*words):
        command = [sys.executable, "-m", "kentron", "run", *map(str, words), "--url", server.url]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    first, second = (client.kmeans(Path(CUSTOMERS), k=k).job_id for k in (4, 5))
    assert "A real group" in run("explain", "--job", first).stdout
    table = tmp_path / "table.csv"
    assert "Split: " in run("compare", "--job", first, "--other", second, "--output", table).stdout
    assert np.loadtxt(table, delimiter=",").shape == (4, 5)
    assert run("kmeans", "--k", 2).returncode == 2
