"""Writing parts, inline and as blobs."""

import os
from itertools import pairwise

import numpy as np
import pytest

from kentron.jobs.storage import blobs as blobs_module
from kentron.jobs.storage.blobs import INLINE_BYTES, Blobs, BlobWriter

MIB = 1 << 20


@pytest.mark.parametrize(
    "cuts", [[10, INLINE_BYTES], [10, INLINE_BYTES + 1], [MIB, MIB], [10, MIB - 1, 3 * MIB + 5]]
)
def test_a_part_has_the_bytes_that_were_written(tmp_path, cuts):
    blobs, content = Blobs(tmp_path), np.random.default_rng(0).bytes(cuts[-1])
    with BlobWriter(blobs) as writer:
        for start, stop in pairwise([0, *cuts]):
            assert writer.write(content[start:stop]) == stop - start
        part = writer.finish()
    assert (part.size, bool(part.blob)) == (len(content), len(content) > INLINE_BYTES)
    assert blobs.read(part) == content


@pytest.mark.parametrize(
    ("is_local", "expected"), [(True, [MIB, 2 * MIB, 2 * MIB + 5]), (False, [])]
)
def test_writeback_keeps_up_with_a_local_blob(tmp_path, monkeypatch, is_local, expected):
    blobs, sizes = Blobs(tmp_path), []
    blobs.is_local = is_local
    monkeypatch.setattr(
        blobs_module, "start_writeback", lambda fd: sizes.append(os.fstat(fd).st_size)
    )
    with BlobWriter(blobs) as writer:
        writer.write(bytes(2 * MIB + 5))
        writer.finish()
    assert sizes == expected
