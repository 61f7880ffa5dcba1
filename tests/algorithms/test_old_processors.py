"""The main kernels, compiled for a processor that has neither AVX nor fused multiply-add."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numba.core.registry import cpu_target
from scipy.spatial.distance import cdist

from kentron.algorithms.distances.metrics import Metric
from kentron.algorithms.distances.spaces import RowSpace
from kentron.algorithms.kmeans.nearest import Nearest
from kentron.algorithms.kmeans.points import Points
from tests import naive

BASELINE = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": ""}


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 has AVX to do without")
def test_kernels_give_right_answers_without_avx2(tmp_path):
    environment = os.environ | BASELINE | {"KENTRON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.algorithms.test_old_processors"]
    subprocess.run(command, env=environment, cwd=Path(__file__).parents[2], check=True)


def check_kernels():
    assert cpu_target.target_context.codegen().magic_tuple()[1:] == tuple(BASELINE.values())
    random = np.random.default_rng(0)
    for width, k in ((3, 5), (9, 30), (41, 70)):  # both sketch types and all three panel widths
        rows = random.integers(-9, 10, (301, width)) / 4  # exact in binary, so ties stay exact
        assert (Nearest(Points(rows), rows[:k]).labels == naive.nearest(rows, rows[:k])).all()
        assert (Points(rows).labels_for(rows[:k]) == naive.nearest(rows, rows[:k])).all()
    for r in (1, 2, 2.5):
        found = RowSpace(rows, Metric("minkowski", r)).between().matrix()
        np.testing.assert_allclose(found, cdist(rows, rows, "minkowski", p=r), rtol=1e-12)
    found = RowSpace((rows > 0) * 1.0, Metric("jaccard")).between().matrix()
    np.testing.assert_allclose(found, cdist(rows > 0, rows > 0, "jaccard"), rtol=1e-15)


if __name__ == "__main__":
    check_kernels()
