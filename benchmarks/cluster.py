"""Beyond one machine: two Dask workers of one thread each, on this machine's cores"""

import re
import shutil
import signal
import time
from functools import partial
from pathlib import Path

import dask.array
import dask_ml.cluster
import numpy as np
from numpy.lib.format import open_memmap

from benchmarks.harness import duration, header, row, timed, verdict
from benchmarks.load import load
from benchmarks.small_jobs import small_request
from tests.backends import Dask, Postgres, Seaweed, find_postgres
from tests.server import WAIT, Server, npy, until

_FEW, _MANY = 5, 25  # iterations
_WORKER_BYTES, _PIECE_BYTES = 1 << 30, 32 << 20
_BLOCK_ROWS = 1_000_000


def finished(server, task, **options):
    job = server.http.post(f"/v1/{task}?inline=false", json=options).json()
    while job["status"] in ("queued", "running"):
        job = server.http.get(f"{job['links']['self']}?inline=false", headers=WAIT).json()
    assert job["status"] == "succeeded", job["error"]
    return job


def upload(server, content):
    return server.http.post("/v1/datasets", content=content, timeout=600).json()["id"]


def lloyd_times(bench, fit):
    """The time of one more iteration, and of a whole run."""
    fit(1)
    few, many = (bench.time(partial(fit, count))[0] for count in (_FEW, _MANY))
    return (many - few) / (_MANY - _FEW), many


def iterations(bench, cluster):
    header(
        "One iteration, and a job of 25",
        "Partitions",
        "Local pool",
        "Partitioned",
        "dask-ml",
        "Against dask-ml",
    )
    ratios = []
    for count, partitions in ((4000, 2), (32_000, 16), (4_000_000, 2), (4_000_000, 16)):
        rows, k = bench.overlapping(count, 16, 64, np.float32), 64

        def ours(server, dataset, count, rows=rows, k=k):
            options = {"init": rows[:k].tolist(), "max_iter": count, "tol": 0}
            job = finished(server, "kmeans", dataset=dataset, **options)
            assert job["result"]["iterations"] == count
            return job

        settings = {"dask_scheduler": cluster.address, "partition_bytes": rows.nbytes // partitions}
        times, labels = [], []
        with Server(bench.folder(), **settings) as on_dask:
            for server in (bench.server, on_dask):
                fit = partial(ours, server, upload(server, npy(rows)))
                times.append(lloyd_times(bench, fit))
                labels.append(server.http.get(f"{fit(_MANY)['links']['self']}/arrays/labels.npy"))
        assert labels[0].content == labels[1].content

        with cluster.client.as_current(), dask.config.set(scheduler=cluster.client):
            spread = dask.array.from_array(rows, chunks=(count // partitions, -1)).persist()

            def theirs(count, rows=rows, k=k, spread=spread):
                model = dask_ml.cluster.KMeans(k, init=rows[:k], max_iter=count, tol=0)
                return model.fit(spread).labels_.compute()

            times.append(lloyd_times(bench, theirs))
        ratios.append(times[2][1] / times[1][1])
        cells = (f"{duration(one)}, {duration(whole)}" for one, whole in times)
        row(f"{count:,} × 16, k={k}", partitions, *cells, f"{ratios[-1]:.1f}×")
    verdict("A job against dask-ml's, the worst case", min(ratios), 2)


def peak_bytes(pid):
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def beyond_memory(bench):
    count, width, k = 50_000_000, 16, 64
    path, block = bench.folder() / "rows.npy", bench.overlapping(_BLOCK_ROWS, width, k, np.float32)
    rows, random = open_memmap(path, "w+", np.float32, (count, width)), bench.random()
    for top in range(0, count, _BLOCK_ROWS):
        rows[top : top + _BLOCK_ROWS] = block + 0.1 * random.standard_normal(
            block.shape, np.float32
        )
    del rows
    with (
        Dask(memory=_WORKER_BYTES) as cluster,
        Server(
            bench.folder(), dask_scheduler=cluster.address, partition_bytes=_PIECE_BYTES
        ) as server,
        path.open("rb") as file,
    ):
        workers = cluster.workers()
        uploading, dataset = timed(lambda: upload(server, iter(partial(file.read, 1 << 20), b"")))
        fitting, job = timed(lambda: finished(server, "kmeans", dataset=dataset, k=k))
        one_step, _ = timed(
            lambda: finished(server, "kmeans", dataset=dataset, init=job["id"], max_iter=1)
        )
        predicting, _ = timed(lambda: finished(server, "predict", dataset=dataset, job=job["id"]))
        labels = server.http.get(f"{job['links']['self']}/arrays/labels.npy").content
        sizes = np.bincount(np.frombuffer(labels[-4 * count :], np.int32))
        assert sizes.tolist() == job["result"]["sizes"]
        peaks = [peak_bytes(worker.pid) for worker in workers]  # a restarted worker would raise
        print()
        header(f"{count:,} × {width} float32, k={k}", "Value")
        row(
            "The data, and the workers' limits together",
            f"{path.stat().st_size >> 20:,} MiB, {2 * _WORKER_BYTES >> 20:,} MiB",
        )
        row("Upload and first look", duration(uploading))
        row(
            "Default fit",
            f"{duration(fitting)}, with {job['result']['iterations']} iterations in its last run",
        )
        row("A job of one iteration", duration(one_step))
        row("Prediction", duration(predicting))
        row("Peak memory of each worker", ", ".join(f"{peak >> 20} MiB" for peak in peaks))
        for name, process in (("scheduler", cluster.scheduler), ("server", server.process)):
            row(f"Peak memory of the {name}", f"{peak_bytes(process.pid) >> 20} MiB")
    verdict("A worker's peak, as a share of its limit", max(peaks) / _WORKER_BYTES, 0.8, False)


def small_jobs(bench, cluster, postgres):
    print()
    header("Jobs of 150 rows", "A second", "Median wait of a lone caller")
    for name, settings in {
        "SQLite, local pool": {},
        "PostgreSQL, local pool": {"database_url": postgres.new_database()},
        "SQLite, Dask": {"dask_scheduler": cluster.address},
    }.items():
        with Server(bench.folder(), **settings) as server:
            send = partial(load, [server.port], small_request(bench))
            send(500, 16)
            row(name, f"{send(1000, 16)[0]:.0f}", duration(np.median(send(200, 1)[1])))


def kills(bench, postgres):
    """Everything at once, with each kind of process killed in turn under partitioned jobs."""
    content, random, rounds = npy(bench.overlapping(100_000, 8, 20)), bench.random(), 18
    with Seaweed() as s3, Dask(environment=s3.environment) as cluster:
        settings = {
            "database_url": postgres.new_database(),
            "storage_url": s3.new_storage(),
            "dask_scheduler": cluster.address,
            "partition_bytes": 2 << 20,
            "takeover_seconds": 2,
        }
        one, other = servers = [Server(bench.folder(), **settings) for _ in range(2)]
        for server in servers:
            server.environment |= s3.environment
        with one, other:
            expected, paths = one.finished(one.submit("kmeans", content, k=20))["result"], []
            for round_ in range(rounds):
                paths += [server.submit("kmeans", content, k=20) for server in servers * 2]
                time.sleep(random.uniform(0.1, 1))
                if round_ % 3 == 0:
                    random.choice(cluster.workers()).kill()
                elif round_ % 3 == 1:
                    (victim := servers[round_ % 2]).stop(signal.SIGKILL)
                    victim.start()
                else:
                    postgres.crash()
                    postgres.start()
                until(lambda last=paths[-1]: one.finished(last).get("finished_at"))
            wrong = sum(other.finished(path)["result"] != expected for path in paths)
    name = f"Lost or changed, of {len(paths)} partitioned jobs through {rounds} kills"
    verdict(f"{name} of a Dask worker, a replica or PostgreSQL", wrong, 0, False)


def run(bench):
    if not (find_postgres() and shutil.which("weed")):
        print("Skipped: it needs PostgreSQL and SeaweedFS.")
        return
    with Postgres() as postgres:
        with Dask(memory="6GiB") as cluster:
            iterations(bench, cluster)
            small_jobs(bench, cluster, postgres)
        beyond_memory(bench)
        kills(bench, postgres)
