"""Warm worker processes, each on sockets of its own, so that a kill or a crash touches one job."""

import asyncio
import logging
import signal
from collections.abc import Callable
from subprocess import Popen

from kentron.jobs.engines.interface import WorkerDiedError
from kentron.jobs.engines.launch import Launched, launch
from kentron.jobs.messages import (
    BEGUN,
    FRAME_LENGTH,
    Call,
    ControlMessage,
    Ending,
    Progress,
    Ready,
    framed,
    read_report,
)
from kentron.jobs.storage.blobs import Blobs
from kentron.settings import Settings

_FIRST_WORKERS = 2
_GRACE_SECONDS = 0.4
_RESTART_PAUSE_SECONDS = 2

log = logging.getLogger(__name__)


class Process:
    def __init__(
        self, process: "Popen[bytes]", calls: asyncio.StreamWriter, steering: asyncio.StreamWriter
    ) -> None:
        self.process = process
        self._calls, self._steering = calls, steering
        self.ending: asyncio.Future[Ending] | None = None
        self.on_progress: Callable[[Progress], None] = lambda progress: None
        self.killed = False
        self.unanswered: Call | None = None

    def start(
        self, call: Call, on_progress: Callable[[Progress], None]
    ) -> "asyncio.Future[Ending]":
        self.ending, self.on_progress = asyncio.get_running_loop().create_future(), on_progress
        if not self._calls.is_closing():
            self.unanswered = call
            self._calls.write(framed(call))
        else:
            self.ending.set_exception(WorkerDiedError("it ended before the job began"))
        on_progress(BEGUN)
        return self.ending

    def share(self, threads: int) -> None:
        self._steer(threads, cancelled=False)

    def stop(self) -> None:
        """Ask the running call to stop, and kill the worker if it does not."""
        if ending := self.ending:
            self._steer(1, cancelled=True)
            asyncio.get_running_loop().call_later(
                _GRACE_SECONDS, lambda: None if ending.done() else self.kill()
            )

    def kill(self) -> None:
        self.killed = True
        self._calls.close()
        self._steering.close()
        self.process.kill()

    def _steer(self, threads: int, cancelled: bool) -> None:
        if self.unanswered and not self._steering.is_closing():
            self._steering.write(
                framed(ControlMessage(self.unanswered.blob_prefix, threads, cancelled))
            )


class Pool:
    """`settings.workers` workers for any job, and one more so that small ones never wait long."""

    is_local = True

    def __init__(self, settings: Settings, blobs: Blobs, early: Launched | None) -> None:
        """`early` is the first worker, if it has been launched already."""
        self._early = early
        self.capacity = settings.workers
        self.warm = self.restarts = 0
        self._settings, self._blobs = settings, blobs
        self._keepers: list[asyncio.Task[None]] = []
        self._any_ready = asyncio.Event()
        self._idle: list[Process] = []

    def start(self, on_idle: Callable[[], None]) -> None:
        self._on_idle = on_idle
        self._keepers = [asyncio.create_task(self._keep(slot)) for slot in range(self.capacity + 1)]

    async def close(self) -> None:
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.gather(*self._keepers, return_exceptions=True)

    def has_idle(self) -> bool:
        return bool(self._idle)

    def take(self) -> Process:
        return self._idle.pop()

    def release(self, worker: Process) -> None:
        if worker.ending and (worker.ending.cancel() or worker.ending.cancelled()):
            worker.kill()
        worker.ending = None
        if not worker.killed:
            self._idle.append(worker)
        self._on_idle()

    async def _keep(self, slot: int) -> None:
        if slot >= _FIRST_WORKERS:  # more would only slow the first on its way to ready
            await self._any_ready.wait()
        while True:
            try:
                was_warm = await self._host_one(slot)
            except Exception:
                log.exception("A worker could not be kept")
                was_warm = False
            self.restarts += 1
            if not was_warm:
                await asyncio.sleep(_RESTART_PAUSE_SECONDS)

    async def _host_one(self, slot: int) -> bool:
        """Run a worker until it dies. Returns whether it ever became ready."""
        launched, self._early = self._early or launch(self._settings, slot), None
        reports, calls = await asyncio.open_unix_connection(sock=launched.calls)
        _, steering = await asyncio.open_unix_connection(sock=launched.steering)
        worker, warm = Process(launched.process, calls, steering), False
        try:
            while True:
                (length,) = FRAME_LENGTH.unpack(await reports.readexactly(FRAME_LENGTH.size))
                report = read_report(await reports.readexactly(length))
                if isinstance(report, Ready):
                    warm, self.warm = True, self.warm + 1
                    self._any_ready.set()
                    self.release(worker)
                elif isinstance(report, Progress):
                    worker.on_progress(report)
                elif worker.ending and not worker.ending.done():
                    worker.unanswered = None
                    worker.ending.set_result(report)
        except (asyncio.IncompleteReadError, ConnectionError):
            return warm
        finally:
            self.warm -= warm
            await self._bury(worker)

    async def _bury(self, worker: Process) -> None:
        if worker in self._idle:
            self._idle.remove(worker)
        worker.kill()
        code = await asyncio.to_thread(worker.process.wait)
        names = {number.value: number.name for number in signal.Signals}
        how = (
            f"killed by {names.get(-code, f'signal {-code}')}"
            if code < 0
            else f"exit status {code}"
        )
        log.info("Worker ended", extra={"pid": worker.process.pid, "how": how})
        if worker.ending and not worker.ending.done():
            worker.ending.set_exception(WorkerDiedError(how, aborted=code == -signal.SIGABRT))
        if worker.unanswered:
            await self._blobs.discard_prefix(worker.unanswered.blob_prefix)
