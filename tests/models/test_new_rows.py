"""A row is read alike alone, in any batch and in training."""

import numpy as np
import pytest

import kentron
from kentron.errors import DataError
from tests.tables.test_reading import workbook

RENTS = "rent;area\n1.200;40\n1.300;42\n3.100;41\n3.200;43\n"
AGES = "age,score\n" + "".join(f"{20 + row},{row % 2 * 50 + row / 4}\n" for row in range(12))


def assert_read_alike(run, text, **options):
    """Each row, alone or among the others, is as far from its center as it was in training."""
    header, *lines = text.splitlines(keepends=True)
    model = run("kmeans", text, k=2, **options)
    whole = run("predict", text, model)
    assert whole["labels"].tolist() == model["labels"].tolist()
    assert np.nansum(whole["distances"] ** 2) == pytest.approx(model["cost"])
    for line, label, distance in zip(lines, whole["labels"], whole["distances"], strict=True):
        alone = run("predict", header + line, model)
        assert alone["labels"].tolist() == [label], line
        assert alone["distances"] == pytest.approx([distance], nan_ok=True), line
    refit = run("kmeans", text, model, init="0" * 32)
    assert refit["cost"] == pytest.approx(model["cost"])
    return model


@pytest.mark.parametrize(
    ("text", "options", "centers"),
    [
        (RENTS, {"decimal": ","}, [[1250, 41], [3150, 42]]),
        (RENTS.replace("40", "40,0"), {}, [[1250, 41], [3150, 42]]),
        ("x;y\n1,200;1.5\n1,400;2.5\n9,000;1.5\n", {}, [[1300, 2], [9000, 1.5]]),
        ("x\n1,5\n2,5\n1.000\n", {"decimal": ","}, [[2], [1000]]),
        ("x,y\n1,1\n3,gone\n-5,3\n90,2\n", {"na_values": ["gone", -5]}, None),
        ("x,y\n1,1\n3,None\n-,3\n90,2\n", {}, None),
        ("2019,2020\n1,2\n2,1\n2018,2021\n", {"header": True}, [[1.5, 1.5], [2018, 2021]]),
        ("d,x\n01/02/2024,1\n03/02/2024,1\n25/12/2024,1\n", {"columns": ["d"]}, [[19755], [20082]]),
        ("d,x\n02/01/24,1\n02/03/24,1\n12/25/24,1\n", {"columns": ["d"]}, [[19755], [20082]]),
        ("v;x\n[0.125 2];1,5\n[2 1];2\nNA;8\n[9 9];9\n", {}, None),
        ("a,b\nTRUE,1\nfalse,2\nNA,8\ntrue,9\n", {}, None),
        ("v,x\n[1 2],1\n[2 1],2\n,8\n[9 9],9\n", {}, None),
    ],
)
def test_a_model_remembers_how_its_cells_were_read(run, text, options, centers):
    model = assert_read_alike(run, text, scale="none", **options)
    assert centers is None or model["centers"].tolist() == centers


@pytest.mark.parametrize(
    "codes",
    [("EU", "NA"), ("007", "EU"), ("007", "7"), ("1.1", "1.10"), ("1", "None"), ("1E5", "true")],
)
def test_codes_stay_text(run, codes):
    rows = zip(np.repeat(codes, 2), (1, 2, 1, 9), strict=True)
    text = "region,spend\n" + "".join(f"{code},{spend}\n" for code, spend in rows)
    options = {"types": {"region": "nominal"}, "column_weights": {"region": 10}}
    model = assert_read_alike(run, text, **options)
    assert [center[0] for center in model["centers"]] == list(codes)


def test_a_code_far_down_a_column_of_plain_numbers_stays_text(run):
    text = "x,code\n" + "1,7\n2,8\n" * 100 + "1,007\n"
    features = run("preprocess", text, types={"code": "nominal"})["features"]
    assert features == ["x", "code=007", "code=7", "code=8"]


def test_codes_that_are_plain_numbers_match_in_any_format(run):
    model = run("kmeans", "code,x\n10.0,1\n2.0,1\n2,1\n", k=2, types={"code": "nominal"})
    assert model["centers"].tolist() == [[2, 1], [10, 1]]
    assert run("predict", {"code": [10, 2], "x": [1, 1]}, model)["labels"].tolist() == [1, 0]


def test_a_new_code_among_stored_numbers_is_an_unseen_category(run):
    model = run("kmeans", {"code": [7, 8], "x": [1, 9]}, k=2, types={"code": "nominal"})
    found = run("predict", "code,x\n7,1\nA7,9\n007,9\n", model)
    assert found["labels"].tolist() == [0, 1, 1]
    assert found["unseen_categories"] == {"code": ["007", "A7"]}


def test_markers_that_look_like_numbers_are_gaps_among_text(run):
    text, options = "a,x\nfoo,1\nNaN,2\n99,3\nfoo,4\nbar,5\n", {"types": {"a": "nominal"}}
    assert "a=NaN" not in run("preprocess", text, **options)["features"]
    assert "a=99" not in run("preprocess", text, na_values=[99], **options)["features"]


def test_excluded_codes_do_not_dispute_the_decimal_mark(run):
    text = "rent;area;code\n1.200;40,5;038.9\n3.100;41;038.8\n"
    assert_read_alike(run, text, exclude=["code"])
    assert run("kmeans", text, k=1, exclude=["code"])["centers"].tolist() == [[2150, 40.75]]


def test_a_batch_without_a_header_loses_no_row(run):
    model = run("kmeans", "a,x\nb,y\na,x\nb,y\na,x\nb,y\n", k=2, header=False)
    assert run("predict", "b,y\n", model)["labels"].tolist() == [1]


def test_options_of_the_batch_override_the_model(run):
    model = run("kmeans", RENTS, k=2, decimal=",")
    assert run("predict", "rent,area\n3100.5,41\n", model)["labels"].tolist() == [-1]
    assert run("predict", "rent,area\n3100.5,41\n", model, decimal=".")["labels"].tolist() == [1]


def test_stored_numbers_among_text_have_no_decimal_mark(run):
    model = run("kmeans", RENTS, k=2, decimal=",", scale="none")
    rents = [3100.125, "3.100", "n/a", 2.125]
    sheet = [["rent", "area"], *([rent, 40] for rent in rents)]
    for batch in ({"rent": rents, "area": [40] * 4}, workbook({"Data": sheet})):
        assert run("predict", batch, model)["labels"].tolist() == [1, 1, 0, 0]


def test_without_a_known_mark_only_clear_numbers_are_read(run):
    model = run("kmeans", {"x": [1, 2, 1200], "y": [1, 1, 1]}, k=2)
    found = run("predict", "x;y\n1,5;1\n1.200,5;1\n1.200;1\n", model)
    assert found["labels"].tolist() == [0, 1, -1]
    assert "`decimal`" in found.notice("rows_left_out")


@pytest.mark.parametrize("task", ["kmeans", "kmedoids", "hierarchical", "mixture"])
@pytest.mark.parametrize(
    ("cell", "options", "reason"),
    [
        ("abc", {}, "is not a number"),
        ("abc", {"missing": "error"}, "is not a number"),
        ("-3", {"transform": "log1p"}, "has no log1p"),
        ("inf", {"components": 1}, "is infinite"),
        ("1e200", {}, "too large"),
        ("99", {}, "may be a code for no value"),
        ("-999", {"missing": "error"}, "may be a code for no value"),
    ],
)
def test_an_unusable_row_costs_only_its_own_label(run, task, cell, options, reason):
    model = run(task, AGES, k=2, **options)
    usable = run("predict", "age,score\n20,0\n31,52\n", model)["labels"].tolist()
    found = run("predict", f"age,score\n{cell},1\n20,0\n31,52\n", model)
    assert found["labels"].tolist() == [-1, *usable]
    assert reason in found.notice("rows_left_out")
    assert run("predict", f"age,score\n{cell},1\n", model)["labels"].tolist() == [-1]


@pytest.mark.parametrize("write", [lambda vector: vector, str])
def test_a_vector_of_another_length_costs_only_its_own_label(run, write):
    model = run("kmeans", {"v": [[1, 2], [2, 1], [9, 9]]}, k=2)
    batch = {"v": list(map(write, [[9, 8], [1, 2, 3], [1, None]]))}
    assert run("predict", batch, model)["labels"].tolist() == [1, -1, 0]
    for alone in ([1, 2, 3], 2.5):
        assert run("predict", {"v": [write(alone)]}, model)["labels"].tolist() == [-1]


@pytest.mark.parametrize(("cell", "label"), [([1, 2], -1), ({"a": 1}, -1), (True, 0), ("true", 0)])
def test_a_value_of_another_type_is_read_alike_alone_and_among_numbers(run, cell, label):
    model = run("kmeans", {"x": [1, 2, 9]}, k=2)
    assert run("predict", [{"x": cell}], model)["labels"].tolist() == [label]
    assert run("predict", [{"x": cell}, {"x": 9}], model)["labels"].tolist() == [label, 1]


def test_a_refit_refuses_an_unusable_cell(run):
    with pytest.raises(DataError, match=r"'abc' in column 'age', row 2 .* is not a number"):
        run("kmeans", "age,score\n1,1\nabc,2\n5,5\n", run("kmeans", AGES, k=2), init="0" * 32)


def test_a_row_that_equals_the_sum_of_the_others_is_labelled(run):
    batch = "age,score\n" + "4,1\n" * 5 + "20,5\n"
    assert len(run("predict", batch, run("kmeans", AGES, k=2))["labels"]) == 6


def test_a_code_that_training_never_saw_is_a_gap(run):
    model = run("kmeans", AGES, k=2)
    found, gap = (run("predict", f"age,score\n{cell},52\n", model) for cell in ("-999", ""))
    assert found["distances"] == pytest.approx(gap["distances"])
    assert "'age' has -999" in found.notice("missing_codes")
    assert run("predict", "age,score\n-999,52\n", model, na_values=[])["distances"] > 100


@pytest.mark.parametrize(
    ("prices", "options"),
    [
        ([19, 29, 49, 79, 129, 199], {}),
        ([100, 200, 300, 400, 500, 600], {}),
        ([1, 2, 3, 4, 5, 6], {"types": {"price": "ratio"}}),
        ([1, 2, 3, 4, 5, 6], {"na_values": []}),
    ],
)
def test_a_number_that_training_would_keep_is_kept(run, prices, options):
    model = run("kmeans", {"price": prices}, k=2, **options)
    assert run("predict", {"price": [999]}, model)["labels"].tolist() == [1]


def test_the_library_reads_as_the_model_did():
    model = kentron.kmeans(RENTS.encode(), k=2, decimal=",")
    assert kentron.predict(RENTS.encode(), job=model).labels.tolist() == [0, 0, 1, 1]
    assert kentron.kmeans(RENTS.encode(), init=model).centers[:, 0].tolist() == [1250, 3150]


def upload(server, text, **options):
    return server.http.post("/v1/datasets", files={"file": text.encode()}, data=options).json()[
        "id"
    ]


def test_a_model_remembers_the_options_of_its_dataset(server):
    dataset = upload(server, RENTS + "3.300;gone\n", decimal=",", na_values='["gone"]')
    job = server.job("kmeans", dataset=dataset, k=2)["id"]
    found = server.job("predict", job=job, data=[{"rent": "3.100", "area": "gone"}])
    assert found["result"]["labels"] == [1]


def test_a_dataset_keeps_its_own_options_as_against(server):
    against = upload(server, "a;b\n1.500;2.250\n", decimal=".")
    dataset = upload(server, "a;b\n1,5;2,25\n")
    found = server.job("proximity", dataset=dataset, against=against, decimal=",")
    assert found["result"]["matrix"] == [[0]]
