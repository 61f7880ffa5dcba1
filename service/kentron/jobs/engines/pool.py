"""A pool of warm worker processes. Each has its own sockets, so a crash affects only one job."""

import asyncio
import logging
import signal
from collections.abc import Callable

from kentron.jobs.engines import messages
from kentron.jobs.engines.budget import MemoryBudget
from kentron.jobs.engines.guard import MemoryGuard
from kentron.jobs.engines.interface import WorkerDiedError
from kentron.jobs.engines.launch import LaunchedWorker, launch
from kentron.jobs.engines.messages import FRAME_LENGTH
from kentron.jobs.engines.process import WorkerProcess
from kentron.jobs.storage.blobs import Blobs
from kentron.settings import JOB_MEMORY_SHARE, Settings

_INITIAL_WORKERS = 2  # the rest start later, since they would slow these down while loading
_RESTART_DELAY_SECONDS = 2  # keeps a worker that cannot start from restarting in a tight loop

log = logging.getLogger(__name__)


class Pool:
    """Keeps `settings.workers` workers, and one more so that small jobs never wait long."""

    is_local = True

    def __init__(
        self, settings: Settings, blobs: Blobs, first_worker: LaunchedWorker | None
    ) -> None:
        self._first_worker = first_worker  # launched by the command while the server was loading
        self.capacity = settings.workers
        self.ready_workers = self.restarts = 0
        self.memory = MemoryBudget(settings.memory_bytes)
        self._settings, self._blobs = settings, blobs
        self._supervisors: list[asyncio.Task[None]] = []
        self._any_ready = asyncio.Event()
        self._idle: list[WorkerProcess] = []

    def start(self, on_idle: Callable[[], None]) -> None:
        self._on_idle = on_idle
        self._guard = MemoryGuard(self._settings, self.memory, on_idle)
        for slot in range(self.capacity + 1):
            self._supervisors.append(asyncio.create_task(self._supervise(slot)))

    async def close(self) -> None:
        for supervisor in self._supervisors:
            supervisor.cancel()
        await asyncio.gather(*self._supervisors, return_exceptions=True)

    def has_idle(self) -> bool:
        while self._idle and self._idle[-1].killed:
            self._idle.pop()
        return bool(self._idle)

    def acquire(self, memory: float) -> WorkerProcess:
        self.memory.open(worker := self._idle.pop(), memory)
        self._guard.watch()
        return worker

    def release(self, worker: WorkerProcess) -> None:
        if worker.outcome and (worker.outcome.cancel() or worker.outcome.cancelled()):
            worker.kill()
        worker.outcome = None
        self._guard.inspect(worker)
        self.memory.close(worker)
        self._offer(worker)

    def _offer(self, worker: WorkerProcess) -> None:
        if not worker.killed:
            self._idle.append(worker)
        self._on_idle()

    def _reserve(self, worker: WorkerProcess, size: float) -> None:
        """Grant a call `size` bytes more than it holds, or stop it until they are free."""
        if worker not in self.memory.claims:  # the call was abandoned
            return
        # An estimate may include what the call already holds, so the sum can exceed any job's size.
        need = min(worker.growth() + size, self.memory.total * JOB_MEMORY_SHARE)
        if self.memory.extend(worker, need):
            worker.grant(size)
        else:
            worker.stop(messages.Deferred(self.memory.next_need(worker, need)))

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
                match messages.decode_worker_message(await reader.readexactly(length)):
                    case messages.Progress() as progress:
                        worker.on_progress(progress)
                    case messages.Reserve(size):
                        self._reserve(worker, size)
                    case messages.Ready(resident_bytes):
                        is_ready, self.ready_workers = True, self.ready_workers + 1
                        worker.idle_bytes = resident_bytes
                        self._guard.workers.add(worker)
                        self._any_ready.set()
                        self._offer(worker)
                    case outcome:
                        worker.end_call(outcome)
        except asyncio.IncompleteReadError, ConnectionError:
            return is_ready
        finally:
            self.ready_workers -= is_ready
            await self._reap(worker)

    async def _reap(self, worker: WorkerProcess) -> None:
        if worker in self._idle:
            self._idle.remove(worker)
        self._guard.workers.discard(worker)
        worker.kill()
        code = await asyncio.to_thread(worker.process.wait)
        names = {number.value: number.name for number in signal.Signals}
        signal_name = names.get(-code, f"signal {-code}")
        cause = f"killed by {signal_name}" if code < 0 else f"exit status {code}"
        log.info("Worker ended", extra={"pid": worker.process.pid, "how": cause})
        worker.end_call(WorkerDiedError(cause, aborted=code == -signal.SIGABRT))
        if worker.pending_call:  # its outputs may be half written
            await self._blobs.discard_prefix(worker.pending_call.blob_prefix)
