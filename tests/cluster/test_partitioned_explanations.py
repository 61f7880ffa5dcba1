"""A job that ran in partitions is explained and compared as one that ran whole."""

import numpy as np
import polars as pl
import pytest

from tests.samples import blobs

pytestmark = pytest.mark.slow


def test_partitions_give_the_same_answers(on_dask, server, random):
    rows, truth = blobs(random, 9000, 2, 3, spread=30)
    frame = pl.DataFrame(rows, ["a", "b"]).with_columns(kind=np.array(["x", "y", "z"])[truth])
    answers = []
    for each in (on_dask, server):
        path = each.submit("kmeans", frame.write_csv().encode(), k=3, types='{"kind": "nominal"}')
        job = each.finished(path)["id"]
        requests = ("explain", {"refits": 2}), ("compare", {"classes": "kind"})
        answers.append([each.job(task, job=job, **own)["result"] for task, own in requests])
    assert "partitioned" in [notice["code"] for notice in answers[0][0]["notices"]]
    for split, whole in zip(*answers, strict=True):
        assert split | {"notices": []} == whole | {"notices": []}
