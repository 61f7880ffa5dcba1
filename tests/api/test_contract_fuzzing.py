"""Generated requests never get a 500, and every response matches the OpenAPI document."""

import subprocess
import sys
from pathlib import Path

import pytest
import schemathesis
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from kentron.schemas.registry import TASKS
from tests.server import WAIT

pytestmark = pytest.mark.slow

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
]
CSV = "x,y\n1,1\n1,2\n2,1\n8,8\n8,9\n9,8\n1,15\n2,15\n1,16\n"


def test_independent_requests(server, tmp_path):
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{server.url}/openapi.json",
        f"--checks={','.join(CHECKS)}",
        "--seed=1",
        "--max-examples=12",
        "--phases=examples,fuzzing",
        "--header=Prefer: wait",
        "--suppress-health-check=all",
    ]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout[-6000:]


class CheckedApi:
    """Sends requests by operation id, checks the responses, and records what succeeded."""

    def __init__(self, server):
        schema = schemathesis.openapi.from_url(f"{server.url}/openapi.json")
        operations = [result.ok() for result in schema.get_all_operations()]
        self.operations = {each.definition.raw["operationId"]: each for each in operations}
        self.succeeded = set()

    def send(self, case):
        checks = [getattr(schemathesis.checks, name) for name in CHECKS]
        response = case.call_and_validate(checks=checks, timeout=120)
        if 200 <= response.status_code < 300:
            self.succeeded.add(case.operation.definition.raw["operationId"])
        return response

    def create(self, name, body, media_type="application/json"):
        case = self.operations[name].Case(body=body, media_type=media_type, headers=dict(WAIT))
        response = self.send(case)
        assert response.status_code in (200, 201), response.text
        return response.json()

    def run_task(self, task, dataset_id, earlier_job_id):
        """Run a task's example on the dataset, with an id in every option that takes one."""
        ids = {
            "kmeans": {"init": earlier_job_id},
            "predict": {"job": earlier_job_id},
            "explain": {"job": earlier_job_id},
            "compare": {"job": earlier_job_id, "classes": "x"},
            "proximity": {"against": dataset_id},
        }
        options = {name: value for name, value in TASKS[task].example.items() if name != "data"}
        return self.create(task, options | {"dataset": dataset_id} | ids.get(task, {}))

    def follow(self, data, names, ids, arrays=()):
        """Call the operations with real ids. Their order and other parameters are generated."""
        deleted = set()
        for name in data.draw(st.permutations(names)):
            operation = self.operations[name]
            (key,) = (key for key in ids if f"{{{key}}}" in operation.path)
            case = data.draw(operation.as_strategy())
            case.path_parameters[key] = ids[key]
            if name == "read_array" and arrays:
                case.path_parameters["name"] = data.draw(st.sampled_from(arrays))
            response = self.send(case)
            if key in deleted:
                assert response.status_code == 404
            elif operation.method.upper() == "DELETE":
                assert response.status_code == 204
                deleted.add(key)


def test_requests_that_follow_the_ids_of_created_jobs_and_datasets(server):
    api = CheckedApi(server)
    job_routes = [name for name, each in api.operations.items() if "{job_id}" in each.path]
    dataset_routes = [name for name, each in api.operations.items() if "{dataset_id}" in each.path]
    earlier_job_id = api.create(
        "kmeans", {"data": [{"x": x, "y": x % 2} for x in range(9)], "k": 3}
    )["id"]
    few_examples = settings(max_examples=settings().max_examples // 12, phases=[Phase.generate])

    @few_examples
    @given(data=st.data())
    def follow_finished_job(task, data):
        dataset_id = api.create("upload_dataset", CSV, "text/csv")["id"]
        job = api.run_task(task, dataset_id, earlier_job_id)
        arrays = [Path(link).stem for link in job["links"].values() if "/arrays/" in link]
        ids = {"job_id": job["id"], "dataset_id": dataset_id}
        api.follow(data, job_routes + dataset_routes, ids, arrays)

    @few_examples
    @given(data=st.data())
    def follow_cancelled_job(data):
        ids = {"job_id": Path(server.submit_long()).name}
        api.follow(data, ["cancel_job"], ids)
        api.follow(data, job_routes, ids)

    for task in TASKS:
        follow_finished_job(task)
    follow_cancelled_job()
    # Generated options seldom suit each other, so one preview has none.
    ids = {"dataset_id": api.create("upload_dataset", CSV, "text/csv")["id"]}
    api.send(api.operations["preview_dataset"].Case(path_parameters=ids, body={}))
    assert api.succeeded == {"upload_dataset", *TASKS, *job_routes, *dataset_routes}
