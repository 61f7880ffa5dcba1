"""What requests leave in the metrics and the log."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

TRACEPARENT = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"


def request_counts(server):
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    return {
        (sample.labels["method"], sample.labels["route"], sample.labels["status"]): sample.value
        for family in families
        for sample in family.samples
        if sample.name == "kentron_http_request_duration_seconds_count"
    }


def test_requests_are_counted_by_route_and_callers_cannot_add_labels(server):
    before = request_counts(server)
    for number in range(3):
        server.http.get(f"/v1/jobs/{number}")
        server.http.request("PROPFIND", f"/made-up/{number}")
    server.job("kmeans", data=[1], k=1)
    after = request_counts(server)
    assert {key: grown for key in after if (grown := after[key] - before.get(key, 0))} == {
        ("GET", "/metrics", "200"): 1,
        ("GET", "/v1/jobs/{job_id}", "404"): 3,
        ("other", "other", "404"): 3,
        ("POST", "/v1/kmeans", "200"): 1,
    }


@pytest.mark.parametrize(
    ("sent", "logged"),
    [
        (TRACEPARENT, TRACEPARENT),
        (f"01{TRACEPARENT[2:]}-more", f"01{TRACEPARENT[2:]}"),
        (f"00-{'0' * 32}-00f067aa0ba902b7-01", None),
        ("a secret", None),
    ],
)
def test_a_valid_traceparent_is_logged(server, sent, logged):
    response = server.http.get("/v1/jobs", headers={"traceparent": sent})
    assert server.logged(response.headers["X-Request-Id"]).get("traceparent") == logged
