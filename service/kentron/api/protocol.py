"""One HTTP connection: uvicorn's protocol, with deadlines, limits and problem documents."""

import fcntl
import socket
import struct
import termios
from contextlib import suppress

import httptools
from uvicorn._types import ASGI3Application
from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from kentron.api.problems import problem_response
from kentron.errors import KentronError, MalformedRequestError, RequestTimeoutError

# Both are far above real requests. They bound a connection's memory, and a search for a header.
_MAX_HEADER_BYTES, _MAX_HEADER_LINES = 1 << 20, 1000
_MAX_PIPELINED = 1000  # requests sent ahead of their turn, which uvicorn would queue without end
LINGER_SECONDS = 1  # for a caller that is still sending to notice an answer, over any network
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)  # SO_LINGER, switched on with a time of zero


class Protocol(HttpToolsProtocol):
    _header_bytes: int | None = None  # None outside the headers
    _requests = _reads = _drains = 0  # counted so that `enforce_deadline` can see progress
    _last_wait: tuple[object, ...] | None = None
    _waiting_since = 0.0
    _answering: RequestResponseCycle | None = (
        None  # `cycle` is the last one read, maybe a later one
    )

    def connection_lost(self, exc: Exception | None) -> None:
        if self._answering and not self._answering.response_complete:
            self._answering.disconnected = True
            self._answering.message_event.set()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        if self.parser is None:
            return
        self._unset_keepalive_if_required()
        self._reads += 1
        is_large = len(data) > HIGH_WATER_LIMIT
        try:
            while True:
                try:
                    self.parser.feed_data(data)
                    break
                except httptools.HttpParserUpgrade as offer:
                    data = memoryview(data)[offer.args[0] :]
                    self._decline_upgrade()
        except httptools.HttpParserError as error:
            cause = error.__context__  # what a callback raised
            invalid = MalformedRequestError(f"The request is not valid HTTP: {cause or error}.")
            self.refuse(cause if isinstance(cause, KentronError) else invalid)
            return
        if self._header_bytes is not None:
            self._header_bytes += len(data)
            if self._header_bytes > _MAX_HEADER_BYTES:
                self.refuse(MalformedRequestError("The request's headers are over 1 MiB."))
        if is_large and not self.flow.read_paused and not self.transport.is_closing():
            # The loop would read on for megabytes, which takes long if they come in tiny chunks.
            self.flow.pause_reading()
            self.loop.call_soon(self._resume_reading)

    def on_message_begin(self) -> None:
        self._header_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        self._requests += 1
        if len(self.headers) > _MAX_HEADER_LINES:
            raise MalformedRequestError(f"The request has over {_MAX_HEADER_LINES:,} headers.")
        if len(self.pipeline) > _MAX_PIPELINED:
            raise MalformedRequestError("Too many requests were sent ahead of their answers.")
        if not self.parser.should_upgrade():
            super().on_headers_complete()
        elif self.parser.get_method() == b"CONNECT":
            raise MalformedRequestError("CONNECT is for proxies, and Kentron is not one.")

    def on_body(self, body: bytes) -> None:
        if len(body) > HIGH_WATER_LIMIT and not self.cycle.body:
            # uvicorn's bytearray would copy the chunk twice; appending to b"" copies nothing.
            self.cycle.body = b""  # type: ignore[assignment]
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def resume_writing(self) -> None:
        self._drains += 1
        super().resume_writing()

    def enforce_deadline(self, now: float, seconds: float) -> None:
        """End the connection if every call of this for `seconds` has found the same wait."""
        wait = self._current_wait()
        if wait != self._last_wait:
            self._last_wait, self._waiting_since = wait, now
        elif wait and now - self._waiting_since >= seconds:
            if wait[0] == "download":
                self._reset()
            elif wait[0] == "body":
                self.refuse(RequestTimeoutError(f"None of the body arrived for {seconds:g} s."))
            elif self._header_bytes is not None:
                self.refuse(RequestTimeoutError(f"The headers took over {seconds:g} s."))
            else:
                self.transport.close()

    def refuse(self, error: KentronError) -> None:
        """Answer with a problem, unless an answer has begun, and end the connection."""
        if self.parser is None or self.transport.is_closing():
            return
        self.parser = None  # type: ignore[assignment]
        cycle = self.cycle
        is_open = cycle is not None and (cycle.more_body or not cycle.response_complete)
        if self.pipeline or (is_open and cycle.response_started):
            self.transport.close()
            return
        self._write_problem(error)
        if not is_open:
            self.transport.close()
            return
        # The application finds its caller gone, and logs the status that was sent in its place.
        cycle.scope["refused_with"] = error.status  # type: ignore[typeddict-unknown-key]
        cycle.disconnected, cycle.waiting_for_100_continue = True, False
        cycle.message_event.set()
        # Closing with unread input resets the connection, which can destroy the answer.
        self.flow.resume_reading()
        self.transport.write_eof()
        self.loop.call_later(LINGER_SECONDS, self.transport.close)

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: ASGI3Application) -> None:
        self._answering = cycle
        super()._start_asgi_task(cycle, app)

    def _resume_reading(self) -> None:
        if not self.transport.is_closing():
            self.flow.resume_reading()

    def _decline_upgrade(self) -> None:
        """Parse the headers again without the offer, as httptools skips an upgrade's body.

        RFC 9110 §7.8 lets a server ignore the offer, which Java's HttpClient makes by default.
        """
        method, version = self.parser.get_method(), self.parser.get_http_version()
        lines = [b"%b %b HTTP/%b" % (method, self.url, version.encode())]
        lines += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn does
        self.parser.feed_data(b"\r\n".join([*lines, b"", b""]))

    def _current_wait(self) -> tuple[object, ...] | None:
        """What the caller owes, and how far it has got. None if it is the server's turn."""
        if buffered := self.transport.get_write_buffer_size():
            return "download", self._drains, buffered + self._bytes_in_kernel()
        cycle = self.cycle
        if cycle is None or cycle.response_complete:
            # Single bytes must not buy time here, where no key has been checked. A connection
            # that is merely idle has uvicorn's own timer.
            return None if self.timeout_keep_alive_task else ("request", self._requests)
        is_held_up = self.flow.read_paused or cycle.waiting_for_100_continue or self.pipeline
        return ("body", self._reads) if cycle.more_body and not is_held_up else None

    def _bytes_in_kernel(self) -> int:
        """The kernel buffers megabytes, which would hide the progress of a slow reader."""
        with suppress(OSError):  # only Linux answers this for a socket
            descriptor = self.transport.get_extra_info("socket").fileno()
            return int(struct.unpack("i", fcntl.ioctl(descriptor, termios.TIOCOUTQ, bytes(4)))[0])
        return 0

    def _reset(self) -> None:
        """Drop the unsent bytes, also those in the kernel, which a plain close would keep."""
        with suppress(OSError):
            connection = self.transport.get_extra_info("socket")
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
        self.transport.abort()

    def _write_problem(self, error: KentronError) -> None:
        response = problem_response(error.problem(), {"Connection": "close"})
        headers = [*self.server_state.default_headers, *response.raw_headers]
        lines = [STATUS_LINE[error.status], *(b"%b: %b\r\n" % header for header in headers)]
        self.transport.write(b"".join([*lines, b"\r\n", response.body]))
