import shutil

import numpy as np
import orjson
import pytest
from hypothesis import HealthCheck, settings

from kentron.jobs.engines.messages import decode_arrays
from kentron.jobs.storage.blobs import Blobs, inline
from kentron.schemas.registry import TASKS
from kentron.tables.readers.arrays import read_npy
from kentron.worker.context import CallContext
from kentron.worker.execution import run_call
from kentron.worker.files import CallFiles
from tests import backends
from tests.server import Server, npy

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "thorough", settings.get_profile("seeded"), derandomize=False, max_examples=1500
)
settings.load_profile("seeded")


@pytest.fixture
def random():
    return np.random.default_rng(7)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


def pytest_addoption(parser):
    parser.addoption("--require-servers", action="store_true", help="fail instead of skipping")


def need(request, is_present, otherwise):
    """Skip a test for want of a server, a browser or a privilege, unless they are required."""
    if not is_present:
        (pytest.fail if request.config.getoption("require_servers") else pytest.skip)(otherwise)


@pytest.fixture(scope="session")
def postgres(request):
    need(request, backends.find_postgres(), "PostgreSQL is not installed: no initdb was found")
    with backends.Postgres() as running:
        yield running


@pytest.fixture(scope="session")
def s3(request):
    need(request, shutil.which("weed"), "SeaweedFS is not installed, for S3: no weed was found")
    with backends.Seaweed() as running, pytest.MonkeyPatch.context() as patch:
        for name, value in running.environment.items():
            patch.setenv(name, value)
        yield running


@pytest.fixture(scope="session", autouse=True)
def _s3_ahead_of_time(request):
    """SeaweedFS takes no write in its first 15 s, which other tests can fill."""
    if shutil.which("weed") and any("s3" in test.fixturenames for test in request.session.items):
        request.getfixturevalue("s3")


class Result(dict):
    """A result's fields, and what a later job would borrow from it."""

    def notice(self, code):
        return next(
            (notice["message"] for notice in self["notices"] if notice["code"] == code), None
        )


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """Run a task as a worker does, without the server. `source` is an earlier result."""
    blobs = Blobs(tmp_path_factory.mktemp("blobs"))

    def encoded(data):
        if isinstance(data, np.ndarray):
            return inline(npy(data))
        return inline(
            data.encode()
            if isinstance(data, str)
            else data
            if isinstance(data, bytes)
            else orjson.dumps(data)
        )

    def run(task, data, source=None, second=None, **options):
        given = TASKS[task].options.parse(
            options | ({"job": "0" * 32} if task == "predict" else {})
        )
        parts = {
            "input": encoded(data),
            "options": inline(given.model_dump_json(exclude_unset=True).encode()),
        }
        parts |= {f"source/{name}": part for name, part in (source.parts if source else {}).items()}
        parts |= {} if second is None else {"second": encoded(second)}
        done = run_call(task, CallContext(CallFiles(parts, blobs), 1 << 30))
        result = Result(orjson.loads(done.result))
        result.parts, result.options = done.parts, orjson.loads(done.options)
        for name, info in decode_arrays(done.arrays).items():
            content = blobs.read(done.parts[f"arrays/{name}"])
            result[name] = orjson.loads(content) if info.dtype == "json" else read_npy(content)
        return result

    return run


@pytest.fixture(scope="module")
def browser(request):
    from playwright.sync_api import expect, sync_playwright

    path = shutil.which("chromium") or shutil.which("google-chrome")
    need(request, path, "Chromium is not installed")
    expect.set_options(timeout=60_000)  # a first job may have to compile its kernels
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """A page that must make no outside request, raise no script error and show no alert."""
    page, problems = browser.new_page(), []
    local = "http://127.0.0.1", "data:", "blob:"
    page.on("request", lambda request: request.url.startswith(local) or problems.append(request))
    page.on("dialog", lambda box: box.accept() if box.type == "confirm" else problems.append(box))
    page.on("pageerror", lambda error: problems.append(error.message))
    yield page
    page.close()
    assert problems == []
