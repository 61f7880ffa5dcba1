"""The front page in a real browser, as someone who writes no code uses it."""

import csv
import re

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from tests.server import Server, npy

MARKUP = "<img src=x onerror=alert(1)>"
ROWS = [
    f"C{i},{i % 2 * 50 + i % 5},{'' if i == 3 else i % 7},{['basic', 'plus'][i % 2]}\n"
    for i in range(60)
]
CSV = f'customer_id,"{MARKUP}",visits,plan\n' + "".join(ROWS)

pytestmark = pytest.mark.slow


def choose(page, content=CSV, name="table.csv"):
    buffer = content.encode() if isinstance(content, str) else content
    page.set_input_files("#file", {"name": name, "mimeType": "text/csv", "buffer": buffer})


def start(page, server, **file):
    page.goto(server.url)
    choose(page, **file)
    expect(page.get_by_role("region", name="First rows")).to_be_visible()


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def expect_report(page, words):
    expect(page.frame_locator("iframe").locator("h1")).to_contain_text(words)


def run(page, words="2 clusters"):
    click(page, "Run")
    expect_report(page, words)


def downloaded(page, button):
    with page.expect_download() as download:
        click(page, button)
    return download.value.path()


def shown_job(page, server):
    return server.http.get(f"/v1/{page.url.partition('#')[2]}").json()


def error_of(page, option):
    return page.locator(f"[data-option={option}]").get_by_role("alert")


@pytest.mark.parametrize("width", [1280, 360])
def test_from_a_file_to_the_labelled_table(page, server, width):
    page.set_viewport_size({"width": width, "height": 800})
    start(page, server)
    columns = page.get_by_role("region", name="Columns")
    expect(page.get_by_text("60 rows and 4 columns, of which 2 will be used.")).to_be_visible()
    expect(columns.get_by_role("checkbox", name=MARKUP)).to_be_checked()
    expect(columns.get_by_role("row", name="visits")).to_contain_text("1 (1.7%)")
    expect(columns.get_by_role("row", name="plan")).to_contain_text("left out: text")
    expect(page.get_by_role("region", name="First rows")).to_contain_text("C9")
    assert page.evaluate("document.documentElement.scrollWidth") <= width

    run(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    table = pl.read_csv(downloaded(page, "Labelled table (CSV)"))
    assert table["cluster"].to_list() == shown_job(page, server)["result"]["labels"]
    assert pl.read_parquet(downloaded(page, "Labelled table (Parquet)")).shape == table.shape
    assert "2 clusters" in downloaded(page, "Report").read_text()


def test_columns_and_types_are_chosen_without_json(page, server):
    start(page, server)
    page.get_by_role("checkbox", name="visits").uncheck()
    expect(page.get_by_text("of which 1 will be used")).to_be_visible()
    page.get_by_role("checkbox", name="plan").check()
    page.get_by_label("Type of plan").select_option("ordinal")
    expect(page.get_by_text("Give the order of 'plan'")).to_be_visible()
    page.get_by_label("Order of plan").fill("plus, basic")
    page.get_by_text("Gaps, scaling and other options").click()
    page.locator("#option-column_weights").click()
    page.locator("[data-option=column_weights]").get_by_label("plan").fill("2")
    page.get_by_label("Number of clusters").fill("2")
    run(page)
    options = shown_job(page, server)["options"]
    assert options["columns"] == [MARKUP, "plan"]
    assert options["types"]["plan"] == {"ordinal": ["plus", "basic"]}
    assert options["column_weights"] == {"plan": 2}


def test_an_error_stands_beside_its_cause(page, server):
    page.goto(server.url)
    choose(page, 'a,b\n"1,234",1\n"2,345",2\n"9,876",9\n"9,999",8\n')
    expect(error_of(page, "decimal")).to_contain_text("decimal")
    page.get_by_label("Decimal").select_option(",")
    expect(page.get_by_role("region", name="First rows")).to_contain_text("1.234")
    for k, words in [("two", "integer"), ("99", "distinct rows")]:
        page.get_by_label("Number of clusters").fill(k)
        click(page, "Run")
        expect(error_of(page, "k")).to_contain_text(words)
        expect(page.get_by_label("Number of clusters")).to_be_focused()


def test_every_method_in_the_menu_gives_a_result(page, server):
    start(page, server)
    tasks = page.locator("#task option").evaluate_all("all => all.map(each => each.value)")
    assert {"kmeans", "predict", "proximity", "preprocess"} < set(tasks)
    for task in tasks:
        page.get_by_label("Method", exact=True).select_option(task)
        if task == "predict":
            page.get_by_label("Job or model").select_option(index=1)
        run(page, re.compile(r"\w"))
        assert shown_job(page, server)["task"] == task
        if task == "preprocess":
            expect(page.get_by_role("region", name="data")).to_contain_text("visits")
            assert len(downloaded(page, "data (CSV)").read_text().splitlines()) == 60
        page.get_by_role("link", name="New run").click()
        expect(page.get_by_role("region", name="First rows")).to_be_visible()


def test_another_k_then_a_comparison_and_an_explanation(page, server):
    start(page, server)
    run(page)
    first = shown_job(page, server)
    page.get_by_role("button", name=re.compile("^3 clusters")).click()
    expect_report(page, "3 clusters")
    assert shown_job(page, server)["options"] == first["options"] | {"k": 3}

    page.get_by_text("Compare with another run").click()
    click(page, "Compare")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Two clusterings")
    assert shown_job(page, server)["options"]["other"] == first["id"]
    page.go_back()
    click(page, "Find rules and test stability")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Rules")
    expect_report(page, "3 clusters")


def test_named_clusters_label_a_new_file(page, server):
    start(page, server)
    run(page)
    labels = shown_job(page, server)["result"]["labels"]
    page.get_by_text("Name the clusters").click()
    page.get_by_label(f"Cluster {labels[0]}").fill("=low")
    page.get_by_label("Name of the model").fill("not valid")
    click(page, "Save")
    expect(page.locator(".field:has(#model-name)")).to_contain_text("A model's name is")
    page.get_by_label("Name of the model").fill("from-the-page")
    click(page, "Save")
    click(page, "Label a new file with it")
    expect(page.get_by_label("Job or model")).to_have_value("from-the-page")
    choose(page, f'"{MARKUP}",visits\n1,1\n52,3\n', "new.csv")
    expect(page.get_by_role("region", name="First rows")).to_be_visible()
    run(page, "rows")
    with downloaded(page, "Labelled table (CSV)").open() as file:
        names = [row["cluster_name"] for row in csv.DictReader(file)]
    assert names == ["'=low", f"Cluster {labels[1]}"]


def test_a_running_job_is_found_after_a_reload_cancelled_and_deleted(page, server):
    start(page, server, content=npy(np.random.default_rng(0).random((9000, 4))), name="big.npy")
    page.get_by_label("Method", exact=True).select_option("elbow")
    page.get_by_text("Options of this method").click()
    page.get_by_label("Effort").select_option("best")
    page.get_by_label("Most clusters").fill("900")
    click(page, "Run")
    entry = page.get_by_role("listitem").filter(has_text="big.npy")
    expect(entry).to_be_visible()
    page.reload()
    expect(entry.get_by_role("progressbar")).to_be_visible()
    path = f"/v1/jobs/{entry.locator('.id').text_content()}"
    entry.get_by_role("button", name="Cancel").click()
    expect(entry).to_contain_text("cancelled")

    dataset = f"/v1/datasets/{server.http.get(path).json()['options']['dataset']}"
    choose(page)
    expect(page.get_by_text("60 rows")).to_be_visible()
    with page.expect_response(f"**{dataset}"):
        entry.get_by_role("button", name="Delete").click()
    expect(entry).to_be_hidden()
    assert server.http.get(path).status_code == server.http.get(dataset).status_code == 404


def test_by_keyboard_with_a_key_and_through_a_reload(page, tmp_path):
    def tab_to(selector):
        for _ in range(100):
            if page.locator(selector).evaluate("element => element === document.activeElement"):
                return
            page.keyboard.press("Tab")
        pytest.fail(f"Tab never reaches {selector}")

    with Server(tmp_path, api_keys="open-sesame", workers=1) as server:
        page.goto(server.url)
        for key, words in [("wrong", ""), ("open-sesame", "did not accept")]:
            expect(page.locator("#key")).to_be_focused()
            expect(page.locator("#key-error")).to_contain_text(words)
            with page.expect_navigation():
                page.keyboard.type(f"{key}\n")
        tab_to("#file")
        choose(page)
        expect(page.get_by_text("of which 2 will be used")).to_be_visible()
        tab_to("#use-3")
        page.keyboard.press("Space")
        expect(page.get_by_text("of which 3 will be used")).to_be_visible()
        expect(page.locator("#use-3")).to_be_focused()
        tab_to("#option-k")
        page.keyboard.type("2\n")
        expect_report(page, "2 clusters")
        page.reload()
        expect_report(page, "2 clusters")
        assert "cluster" in pl.read_csv(downloaded(page, "Labelled table (CSV)")).columns
