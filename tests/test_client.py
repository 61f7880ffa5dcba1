import signal
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest

from kentron import Client, KentronError
from kentron.schemas.registry import TASKS
from tests.server import Server

COLUMNS = {"x": [0.0, 0, 9, 9], "y": [0, 1, 9, 8]}
ROWS = np.array(list(COLUMNS.values())).T


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.fixture
def table(tmp_path):
    (path := tmp_path / "table.csv").write_text("name,x,y\na,0,0\nb,0,1\nc,9,9\nd,9,8\n")
    return path


def test_importing_it_is_light():
    code = "import sys; from kentron import Client; "
    code += "print({'numba', 'fastapi', 'polars'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("task", TASKS)
def test_each_task_has_a_method(client, task):
    options = dict(TASKS[task].example)
    assert isinstance(getattr(client, task)(options.pop("data"), **options), TASKS[task].result)


def test_data_of_every_kind(client, table):
    named = pd.DataFrame(
        COLUMNS | {"plan": pd.Categorical([1, 1, 2, None]), "note": ["a", None, "b", "c"]},
        index=list("pqrs"),
    )
    for data in (
        ROWS,
        ROWS.tolist(),
        pd.DataFrame(ROWS),
        named,
        pl.DataFrame(COLUMNS),
        table,
        str(table),
        client.upload(ROWS),
    ):
        result = client.kmeans(data, k=2, weights=np.ones(4), components=2)
        assert result.labels.tolist() == [0, 0, 1, 1]
        assert result.centers == pytest.approx(np.array([[0, 0.5], [9, 8.5]]))
    assert client.kmeans(named, k=2).row_names == list("pqrs")
    assert client.predict(pd.DataFrame([[8, 8]]), job=result.job_id).labels.tolist() == [1]


@pytest.mark.parametrize("dtype", ["<f8", ">f4", "i2", "?"])
def test_arrays_arrive_whatever_their_layout(client, random, dtype):
    cells = random.integers(2, size=(60_000, 6)).astype(dtype)
    for rows in (cells, np.asfortranarray(cells), cells[::-2, 1::2], cells[:, :1], cells[:9, 0]):
        assert (client.preprocess(rows).data == rows.reshape(len(rows), -1)).all()
    with pytest.raises(KentronError, match="no rows"):
        client.preprocess(cells[:0])


def test_problems_are_readable_exceptions(client):
    with pytest.raises(KentronError, match="Did you mean 'max_iter'"):
        client.kmeans(ROWS, max_iters=2)
    with pytest.raises(KentronError, match="4 distinct rows") as raised:
        client.kmeans.submit(ROWS, k=9).result()
    assert (raised.value.status, raised.value.code) == (422, "invalid-data")


@pytest.mark.slow
def test_it_waits_out_a_restart_and_collects_later(tmp_path):
    server = Server(tmp_path, workers=1)
    (starter := threading.Timer(0.3, server.start)).start()
    with Client(server.url) as client:
        job_id = client.kmeans.submit(ROWS, k=2).id
        starter.join()
        server.stop(signal.SIGKILL)
        with server:
            assert client.job(job_id).result().sizes.tolist() == [2, 2]


@pytest.mark.slow
def test_size_limits_topics_and_means_reach_the_report(server, client):
    table = {"x": [0, 1, 2, 9], "note": ["<b>apple", "<b>apple", "pear", "pear"]}
    result = client.kmeans(table, k=2, max_size=2, text="note")
    assert (result.profile[1].words, result.profile[1].means) == (["pear"], {"x": 5.5})
    page = server.http.get(server.finished(f"/v1/jobs/{result.job_id}")["links"]["report"]).text
    assert "Means and medians" in page
    assert "“&lt;b&gt;apple”" in page
