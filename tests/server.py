"""A real server in its own process."""

import http.client
import io
import json
import os
import signal
import socket
import subprocess
import sys
import time

import httpx
import numpy as np
import psutil

WAIT = {"Prefer": "wait"}


def until(condition, seconds=120, pause=0.01):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(pause)
    return value


def assert_problem(response, status, words):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["type"].startswith("urn:kentron:")
    assert words in response.json()["detail"]


def read_response(connection):
    """Read one response from a socket, for requests that httpx would not send."""
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        return httpx.Response(
            response.status, headers=response.getheaders(), content=response.read()
        )


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    def __init__(self, folder, command=(sys.executable, "-m", "kentron"), **settings):
        folder.mkdir(exist_ok=True)
        self.port = free_port()
        self.folder, self.log = folder / "data", folder / "server.log"
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=120)
        self.command = [*command, "serve", "--port", str(self.port), "--data-dir", str(self.folder)]
        self.environment = os.environ | {
            f"KENTRON_{name.upper()}": str(value) for name, value in settings.items()
        }

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        self.http.close()

    def start(self, probe="/readyz"):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.command, env=self.environment, stderr=log)
        until(lambda: self._answers(probe), seconds=300, pause=0.05)
        return self

    def wait_for_workers(self, count):
        until(lambda: f"kentron_workers_ready {count}.0" in self.http.get("/metrics").text)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)

    def connect(self, first_bytes=b""):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=30)
        connection.sendall(first_bytes)
        return connection

    def logged(self, request_id):
        """Wait for the log line that ends a request."""

        def find():
            lines = self.log.read_text().split("\n")[:-1]
            named = (json.loads(line) for line in lines if f'"request":"{request_id}"' in line)
            return next((line for line in named if line["message"] == "Request"), None)

        return until(find, seconds=30)

    def workers(self):
        return psutil.Process(self.process.pid).children()

    def run(self, task, **request):
        return self.http.post(f"/v1/{task}", json=request, headers=WAIT)

    def job(self, task, **request):
        response = self.run(task, **request)
        assert response.status_code == 200, response.text
        return response.json()

    def submit(self, task, content, **options):
        response = self.http.post(f"/v1/{task}", files={"file": content}, data=options)
        assert response.status_code == 202, response.text
        return response.headers["Location"]

    def submit_long(self, **options):
        """A job that would compute for minutes."""
        rows = np.random.default_rng(0).random((60_000, 16), np.float32)
        return self.submit("elbow", npy(rows), k_max=3000, effort="best", **options)

    def status(self, path):
        return self.http.get(path).json()["status"]

    def finished(self, path):
        return self.http.get(path, headers=WAIT).json()

    def blobs(self):
        return {path.name for path in (self.folder / "blobs").glob("0*")}

    def _answers(self, path):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.http.get(path).status_code == 200
        except httpx.TransportError:
            return False
