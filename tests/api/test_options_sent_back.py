"""A finished job's `options`, sent back with the same data, give the same answer."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from kentron.schemas.registry import TASKS

RANDOM = np.random.default_rng(3)
ROWS = (RANDOM.normal(size=(60, 3)) + RANDOM.integers(0, 3, (60, 1)) * 4).round(2)
MATRIX = cdist(ROWS, ROWS).tolist()
PEOPLE = {
    "id": [f"p{row}" for row in range(60)],
    "pay": [None, -999, *(ROWS[2:, 0] * 100 + 900).round().tolist()],
    "age": (ROWS[:, 1] + 30).tolist(),
    "plan": RANDOM.choice(["007", "7", "NA"], 60).tolist(),
    "likes": RANDOM.choice(["Agree", "Disagree", "Neutral"], 60).tolist(),
    "lat": (ROWS[:, 2] + 40).tolist(),
    "lon": ROWS[:, 0].tolist(),
}
PREPARATIONS = [
    (ROWS.tolist(), {}),
    (PEOPLE, {}),
    (PEOPLE, {"types": {"plan": "nominal"}, "exclude": ["lon"], "column_weights": {"age": 0}}),
    (PEOPLE, {"components": 0.9, "transform": {"pay": "log1p"}, "scale": {"age": "robust"}}),
    (PEOPLE, {"missing": "drop_columns", "types": {"pay": "ratio"}, "column_weights": {"pay": 2}}),
    ({"0": ROWS[:, 0].tolist(), "x": ROWS[:, 1].tolist()}, {"columns": [1, 0]}),
]
OWN_OPTIONS = {"kmeans": {"k": 17}, "elbow": {"k_max": 5}} | {
    task: {"k": 3} for task in ("kmedoids", "hierarchical", "spectral", "mixture")
}


def assert_reproduced(server, task, data, **options):
    first = server.job(task, data=data, **options)
    again = server.job(task, data=data, **first["options"])
    explanations = dict.fromkeys(("notices", "ignored"))  # of defaults, which are now stated
    assert again["result"] | explanations == first["result"] | explanations
    assert again["options"] == first["options"]


@pytest.mark.parametrize("task", sorted(TASKS.keys() - {"predict", "explain", "compare"}))
@pytest.mark.parametrize(("data", "options"), PREPARATIONS)
def test_every_task_and_preparation(server, task, data, options):
    if task == "bhc":  # it learns each column's weight
        options = options | {"column_weights": None}
    assert_reproduced(server, task, data, **options, **OWN_OPTIONS.get(task, {}))


@pytest.mark.parametrize(
    ("task", "data", "options"),
    [
        ("kmeans", PEOPLE, {"k": 3, "weights": "age", "metric": "cosine", "effort": "best"}),
        ("kmeans", ROWS.tolist(), {"init": ROWS[:3].tolist()}),
        ("kmeans", RANDOM.random((40_000, 2)).round(3).tolist(), {"k": 8}),
        ("hierarchical", ROWS.tolist(), {"height": 5}),
        ("hierarchical", PEOPLE, {"k": 3, "r": 3}),
        ("proximity", PEOPLE, {"nearest": 2, "metric": "gower"}),
        *(
            (task, MATRIX, {"k": 3, "input": "dissimilarity"})
            for task in ("kmedoids", "hierarchical", "spectral")
        ),
    ],
)
def test_the_options_of_one_task(server, task, data, options):
    assert_reproduced(server, task, data, **options)


@pytest.mark.parametrize(("data", "options"), PREPARATIONS)
def test_predict_and_a_refit(server, data, options):
    job = server.job("kmeans", data=data, k=3, **options)["id"]
    assert_reproduced(server, "predict", data, job=job)
    assert_reproduced(server, "kmeans", data, init=job)
