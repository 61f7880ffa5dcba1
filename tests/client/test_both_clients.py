"""`AsyncClient` beside `Client`, and what they do on the wire."""

import asyncio
import inspect
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import pytest

from kentron import AsyncClient, Client, KentronError
from kentron.client import AsyncJob, Job
from kentron.client.models import AsyncModels, Models
from kentron.schemas.fields import array_fields
from kentron.schemas.registry import TASKS
from tests.server import free_port

ROWS = np.array([[0.0, 0], [0, 1], [9, 9], [9, 8]])
LARGE = np.arange(300_000.0).reshape(-1, 2)  # it is sent in several chunks


class Relay(BaseHTTPRequestHandler):
    """Passes requests on to Kentron, and notes them. It cuts short the answers that it is told."""

    protocol_version, wbufsize = "HTTP/1.1", -1

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.ports.append(self.client_address[1])
        headers = {name: value for name, value in self.headers.items() if name != "Host"}
        answer = self.server.kentron.request(self.command, self.path, content=body, headers=headers)
        self.server.locations.append(answer.headers.get("Location"))
        self.send_response(answer.status_code)
        for name in answer.headers.keys() & {"content-type", "kentron-dtypes"}:
            self.send_header(name, answer.headers[name])
        self.send_header("Content-Length", len(answer.content))
        self.end_headers()
        self.close_connection = len(self.server.ports) in self.server.cuts
        self.wfile.write(answer.content[:-9] if self.close_connection else answer.content)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def relay(server):
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
        relay.kentron, relay.url = server.http, f"http://127.0.0.1:{relay.server_port}"
        relay.ports, relay.locations, relay.cuts = [], [], ()
        threading.Thread(target=relay.serve_forever, args=[0.01]).start()
        yield relay
        relay.shutdown()


@pytest.fixture(params=[Client, AsyncClient])
def connect(request):
    """Makes either client, with a function that gives the value of any of its calls."""
    with asyncio.Runner() as runner:
        clients, is_async = [], request.param is AsyncClient

        def connect(url, **settings):
            clients.append(request.param(url, **settings))
            return clients[-1], runner.run if is_async else lambda value: value

        yield connect
        for client in clients:
            runner.run(client.aclose()) if is_async else client.close()


@pytest.mark.parametrize("pair", [(Client, AsyncClient), (Job, AsyncJob), (Models, AsyncModels)])
def test_both_have_the_same_methods(pair):
    def methods(kind):
        return {
            name.replace("aclose", "close"): list(inspect.signature(method).parameters)
            for name, method in inspect.getmembers(kind, inspect.isfunction)
            if not name.startswith("_")
        }

    assert methods(pair[0]) == methods(pair[1]) != {}


@pytest.mark.parametrize("task", TASKS)
def test_an_awaited_result_equals_a_downloaded_one(server, task):
    async def call(data, **options):
        async with AsyncClient(server.url) as client:
            return await getattr(client, task)(data, **options)

    inline = asyncio.run(call(**TASKS[task].example))
    with Client(server.url) as client:
        downloaded = client.job(inline.job_id).result()
    assert type(inline) is TASKS[task].result
    for name in array_fields(type(inline)):
        np.testing.assert_array_equal(getattr(inline, name), getattr(downloaded, name), strict=True)


def test_small_arrays_keep_their_type_and_gaps(server, random):
    rows = random.normal(size=(50, 3)).astype(np.float32)
    with Client(server.url) as client:
        np.testing.assert_array_equal(client.preprocess(rows).data, rows, strict=True)
        rows[3, 1] = np.nan
        data = client.preprocess(rows, missing="skip").data
    np.testing.assert_array_equal(data, rows, strict=True)
    assert data.flags.writeable
    assert data.flags.aligned


def test_small_calls_take_one_request_each_on_one_connection(relay, connect):
    client, value = connect(relay.url)
    for _ in range(3):
        assert value(client.kmeans(ROWS, k=2)).labels.tolist() == [0, 0, 1, 1]
    assert len(relay.ports) == 3
    assert (value(client.preprocess(LARGE)).data == LARGE).all()
    with pytest.raises(KentronError, match="4 distinct rows"):
        value(client.kmeans(ROWS, k=9))
    value(client.upload(ROWS))
    assert len(set(relay.ports)) == 1


def test_broken_answers_are_fetched_again_and_the_job_runs_once(relay, connect, tmp_path):
    client, value = connect(relay.url)
    relay.cuts = 1, 3
    result = value(client.preprocess(LARGE))
    assert (result.data == LARGE).all()
    assert relay.locations == [f"/v1/jobs/{result.job_id}"] * 2 + [None] * 2
    relay.cuts = (6,)
    value(value(client.job(result.job_id)).save("arrays/data.npy", tmp_path / "data.npy"))
    assert (np.load(tmp_path / "data.npy") == LARGE).all()


def test_a_problem_leaves_the_file_alone(server, connect, tmp_path):
    client, value = connect(server.url)
    (path := tmp_path / "kept").write_text("kept")
    job = value(client.kmeans.submit(ROWS, k=2))
    with pytest.raises(KentronError) as raised:
        value(job.save("arrays/absent.npy", path))
    assert (raised.value.status, path.read_text()) == (404, "kept")
    assert "labels" not in job.record["result"]


def test_a_pipe_is_data(server, connect):
    client, value = connect(server.url)
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb"):
        with os.fdopen(writing, "wb") as pipe:
            pipe.write(b"1\n2\n9\n")
        assert value(client.kmeans(f"/dev/fd/{reading}", k=2)).sizes.tolist() == [2, 1]


def test_a_server_that_is_down_is_named(connect):
    client, value = connect(url := f"http://127.0.0.1:{free_port()}", patience=0.05)
    with pytest.raises(KentronError, match=f"{url} did not answer: .") as raised:
        value(client.kmeans(ROWS))
    assert isinstance(raised.value.__cause__, httpx.ConnectError)


def test_the_blocking_client_works_in_threads_and_inside_a_loop(server):
    async def inside():
        return client.dataset(next(client.datasets()).id)

    with Client(server.url) as client, ThreadPoolExecutor(4) as pool:
        dataset = client.upload(ROWS)
        assert asyncio.run(inside()) == dataset
        assert list(pool.map(lambda k: client.kmeans(dataset, k=k).k, range(1, 5))) == [1, 2, 3, 4]


def test_datasets_and_models_are_awaited(server, tmp_path):
    async def use():
        async with AsyncClient(server.url) as client:
            dataset = await client.upload(ROWS)
            assert await anext(client.datasets()) == await client.dataset(dataset.id) == dataset
            await client.models.put("awaited", await client.kmeans.submit(dataset, k=2))
            await client.delete(dataset)
            (path := tmp_path / "model").write_bytes(await client.models.export("awaited"))
            assert (await client.models.put_file("awaited", path)).version == 2
            assert (await client.models.roll_back("awaited")).version == 1
            assert "awaited" in [model.name async for model in client.models]
            calls = (client.models.assign("awaited", [row]) for row in ROWS)
            assert [each.labels[0] for each in await asyncio.gather(*calls)] == [0, 0, 1, 1]
            await client.models.delete("awaited")

    asyncio.run(use())


@pytest.mark.slow
def test_waiting_leaves_the_loop_free_and_can_be_given_up(server):
    async def use(job_id):
        async def note(progress):
            told.set()

        async with AsyncClient(server.url) as client:
            job, told = await client.job(job_id), asyncio.Event()
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(job.result(), 0.2)
            waiting = asyncio.create_task(job.wait(note))
            await asyncio.wait_for(told.wait(), 30)
            await job.cancel()
            with pytest.raises(KentronError, match="cancelled"):
                await waiting

    asyncio.run(use(server.submit_long().rpartition("/")[2]))
