"""Tenants on real servers: changing their keys, and their limits."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.server import WAIT, Server, npy, until

JOB = {"data": [1, 2, 9], "k": 2}
UPLOAD = npy(np.arange(50_000.0))  # 400 kB

pytestmark = pytest.mark.slow


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def fit(server, key):
    return server.http.post("/v1/kmeans", json=JOB, headers=WAIT | bearer(key)).json()["id"]


def jobs_of(server, key):
    return {job["id"] for job in server.http.get("/v1/jobs", headers=bearer(key)).json()["jobs"]}


def test_a_key_is_given_a_tenant_and_rotated_without_losing_its_model(tmp_path):
    old = "an:old=key"
    with Server(tmp_path, api_keys=old, workers=1) as server:
        job = fit(server, old)
    with Server(tmp_path, tenant_keys=f"sales:write:{old}", workers=1) as server:
        assert jobs_of(server, old) == {job}
    with Server(tmp_path, tenant_keys="sales:write:new", workers=1) as server:
        assert server.http.get("/v1/jobs", headers=bearer(old)).status_code == 401
        server.http.headers.update(bearer("new"))
        assert server.job("predict", data=[8], job=job)["result"]["labels"] == [1]


def test_keys_are_given_a_tenant_one_replica_at_a_time(postgres, tmp_path):
    shared = {"database_url": postgres.new_database(), "storage_url": tmp_path / "s", "workers": 1}
    named = "sales:write:one,sales:write:two"
    with Server(tmp_path / "old", api_keys="one,two", **shared) as old:
        jobs = {fit(old, "one"), fit(old, "two")}
        with Server(tmp_path / "new", tenant_keys=named, **shared) as new:
            jobs |= {fit(old, "one"), fit(new, "one")}
            assert jobs_of(new, "one") == jobs_of(new, "two") == jobs_of(old, "one") == jobs
            jobs.add(fit(old, "two"))
            until(lambda: jobs_of(new, "two") == jobs, seconds=20, pause=0.2)


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    keys = ",".join(f"{name}:write:{name}" for name in "abcd")
    limits = {"max_tenant_bytes": 1_000_000, "max_queued_jobs": 8, "drain_seconds": 0}
    with Server(
        tmp_path_factory.mktemp("limited"), tenant_keys=keys, workers=1, **limits
    ) as server:
        yield server


def test_a_full_quota_refuses_only_that_tenants_new_data(limited):
    def upload(name, key="a"):
        headers = bearer(key) | {"Idempotency-Key": str(name)}
        return limited.http.post("/v1/datasets", content=UPLOAD, headers=headers)

    with ThreadPoolExecutor(6) as threads:
        responses = list(threads.map(upload, range(6)))
    stored = [number for number, response in enumerate(responses) if response.is_success]
    assert len(stored) == len(limited.blobs()) == 2
    refused = limited.http.post("/v1/kmeans?k=2", content=UPLOAD, headers=bearer("a"))
    assert (refused.status_code, refused.json()["type"]) == (507, "urn:kentron:quota-exceeded")
    assert "1,000,000 (KENTRON_MAX_TENANT_BYTES)" in refused.json()["detail"]
    assert len(limited.blobs()) == 2
    assert upload(stored[0]).json() == responses[stored[0]].json()
    assert upload(0, key="b").status_code == 201
    limited.http.delete(responses[stored[0]].headers["Location"], headers=bearer("a"))
    assert upload("after").status_code == 201


def test_a_result_past_the_quota_fails_its_job(limited):
    before, rows = limited.blobs(), {"data": list(range(600))}
    response = limited.http.post("/v1/proximity", json=rows, headers=WAIT | bearer("c"))
    job = limited.http.get(response.json()["instance"], headers=bearer("c")).json()
    assert (response.status_code, job["error"]["type"]) == (507, "urn:kentron:quota-exceeded")
    assert limited.blobs() == before


def test_uploads_that_arrive_together_cannot_overfill_the_queue(limited):
    rows = npy(np.random.default_rng(0).random((9000, 2), np.float32))

    def submit(key):
        path = "/v1/elbow?k_max=900&effort=best"
        return limited.http.post(path, content=rows, headers=bearer(key))

    with ThreadPoolExecutor(12) as threads:
        codes = [response.status_code for response in threads.map(submit, "d" * 12)]
    assert sorted(codes) == [202] * 5 + [429] * 7
    assert submit("c").status_code == 202
