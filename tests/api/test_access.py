import gzip
import json
import socket
import stat

import numpy as np
import pytest

from tests.server import WAIT, Server, npy, until

ANN, BOB, SALES, SALES_2, VIEWER = (
    {"Authorization": f"Bearer key-of-{name}"}
    for name in ("ann", "bob", "sales", "sales-2", "viewer")
)
JOB = {"data": [{"v": 1, "secret": "private-cell"}, {"v": 2, "secret": "other"}], "k": 1}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    limits = {
        "max_upload_bytes": 5_000_000,
        "max_unpacked_bytes": 5_000_000,
        "max_queued_jobs": 4,
        "memory_bytes": 10**8,
    }
    with Server(
        tmp_path_factory.mktemp("guarded"),
        api_keys="key-of-ann, key-of-bob",
        tenant_keys="sales:write:key-of-sales,sales:write:key-of-sales-2,sales:read:key-of-viewer",
        workers=1,
        drain_seconds=0,
        **limits,
    ) as server:
        server.http.headers.update(ANN)
        yield server


@pytest.mark.parametrize("authorization", ["", "Bearer", "Bearer wrong", "Basic key-of-ann"])
@pytest.mark.parametrize("path", ["/v1/jobs", "/metrics"])
def test_a_key_is_needed(guarded, path, authorization):
    response = guarded.http.get(path, headers={"Authorization": authorization})
    assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert guarded.http.get("/readyz", headers={"Authorization": authorization}).status_code == 200


def test_a_key_sees_only_its_own_jobs_and_datasets(guarded):
    job = guarded.http.post(
        "/v1/kmeans", json=JOB, headers=WAIT | {"Idempotency-Key": "same"}
    ).json()
    dataset = guarded.http.post("/v1/datasets", content="1\n2\n").json()["id"]
    reads = [("GET", link, None) for link in job["links"].values()]
    changes = [
        ("POST", f"/v1/jobs/{job['id']}/cancel", None),
        ("DELETE", f"/v1/jobs/{job['id']}", None),
        ("GET", f"/v1/datasets/{dataset}", None),
        ("DELETE", f"/v1/datasets/{dataset}", None),
        ("POST", "/v1/kmeans", {"dataset": dataset}),
        ("POST", "/v1/proximity", {"data": [1], "against": dataset}),
        ("POST", "/v1/predict", {"data": [1], "job": job["id"]}),
        ("POST", "/v1/kmeans", {"data": [1], "init": job["id"]}),
    ]
    assert {
        guarded.http.request(method, path, json=body, headers=BOB).status_code
        for method, path, body in reads + changes
    } == {404}
    for kind in ("jobs", "datasets"):
        assert guarded.http.get(f"/v1/{kind}", headers=BOB).json()[kind] == []
    assert (
        guarded.http.post(
            "/v1/kmeans", json=JOB, headers=BOB | WAIT | {"Idempotency-Key": "same"}
        ).json()["id"]
        != job["id"]
    )


def test_a_tenants_keys_share_its_data_and_a_read_key_changes_nothing(guarded):
    job = guarded.http.post("/v1/kmeans", json=JOB, headers=WAIT | SALES).json()
    dataset = guarded.http.post("/v1/datasets", content="1\n2\n", headers=SALES).headers["Location"]
    path = job["links"]["self"]
    changes = [("POST", "/v1/kmeans"), ("POST", "/v1/datasets"), ("POST", f"{path}/cancel")]
    for method, target in [*changes, ("DELETE", path), ("DELETE", dataset)]:
        refused = guarded.http.request(method, target, json=JOB, headers=VIEWER)
        assert (refused.status_code, refused.json()["type"]) == (403, "urn:kentron:forbidden")
    for target in (path, job["links"]["table"], dataset, "/v1/jobs", "/metrics"):
        assert guarded.http.get(target, headers=VIEWER).status_code == 200
    assert guarded.http.get(path, headers=ANN).status_code == 404
    assert guarded.http.delete(path, headers=SALES_2).status_code == 204


def test_with_a_key_a_forwarded_request_is_served(guarded):
    forwarded = {"Host": "example.org", "Origin": "https://example.org", "Via": "1.1 proxy"}
    assert guarded.http.get("/v1/jobs", headers=forwarded).status_code == 200


def test_workers_are_not_given_the_keys(guarded):
    environments = [worker.environ() for worker in guarded.workers()]
    assert environments
    assert "key-of" not in str(environments)


def test_logs_are_json_with_ids_and_without_keys_or_data(guarded):
    response = guarded.http.post(
        "/v1/kmeans",
        json=JOB | {"types": {"secret": "ratio"}},
        headers=WAIT | {"X-Request-Id": "trace-1"},
    )
    assert "private-cell" in response.json()["detail"]
    text = until(lambda: "trace-1" in (text := guarded.log.read_text()) and text)
    lines = [json.loads(line) for line in text.splitlines()]
    (request,) = [line for line in lines if line.get("request") == "trace-1"]
    assert [
        line["status"] for line in lines if line.get("job") == request["location"].split("/")[-1]
    ] == ["failed"]
    assert "key-of" not in text
    assert "private-cell" not in text


def test_limits(guarded):
    def chunks():
        yield from [b"1\n" * 500_000] * 6

    assert guarded.http.post("/v1/kmeans", content=chunks()).status_code == 413
    assert guarded.http.post("/v1/datasets", content=b"1\n" * 3_000_000).status_code == 413
    assert (
        guarded.http.post("/v1/datasets", content=gzip.compress(b"1\n" * 3_000_000)).status_code
        == 413
    )
    assert (
        guarded.http.post("/v1/datasets", content=npy(np.zeros((1, 70_000), bool))).status_code
        == 413
    )
    assert guarded.run("kmeans", data=[1], k=10**6).status_code == 422
    too_much = guarded.run("hierarchical", data=[x * x for x in range(9000)], linkage="average")
    assert (too_much.status_code, "648 MB" in too_much.json()["detail"]) == (413, True)


def test_a_full_queue_says_when_to_retry_and_keeps_room_for_other_keys(guarded):
    paths = [
        guarded.submit(
            "elbow", npy(np.random.default_rng(0).random((9000, 4))), k_max=900, effort="best"
        )
        for _ in range(2)
    ]
    refused = guarded.run("kmeans", **JOB)
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    metrics = guarded.http.get("/metrics").text
    assert guarded.http.post("/v1/kmeans", json=JOB, headers=BOB).status_code == 202
    assert "kentron_queue_depth 1.0" in metrics
    assert 'kentron_job_duration_seconds_count{status="succeeded",task="kmeans"}' in metrics
    for path in paths:
        guarded.http.delete(path)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"X-Forwarded-For": "203.0.113.7"}, 403),
        ({"X-Forwarded-Proto": "https"}, 403),
        ({"X-Real-IP": "203.0.113.7"}, 403),
        ({"Forwarded": "for=203.0.113.7"}, 403),
        ({"Via": "1.1 proxy"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
    ],
)
def test_without_keys_foreign_pages_and_forwarded_requests_are_refused(server, headers, status):
    assert server.http.get("/v1/jobs", headers=headers).status_code == status


def test_listening_beyond_loopback_creates_a_key(tmp_path):
    with Server(tmp_path, host="0.0.0.0", workers=1) as server:
        path = server.folder / "api-key"
        key = path.read_text().strip()
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert server.http.get("/v1/jobs").status_code == 401
        assert (
            server.http.get("/v1/jobs", headers={"Authorization": f"Bearer {key}"}).status_code
            == 200
        )
        assert str(path) in server.log.read_text()
        assert key not in server.log.read_text()


def test_endless_headers_are_cut_off(guarded):
    with socket.create_connection(("127.0.0.1", guarded.port)) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nX: ")
        with pytest.raises(ConnectionError):
            connection.sendall(b"x" * (200 << 20))
    assert guarded.http.get("/healthz", headers={"X": "x" * 100_000}).status_code == 200
