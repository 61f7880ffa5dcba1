"""What the report says. `test_page_in_browser` checks how it is laid out."""

import html
import re

import numpy as np
import pytest

VISIT = {"Sec-Fetch-Dest": "document"}
PEOPLE = [
    {"id": f"p{i}", "age": 20 + i % 2 * 40 + i / 20, "visits": i % 3, "plan": "ab"[i % 2]}
    for i in range(40)
]


def report_of(server, job, **headers):
    return server.http.get(job["links"]["report"], headers=headers).raise_for_status().text


def text_of(page, id_=None):
    """The text of the page, or from one element to the next that has an id."""
    part = page.partition("</style>")[2]
    if id_:
        part = part.partition(f' id="{id_}"')[2].partition(">")[2]
        part = part.partition(' id="')[0].rpartition("<")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", re.sub("</?bdi>", "", part))).split())


def sections_of(page):
    return re.findall(r'<section id="(\w+)"', page)


@pytest.fixture(scope="module")
def people(server):
    return server.job("elbow", data=PEOPLE, columns=["age"], k_max=4)


def test_the_answer_comes_first_in_plain_words(server, people):
    page = report_of(server, people)
    assert sections_of(page) == ["answer", "clusters", "plots", "choice", "data", "terms"]
    assert "2 clusters in 40 rows" in text_of(page)
    assert text_of(page, "answer").startswith("The clusters are clear.")
    for cluster in people["result"]["profile"]:
        row = cluster["typical_row"]
        assert f"Typical: p{row}, row {row + 1}" in text_of(page, "clusters")
    assert "100% plan = b" in text_of(page, "clusters")
    assert "p0, p2, p4" in text_of(page, "clusters")
    assert "<script" not in page


def test_the_terms_that_a_report_uses_are_explained(server, people):
    terms = re.findall("<dt>(.*?)</dt>", report_of(server, people).partition('id="terms"')[2])
    assert {"Pair cost, W_k", "Silhouette", "Valley of density"} <= set(terms)
    assert "Adjusted Rand index" not in terms


def test_slices_of_one_cloud_are_not_called_natural_groups(server):
    page = report_of(server, server.job("kmeans", data=list(range(100)), k=2))
    assert "natural groups was not tested" in text_of(page, "answer")


def test_close_centers_are_shown_as_different_numbers(server):
    job = server.job("kmeans", data=[1e6 + 0.001] * 2 + [1e6 + 0.002] * 2, k=2)
    assert "1,000,000.001 1,000,000.002" in text_of(report_of(server, job), "centers")


def test_centers_that_are_not_averages_are_shown_beside_them(server, people):
    job = server.job("kmeans", data={"spend": [0, 3, 999, 3999]}, k=2, transform="log1p")
    assert "2499 median" in text_of(page := report_of(server, job), "averages")
    assert text_of(page, "centers").endswith("spend 1 1999")
    assert 'id="centers"' not in report_of(server, people)


@pytest.mark.slow
def test_what_is_left_out_is_said(server, random):
    job = server.job("kmeans", data=random.random((7000, 45)).round(2).tolist(), k=2, effort="fast")
    page = report_of(server, job)
    assert re.search("a sample of 6,00[0-2] of the 7,000 rows", text_of(page, "scatter"))
    assert "a sample of 3,000 of the 7,000 rows" in text_of(page, "silhouette")
    assert "a sample of 400 of the 7,000 rows" in text_of(page, "proximity")
    assert "the 40 of 45 columns that differ most" in text_of(page, "centers")


def test_the_dots_are_at_the_rows(server, random):
    rows = random.random((30, 2)) * [1, 500]
    job = server.job("kmeans", data=rows.tolist(), k=1)
    (path,) = re.findall(r'class="dots"[^>]* d="([^"]+)"', report_of(server, job))
    drawn = np.array(re.findall(r"M(\d+),(\d+)", path), float) * [1, -1]
    spread = [(each - each.min(axis=0)) / np.ptp(each, axis=0) for each in (drawn, rows)]
    np.testing.assert_allclose(*spread, atol=0.002)


def test_an_explanation_has_the_whole_report_even_after_its_job_is_deleted(server):
    job = server.job("kmeans", data=PEOPLE, k=2, columns=["age"])
    explained = server.job("explain", job=job["id"], refits=3)
    assert f'href="../{job["id"]}/table.csv"' in report_of(server, explained, **VISIT)
    server.http.delete(job["links"]["self"]).raise_for_status()
    page = report_of(server, explained, **VISIT)
    assert "href" not in page
    assert sections_of(page) == [
        "answer",
        "clusters",
        "rules",
        "stability",
        "plots",
        "data",
        "terms",
    ]
    assert text_of(page, "answer").startswith("Every cluster is a real group.")
    assert all(rule["text"] in text_of(page, "rules") for rule in explained["result"]["rules"])
    assert "age 100%" in text_of(page, "importance")


@pytest.mark.parametrize("task", ["predict", "explain"])
def test_new_rows_are_described_by_their_own_clusters(server, people, task):
    job = server.job(task, job=people["id"], data={"age": [21, 22, 23, 61]})
    clusters = text_of(report_of(server, job), "clusters")
    assert re.search("0 3 rows 75% .*age below average.* 1 1 row 25% .*age above average", clusters)


def test_a_named_model_lends_its_names(server, people):
    request = {"job": people["id"], "cluster_names": ["Young", "<b>Old"]}
    server.http.put("/v1/models/ages", json=request).raise_for_status()
    page = report_of(server, server.job("predict", job="ages", data={"age": [21, 22, 23, 61]}))
    server.http.delete("/v1/models/ages").raise_for_status()
    assert re.search("Young 3 rows .* It had 50% .* <b>Old 1 row", text_of(page, "clusters"))


def test_a_comparison_shows_the_moves(server, people):
    rows = [person | {"plan": "a" if i == 1 else person["plan"]} for i, person in enumerate(PEOPLE)]
    page = report_of(server, server.job("compare", job=people["id"], data=rows, classes="plan"))
    assert "98% of 40 rows match" in text_of(page)
    assert text_of(page, "moves").endswith("a b 0 20 0 1 1 19")


def test_only_a_visit_by_a_browser_gets_links(server, people):
    assert "href" not in report_of(server, people)
    assert "href" not in report_of(server, people, **{"Sec-Fetch-Dest": "iframe"})
    links = re.findall('<a [^>]*href="([^"]+)"', report_of(server, people, **VISIT))
    assert links == ["table.csv", "table.parquet", "report"]
