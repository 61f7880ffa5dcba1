"""What happens on a connection, below the routes."""

import json
from contextlib import suppress

import pytest

from tests.server import assert_problem, read_response

BODY = json.dumps({"data": [1, 2, 9, 10], "k": 3}).encode()
POST = b"POST /v1/kmeans HTTP/1.1\r\nHost: localhost\r\nPrefer: wait\r\n"
HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n"


@pytest.mark.parametrize(
    "offer",
    [
        b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n",
        b"Connection: upgrade\r\nUpgrade: websocket\r\n",
    ],
    ids=["h2c", "websocket"],
)
@pytest.mark.parametrize(
    "framed",
    [
        b"Content-Length: %d\r\n\r\n%b" % (len(BODY), BODY),
        CHUNKED + b"%x\r\n%b\r\n0\r\n\r\n" % (len(BODY), BODY),
    ],
    ids=["length", "chunked"],
)
def test_an_upgrade_offer_is_ignored_and_the_connection_lives_on(server, offer, framed):
    with server.connect() as connection:
        for _ in range(2):
            connection.sendall(POST + offer + framed)
            assert read_response(connection).json()["options"]["k"] == 3
        connection.sendall(HEALTH + offer + b"\r\n")
        assert read_response(connection).status_code == 200


def test_the_body_of_an_upgrade_offer_is_never_taken_for_a_request(server):
    inner = HEALTH + b"\r\n"
    offer = b"Connection: upgrade\r\nUpgrade: h2c\r\nContent-Length: %d\r\n\r\n" % len(inner)
    last = HEALTH + b"Connection: close\r\n\r\n"
    with server.connect(HEALTH + offer + inner + last) as connection:
        assert b"".join(iter(lambda: connection.recv(4096), b"")).count(b"200 OK") == 2


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        (b"hello\r\n\r\n", "not valid HTTP"),
        (b"GET /healthz HTTP/1.1\r\n\r\n", "Host"),
        (b"GET /\xff HTTP/1.1\r\nHost: localhost\r\n\r\n", "not valid HTTP"),
        (b"CONNECT localhost:1 HTTP/1.1\r\nHost: localhost\r\n\r\n", "CONNECT"),
        (POST + b"Content-Length: x\r\n\r\n", "Content-Length"),
        (POST + CHUNKED + b"zz\r\n", "chunk"),
        (HEALTH + b"A: b\r\n" * 1001 + b"\r\n", "1,000 headers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_http_gets_a_problem(server, request_, words):
    with server.connect(request_) as connection:
        assert_problem(read_response(connection), 400, words)
        assert connection.recv(1) == b""


def test_a_flood_of_pipelined_requests_is_cut_off(server):
    answers = b""
    with server.connect() as connection, suppress(ConnectionError):
        connection.sendall((HEALTH + b"\r\n") * 50_000)
        while chunk := connection.recv(1 << 16):
            answers += chunk
    assert answers.count(b"200 OK") < 1000
    assert server.http.get("/healthz").status_code == 200


def test_a_bad_range_is_ignored(server):
    assert server.http.get("/static/page.js", headers={"Range": "bytes=x"}).status_code == 200


def test_a_redirect_names_no_host(server):
    assert server.http.get("/v1/jobs/?limit=1").headers["Location"] == "/v1/jobs?limit=1"
