"""A pool of warm worker processes. Each has its own sockets, so a crash affects only one job."""

import asyncio
import logging
import signal
from collections.abc import Callable
from subprocess import Popen

from kentron.jobs.engines import messages
from kentron.jobs.engines.interface import OnProgress, WorkerDiedError
from kentron.jobs.engines.launch import LaunchedWorker, launch
from kentron.jobs.engines.messages import FRAME_LENGTH, Call, Outcome, encode_frame
from kentron.jobs.storage.blobs import Blobs
from kentron.settings import Settings

_INITIAL_WORKERS = 2  # the rest start later, since they would slow these down while loading
_GRACE_SECONDS = 0.4  # before a kill; short enough to free a cancelled job's cores within a second
_RESTART_DELAY_SECONDS = 2  # keeps a worker that cannot start from restarting in a tight loop

log = logging.getLogger(__name__)


class WorkerProcess:
    def __init__(
        self, process: Popen[bytes], calls: asyncio.StreamWriter, control: asyncio.StreamWriter
    ) -> None:
        self.process = process
        self._calls, self._control = calls, control
        self.outcome: asyncio.Future[Outcome] | None = None
        self.on_progress: OnProgress = lambda progress: None
        self.killed = False
        self.pending_call: Call | None = None  # sent, but not yet answered

    def start(self, call: Call, on_progress: OnProgress) -> asyncio.Future[Outcome]:
        self.outcome, self.on_progress = asyncio.get_running_loop().create_future(), on_progress
        if not self._calls.is_closing():
            self.pending_call = call
            self._calls.write(encode_frame(call))
        else:
            self.outcome.set_exception(WorkerDiedError("it ended before the job began"))
        on_progress(messages.STARTED)
        return self.outcome

    def set_threads(self, threads: int) -> None:
        self._send_control(threads, cancelled=False)

    def stop(self) -> None:
        """Ask the running call to stop, and kill the worker if it does not."""
        if outcome := self.outcome:
            self._send_control(1, cancelled=True)
            loop = asyncio.get_running_loop()
            loop.call_later(_GRACE_SECONDS, lambda: None if outcome.done() else self.kill())

    def kill(self) -> None:
        self.killed = True
        self._calls.close()
        self._control.close()
        self.process.kill()

    def _send_control(self, threads: int, cancelled: bool) -> None:
        if self.pending_call and not self._control.is_closing():
            message = messages.ControlMessage(self.pending_call.blob_prefix, threads, cancelled)
            self._control.write(encode_frame(message))


class Pool:
    """Keeps `settings.workers` workers, and one more so that small jobs never wait long."""

    is_local = True

    def __init__(
        self, settings: Settings, blobs: Blobs, first_worker: LaunchedWorker | None
    ) -> None:
        self._first_worker = first_worker  # launched by the command while the server was loading
        self.capacity = settings.workers
        self.ready_workers = self.restarts = 0
        self._settings, self._blobs = settings, blobs
        self._supervisors: list[asyncio.Task[None]] = []
        self._any_ready = asyncio.Event()
        self._idle: list[WorkerProcess] = []

    def start(self, on_idle: Callable[[], None]) -> None:
        self._on_idle = on_idle
        for slot in range(self.capacity + 1):
            self._supervisors.append(asyncio.create_task(self._supervise(slot)))

    async def close(self) -> None:
        for supervisor in self._supervisors:
            supervisor.cancel()
        await asyncio.gather(*self._supervisors, return_exceptions=True)

    def has_idle(self) -> bool:
        return bool(self._idle)

    def acquire(self) -> WorkerProcess:
        return self._idle.pop()

    def release(self, worker: WorkerProcess) -> None:
        if worker.outcome and (worker.outcome.cancel() or worker.outcome.cancelled()):
            worker.kill()
        worker.outcome = None
        if not worker.killed:
            self._idle.append(worker)
        self._on_idle()

    async def _supervise(self, slot: int) -> None:
        if slot >= _INITIAL_WORKERS:
            await self._any_ready.wait()
        while True:
            try:
                was_ready = await self._run_worker(slot)
            except Exception:
                log.exception("A worker could not be started or supervised")
                was_ready = False
            self.restarts += 1
            if not was_ready:
                await asyncio.sleep(_RESTART_DELAY_SECONDS)

    async def _run_worker(self, slot: int) -> bool:
        """Run a worker until it dies. Returns whether it ever became ready."""
        launched, self._first_worker = self._first_worker or launch(self._settings, slot), None
        reader, calls = await asyncio.open_unix_connection(sock=launched.calls)
        _, control = await asyncio.open_unix_connection(sock=launched.control)
        worker, is_ready = WorkerProcess(launched.process, calls, control), False
        try:
            while True:
                (length,) = FRAME_LENGTH.unpack(await reader.readexactly(FRAME_LENGTH.size))
                message = messages.decode_worker_message(await reader.readexactly(length))
                if isinstance(message, messages.Ready):
                    is_ready, self.ready_workers = True, self.ready_workers + 1
                    self._any_ready.set()
                    self.release(worker)
                elif isinstance(message, messages.Progress):
                    worker.on_progress(message)
                elif worker.outcome and not worker.outcome.done():
                    worker.pending_call = None
                    worker.outcome.set_result(message)
        except asyncio.IncompleteReadError, ConnectionError:
            return is_ready
        finally:
            self.ready_workers -= is_ready
            await self._reap(worker)

    async def _reap(self, worker: WorkerProcess) -> None:
        if worker in self._idle:
            self._idle.remove(worker)
        worker.kill()
        code = await asyncio.to_thread(worker.process.wait)
        names = {number.value: number.name for number in signal.Signals}
        signal_name = names.get(-code, f"signal {-code}")
        cause = f"killed by {signal_name}" if code < 0 else f"exit status {code}"
        log.info("Worker ended", extra={"pid": worker.process.pid, "how": cause})
        if worker.outcome and not worker.outcome.done():
            worker.outcome.set_exception(WorkerDiedError(cause, aborted=code == -signal.SIGABRT))
        if worker.pending_call:  # its outputs may be half written
            await self._blobs.discard_prefix(worker.pending_call.blob_prefix)
