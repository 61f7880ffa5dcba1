"""The kernel cache, and the compiler's isolation from the program that imports it.

Each `kernel(first)` is a new dispatcher, which finds compiled code only through the cache.
"""

import os
import resource
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from kentron.algorithms.runtime import compiler
from kentron.algorithms.runtime.compiler import kernel

FLOATS, INTEGERS = np.array([3.0]), np.array([3])


def first(values):
    return values[0] * 1.0


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(compiler, "CACHE_FOLDER", tmp_path)
    return tmp_path


def is_cached(values):
    compiled = kernel(first)
    assert compiled(values) == 3
    return bool(compiled.stats.cache_hits)


def test_code_for_other_types_is_never_run(cache):
    """Two writers that both find the index empty may store their code under the same name."""
    assert not any([is_cached(FLOATS), is_cached(INTEGERS)])
    for_floats, for_integers = sorted(cache.rglob("*.nbc"))
    for_integers.write_bytes(for_floats.read_bytes())
    assert [is_cached(INTEGERS), is_cached(INTEGERS), is_cached(FLOATS)] == [False, True, True]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("length", [0, 40])
def test_a_truncated_file_is_replaced(cache, suffix, length):
    is_cached(FLOATS)
    (file,) = cache.rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[:length])
    assert [is_cached(FLOATS), is_cached(FLOATS)] == [False, True]


def test_a_kernel_runs_although_it_cannot_be_saved(cache):
    is_cached(INTEGERS)  # so that numba has nothing left to import
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        found = kernel(first)(FLOATS)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (found, is_cached(FLOATS)) == (3, False)


def test_a_kernel_cannot_allocate():
    """The option that turns off numba's runtime is private, so an upgrade could drop it."""

    def allocating(count):
        return np.zeros(count).sum()

    with pytest.raises(numba.TypingError, match="zeros"):
        kernel(allocating)(1)


CALL_A_KERNEL = """
import numpy as np
from kentron.algorithms.runtime.compiler import CACHE_FOLDER, kernel
from kentron.algorithms.runtime.simd import lane_sum, load

@kernel
def sum_of_squares(values):
    return lane_sum(load(values, 0) * load(values, 0) + 0.0) + values[0] ** len(values)

assert sum_of_squares(np.arange(8.0)) == 140
"""

PRINT_HITS = "print(len(sum_of_squares.stats.cache_hits))"

# File permissions do not stop root, so an audit hook plays the read-only file system.
REFUSE_WRITES = """
import errno, os, sys

def refuse_writes(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if writes and str(arguments[0]).startswith(os.environ["KENTRON_CACHE_DIR"]):
        raise OSError(errno.EROFS, "Read-only file system")

if "READ_ONLY" in os.environ:
    sys.addaudithook(refuse_writes)
"""


@pytest.fixture
def run_program(tmp_path):
    """Run the given code as a program in `tmp_path`, and return what it prints."""

    def run(*code, cache_dir=tmp_path / "kernels", **variables):
        program = tmp_path / "program.py"
        program.write_text("\n".join(code))
        inherited = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
        variables["KENTRON_CACHE_DIR"] = str(cache_dir)
        variables["PYTHONPATH"] = str(Path(compiler.__file__).parents[3])
        command, environment = [sys.executable, program], inherited | variables
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    return run


@pytest.mark.parametrize(
    ("variables", "host_folder"),
    [
        ({}, "__pycache__"),
        ({"NUMBA_CACHE_DIR": "host"}, "host"),
        ({"NUMBA_CACHE_LOCATOR_CLASSES": "InTreeCacheLocator"}, "__pycache__"),
    ],
)
def test_the_host_keeps_its_settings_and_its_cache(run_program, tmp_path, variables, host_folder):
    before = """
import os, sys, threading, numba

def settings():
    config = {name: value for name, value in vars(numba.config).items() if name.isupper()}
    return config, dict(os.environ), list(numba.core.caching.CacheImpl._locator_classes)

def watch_cache_dir(frame, event, argument):  # another thread would see even a brief change
    assert numba.config.CACHE_DIR == original[0]["CACHE_DIR"]

original = settings()
sys.setprofile(watch_cache_dir)
"""
    after = """
sys.setprofile(None)

def host():
    return 1

thread = threading.Thread(target=lambda: numba.njit(cache=True)(host)())
thread.start()
thread.join()
assert settings() == original
"""
    run_program(before, CALL_A_KERNEL, after, **variables)
    files = [path.relative_to(tmp_path) for path in tmp_path.rglob("*.nbc")]
    found = sorted((path.parts[0], "sum_of_squares" in path.name) for path in files)
    assert found == [(host_folder, False), ("kernels", True)]


@pytest.mark.slow
def test_the_host_compiles_to_the_same_instructions(run_program):
    host = """
import re, numba, numpy as np

def operators(a, b, x, y):
    compared = (x < y, x <= y, x > y, x >= y, x == y, x != y)
    return a + b, a & b, a | b, a ^ b, x + y, x - y, x * y, x / y, x**a, compared

for error_model in ("python", "numpy"):
    compiled = numba.njit(error_model=error_model)(operators)
    print(compiled(6, 3, 1.5, 2.0))
    (code,) = compiled.inspect_llvm().values()
    print(compiled.nopython_signatures, re.findall(r"(?m)^  (?:%\\S+ = )?(\\w+)", code))
print(numba.njit(lambda values: values * values + 1)(np.arange(3.0)))
"""
    assert run_program(CALL_A_KERNEL, host) == run_program(host)


@pytest.mark.parametrize(
    "name", ["program.py", "program.py/below", "x" * 5000], ids=["file", "below a file", "too long"]
)
def test_kernels_run_although_the_folder_cannot_be_created(run_program, name):
    assert run_program(CALL_A_KERNEL, PRINT_HITS, cache_dir=name) == "0"


def test_the_import_succeeds_in_a_deleted_working_directory(run_program):
    leave = "import os, numba; os.mkdir('gone'); os.chdir('gone'); os.rmdir('../gone')"
    run_program(leave, "import kentron.algorithms.kmeans.fit", cache_dir="relative")


@pytest.mark.slow
def test_a_read_only_cache_is_read(run_program, tmp_path):
    def hits(**variables):
        return run_program(REFUSE_WRITES, CALL_A_KERNEL, PRINT_HITS, **variables)

    assert [hits(READ_ONLY="1"), hits(), hits(READ_ONLY="1")] == ["0", "0", "1"]
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(b"")
    assert (hits(READ_ONLY="1"), index.read_bytes()) == ("0", b"")
