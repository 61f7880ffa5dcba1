"""`parallel_for` under errors, interrupts, forks and concurrent callers."""

import multiprocessing
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from kentron.algorithms.kmeans.fit import KMeans
from kentron.algorithms.runtime import execution
from kentron.algorithms.runtime.execution import CancelledError, Control, parallel_for, supervised

THREADS, CHUNKS = 4, 200
MUCH_WORK = 1e12  # enough to make each index a chunk
TIMEOUT = 30  # seconds; only a failing test waits this long


def run(kernel, count=CHUNKS, control=None):
    with supervised(control or Control(THREADS)):
        parallel_for(kernel, count, MUCH_WORK)


def is_caller():
    return threading.current_thread() is threading.main_thread()


def interrupt_caller():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


def run_on_all_threads():
    barrier = threading.Barrier(THREADS, timeout=TIMEOUT)
    run(lambda start, stop: barrier.wait(), THREADS)


@pytest.fixture(autouse=True)
def _default_interrupt_handler():
    """A process that is started in the background ignores SIGINT."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize("work", [0, 1e6, 1e8, MUCH_WORK])
def test_each_index_is_visited_once(threads, work):
    visited = []
    with supervised(Control(threads)):
        parallel_for(lambda start, stop: visited.extend(range(start, stop)), 101, work)
    assert sorted(visited) == list(range(101))


@pytest.mark.parametrize(
    ("error", "in_caller"), [(KeyboardInterrupt, True), (ValueError, True), (ValueError, False)]
)
def test_an_error_stops_the_other_threads_after_their_current_chunk(error, in_caller):
    barrier, first = threading.Barrier(THREADS, timeout=TIMEOUT), threading.Lock()
    started, finished = [], []

    def kernel(start, stop):
        started.append(start)
        if start < THREADS:
            barrier.wait()
            if is_caller() == in_caller and first.acquire(blocking=False):
                raise error
            time.sleep(0.5)
        finished.append(start)

    with pytest.raises(error):
        run(kernel)
    assert (len(started), len(finished)) == (THREADS, THREADS - 1)
    run_on_all_threads()


@pytest.mark.parametrize("interrupts", [1, 3])
def test_interrupts_during_the_wait_are_raised_once_the_helpers_have_finished(interrupts):
    barrier, finished = threading.Barrier(2, timeout=TIMEOUT), []

    def kernel(start, stop):
        barrier.wait()
        if not is_caller():
            for _ in range(interrupts):
                time.sleep(0.2)
                interrupt_caller()
            time.sleep(0.2)
        finished.append(start)

    with pytest.raises(KeyboardInterrupt):
        run(kernel, 2)
    assert sorted(finished) == [0, 1]


def test_a_helper_that_starts_after_an_interrupt_does_nothing(monkeypatch):
    tasks, started = [], []

    def offer(task):
        tasks.append(task)
        raise KeyboardInterrupt

    monkeypatch.setattr(execution._helpers, "offer", offer)
    with pytest.raises(KeyboardInterrupt):
        run(lambda start, stop: started.append(start))
    tasks[0]()
    assert not started


def test_cancelling_skips_the_remaining_chunks():
    control, started = Control(THREADS), []

    def kernel(start, stop):
        control.cancelled = True
        started.append(start)

    with pytest.raises(CancelledError):
        run(kernel, control=control)
    assert 1 <= len(started) <= THREADS


def test_the_caller_does_all_the_work_if_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(execution, "_helpers", execution._HelperPool())
    monkeypatch.setattr(threading.Thread, "start", refuse)
    started = []
    run(lambda start, stop: started.append(start))
    assert started == list(range(CHUNKS))


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_child_gets_all_its_threads():
    run_on_all_threads()  # the child inherits a pool with idle threads
    child = multiprocessing.get_context("fork").Process(target=run_on_all_threads, daemon=True)
    child.start()
    child.join(2 * TIMEOUT)
    assert child.exitcode == 0


def test_a_thread_can_still_compute_after_the_main_thread_has_ended():
    program = """
import threading
from kentron.algorithms.runtime.execution import Control, parallel_for, supervised

def compute():
    threading.main_thread().join()
    with supervised(Control(2)):
        parallel_for(lambda start, stop: None, 2, 1e12)
    print("done")

threading.Thread(target=compute).start()
"""
    assert subprocess.check_output([sys.executable, "-c", program], timeout=TIMEOUT) == b"done\n"


def test_concurrent_callers_each_get_their_threads_and_only_their_own_errors():
    barrier = threading.Barrier(3 * THREADS, timeout=TIMEOUT)

    def call(outcome):
        control, finished = Control(THREADS), []

        def kernel(start, stop):
            if start < THREADS:
                barrier.wait()
            if outcome == "error":
                raise ValueError
            control.cancelled = outcome == "cancelled"
            finished.append(start)

        run(kernel, control=control)
        return len(finished)

    with ThreadPoolExecutor(3) as callers:
        failed, cancelled, succeeded = (
            callers.submit(call, outcome) for outcome in ("error", "cancelled", "success")
        )
    assert isinstance(failed.exception(), ValueError)
    assert isinstance(cancelled.exception(), CancelledError)
    assert succeeded.result() == CHUNKS


@pytest.mark.parametrize("width", [1, 3])
def test_concurrent_fits_match_sequential_ones(random, width):
    kmeans = KMeans(random.normal(size=(60_000, width)))

    def fit(k):
        progress = []
        with supervised(Control(3), lambda *update: progress.append(update)):
            found = kmeans.fit(k)
            return found.centers.tobytes(), found.label_rows().tobytes(), progress

    ks = range(2, 14)
    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(fit, ks)) == [fit(k) for k in ks]
