"""The server's handle on the process that serves named models.

Quick calls and the others have a socket and a thread each, so that one row never waits behind a
batch, or behind the loading of a model. Each socket is answered in order.
"""

import asyncio
import logging
from collections import deque
from contextlib import suppress
from typing import cast

from kentron.errors import QueueFullError, TimedOutError, WorkerLostError
from kentron.jobs.engines import messages
from kentron.jobs.engines.launch import SERVING_MODULE, launch
from kentron.jobs.engines.messages import FRAME_LENGTH, Answer, Assign, encode_frame
from kentron.settings import Settings

_MAX_WAITING_BYTES = 128 << 20  # of bodies: eight of the largest, and seconds of work
_MAX_SECONDS = 120  # for an answer; it allows for compiling a method's kernels on first use

log = logging.getLogger(__name__)


class _ProcessEndedError(Exception):
    pass


class _Channel(asyncio.Protocol):
    def __init__(self) -> None:
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting: deque[asyncio.Future[Answer]] = deque()
        self._received = bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def send(self, call: Assign) -> asyncio.Future[Answer]:
        if self.transport.is_closing():
            raise _ProcessEndedError
        if self.transport.get_write_buffer_size() > _MAX_WAITING_BYTES:
            raise QueueFullError("Too many rows are waiting to be assigned. Try again shortly.")
        self._waiting.append(answer := self.closed.get_loop().create_future())
        self.transport.write(encode_frame(call))
        return answer

    def data_received(self, data: bytes) -> None:
        received, start = self._received, FRAME_LENGTH.size
        received += data
        while len(received) >= start:
            if len(received) < (end := start + FRAME_LENGTH.unpack_from(received)[0]):
                return
            if not (answer := self._waiting.popleft()).cancelled():
                answer.set_result(messages.decode_answer(received[start:end]))
            del received[:end]

    def connection_lost(self, error: Exception | None) -> None:
        for answer in self._waiting:
            if not answer.cancelled():
                answer.set_exception(_ProcessEndedError())
        if not self.closed.cancelled():
            self.closed.set_result(None)


class ServingProcess:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._supervisor: asyncio.Task[None] | None = None
        self._channels: asyncio.Future[list[_Channel]]  # for the other calls, and for quick ones

    def start(self) -> None:
        """Launch the process, unless it is running."""
        if not self._supervisor:
            self._channels = asyncio.get_running_loop().create_future()
            self._supervisor = asyncio.create_task(self._supervise())

    async def close(self) -> None:
        if supervisor := self._supervisor:
            supervisor.cancel()
            await asyncio.wait([supervisor])

    async def call(self, call: Assign, is_quick: bool) -> Answer:
        """If the process dies, the call is made once more on a new one, as it stores nothing."""
        for _ in range(2):
            self.start()
            channels = self._channels
            with suppress(_ProcessEndedError):
                channel = (await asyncio.shield(channels))[is_quick]
                return await (channel.send(call) if is_quick else _in_time(channel, call))
            if self._supervisor and channels is self._channels:
                await asyncio.wait([self._supervisor])
        raise WorkerLostError("The process that serves models died. The server's log has more.")

    async def _supervise(self) -> None:
        loop, channels, process = asyncio.get_running_loop(), list[_Channel](), None
        try:
            process, *sockets = launch(self._settings, module=SERVING_MODULE)
            for end in sockets:
                channels.append((await loop.create_unix_connection(_Channel, sock=end))[1])
            self._channels.set_result(channels)
            await asyncio.wait([each.closed for each in channels], return_when="FIRST_COMPLETED")
            log.warning("The process that serves models ended")
        except OSError:
            log.exception("The process that serves models could not be started")
        finally:
            if not self._channels.done():
                self._channels.set_exception(_ProcessEndedError())
            for channel in channels:
                channel.transport.abort()
            if process:
                process.kill()
                await asyncio.to_thread(process.wait)
            self._supervisor = None


async def _in_time(channel: _Channel, call: Assign) -> Answer:
    try:
        return await asyncio.wait_for(channel.send(call), _MAX_SECONDS)
    except TimeoutError:
        channel.transport.abort()  # which ends the process
        raise TimedOutError(f"That took over {_MAX_SECONDS} s. Use `predict`.") from None
