"""Kentron under a prefix, behind nginx with the configuration in deploy/."""

import json
import os
import shutil
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

from kentron import Client
from tests.backends import Backend
from tests.conftest import need
from tests.server import WAIT, Server, assert_problem, free_port, until

KEY = "open-sesame"
JOB = {"data": [[0, 0], [0, 1], [9, 9], [9, 8]], "k": 2}
LOCATION = (Path(__file__).parents[2] / "deploy/nginx.conf").read_text()
NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    server {{ listen 127.0.0.1:{port}; {location} }}
}}
"""

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def kentron(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefixed")
    with Server(folder, root_path="/kentron", api_keys=KEY, workers=1) as server:
        yield server


@contextmanager
def behind_nginx(request, location):
    need(request, NGINX, "nginx is not installed")
    port = free_port()

    def answers():
        assert process.poll() is None, (nginx.folder / "log").read_text()
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/")

    with Backend() as nginx:
        (nginx.folder / "nginx.conf").write_text(CONFIGURATION.format(port=port, location=location))
        process = nginx.spawn(NGINX, "-p", nginx.folder, "-c", "nginx.conf", "-e", "stderr")
        until(answers)
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="module", params=["", "/"], ids=["prefix kept", "prefix stripped"])
def origin(request, kentron):
    """nginx strips a location's prefix if the URL in `proxy_pass` has a path."""
    location = LOCATION.replace("http://127.0.0.1:8000", kentron.url + request.param)
    with behind_nginx(request, location) as url:
        yield url


def test_a_keyless_server_refuses_a_proxy_that_adds_no_header(request, server):
    with behind_nginx(request, f"location / {{ proxy_pass {server.url}; }}") as url:
        assert_problem(httpx.get(f"{url}/v1/jobs"), 403, "proxy")


@pytest.fixture
def http(origin):
    with httpx.Client(base_url=origin, headers={"Authorization": f"Bearer {KEY}"}) as client:
        client.timeout = 120
        yield client


@pytest.mark.parametrize(
    "path", ["/v1/jobs", "/metrics", "/%76%31/jobs", "/kentron/v1/jobs", "//v1/jobs", "/v1/jobs/"]
)
def test_no_spelling_of_a_path_avoids_the_key(origin, kentron, path):
    for base in (f"{origin}/kentron", f"{kentron.url}/kentron", kentron.url):
        status = httpx.get(base + path).status_code
        assert status == 401 or (status == 404 and path.startswith(("/kentron", "//")))


def test_every_link_leads_back_through_the_proxy(http):
    accepted = http.post("/kentron/v1/kmeans", json=JOB)
    job = http.get(accepted.headers["Location"], headers=WAIT).json()
    assert {http.get(link).status_code for link in job["links"].values()} == {200}
    failed = http.post("/kentron/v1/kmeans", json=JOB | {"k": 9}, headers=WAIT)
    assert failed.json()["instance"] == failed.headers["Location"]
    assert http.get(failed.json()["instance"]).json()["status"] == "failed"
    following = http.get("/kentron/v1/jobs?limit=1").json()["next"]
    assert http.get(following).json()["jobs"][0]["id"] == job["id"]
    dataset = http.post("/kentron/v1/datasets", content="1\n2\n")
    assert http.get(dataset.headers["Location"]).json() == dataset.json()
    assert http.get("/kentron/v1/jobs/").headers["Location"] == "/kentron/v1/jobs"
    assert_problem(http.post("/kentron/v1/k-means"), 404, "'/kentron/v1/kmeans'")
    assert 'route="/v1/kmeans"' in http.get("/kentron/metrics").text


def test_the_bare_prefix_leads_to_the_front_page(kentron):
    assert kentron.http.get("/kentron").headers["Location"] == "/kentron/"


def test_events_are_not_held_back(http):
    rows = np.random.default_rng(0).random((9000, 4)).tolist()
    job = http.post("/kentron/v1/elbow", json={"data": rows, "k_max": 900, "effort": "best"}).json()
    with http.stream("GET", job["links"]["events"]) as stream:
        assert json.loads(next(stream.iter_lines())[6:])["finished_at"] is None
    assert http.delete(job["links"]["self"]).status_code == 204


def test_the_client(origin, random):
    with Client(f"{origin}/kentron", api_key=KEY) as client:
        assert client.kmeans(random.random((300_000, 2)), k=2).labels.shape == (300_000,)
        named = client.kmeans(b"name,v\nann,1\nbob,2\ncy,9\n", k=2)
        assert named.row_names == ["ann", "bob", "cy"]


def test_the_pages(page, origin):
    page.goto(f"{origin}/kentron")
    with page.expect_navigation():
        page.locator("#key:visible").fill(KEY)
        page.keyboard.press("Enter")
    table = {"name": "table.csv", "mimeType": "text/csv", "buffer": b"v\n1\n2\n9\n10\n"}
    page.set_input_files("#file", table)
    expect(page.get_by_text("4 rows and 1 column")).to_be_visible()
    page.get_by_label("Number of clusters").fill("2")
    page.click("#run")
    expect(page.frame_locator("iframe").locator("h1")).to_contain_text("2 clusters")

    page.goto(f"{origin}/kentron/docs")
    operation = page.locator("#operations-Health-ready")
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Try it out").click()
    with page.expect_response(f"{origin}/kentron/readyz") as response:
        operation.get_by_role("button", name="Execute").click()
    assert response.value.json() == {"status": "ready"}
