"""The server's handle on one worker process."""

import asyncio
from subprocess import Popen

import psutil

from kentron.jobs.engines import messages
from kentron.jobs.engines.interface import OnProgress, WorkerDiedError
from kentron.jobs.engines.messages import Call, Outcome, Stopped, encode_frame

_GRACE_SECONDS = 0.4  # before a kill; short enough to free a cancelled job's cores within a second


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
        self.idle_bytes = 0  # resident when the worker became ready
        self._verdict: Outcome | None = None  # the outcome of a call that the server has stopped
        self._statistics = psutil.Process(process.pid)

    def start(self, call: Call, on_progress: OnProgress) -> asyncio.Future[Outcome]:
        self.outcome, self.on_progress = asyncio.get_running_loop().create_future(), on_progress
        if not self._calls.is_closing():
            self.pending_call = call
            self._calls.write(encode_frame(call))
        else:
            self.end_call(WorkerDiedError("it ended before the job began"))
        on_progress(messages.STARTED)
        return self.outcome

    def end_call(self, ending: Outcome | WorkerDiedError) -> None:
        if not self.outcome or self.outcome.done():
            return
        if not isinstance(ending, WorkerDiedError):
            self.pending_call = None
        if self._verdict and isinstance(ending, Stopped | WorkerDiedError):
            ending = self._verdict
        self._verdict = None
        if isinstance(ending, WorkerDiedError):
            self.outcome.set_exception(ending)
        else:
            self.outcome.set_result(ending)

    def growth(self) -> int:
        """The resident bytes above `idle_bytes`."""
        try:
            return max(0, self._statistics.memory_info().rss - self.idle_bytes)
        except psutil.Error:  # it has just died
            return 0

    def set_threads(self, threads: int) -> None:
        self._send_control(threads=threads)

    def grant(self, memory: float) -> None:
        self._send_control(granted=memory)

    def stop(self, verdict: Outcome | None = None) -> None:
        """Ask the running call to stop, and kill the worker if it does not."""
        if (outcome := self.outcome) and not outcome.done():
            self._verdict = verdict or self._verdict
            self._send_control(threads=1, cancelled=True)
            loop = asyncio.get_running_loop()
            loop.call_later(_GRACE_SECONDS, lambda: None if outcome.done() else self.kill())

    def kill(self, verdict: Outcome | None = None) -> None:
        self.killed, self._verdict = True, verdict or self._verdict
        self.process.kill()
        self._calls.close()
        self._control.close()

    def _send_control(self, threads: int = 0, cancelled: bool = False, granted: float = 0) -> None:
        if (call := self.pending_call) and not self._control.is_closing():
            message = messages.ControlMessage(call.blob_prefix, threads, cancelled, granted)
            self._control.write(encode_frame(message))
