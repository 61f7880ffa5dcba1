"""Large arrays leave the server in small blocks."""

import json

import numpy as np
import pytest

from kentron.api.arrays import as_csv, as_json
from kentron.jobs.engines.messages import ArrayInfo
from tests.server import npy


@pytest.mark.parametrize("shape", [(0,), (3, 0), (150_000,), (2, 150_000), (2, 400, 400)])
def test_no_shape_makes_a_large_block(shape):
    array = np.arange(np.prod(shape)).reshape(shape) % 10
    stored = [memoryview(npy(array))], ArrayInfo(array.dtype.str, shape, False)
    text, lines = list(as_json(*stored)), list(as_csv(*stored))
    assert json.loads(b"".join(text)) == array.tolist()
    assert b"".join(lines).decode().splitlines() == [
        ",".join(map(str, entry.ravel().tolist())) for entry in array
    ]
    assert max(map(len, text + lines)) < 200_000


def test_a_large_job_streams_as_valid_json(server, random):
    rows = random.normal(size=(20_000, 10))
    path = server.submit("preprocess", npy(rows))
    job = server.finished(path)
    np.testing.assert_array_equal(job["result"]["data"], rows)
    assert job["links"]["self"] == path
    assert server.http.get(path).headers["Transfer-Encoding"] == "chunked"


def test_a_large_page_of_jobs_streams(server):
    records = [{f"{number:04}" * 250: row for number in range(600)} for row in (1, 2)]
    ids = [server.job("preprocess", data=records)["id"] for _ in range(2)]
    page = server.http.get("/v1/jobs?task=preprocess&limit=2")
    assert page.headers["Transfer-Encoding"] == "chunked"
    assert [job["id"] for job in page.json()["jobs"]] == ids[::-1]
