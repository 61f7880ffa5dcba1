import re
from xml.etree import ElementTree

import pytest

from kentron.schemas.registry import TASKS

ODD = "<script>$\\alpha$ & \x07"
TABLE = [
    {"name": f"r{at}", ODD: at % 2 * 9 + at / 10, "y": at % 3, "plan": "ab"[at % 2]}
    for at in range(12)
]
JOBS = {
    **{task: (task, TASKS[task].example) for task in TASKS},
    "one row": ("kmeans", {"data": [[1, 2]]}),
    "one column": ("kmeans", {"data": [1, 2, 8, 9, None], "k": 2}),
    "mixed": ("hierarchical", {"data": TABLE, "metric": "gower"}),
    "condensed input": ("kmedoids", {"data": [1, 7, 8, 6, 9, 2], "input": "dissimilarity", "k": 2}),
    "condensed output": ("proximity", {"data": TABLE, "form": "condensed"}),
    "no pairs": ("proximity", {"data": [[1, 2]], "form": "condensed"}),
}


def texts_of(svg):
    return " ".join(ElementTree.fromstring(svg).itertext())


@pytest.mark.parametrize("name", JOBS)
def test_the_report_holds_every_plot_that_is_linked(server, name):
    links = server.job(JOBS[name][0], **JOBS[name][1])["links"]
    report = server.http.get(links["report"])
    assert (report.status_code, report.headers["content-type"]) == (200, "text/html; charset=utf-8")
    assert report.text.count("<img") == sum(link.endswith("_plot") for link in links)


def test_users_text_stays_text(server):
    links = server.job("kmeans", data=TABLE, k=2)["links"]
    for plot in ("clusters_plot", "profile_plot"):
        assert "<script>$\\alpha$ &" in texts_of(server.http.get(links[plot]).content)
    assert "<script>" not in server.http.get(links["report"]).text
    assert server.http.get(links["clusters_plot"].replace(".svg", ".png")).content.startswith(
        b"\x89PNG"
    )
    assert "clusters" in server.http.get(f"{links['self']}/plots/dendrogram.svg").json()["detail"]


def test_the_dendrogram_numbers_rows_as_the_input_does(server):
    links = server.job("hierarchical", data=[1, None, 2, 9], k=2)["links"]
    texts = texts_of(server.http.get(links["dendrogram_plot"]).content)
    assert sorted(re.findall(r"row (\d)", texts)) == ["0", "2", "3"]


def test_a_row_that_is_named_by_a_number_is_not_called_a_column(server):
    rows = [{"id": 70 + at, "x": at * at, "y": at % 2} for at in range(4)]
    links = server.job("hierarchical", data=rows, k=2, id_column="id")["links"]
    for plot in ("clusters_plot", "dendrogram_plot", "proximity_plot"):
        texts = texts_of(server.http.get(links[plot]).content)
        assert ("73" in texts, "column" in texts) == (True, False)
