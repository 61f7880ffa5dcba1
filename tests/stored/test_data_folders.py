"""What a release's server stored opens whole, and gives the answers that it gave then.

Each release has a folder here, made by `record.py`. Its tests share one server.
"""

from contextlib import ExitStack
from copy import deepcopy
from functools import cache
from pathlib import Path

import pytest

from tests.server import Server
from tests.stored import folders

HERE = Path(__file__).parent
ANSWERS = {
    path.parent.name: folders.read_answers(path.parent)
    for path in sorted(HERE.glob("*/answers.json.gz"))
}
# The last release. Models are written as it wrote them, but for what `in_format_2` changes.
WRITTEN_AS = "0.1.0"
# Processors differ in the order of their sums. The absolute part is for distances that are zero.
TOLERANCE = {"rel": 1e-9, "abs": 1e-12}


def each(section):
    cases = [
        pytest.param(release, stored, id=f"{release}, {name}")
        for release in ANSWERS
        for name, stored in ANSWERS[release][section].items()
    ]
    return pytest.mark.parametrize(("server", "stored"), cases, indirect=["server"])


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """A function from a release to a server on its folder, which starts when first asked for."""
    with ExitStack() as stack:

        @cache
        def server_of(release):
            folder = tmp_path_factory.mktemp("stored")
            folders.restore_data(HERE / release, folder / "data")
            return stack.enter_context(Server(folder, workers=1))

        yield server_of


@pytest.fixture
def server(request, servers):
    return servers(request.param)


def assert_holds(found, stored, tolerance=None, path=""):
    """`found` has all that `stored` has. It may have fields that were added since."""
    if isinstance(stored, dict) and stored:
        assert isinstance(found, dict), path
        assert stored.keys() <= found.keys(), path
        for key, value in stored.items():
            assert_holds(found[key], value, tolerance, f"{path}.{key}")
    elif isinstance(stored, list):
        assert isinstance(found, list), path
        assert len(found) == len(stored), path
        for at, pair in enumerate(zip(found, stored, strict=True)):
            assert_holds(*pair, tolerance, f"{path}[{at}]")
    elif tolerance and isinstance(stored, float):
        assert found == pytest.approx(stored, **tolerance), path
    else:
        assert found == stored, path


@each("unfinished")
def test_an_unfinished_job_is_finished(server, stored):
    job = server.finished(f"/v1/jobs/{stored['id']}")
    found, expected = folders.outcome(job), deepcopy(stored["outcome"])
    if found["options"].get("scale") == "balanced":  # the job left its scale to today's default
        del expected["options"]["scale"], expected["result"]["cost"]
    assert_holds(found, expected, TOLERANCE)


@each("datasets")
def test_a_dataset_is_described_as_it_was(server, stored):
    assert_holds(server.http.get(f"/v1/datasets/{stored['id']}").json(), stored)


@each("finished")
def test_a_finished_job_and_its_files_are_unchanged(server, stored):
    job = server.http.get(f"/v1/jobs/{stored['id']}").json()
    assert_holds(job, stored["job"])
    assert folders.array_digests(server, job) == stored["arrays"]
    if stored["table"]:
        assert folders.labelled_rows(server, job) == stored["table"]


@each("finished")
def test_an_idempotency_key_still_finds_its_job(server, stored):
    repeat = folders.send(server, stored["request"], {"Idempotency-Key": stored["idempotency_key"]})
    assert repeat.json().get("id") == stored["id"], repeat.text


@each("predictions")
def test_a_model_predicts_as_it_did(server, stored):
    job = folders.send(server, stored["request"]).json()
    assert_holds(folders.outcome(job), stored["outcome"], TOLERANCE)


@each("refits")
def test_a_model_starts_a_refit_as_it_did(server, stored):
    job = folders.send(server, stored["request"]).json()
    assert_holds(folders.outcome(job), stored["outcome"], TOLERANCE)


@pytest.mark.parametrize("release", ANSWERS)
def test_a_report_is_drawn_from_a_stored_job(servers, release):
    job = ANSWERS[release]["finished"]["kmedoids gower"]["job"]
    plots = [name for name in job["links"] if name.endswith("_plot")]
    report = folders.download(servers(release), job["links"]["report"])
    assert report.count(b"data:image") >= len(plots)


def in_format_2(model):
    mapping = dict(model["document"]["mapping"], places=[])
    if mapping.pop("log1p"):
        features = mapping["features"]
        mapping["features"] = [f if "type" in f else f | {"log1p": True} for f in features]
    return model | {"document": model["document"] | {"mapping": mapping, "format": 2}}


@pytest.mark.parametrize("name", ANSWERS[WRITTEN_AS]["models"])
def test_a_model_is_written_as_released_but_for_the_new_format(servers, name):
    server, stored = servers(WRITTEN_AS), ANSWERS[WRITTEN_AS]["finished"][name]
    request = deepcopy(stored["request"])
    if stored["job"]["options"]["scale"] == "zscore":  # the changelog's step for the old default
        request["options"]["scale"] = "zscore"
    response = folders.send(server, request)
    assert response.status_code == 200, response.text
    written = folders.model_structure(server, response.json()["id"])
    assert written["document"].pop("sizes") == response.json()["result"]["sizes"]
    assert written["document"].pop("noise") == 0
    assert written["document"].pop("fitting")["task"] == stored["job"]["task"]
    mapping = written["document"]["mapping"]
    del mapping["na_values"], mapping["vectors"], mapping["ordinary"]  # new in format 2
    for feature in mapping["features"]:
        assert feature.pop("kind") in ("number", "boolean", "text", "date")
        for field in ("decimal", "day_first"):
            feature.pop(field, None)
    assert written == in_format_2(ANSWERS[WRITTEN_AS]["models"][name])
