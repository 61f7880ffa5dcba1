import numpy as np
import pytest

from kentron.errors import DataError, OptionError
from kentron.results import topics

PEOPLE = {
    "id": [11, 12, 13, 14, 15, 16],
    "income": [10, 20, 90, 10_000, 40_000, 220_000],
    "churned": [True, True, False, False, False, None],
    "late": [1, None, 2, None, None, None],
    "count": [1, 1, 4, 2, 1, 0],
    "place": [[0, 1]] * 6,
}
LOGGED = {"k": 2, "columns": ["income"], "transform": "log1p"}
TICKETS = {
    "message": [
        *("My card is LOST", "I lost my card", "Lost cards, help", "I lost my card", None),
        *("My перевод is late", "I need my перевод", "किताब перевод", "My किताब is late", " "),
    ],
    "vector": [[0, 1], [0, 2], [0, 4], [0, 2], [0, 2], [9, 0], [9, 1], [9, 2], [9, 4], [9, 2]],
}


def test_means_and_medians_are_those_of_the_numbers_sent(run):
    low, high = run("kmeans", PEOPLE, **LOGGED)["profile"]
    assert low["means"] == pytest.approx({"income": 40, "churned": 2 / 3, "late": 1.5, "count": 2})
    assert high["medians"] == {"income": 40_000, "churned": 0, "late": None, "count": 1}
    assert (low["distinguishing"][0]["center"], low["distinguishing"][0]["overall"]) == (40, 45_020)
    assert high["description"].startswith("income about 90,000, against 45,000 overall")


def test_they_are_weighted(run):
    low, high = run("kmeans", PEOPLE, weights="count", **LOGGED)["profile"]
    assert (low["means"]["income"], low["medians"]["income"]) == (65, 90)
    assert (high["means"]["income"], high["medians"]["income"]) == (20_000, 10_000)


def test_they_skip_codes_filled_values_and_rows_left_out(run):
    table = {"a": [1, 2, 3, 6, -9999, 21, 22, 23, 24, None], "b": [0] * 5 + [90] * 4 + [None]}
    found = run("kmeans", table | {"c": [0] * 9 + [7]}, k=2, exclude="c", missing="mean")
    assert [each["means"] for each in found["profile"]] == [
        {"a": 3, "b": 0, "c": 0},
        {"a": 22.5, "b": 90, "c": 0},
    ]


def test_a_matrix_has_no_means_by_name_but_true_ones_in_its_traits(run):
    low, _ = run("kmeans", PEOPLE["income"], k=2, transform="log1p")["profile"]
    assert (low["means"], low["distinguishing"][0]["center"]) == ({}, 40)


def test_the_last_of_many_text_columns_is_considered(run):
    table = {f"t{at}": ["a", "b"] * 4 for at in range(30)}
    table |= {"last": ["p"] * 4 + ["q"] * 4, "x": [0, 1, 0, 1, 9, 8, 9, 8]}
    found = run("kmeans", table, k=2, columns="x")["profile"]
    assert found[1]["description"].endswith("100% last = q, against 50% overall")


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        ([1998, 2003], {}, "x about 2003, against 2000 overall"),
        ([0.00012, 0.00036], {}, "x about 0.00036, against 0.00024 overall"),
        ([-8e20, 0], {}, "x about 0, against -4e+20 overall"),
        (["2024-01-01", "2024-01-21"], {}, "x about 2024-01-21, against 2024-01-11 overall"),
        ([False, True], {}, "100% x = true, against 50% overall"),
        (["a", "c"], {"types": {"x": {"ordinal": list("abc")}}}, "x about c, against b overall"),
    ],
)
def test_descriptions_give_values_as_a_reader_would(run, values, options, expected):
    found = run("kmeans", {"x": values * 2}, k=2, columns="x", **options)
    assert found["profile"][1]["description"] == expected


def test_no_two_descriptions_are_alike(run, random):
    values = np.r_[random.normal(1000, 1, 300), -1e6, 1e6]
    found = run("kmeans", {"x": values.tolist()}, k=20, types={"x": "ratio"})
    descriptions = {each["description"] for each in found["profile"]}
    assert len(descriptions) == 20
    assert all("x about" in each and "like row" not in each for each in descriptions)
    copies = run("kmeans", [0] * 9 + [1, 2, 3], k=4, max_size=3)["profile"]
    assert len({each["description"] for each in copies}) == 4


@pytest.mark.parametrize("task", ["kmeans", "kmedoids", "hierarchical", "spectral", "mixture"])
def test_words_and_typical_texts_tell_the_topics(run, task):
    found = run(task, TICKETS, k=2, text="message")
    cards, transfers = found["profile"]
    assert cards["words"][:2] == ["lost", "card"]
    assert transfers["words"][:3] == ["перевод", "late", "किताब"]
    assert "my" not in cards["words"] + transfers["words"]
    assert cards["typical_texts"] == ["I lost my card", "My card is LOST", "Lost cards, help"]
    assert cards["description"] == ", ".join(cards["words"])
    assert (found["ignored"], cards["categories"]) == ({"message": "holds the text"}, {})


def test_one_cluster_has_typical_texts_but_no_words(run):
    (only,) = run("kmeans", TICKETS, k=1, text="message")["profile"]
    assert (only["words"], only["description"]) == ([], f"like {only['typical_texts'][0]}")


def test_many_texts_are_sampled_with_a_notice(run, monkeypatch):
    monkeypatch.setattr(topics, "_SAMPLE_TEXTS", 100)
    table = {"x": [0] * 900 + [9] * 5, "note": ["the apple", "the pear"] * 450 + ["the fig"] * 5}
    found = run("kmeans", table, k=2, text="note")
    assert [sorted(each["words"]) for each in found["profile"]] == [["apple", "pear"], ["fig"]]
    assert "205 texts" in found.notice("sampled_words")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"text": "mesage"}, OptionError, "Did you mean 'message'"),
        ({"text": "vector_0"}, OptionError, "holds no text"),
        ({"text": "message", "types": {"message": "nominal"}}, OptionError, "is no feature"),
        ({"text": "message", "exclude": ["vector_0", "vector_1"]}, DataError, "embeddings"),
        ({"text": "message", "input": "similarity"}, OptionError, "does not apply"),
    ],
)
def test_a_text_that_cannot_serve_is_refused(run, options, error, message):
    with pytest.raises(error, match=message):
        run("kmedoids", TICKETS, k=2, **options)
