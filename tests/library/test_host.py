"""The library as a guest in its caller's process."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import kentron

NOISE = np.random.default_rng(0).random((60_000, 16))
STATE = """
import csv, logging, os, numba, numpy, scipy.linalg, threadpoolctl

def state():
    return (
        dict(os.environ),
        {name: repr(getattr(numba.config, name)) for name in dir(numba.config) if name.isupper()},
        [library["num_threads"] for library in threadpoolctl.threadpool_info()],
        (csv.field_size_limit(), logging.root.handlers[:], numpy.geterr()),
    )

numpy.seterr(all="raise")
before = state()
import kentron
kentron.kmeans("examples/customers.csv", k=3, components=2)
kentron.kmeans(numpy.eye(5, 3) * 1e-170, k=2)
assert state() == before
"""
ENDLESS = """
import time, numpy, kentron
rows = numpy.random.default_rng(0).random((60_000, 16))
kentron.elbow("examples/customers.csv", effort="best")  # polars has its own handler for Ctrl-C
try:
    print("started", flush=True)
    kentron.elbow(rows, k_max=3000, effort="best")
except KeyboardInterrupt:
    busy = time.process_time()
    time.sleep(0.2)
    print(time.process_time() - busy < 0.1, kentron.kmeans([1, 2, 9], k=2).labels)
"""
FORKING = """
import multiprocessing, threading, os, time, numpy, kentron, threadpoolctl

def blas_threads():
    return [library["num_threads"] for library in threadpoolctl.threadpool_info()]

def in_child(data):
    try:
        return kentron.kmeans(data, k=2).k, blas_threads() == before
    except Exception as error:
        return "`spawn`" in str(error)

rows = numpy.random.default_rng(0).random((20_000, 4))
kentron.kmeans("examples/customers.csv", k=2), kentron.elbow(rows, k_max=12)
before = blas_threads()
threading.Thread(target=lambda: kentron.elbow(rows, k_max=3000), daemon=True).start()
time.sleep(0.3)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map_async(in_child, [rows, "examples/customers.csv"]).get(60), flush=True)
os._exit(0)
"""


def test_a_forked_child_computes_on_arrays_and_refuses_tables_instead_of_hanging():
    assert (
        subprocess.check_output([sys.executable, "-c", FORKING], text=True) == "[(2, True), True]\n"
    )


def test_nothing_of_the_hosts_changes_and_a_servers_settings_do_not_matter():
    environment = os.environ | {"KENTRON_PORT": "tcp://10.0.0.1:80", "OPENBLAS_NUM_THREADS": "2"}
    environment.pop("_RJEM_MALLOC_CONF", None)
    subprocess.run([sys.executable, "-c", STATE], env=environment, check=True)


def test_ctrl_c_stops_every_thread_and_the_next_call_works():
    with subprocess.Popen(
        [sys.executable, "-c", ENDLESS], stdout=subprocess.PIPE, text=True
    ) as run:
        try:
            assert run.stdout.readline() == "started\n"
            time.sleep(0.5)
            run.send_signal(signal.SIGINT)
            assert run.communicate(timeout=60)[0] == "True [0 0 1]\n"
        finally:
            run.kill()


def test_a_timeout_stops_the_call_and_restores_the_blas_threads():
    with threadpool_limits(2, "blas"):
        before = [library["num_threads"] for library in threadpool_info()]
        with pytest.raises(kentron.KentronError, match="timeout") as raised:
            kentron.elbow(NOISE, k_max=3000, timeout=0.2)
        assert [library["num_threads"] for library in threadpool_info()] == before
    assert raised.value.code == "timed-out"
