import base64
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn.metrics import silhouette_samples

from kentron.report.scene import NOISE_COLOUR, PALETTE
from kentron.schemas.registry import TASKS
from tests.report.svg import read_axes

MARKUP = "<script>$\\alpha$ & \x07"
TABLE = [
    {"name": f"r{i}", MARKUP: i % 2 * 9 + i / 10, "y": i % 3, "plan": "ab"[i % 2]}
    for i in range(12)
]
# Three groups of unequal size, shuffled so that a row's position says nothing about its cluster.
_random = np.random.default_rng(0)
ROWS = _random.permutation(np.repeat([[0, 0], [9, 2], [3, 12]], [5, 7, 9], axis=0))
ROWS = ROWS + _random.normal(scale=0.6, size=ROWS.shape)
JOBS = {
    **{task: (task, TASKS[task].example) for task in TASKS},
    "one row": ("kmeans", {"data": [[1, 2]]}),
    "one column": ("kmeans", {"data": [1, 2, 8, 9, None], "k": 2}),
    "mixed": ("hierarchical", {"data": TABLE, "metric": "gower"}),
    "condensed input": ("kmedoids", {"data": [1, 7, 8, 6, 9, 2], "input": "dissimilarity", "k": 2}),
    "condensed output": ("proximity", {"data": TABLE, "form": "condensed"}),
    "only noise": ("density", {"data": TABLE, "eps": 0.001}),
    "noise in one column": (
        "density",
        {"data": [1, 1, 2, 2, 50, None], "eps": 1, "min_samples": 2},
    ),
    "noise in a matrix": ("density", {"data": [1, 7, 8], "input": "dissimilarity", "eps": 2}),
    "no pairs": ("proximity", {"data": [[1, 2]], "form": "condensed"}),
}


def texts_of(svg):
    return " ".join(ElementTree.fromstring(svg).itertext())


def plot_of(server, job, name):
    return read_axes(server.http.get(job["links"][f"{name}_plot"]).raise_for_status().content)


def colours_of(labels):
    return [PALETTE[label].lower() for label in labels]


@pytest.fixture(scope="module")
def kmeans_job(server):
    return server.job("kmeans", data=ROWS.tolist(), k=3)


def test_the_scatter_plot_shows_each_row_in_the_colour_of_its_cluster(server, kmeans_job):
    (axes,) = plot_of(server, kmeans_job, "clusters")
    points, colours = axes.points()
    np.testing.assert_allclose(points, ROWS, atol=1e-4)
    assert colours == colours_of(kmeans_job["result"]["labels"])


def test_noise_is_grey_and_is_told_apart_from_a_row_left_out(server):
    job = server.job("density", data=[[None, None], [30, 30], *ROWS.tolist()], eps=3)
    (axes,) = plot_of(server, job, "clusters")
    points, colours = axes.points()
    np.testing.assert_allclose(points, [[30, 30], *ROWS], atol=1e-4)
    assert colours == [NOISE_COLOUR.lower(), *colours_of(job["result"]["labels"][2:])]
    header, *rows = server.http.get(f"{job['links']['self']}/table.csv").text.splitlines()
    assert header.endswith("cluster,distance,strength,outlier_score,noise")
    assert [row.split(",")[-1] for row in rows[:3]] == ["", "true", "false"]
    page = server.http.get(job["links"]["report"]).text
    assert "3 clusters in 22 rows" in page
    assert "left out 1" in page


def test_places_are_drawn_as_on_a_map_without_a_seam(server):
    places = {"lat": [-17, -18, -21, -22], "lon": [179, -179, 165, 166]}
    (axes,) = plot_of(server, server.job("kmeans", data=places, k=2), "clusters")
    expected = [[179, -17], [181, -18], [165, -21], [166, -22]]
    np.testing.assert_allclose(axes.points()[0], expected, atol=1e-4)


def test_the_scatter_plot_numbers_the_centers(server, kmeans_job):
    (axes,) = plot_of(server, kmeans_job, "clusters")
    badges = axes.badges()
    assert list(badges) == ["0", "1", "2"]
    np.testing.assert_allclose(list(badges.values()), kmeans_job["result"]["centers"], atol=0.05)


def test_the_elbow_plot_shows_the_curves_and_the_recommended_k(server):
    job = server.job("elbow", data=ROWS.tolist(), k_max=6)
    result, panels = job["result"], plot_of(server, job, "elbow")
    names = ["cost", "pair_cost", "silhouette", "davies_bouldin"]
    for name, axes in zip(names, panels, strict=True):
        curve, recommended, *alternatives = (line.vertices for line in axes.lines())
        expected = np.array([result["curve"]["k"], result["curve"][name]], float).T
        np.testing.assert_allclose(curve, expected[~np.isnan(expected[:, 1])], rtol=1e-4)
        np.testing.assert_allclose(recommended[:, 0], result["k"], rtol=1e-4)
        assert [round(line[0, 0]) for line in alternatives] == result["alternatives"]
    assert f"recommended: {result['k']}" in panels[0].texts()


def test_the_dendrogram_joins_subtrees_at_the_heights_of_the_merges(server):
    job = server.job("hierarchical", data=ROWS.tolist(), k=3)
    (axes,) = plot_of(server, job, "dendrogram")
    merges, labels = np.array(job["result"]["merges"]), np.array(job["result"]["labels"])
    leaves = hierarchy.leaves_list(merges)
    assert axes.tick_labels("x") == [f"row {leaf}" for leaf in leaves]

    # Each line rises from a subtree's root to the height of its merge, and turns to the middle.
    roots = [(x, 0) for x in np.argsort(leaves)]
    members, expected = [{label} for label in labels], []
    for left, right, height, _ in merges:
        children = int(left), int(right)
        middle = np.mean([roots[child][0] for child in children])
        for child in children:
            colour = colours_of(members[child])[0] if len(members[child]) == 1 else "#000000"
            expected.append(([roots[child], (roots[child][0], height), (middle, height)], colour))
        roots.append((middle, height))
        members.append(set.union(*(members[child] for child in children)))
    lines = axes.lines()
    assert len(lines) == len(expected)
    for vertices, colour in expected:
        matches = [line.colour for line in lines if np.allclose(line.vertices, vertices, atol=1e-4)]
        assert matches == [colour]


def test_the_heat_map_of_a_proximity_job_shows_its_matrix(server):
    job = server.job("proximity", data=ROWS.tolist())
    axes, colour_bar = plot_of(server, job, "proximity")
    matrix = np.array(job["result"]["matrix"])
    shown = axes.heat_map(matrix.shape, colour_bar)
    np.testing.assert_allclose(shown, matrix, atol=0.01 * matrix.max())


def test_the_heat_map_of_a_clustering_groups_the_rows_by_cluster(server, kmeans_job):
    axes, colour_bar = plot_of(server, kmeans_job, "proximity")
    rows = ROWS[np.lexsort((ROWS[:, 0], kmeans_job["result"]["labels"]))]
    matrix = cdist(rows, rows)
    shown = axes.heat_map(matrix.shape, colour_bar)
    np.testing.assert_allclose(shown, matrix, atol=0.01 * matrix.max())


def test_the_profile_shows_the_z_score_of_each_center(server, kmeans_job):
    axes, colour_bar = plot_of(server, kmeans_job, "profile")
    scores = ((kmeans_job["result"]["centers"] - ROWS.mean(axis=0)) / ROWS.std(axis=0)).T
    np.testing.assert_allclose(axes.heat_map(scores.shape, colour_bar), scores, atol=0.03)
    assert [text for text in axes.texts() if text[0] in "+-"] == [f"{z:+.1f}" for z in scores.flat]


def test_the_silhouette_plot_shows_each_rows_score_by_cluster(server, kmeans_job):
    (axes,) = plot_of(server, kmeans_job, "silhouette")
    labels = np.array(kmeans_job["result"]["labels"])
    scores, bands = silhouette_samples(ROWS, labels), axes.step_patches()
    assert [colour for _, colour in bands] == colours_of(range(3))
    for cluster, (heights, _) in enumerate(bands):
        np.testing.assert_allclose(heights, -np.sort(-scores[labels == cluster]), atol=1e-4)
    (mean,) = axes.lines()
    np.testing.assert_allclose(mean.vertices[:, 1], scores.mean(), atol=1e-4)


@pytest.mark.parametrize("name", JOBS)
def test_the_report_holds_every_plot_that_is_linked(server, name):
    links = server.job(JOBS[name][0], **JOBS[name][1])["links"]
    report = server.http.get(links["report"])
    assert (report.status_code, report.headers["content-type"]) == (200, "text/html; charset=utf-8")
    embedded = map(base64.b64decode, re.findall(r'svg\+xml;base64,([^"]+)', report.text))
    linked = [server.http.get(links[name]).content for name in links if name.endswith("_plot")]
    assert sorted(embedded) == sorted(linked)


def test_column_names_are_not_read_as_markup(server):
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
    rows = [{"id": 70 + i, "x": i * i, "y": i % 2} for i in range(4)]
    links = server.job("hierarchical", data=rows, k=2, id_column="id")["links"]
    for plot in ("clusters_plot", "dendrogram_plot", "proximity_plot"):
        texts = texts_of(server.http.get(links[plot]).content)
        assert ("73" in texts, "column" in texts) == (True, False)
