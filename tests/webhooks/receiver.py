"""A webhook receiver on loopback."""

import base64
import hashlib
import hmac
import json
import threading
from contextlib import suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

KEY = bytes(range(32))
SECRET = "whsec_" + base64.b64encode(KEY).decode()
SILENCE, HANG_UP = "silence", "hang up"


class Request(NamedTuple):
    path: str
    headers: Message
    body: bytes

    def verified(self, key=KEY):
        """Returns the event, once its signature has been checked."""
        prefix = f"{self.headers['webhook-id']}.{self.headers['webhook-timestamp']}."
        digest = hmac.new(key, prefix.encode() + self.body, hashlib.sha256).digest()
        assert (
            "v1," + base64.b64encode(digest).decode() in self.headers["webhook-signature"].split()
        )
        return json.loads(self.body)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        answer = self.server.answers.pop(0) if self.server.answers else self.server.usual_answer
        self.server.requests.append(Request(self.path, self.headers, body))
        if answer == SILENCE:
            self.server.closing.wait()
        elif answer != HANG_UP:
            status, headers = answer if isinstance(answer, tuple) else (answer, {})
            with suppress(ConnectionError):
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()

    do_GET = do_POST  # a redirect that was followed would arrive as a GET

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    """It gives its `answers` in turn: a status, one with headers, SILENCE or HANG_UP."""

    request_queue_size = 128

    def __init__(self, *answers, usual_answer=204, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answers, self.usual_answer = list(answers), usual_answer
        self.requests, self.closing = [], threading.Event()
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}/done"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def events(self):
        return [request.verified() for request in self.requests]
