"""The cache of compiled kernels. Each `kernel(first)` is as new as another process's."""

import resource

import numba
import numpy as np
import pytest

from kentron.algorithms.runtime.compiler import kernel

FLOATS, INTEGERS = np.array([3.0]), np.array([3])


def first(values):
    return values[0] * 1.0


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def is_cached(values):
    compiled = kernel(first)
    assert compiled(values) == 3
    return bool(compiled.stats.cache_hits)


def test_code_for_other_types_is_never_run(cache):
    """Two writers that both found the index empty leave the one's code under the other's name."""
    assert not any([is_cached(FLOATS), is_cached(INTEGERS)])
    for_floats, for_integers = sorted(cache.rglob("*.nbc"))
    for_integers.write_bytes(for_floats.read_bytes())
    assert [is_cached(INTEGERS), is_cached(INTEGERS), is_cached(FLOATS)] == [False, True, True]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("length", [0, 40])
def test_a_file_that_is_cut_short_is_made_again(cache, suffix, length):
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
    """The option that says so is private to numba."""

    def allocating(count):
        return np.zeros(count).sum()

    with pytest.raises(numba.TypingError, match="zeros"):
        kernel(allocating)(1)
