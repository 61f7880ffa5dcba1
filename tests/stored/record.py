"""Add a release's folder to tests/stored: what its server stored, and what it answered.

    python -m tests.stored.record tests/stored/0.1.0

Run it once, with the code of that release, after adding to `cases.py` whatever the release can
newly store. Never record a folder again: it stands for data that users already have.
"""

import signal
import sys
import tempfile
from base64 import b64encode
from pathlib import Path

from tests.backends import Dask
from tests.server import WAIT, Server, until
from tests.stored import cases, folders
from tests.stored.cases import Case

_PARTITION_BYTES = 3000  # cuts "many members" into a few


class Recorder:
    def __init__(self):
        self.datasets, self.jobs = {}, {}

    def request(self, case):
        """With ids in the place of names."""
        options = dict(case.options)
        for name in options.keys() & {"job", "init"}:
            options[name] = self.jobs[options[name]]["id"]
        if "against" in options:
            options["against"] = self.datasets[options["against"]]["id"]
        if dataset := self.datasets.get(case.input):
            return {"task": case.task, "options": options | {"dataset": dataset["id"]}}
        file = b64encode(cases.INPUTS[case.input]).decode()
        return {"task": case.task, "options": options, "file": file}

    def upload(self, server):
        for name, options in cases.DATASETS.items():
            response = server.http.post("/v1/datasets", content=cases.INPUTS[name], params=options)
            self.datasets[name] = response.raise_for_status().json()

    def submit(self, server, group, headers):
        for name, case in group.items():
            request, key = self.request(case), f"key {len(self.jobs)}"
            response = folders.send(server, request, headers | {"Idempotency-Key": key})
            assert response.is_success or name == "failed", (name, response.text)
            job_id = response.headers["Location"].rpartition("/")[2]
            self.jobs[name] = {"id": job_id, "request": request, "idempotency_key": key}

    def path(self, name):
        return f"/v1/jobs/{self.jobs[name]['id']}"

    def interrupt(self, server):
        """Kill the server with jobs in its queue, and others at workers that are frozen."""
        server.wait_for_workers(2)
        workers = server.workers()
        try:
            for worker in workers:
                worker.suspend()
            self.submit(server, cases.UNFINISHED | cases.CANCELLED, {})
            for name in cases.CANCELLED:
                server.http.post(f"{self.path(name)}/cancel").raise_for_status()
            running = [name for name in cases.UNFINISHED if name.startswith("interrupted")]
            until(lambda: all(server.status(self.path(name)) == "running" for name in running))
            server.stop(signal.SIGKILL)
        finally:
            for worker in workers:
                worker.kill()

    def answers(self, server):
        """Those of a server that has just opened the folder."""
        models = cases.MODELS | cases.PARTITIONED
        found = {"datasets": self.datasets, "finished": {}, "unfinished": {}}
        found |= {"predictions": {}, "refits": {}, "models": {}}
        for name, stored in self.jobs.items():
            job = server.finished(self.path(name))
            if name in cases.UNFINISHED:
                found["unfinished"][name] = {"id": job["id"], "outcome": folders.outcome(job)}
                continue
            found["finished"][name] = stored | {
                "job": job,
                "arrays": folders.array_digests(server, job),
                "table": folders.labelled_rows(server, job) if "table" in job["links"] else None,
            }
        for name, case in models.items():
            prediction = Case("predict", f"new {case.input}", {"job": name})
            found["predictions"][name] = self.exchange(server, prediction)
            if case.task in ("kmeans", "elbow"):
                refit = Case("kmeans", case.input, {"init": name})
                found["refits"][name] = self.exchange(server, refit)
            found["models"][name] = folders.model_structure(server, self.jobs[name]["id"])
        return found

    def exchange(self, server, case):
        request = self.request(case)
        return {
            "request": request,
            "outcome": folders.outcome(folders.send(server, request).json()),
        }


def record(release, scratch):
    recorder = Recorder()
    with (
        Dask(workers=1) as dask,
        Server(scratch, dask_scheduler=dask.address, partition_bytes=_PARTITION_BYTES) as server,
    ):
        recorder.submit(server, cases.PARTITIONED, WAIT)
    with Server(scratch, workers=1) as server:
        recorder.upload(server)
        recorder.submit(server, cases.MODELS | cases.WITHOUT_MODELS, WAIT)
        # An export is kept with its job. The other jobs' are left for the reader to make.
        folders.download(server, f"{recorder.path('kmeans one column')}/table.csv")
        recorder.interrupt(server)
    release.mkdir()
    folders.save_data(server.folder, release)
    with Server(scratch, workers=1) as server:
        folders.save_answers(recorder.answers(server), release)


if __name__ == "__main__":
    if (target := Path(sys.argv[1])).exists():
        sys.exit(f"{target} is already recorded.")
    with tempfile.TemporaryDirectory() as folder:
        record(target, Path(folder))
