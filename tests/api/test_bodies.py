"""However a request is labelled, packed or spelt, its options count or it is refused."""

import asyncio
import gzip
import json
import zlib

import numpy as np
import pytest

from kentron.api.compression import decompressed
from kentron.errors import TooLargeError
from tests.server import WAIT, assert_problem

ROWS = [[0, 0], [0, 1], [9, 9], [9, 8]]
REQUEST = json.dumps({"data": ROWS, "k": 3}).encode()
CSV = b"a,b,c\n0,0,1\n0,1,2\n9,9,3\n9,8,5\n"


def post(server, content, headers, path="/v1/kmeans"):
    return server.http.post(path, content=content, headers=WAIT | headers)


@pytest.mark.parametrize(
    ("content", "headers"),
    [
        (REQUEST, {"Content-Type": "text/plain;charset=UTF-8"}),
        (REQUEST, {"Content-Type": "application/octet-stream"}),
        (REQUEST, {"Content-Type": "Application/Vnd.Api+JSON"}),
        (REQUEST, {"Content-Encoding": "identity"}),
        (REQUEST.decode().encode("utf-8-sig"), {}),
        (REQUEST.decode().encode("utf-16"), {"Content-Type": "application/json"}),
        (REQUEST.decode().encode("utf-16-be"), {}),
        (b" " * 5000 + REQUEST, {}),
        (gzip.compress(REQUEST), {"Content-Encoding": "GZIP"}),
        (gzip.compress(REQUEST[:9]) + gzip.compress(REQUEST[9:]), {"Content-Encoding": "gzip"}),
        (zlib.compress(REQUEST), {"Content-Encoding": "deflate"}),
        (gzip.compress(REQUEST), {}),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_the_options_in_a_json_body_count(server, content, headers):
    assert post(server, content, headers).json()["options"]["k"] == 3


@pytest.mark.parametrize(
    "table",
    [
        '{"a": 0, "dataset": 0}\n{"a": 1, "dataset": 9}\n',
        '{"a": [0, 1], "dataset": [0, 9]}',
        '{"columns": ["a", "dataset"], "data": [[0, 0], [1, 9]]}',
        '{"columns": ["a", "dataset"], "index": [0, 1], "data": [[0, 0], [1, 9]]}',
    ],
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_json_file_is_still_a_file(server, table, pack):
    headers = {"Content-Type": "application/octet-stream"}
    job = post(server, pack(table.encode()), headers, "/v1/kmeans?k=1").json()
    assert job["options"]["columns"] == ["a", "dataset"]


def test_a_mislabelled_request_is_checked_like_any_other(server):
    text = {"Content-Type": "text/plain"}
    assert_problem(post(server, json.dumps({"data": ROWS, "kk": 3}), text), 422, "'kk'")
    chosen = json.dumps({"data": [{"a": 1, "b": 2}], "columns": ["b"]})
    assert post(server, chosen, text, "/v1/kmeans?k=1").json()["options"]["columns"] == ["b"]


def test_the_options_beside_a_datasets_rows_count(server):
    body = {"data": [1, 2, 99], "na_values": [99]}
    dataset = server.http.post("/v1/datasets", json=body).json()["id"]
    assert server.job("kmeans", dataset=dataset, k=1)["result"]["centers"] == [[1.5]]
    assert_problem(server.http.post("/v1/datasets", content=REQUEST), 422, "'k'")
    long = {"data": [1], "na_values": [0] * 100_000}
    assert_problem(server.http.post("/v1/datasets", json=long), 413, "options")


def test_a_form_can_be_compressed(server):
    plain = server.http.build_request("POST", "/", files={"file": CSV}, data={"k": 3})
    headers = {"Content-Type": plain.headers["Content-Type"], "Content-Encoding": "gzip"}
    assert post(server, gzip.compress(plain.read()), headers).json()["options"]["k"] == 3


@pytest.mark.parametrize(
    ("content", "coding", "status", "words"),
    [
        (REQUEST, "br", 415, "'br'"),
        (REQUEST, "gzip, gzip", 415, "once"),
        (REQUEST, "gzip", 400, "not valid gzip"),
        (gzip.compress(REQUEST)[:-3], "gzip", 400, "cut short"),
    ],
    ids=["unknown", "twice", "plain", "short"],
)
def test_a_bad_content_encoding_is_refused(server, content, coding, status, words):
    assert_problem(post(server, content, {"Content-Encoding": coding}), status, words)


@pytest.mark.parametrize("size", [0, 1, 1 << 18, (1 << 20) + 1])
@pytest.mark.parametrize("step", [7, 1 << 20])
def test_decompression_gives_every_byte_up_to_its_limit(size, step):
    async def unpack(limit):
        async def chunks():
            for start in range(0, len(packed), step):
                yield packed[start : start + step]

        return b"".join([piece async for piece in decompressed(chunks(), limit)])

    packed = gzip.compress(bytes(size))
    assert asyncio.run(unpack(size)) == bytes(size)
    with pytest.raises(TooLargeError):
        asyncio.run(unpack(size - 1))


def test_a_repeated_field_is_a_list(server):
    form = {"columns": ["a", "c"], "weights": [1, 1, 1, 5], "init": ["[0, 1]", "[9, 4]"]}
    job = server.http.post("/v1/kmeans", files={"file": CSV}, data=form, headers=WAIT).json()
    assert job["options"]["columns"] == ["a", "c"]
    assert job["options"]["weights"] == [1, 1, 1, 5]
    assert job["options"]["init"] == [[0, 1], [9, 4]]
    by_query = post(server, CSV, {}, "/v1/kmeans?k=1&exclude=a&exclude=1").json()
    assert by_query["options"]["columns"] == ["c"]


def test_an_option_with_one_value_cannot_be_repeated(server):
    assert_problem(post(server, CSV, {}, "/v1/kmeans?k=2&k=3"), 422, "`k` is given twice")
    assert_problem(post(server, REQUEST, {}, "/v1/kmeans?k=2"), 422, "'k' is given twice")


def test_inline_can_be_a_form_field(server):
    form = {"k": 2, "inline": "false"}
    job = server.http.post("/v1/kmeans", files={"file": CSV}, data=form, headers=WAIT).json()
    assert "labels" not in job["result"]


def test_every_prefer_line_counts(server):
    lines = [("Prefer", "handling=lenient" + ", x" * 200), ("Prefer", "wait=60")]
    assert server.http.post("/v1/kmeans", content=REQUEST, headers=lines).status_code == 200
    path = server.submit_long()
    assert server.http.get(path, headers=[lines[0], ("Prefer", "wait=0")]).status_code == 202
    server.http.delete(path)


@pytest.mark.parametrize("rows", [20_000, pytest.param(500_000, marks=pytest.mark.slow)])
def test_long_options_work_as_short_ones_do(server, random, rows):
    values, weights = random.random((2, rows))
    request = {"data": values.tolist(), "weights": weights.tolist(), "k": 1}
    headers = WAIT | {"Idempotency-Key": f"weights-{rows}"}
    job = server.http.post("/v1/kmeans?inline=false", json=request, headers=headers).json()
    assert job["result"]["centers"] == [[pytest.approx(np.average(values, weights=weights))]]
    assert "not shown" in job["options"]["weights"]
    assert server.http.post("/v1/kmeans", json=request, headers=headers).json()["id"] == job["id"]
    request["weights"][-1] = -1
    assert_problem(server.run("kmeans", **request), 422, f"weights[{rows - 1}]")
