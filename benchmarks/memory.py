"""Peak worker memory in a default k-means job, above the idle worker's (Linux)"""

import re
from pathlib import Path

import numpy as np

from benchmarks.harness import KMEANS_CASES, header, row, shape_name, verdict
from kentron.algorithms.kmeans.nearest import BOUNDS_BUDGET
from tests.server import npy

_CASES = [
    *((case, {}) for case in KMEANS_CASES[1:]),
    ((10_000_000, 2, 8, np.float64), {}),
    ((4_000_000, 1, 64, np.float64), {}),
    ((1_000_000, 16, 16, np.float64), {"scale": "zscore"}),
    ((1_000_000, 16, 16, np.float32), {"scale": "zscore"}),
    ((50_000, 768, 256, np.float32), {"metric": "cosine"}),
]


def status_bytes(process, field):
    return (
        int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
        << 10
    )


def run(bench):
    server, shares = bench.server, []
    header(
        "Case",
        "Input",
        "Peak",
        "Twice the input and 32 bytes a row",
        "Share of that and the bounds' budget",
    )
    for case, options in _CASES:
        rows, workers = bench.overlapping(*case), server.workers()
        for worker in workers:
            Path(f"/proc/{worker.pid}/clear_refs").write_text("5")  # resets the high-water mark
        idle = [status_bytes(worker, "VmRSS") for worker in workers]
        path = server.submit("kmeans", npy(rows), k=case[2], **options)
        assert server.finished(f"{path}?inline=false")["status"] == "succeeded"
        peak = max(
            status_bytes(worker, "VmHWM") - rest for worker, rest in zip(workers, idle, strict=True)
        )
        server.http.delete(path)
        bound = 2 * rows.nbytes + 32 * len(rows)
        shares.append(peak / (bound + BOUNDS_BUDGET))
        row(
            ", ".join([shape_name(*case), *options.values()]),
            *(f"{size / 1e6:.0f} MB" for size in (rows.nbytes, peak, bound)),
            f"{shares[-1]:.0%}",
        )
    verdict("Largest share", max(shares), 1, higher_is_better=False)
