"""Listing, expiry and repeats of datasets."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import islice

import numpy as np
import pytest

from kentron import Client
from tests.server import npy, until

LARGE = npy(np.arange(20_000.0))  # too large to be inline


def test_datasets_are_listed_in_pages_newest_first(server):
    made = [server.http.post("/v1/datasets", content="1\n2\n").json() for _ in range(3)]
    first = server.http.get("/v1/datasets?limit=2").json()
    second = server.http.get(first["next"]).json()
    assert [*first["datasets"], second["datasets"][0]] == made[::-1]
    assert made[0]["expires_at"] is None


@pytest.mark.parametrize("query", ["limit=0", "limit=1001", "before=x", "before=%00"])
def test_a_bad_page_is_refused(server, query):
    assert server.http.get(f"/v1/datasets?{query}").status_code == 422


def test_an_expired_dataset_is_gone_but_its_jobs_keep_their_data(server):
    response = server.http.post("/v1/datasets?keep_for=0.4", content="1\n2\n9\n")
    path, dataset = response.headers["Location"], response.json()["id"]
    job = server.http.post("/v1/kmeans", json={"dataset": dataset, "k": 2}).headers["Location"]
    until(lambda: server.http.get(path).status_code == 404, seconds=10)
    assert dataset not in server.http.get("/v1/datasets").text
    assert server.run("kmeans", dataset=dataset).status_code == 404
    assert server.finished(job)["options"]["keep_for"] is None
    assert server.http.get(f"{job}/table.csv").status_code == 200
    assert server.http.post("/v1/datasets?keep_for=0", content="1\n").status_code == 422


def test_a_repeated_upload_makes_one_dataset(server):
    def upload(content=LARGE, key="upload-1", **options):
        headers = {"Idempotency-Key": key}
        return server.http.post("/v1/datasets", content=content, params=options, headers=headers)

    before = server.blobs()
    with ThreadPoolExecutor(4) as threads:
        responses = [*threads.map(upload, [LARGE] * 4), upload()]
    assert len({(each.status_code, each.text, each.headers["Location"]) for each in responses}) == 1
    for refused in (upload(b"1\n"), upload(keep_for=9), upload(key="k" * 256)):
        assert (refused.status_code, "Idempotency-Key" in refused.text) == (422, True)
    assert len(server.blobs() - before) == 1


def test_the_client_keeps_finds_and_lists_datasets(server):
    with Client(server.url) as client:
        dataset = client.upload(b"1;2\n3;4\n", keep_for=60, header=False)
        assert abs(dataset.expires_at - dataset.created_at - timedelta(seconds=60)).seconds == 0
        assert client.dataset(dataset.id) == next(client.datasets()) == dataset
        assert client.kmeans(dataset, k=1).sizes.tolist() == [2]


@pytest.mark.slow
def test_the_client_follows_pages(server):
    with Client(server.url) as client:
        made = [client.upload([1, 2]) for _ in range(51)]
        assert list(islice(client.datasets(), 51)) == made[::-1]
