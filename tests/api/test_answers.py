"""Small requests with known answers, each for a kind of fault, through a real server."""

import numpy as np
import pytest

from tests.server import WAIT

FAR = [[side * 1e9 + step, 7] for side in (-1, 1) for step in (0, 1, 30, 31)]
CLOCK = [base + step for base in (0, 1_760_000_000_000) for step in (0, 1, 2, 40, 41, 42)]
TRIPLES = [0, 1, 2, 100, 101, 102, 200, 201, 202]
DISTANCES = [[0, 1, 5], [1, 0, 4], [5, 4, 0]]
ROOT = 1.5**0.5


def case(name, task, request, **expected):
    return pytest.param(task, request, expected, id=name)


CASES = [
    case(
        "centroid", "kmeans", {"data": [[0, 0], [2, 0], [4, 6]], "k": 1}, centers=[[2, 2]], cost=32
    ),
    case(
        "local optimum",
        "kmeans",
        {"data": [[0, 0], [0, 1], [10, 0], [10, 1]], "k": 2},
        labels=[0, 0, 1, 1],
        cost=1,
    ),
    case(
        "far from the origin",
        "kmeans",
        {"data": [[5_400_000 + x, 310_000] for x in (0, 1, 2, 50, 51, 52)], "k": 2},
        labels=[0, 0, 0, 1, 1, 1],
        cost=4,
    ),
    case(
        "small gaps beside a huge one",
        "kmeans",
        {"data": FAR * 1000, "k": 4},
        sizes=[2000] * 4,
        cost=2000,
    ),
    case("timestamps", "kmeans", {"data": CLOCK, "k": 4}, sizes=[3] * 4, cost=8, exact=True),
    case(
        "lone minimum",
        "kmeans",
        {"data": [21, 3, 22, 20], "k": 2},
        labels=[1, 0, 1, 1],
        cost=2,
        breaks=[3, 3, 22],
    ),
    case("tied splits", "kmeans", {"data": list(range(8)), "k": 5}, k=5, cost=1.5),
    case(
        "few distinct rows",
        "kmeans",
        {"data": [[4, 1]] * 3 + [[9, 2]] * 2, "k": 3},
        refused="distinct",
    ),
    case(
        "empty start",
        "kmeans",
        {"data": [[x, 5] for x in (0, 1, 10, 11)], "init": [[0.5, 5], [10.5, 5], [500, 5]]},
        k=3,
        cost=0.5,
    ),
    case(
        "cost of every row",
        "kmeans",
        {"data": [[x, 1] for x in (0, 2, 10, 12)] * 50_000, "k": 2},
        cost=200_000,
    ),
    case(
        "weight zero",
        "kmeans",
        {"data": [[x, 3] for x in (0, 2, 10, 12, 1000)], "k": 2, "weights": [1, 1, 1, 1, 0]},
        centers=[[1, 3], [11, 3]],
        labels=[0, 0, 1, 1, 1],
        cost=4,
    ),
    case(
        "light weights",
        "kmeans",
        {"data": [0, 2, 10, 12], "k": 2, "weights": [0.001] * 4},
        centers=[[1], [11]],
        cost=0.004,
    ),
    case("ragged", "kmeans", {"data": [[1, 2], [3], [4, 5, 6]], "k": 2}, refused="row 2"),
    case(
        "overflow", "kmeans", {"data": [[0, 1], [1e200, 1], [-1e200, 1]], "k": 1}, refused="large"
    ),
    case(
        "misspelt option",
        "kmeans",
        {"data": [[0, 1], [2, 3]], "k": 2, "max_iters": 5},
        refused="'max_iter'",
    ),
    case(
        "J and W",
        "elbow",
        {"data": TRIPLES, "k_max": 3},
        curve__cost=[60006, 15006, 6],
        curve__pair_cost=[1080108, 180060, 36],
        k=3,
    ),
    case(
        "constant and tiny columns",
        "preprocess",
        {"data": [[0.1, x * 1e-12] for x in (1, 2, 3)], "scale": "zscore"},
        data=[[0, -ROOT], [0, 0], [0, ROOT]],
    ),
    case(
        "user's units",
        "kmeans",
        {"data": [[100, 1], [102, 1], [200, 3], [202, 3]], "k": 2, "scale": "zscore"},
        centers=[[101, 1], [201, 3]],
    ),
    case(
        "identifier",
        "kmeans",
        {"data": [{"customer_id": 100 * at, "paid": at % 2 * 9} for at in range(6)], "k": 2},
        labels=[0, 1] * 3,
        columns=["paid"],
    ),
    case(
        "gaps",
        "kmeans",
        {"data": [[0, 0], [2, None], [None, None], [10, 10], [12, 12]], "k": 2},
        labels=[0, 0, -1, 1, 1],
        centers=[[1, 0], [11, 11]],
        cost=6,
    ),
    case(
        "stranger is no donor",
        "preprocess",
        {"data": [[1, 10], [None, 90], [2, None]], "missing": "knn", "impute_neighbors": 2},
        data__2=[2, 10],
    ),
    case(
        "two gaps in a row",
        "preprocess",
        {
            "data": [[0, 1, 1], [100, 7, 9], [99, None, None]],
            "missing": "knn",
            "impute_neighbors": 1,
        },
        data__2=[99, 7, 9],
    ),
    case(
        "ranks",
        "kmeans",
        {
            "data": [{"grade": x} for x in (1, 2, 3, 4, 5, 3000)],
            "k": 2,
            "types": {"grade": "ordinal"},
        },
        labels=[0, 0, 0, 1, 1, 1],
    ),
    case(
        "European file",
        "kmeans",
        {
            "file": "Survey\r\n\r\nwidth;depth\r\n1,5;2,5\r\n2,5;2,5\r\n10,5;8,5\r\n11,5;8,5\r\n",
            "k": 2,
        },
        centers=[[2, 2.5], [11, 8.5]],
        columns=["width", "depth"],
    ),
    case(
        "no header",
        "kmeans",
        {"file": "1,2\n3,2\n11,9\n13,9\n", "k": 2},
        labels=[0, 0, 1, 1],
        cost=4,
    ),
    case(
        "trailing separators",
        "kmeans",
        {"file": "x,y\n1,10,\n3,10,\n21,30,\n23,30,\n", "k": 2},
        centers=[[2, 10], [22, 30]],
    ),
    case(
        "one bad cell",
        "kmeans",
        {"file": "height,weight\n150,50\n152,52\n180,8o\n182,82\n", "k": 2},
        refused="'weight', row 3",
    ),
    case(
        "large r",
        "proximity",
        {"data": [[0, 0], [300, 400], [0.003, 0.004]], "metric": "minkowski", "r": 200},
        matrix__0=[0, 400, 0.004],
    ),
    case(
        "near rows far away",
        "proximity",
        {"data": [[1e9, 1e9], [1e9 + 3, 1e9 + 4], [-1e9, 0]]},
        matrix__0__1=5,
    ),
    case(
        "Jaccard of zeros",
        "proximity",
        {
            "data": [[0, 0, 0], [0, 0, 0], [1, 0, 1], [1, 1, 0]],
            "metric": "jaccard",
            "form": "condensed",
        },
        matrix=[0, 1, 1, 1, 1, 2 / 3],
    ),
    case(
        "matching codes",
        "proximity",
        {
            "data": [[500] * 3, [1000, 500, 1000], [1000, 1000, 500], [500] * 3],
            "metric": "matching",
            "output": "similarity",
        },
        matrix__0=[1, 1 / 3, 1 / 3, 1],
    ),
    case(
        "Jaccard on counts",
        "proximity",
        {"data": [[2, 0, 3], [5, 0, 3]], "metric": "jaccard"},
        refused="binary",
    ),
    case(
        "negative Gower",
        "proximity",
        {"data": [-30, -20, -10], "metric": "gower", "form": "condensed"},
        matrix=[0.5, 1, 0.5],
    ),
    case(
        "Gower with a gap",
        "proximity",
        {
            "data": {"age": [1, 3, 5], "plan": ["a", "a", "b"], "area": [None, "x", "y"]},
            "metric": "gower",
            "form": "condensed",
        },
        matrix=[0.25, 1, 5 / 6],
    ),
    case(
        "shared features",
        "proximity",
        {"data": [[1, None, 3], [4, 5, 7], [None, 2, None]], "form": "condensed"},
        matrix=[37.5**0.5, None, 27**0.5],
    ),
    case("unannounced matrix", "hierarchical", {"data": DISTANCES, "k": 2}, refused="input"),
    case(
        "single on a matrix",
        "hierarchical",
        {"data": DISTANCES, "k": 2, "input": "dissimilarity", "linkage": "single"},
        merges=[[0, 1, 1, 2], [2, 3, 4, 3]],
    ),
    case(
        "similarities as distances",
        "kmedoids",
        {"data": [[1, 0.9, 0.1], [0.9, 1, 0.1], [0.1, 0.1, 1]], "k": 2, "input": "dissimilarity"},
        refused="diagonal",
    ),
    case("tied merges", "hierarchical", {"data": [0, 1, 2, 3], "k": 3, "linkage": "single"}, k=3),
    case(
        "repeated medoids",
        "kmedoids",
        {"data": [3, 3, 3, 3, 8, 20], "k": 3},
        labels=[0, 0, 0, 0, 1, 2],
        cost=0,
    ),
    *(
        case(f"three groups up to {most}", "elbow", {"data": TRIPLES, "k_max": most}, k=3)
        for most in (4, 8)
    ),
    case("evenly spaced", "elbow", {"data": list(range(200))}, k=1),
    *(
        case(
            f"spectral in units of {unit}",
            "spectral",
            {"data": [unit * x for x in (0, 100, 200, 5000, 5100, 5200)], "k": 2},
            labels=[0, 0, 0, 1, 1, 1],
        )
        for unit in (1, 0.001)
    ),
    case(
        "collapsed component",
        "mixture",
        {"data": [5, 5, 5, 5, 20, 21, 22], "k": 2},
        centers=[[5], [21]],
    ),
]


@pytest.mark.parametrize(("task", "request_", "expected"), CASES)
def test_known_answer(server, task, request_, expected):
    fields = dict(request_)
    if file := fields.pop("file", None):
        response = server.http.post(
            f"/v1/{task}", files={"file": file.encode()}, data=fields, headers=WAIT
        )
    else:
        response = server.run(task, **fields)
    if "refused" in expected:
        assert response.status_code == 422
        assert expected["refused"] in response.json()["detail"]
        return
    assert response.status_code == 200, response.text
    for path, value in expected.items():
        found = response.json()["result"]
        for step in path.split("__"):
            found = found[int(step) if step.isdigit() else step]
        if path == "columns":
            assert found == value
        else:
            np.testing.assert_allclose(
                np.array(found, float), np.array(value, float), rtol=1e-9, atol=1e-12, strict=True
            )
