"""What a dataset's preview shows, and that a job then does the same."""

import pytest

from tests.server import WAIT, assert_problem

CSV = "id;price;plan;day\nA1;1,5;low;2024-01-02\nA2;;plus;2024-01-03\nA3;20;low;\nA4;21,25;plus;\n"


def upload(server, content=CSV):
    return server.http.post("/v1/datasets", content=content).json()["id"]


def preview(server, dataset, **options):
    return server.http.post(f"/v1/datasets/{dataset}/preview", json=options)


def test_cells_are_shown_as_they_were_understood(server):
    found = preview(server, upload(server)).json()
    _, price, plan, day = found["columns"]
    assert (found["rows"], price["missing"], day["missing"]) == (4, 1, 2)
    assert (price["type"], price["first_values"]) == ("ratio", ["1.5", None, "20", "21.25"])
    assert (plan["kind"], plan["first_values"][:2]) == ("text", ["low", "plus"])


@pytest.mark.parametrize("options", [{}, {"metric": "gower"}, {"columns": ["plan", "price"]}])
def test_a_job_uses_what_the_preview_says(server, options):
    dataset = upload(server)
    columns = preview(server, dataset, **options).json()["columns"]
    body = options | {"dataset": dataset, "k": 2, "missing": "drop_rows"}
    result = server.http.post("/v1/kmedoids", json=body, headers=WAIT).json()["result"]
    assert {each["name"] for each in columns if each["used"]} == set(result["columns"])
    assert {each["name"]: each["reason"] for each in columns if each["reason"]} == result["ignored"]


def test_the_columns_are_shown_beside_a_problem(server):
    dataset = upload(server, '[{"a": 1, "b": {"c": [1]}, "d": [{}]}, {"a": 2, "d": null}]')
    found = preview(server, dataset, columns=["z"]).json()
    assert "not a column" in found["problem"]["detail"]
    assert [each["missing"] for each in found["columns"]] == [0, 1, 1]
    assert_problem(preview(server, dataset, colums=[]), 422, "Did you mean 'columns'")
    assert_problem(preview(server, "0" * 32), 404, "dataset")
