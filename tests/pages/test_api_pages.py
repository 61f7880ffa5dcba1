"""The examples of /docs, in a real browser."""

import pytest

from kentron.schemas.registry import TASKS

CSV = b"x,y\n1,1\n1,2\n2,1\n8,8\n8,9\n9,8\n1,15\n2,15\n1,16\n"

pytestmark = pytest.mark.slow


def try_out(page, name):
    operation = page.locator(f"#operations-{name}")
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Try it out").click()
    return operation


def attach_file(operation):
    operation.get_by_label("Request content type").select_option("multipart/form-data")
    file = {"name": "table.csv", "mimeType": "text/csv", "buffer": CSV}
    operation.locator("input[type=file]").set_input_files(file)


def execute(page, operation):
    with page.expect_response("**/v1/**", timeout=60_000) as response:
        operation.get_by_role("button", name="Execute").click()
    operation.locator(".opblock-summary-control").click()
    return response.value


@pytest.mark.parametrize("with_file", [False, True], ids=["json", "file"])
def test_each_task_works_as_first_shown(page, server, with_file):
    page.goto(f"{server.url}/docs")
    for task in TASKS:
        operation = try_out(page, f"Tasks-{task}")
        if with_file:
            attach_file(operation)
        if with_file and task == "compare":  # only the user knows which column holds the classes
            operation.locator("[data-property-name=classes] input[type=text]").fill("y")
        job = execute(page, operation).json()
        assert job.get("status") == "succeeded", (task, job)
        assert job["options"]["keep_for"] is None


def test_a_dataset_is_uploaded_from_the_form(page, server):
    page.goto(f"{server.url}/docs")
    attach_file(operation := try_out(page, "Datasets-upload_dataset"))
    dataset = execute(page, operation).json()
    assert (dataset["rows"], dataset["expires_at"]) == (9, None)
