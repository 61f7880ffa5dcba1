"""Storage works on systems that lack Linux's calls."""

import ctypes
import errno
import os
import runpy

import pytest

from kentron.jobs.storage import dialects, writeback
from kentron.jobs.storage.reserve import RESERVED_BYTES, Reserve


@pytest.mark.parametrize(
    ("failure", "is_held"), [(None, True), (errno.EOPNOTSUPP, True), (errno.ENOSPC, False)]
)
def test_space_is_reserved_without_fallocate(tmp_path, monkeypatch, failure, is_held):
    def fail(*_):
        raise OSError(failure, os.strerror(failure))

    monkeypatch.delattr(os, "posix_fallocate", raising=False)
    if failure:
        monkeypatch.setattr(os, "posix_fallocate", fail, raising=False)
    engine, path = dialects.sqlite_engine(tmp_path / "database"), tmp_path / "reserve"
    assert Reserve(path, engine).acquire() == path.exists() == is_held
    assert not is_held or path.stat().st_blocks * 512 >= RESERVED_BYTES
    engine.dispose()


def test_writeback_is_skipped_without_sync_file_range(monkeypatch):
    monkeypatch.setattr(ctypes, "CDLL", lambda _: object())
    assert runpy.run_path(writeback.__file__)["start_writeback"](0) is None
