import numpy as np
import pytest

from kentron.errors import DataError

GAP = np.nan


def ranks(run, answers, **options):
    table = {"minutes": [0.5 * row for row in range(len(answers))], "q": answers}
    found = run("preprocess", table, scale="none", **options)
    return found["data"][:, 1] if "q" in found["columns"] else None


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        (["Yes", "no", "YES", None, "y", "N"], [1, 0, 1, GAP, 1, 0]),
        (["No", "Maybe", "Yes"], [0, 1, 2]),
        (["strongly_agree", "DISAGREE", "Agree"], [4, 1, 3]),
        (["Neither agree nor disagree", "Neutral", "Disagree strongly"], [2, 2, 0]),
        (["Somewhat agree", "Agree", "Strongly disagree"], [4, 5, 0]),
        (["Very dissatisfied", "Satisfied", "Don\u2019t know"], [0, 3, GAP]),
        (["Prefer not to say", "Always", "Never", "Rarely"], [GAP, 4, 0, 1]),
        (["5 - Very likely", "1 - Very unlikely", "Likely (4)"], [4, 0, 3]),
        (["Not at all important", "Very important", "Extremely important"], [0, 3, 4]),
        (["Poor", "Excellent", "Very good"], [0, 4, 3]),
        (["Daily", "Monthly", "Never"], [4, 2, 0]),
    ],
)
def test_answers_are_ranks_on_their_whole_scale(run, answers, expected):
    np.testing.assert_array_equal(ranks(run, answers), expected)


@pytest.mark.parametrize(
    "texts",
    [["N", "S", "E"], ["Agree", "Never"], ["Yes", "Oslo"], ["No", "no"], ["good", "bad", "good"]],
)
def test_other_text_is_left_out(run, texts):
    assert ranks(run, texts) is None


def test_a_table_without_names_is_left_alone(run):
    assert run("preprocess", "1,Yes\n2,No\n4,Yes\n", header=False)["columns"] == ["0"]


def test_categories_are_still_used_where_there_are_no_numbers(run):
    table = {"deck": ["A", "B", "A", "B"], "survived": ["Yes", "No", "No", "Yes"]}
    assert run("preprocess", table)["features"] == ["deck=A", "deck=B", "survived"]


def test_a_non_answer_is_a_gap_for_drop_columns(run):
    assert ranks(run, ["Yes", "No", "Don't know"], missing="drop_columns") is None


def test_the_model_keeps_the_scale(run):
    fit = run("kmeans", {"q": ["Strongly disagree", "Somewhat disagree", "Disagree", "Agree"]}, k=2)
    assert "Strongly disagree < Disagree < Somewhat disagree < Neutral" in fit.notice("answers")
    found = run("predict", {"q": ["STRONGLY AGREE", "Neutral", "Oslo"]}, fit)
    assert found["labels"].tolist() == [1, 0, -1]
    assert found["distances"][:2] == pytest.approx([1, 2])
    assert found["unseen_categories"] == {"q": ["Oslo"]}

    refit = run("kmeans", {"q": ["Disagree", "Agree", "Strongly agree"]}, fit, init="0" * 32)
    assert refit["cost"] == pytest.approx(0.5)
    assert "Somewhat agree" in refit.notice("answers")
    with pytest.raises(DataError, match="'Oslo' is not on the scale"):
        run("kmeans", {"q": ["Agree", "Oslo"]}, fit, init="0" * 32)
