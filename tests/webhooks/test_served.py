"""Webhooks through real servers, the client and the command line."""

import signal
import subprocess
import sys

import pytest

import kentron
from kentron.errors import OptionError
from tests.server import WAIT, Server, assert_problem, until
from tests.webhooks.receiver import SECRET, SILENCE

ROWS = [1, 2, 9, 10]
SETTINGS = {"webhook_hosts": "127.0.0.1", "webhook_secret": SECRET, "workers": 1}


@pytest.fixture(scope="module")
def hooked(tmp_path_factory):
    settings = SETTINGS | {"root_path": "/kentron", "log_level": "debug"}
    with Server(tmp_path_factory.mktemp("hooked"), **settings) as server:
        yield server


def delivered(server, path):
    until(lambda: server.http.get(path).json()["webhook"]["status"] == "delivered", pause=0.05)
    return server.http.get(path).json()


def test_webhooks_are_off_by_default(server, receiver):
    assert_problem(server.run("kmeans", data=ROWS, webhook=receiver.url), 422, "Webhooks are off")
    assert server.job("kmeans", data=ROWS, k=2)["webhook"] is None


def test_the_library_refuses_a_webhook(receiver):
    with pytest.raises(OptionError, match="Only a server"):
        kentron.kmeans(ROWS, k=2, webhook=receiver.url)


@pytest.mark.slow
def test_a_quick_job_is_reported_and_its_url_is_never_shown(hooked, receiver):
    url, receiver.answers = f"http://me:hush@{receiver.host}/hush?token=hush", [500]
    first = hooked.job("kmeans", data=ROWS, k=2, webhook=url)
    assert first["webhook"]["status"] == "pending"
    job = delivered(hooked, first["links"]["self"])
    data = {name: job[name] for name in ("id", "task", "status", "links")}
    event = {"type": "job.succeeded", "timestamp": job["finished_at"], "data": data}
    assert (receiver.events(), job["webhook"]["attempts"]) == ([event, event], 2)
    assert receiver.requests[0].path == "/hush?token=hush"
    assert receiver.requests[0].headers["authorization"] == "Basic bWU6aHVzaA=="
    for path in ("/v1/jobs", *job["links"].values()):
        assert b"token=hush" not in hooked.http.get(path).content
    assert "hush" not in hooked.log.read_text()
    again = hooked.job("kmeans", data=ROWS, **job["options"])
    assert (again["options"], again["webhook"]) == (job["options"], None)


@pytest.mark.slow
def test_every_ending_is_reported(hooked, receiver):
    url = receiver.url
    paths = {"cancelled": [hooked.submit_long(webhook=url) for _ in range(2)]}
    hooked.http.delete(paths["cancelled"][1])
    hooked.http.post(paths["cancelled"][0] + "/cancel")
    timed_out = hooked.submit_long(webhook=url, timeout=0.2)
    paths["failed"] = [timed_out, hooked.submit("kmeans", b"1\n1\n", k=2, webhook=url)]
    paths["succeeded"] = [hooked.submit("kmeans", b"1\n2\n", k=2, webhook=url, keep_for=1e-6)]
    until(lambda: len(receiver.requests) == 5)
    assert {event["data"]["links"]["self"]: event["type"] for event in receiver.events()} == {
        path: f"job.{status}" for status, ended in paths.items() for path in ended
    }


@pytest.mark.slow
def test_a_url_that_is_not_allowed_starts_no_job(hooked, receiver):
    before = hooked.http.get("/v1/jobs").json()["jobs"]
    for url, words in [
        (receiver.url.replace("127.0.0.1", "localhost"), "KENTRON_WEBHOOK_HOSTS"),
        (receiver.url.replace("http", "ftp"), "http or https URL"),
        (receiver.url + "\r\n", "http or https URL"),
        (receiver.url + "x" * 2048, "2048"),
        (7, "`webhook`"),
    ]:
        assert_problem(hooked.run("kmeans", data=ROWS, k=2, webhook=url), 422, words)
    assert len(hooked.http.get("/v1/jobs").json()["jobs"]) == len(before)
    assert receiver.requests == []


@pytest.mark.slow
def test_the_url_is_part_of_what_an_idempotency_key_stands_for(hooked, receiver):
    def post(url):
        request, headers = {"data": ROWS, "k": 2, "webhook": url}, WAIT | {"Idempotency-Key": "k"}
        return hooked.http.post("/v1/kmeans", json=request, headers=headers)

    job = delivered(hooked, post(receiver.url).headers["location"])
    assert post(receiver.url).json() == job
    assert_problem(post(receiver.url + "/other"), 422, "Idempotency-Key")
    assert len(receiver.requests) == 1


@pytest.mark.slow
def test_the_client_and_the_command_line(hooked, receiver, tmp_path):
    with kentron.Client(hooked.url) as client:
        assert client.kmeans.submit(ROWS, k=2).delivery() is None
        job = client.kmeans.submit(ROWS, k=2, webhook=receiver.url)
        until(lambda: job.delivery().delivered_at)
    command = [sys.executable, "-m", "kentron", "run", "kmeans", "-", "--webhook", receiver.url]
    for where, status in [([], 2), (["--data-dir", tmp_path], 2), (["--url", hooked.url], 0)]:
        run = subprocess.run(
            [*command, *where], input=b"1\n2\n9\n", capture_output=True, check=False
        )
        assert run.returncode == status, run.stderr
    until(lambda: len(receiver.events()) == 2)


@pytest.mark.slow
def test_a_crash_during_an_attempt_loses_nothing(tmp_path, receiver):
    receiver.answers = [SILENCE]
    with Server(tmp_path, **SETTINGS) as server:
        path = server.submit("kmeans", b"1\n2\n", k=2, webhook=receiver.url)
        until(lambda: receiver.requests)
        server.stop(signal.SIGKILL)
        assert delivered(server.start(), path)["webhook"]["attempts"] == 2
    first, second = receiver.events()
    assert first == second


@pytest.mark.slow
def test_another_replica_takes_over_a_dead_ones_messages(tmp_path, postgres, receiver):
    settings = SETTINGS | {"database_url": postgres.new_database(), "takeover_seconds": 1}
    settings["storage_url"], receiver.usual_answer = tmp_path / "storage", 503
    with Server(tmp_path / "first", **settings) as first:
        ended = first.submit("kmeans", b"1\n2\n", k=2, webhook=receiver.url)
        running = first.submit_long(webhook=receiver.url)
        until(lambda: first.http.get(ended).json()["webhook"]["error"])
        first.stop(signal.SIGKILL)
    receiver.usual_answer = 204
    with Server(tmp_path / "second", **settings) as second:
        second.http.post(f"{running}/cancel")
        assert delivered(second, ended)["webhook"]["attempts"] > 1
        assert delivered(second, running)["status"] == "cancelled"
