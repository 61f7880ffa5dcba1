"""Format 1 models, whose columns this release would understand differently."""

import orjson
import pytest

import kentron
from kentron.schemas.kmeans import KMeansResult


def floats(*values):
    return {"dtype": "<f8", "values": values}


def format_1(features, centers, log1p=False):
    """A result of the library, with the model that 0.1.0 stored for k-means without scaling."""
    ones, names = floats(*[1] * len(features)), [feature["name"] for feature in features]
    mapping = {"features": features, "by_position": False, "metric_name": "euclidean", "r": None}
    mapping |= {"missing": "skip", "log1p": log1p, "shifts": floats(*[0] * len(features))}
    mapping |= {"divisors": ones, "weights": ones, "table_width": len(features)}
    document = {
        "mapping": mapping | {"filler": None, "components": None},
        "rule": {"type": "NearestCenter", "centers": floats(*centers), "cosine": False},
        "usual_distance": 1,
        "options": {"columns": names, "missing": "skip", "scale": "none"},
        "format": 1,
    }
    result = KMeansResult.model_construct()
    result._model = orjson.dumps(document), {}
    return result


def test_log1p_applies_to_the_ratio_features_alone():
    features = [{"name": "pay"}, {"name": "ill", "type": "binary", "levels": ["0", "1"]}]
    found = kentron.predict({"pay": [0], "ill": [1]}, job=format_1(features, [[3, 5]], log1p=True))
    assert found.distances == pytest.approx([5])
    found = kentron.predict({"pay": [1], "ill": [0]}, job=format_1(features, [[0, 0]], log1p=True))
    assert found.distances == pytest.approx([0.693147])


def test_degrees_stay_plain_numbers_in_predict_and_in_a_refit():
    model = format_1([{"name": "lat"}, {"name": "lon"}], [[0, -100], [0, 170]])
    rows = {"lat": [0, 0, 0], "lon": [-179, -101, 171]}
    assert kentron.predict(rows, job=model).distances.tolist() == [79, 1, 1]
    assert kentron.kmeans(rows, init=model).centers.tolist() == [[0, -140], [0, 171]]


def test_answers_stay_nominal_in_a_refit():
    features = [{"name": "q", "type": "nominal", "levels": ["Agree", "Disagree"]}]
    model = format_1(features, [[0.7, 0], [0, 0.7]])
    found = kentron.kmeans({"q": ["Disagree", "Agree", "Agree"]}, init=model)
    assert found.labels.tolist() == [1, 0, 0]
