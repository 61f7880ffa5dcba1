import numpy as np
import pytest

from kentron.errors import OptionError

TABLE = {"pay": [0, 1000, 3000, 8000], "age": [20, 30, 50, 60], "plan": ["a", "b", "a", "b"]}


def test_each_column_has_its_own_transform_and_scale(run):
    found = run(
        "preprocess", TABLE, transform={"PAY": "log1p"}, scale={"0": "none", "age": "minmax"}
    )
    np.testing.assert_allclose(found["data"].T, [np.log1p(TABLE["pay"]), [0, 0.25, 0.75, 1]])
    assert found.options["scale"] == {"pay": "none", "age": "minmax"}
    assert not found.notice("scaled")


def test_a_column_that_is_not_named_gets_the_default(run):
    found = run("preprocess", TABLE, scale={"age": "none"})
    assert found["data"][:, 0].tolist() == run("preprocess", TABLE)["data"][:, 0].tolist()
    assert found["data"][:, 1].tolist() == TABLE["age"]


def test_centers_predictions_and_refits_agree(run):
    options = {"transform": {"pay": "log1p"}, "scale": {"age": "robust"}}
    fit = run("kmeans", TABLE, k=1, **options)
    assert fit["centers"][0] == pytest.approx([np.expm1(np.log1p(TABLE["pay"]).mean()), 40])
    assert (run("predict", TABLE, fit)["distances"] ** 2).sum() == pytest.approx(fit["cost"])
    assert run("kmeans", TABLE, **options | fit.options)["cost"] == fit["cost"]
    refit = run("kmeans", TABLE, fit, init="0" * 32)
    assert (refit["cost"], refit.options["scale"]) == (fit["cost"], fit.options["scale"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"scale": {"pai": "zscore"}}, "Did you mean 'pay'"),
        ({"scale": {"plan": "zscore"}}, "not used"),
        ({"transform": {"plan": "log1p"}, "types": {"plan": "nominal"}}, "type is nominal"),
        ({"scale": {"pay": "zscore", "0": "none"}}, "twice"),
        ({"scale": {"pay": "log"}}, "'minmax'"),
        ({"scale": "log"}, "'minmax'"),
    ],
)
def test_refusals(run, options, cause):
    with pytest.raises(OptionError, match=cause):
        run("preprocess", TABLE, **options)
