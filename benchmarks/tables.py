"""Tables: filling gaps, and large uploads"""

import io
import json
import threading
import time

import httpx
import numpy as np
import pandas as pd
import polars as pl
from pydantic import BaseModel
from sklearn.cluster import KMeans
from sklearn.impute import KNNImputer
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import against, duration, header, row, verdict
from kentron.algorithms.imputation import fill_from_neighbors
from kentron.api.json_body import split_json
from kentron.tables.readers.formats import read_table
from kentron.tables.table import ReaderOptions


class PlainBody(BaseModel):
    data: list[list[float]]
    k: int


def imputation(bench):
    rows = bench.overlapping(20_000, 16, 8)
    rows[bench.random().random(rows.shape) < 0.05] = np.nan
    theirs, expected = bench.time(lambda: KNNImputer().fit_transform(rows))
    none = np.zeros(16, bool)
    seconds, filled = bench.time(
        lambda: fill_from_neighbors(rows, rows, 5, np.ones(16), none, none), warm_up=True
    )
    assert np.allclose(filled, expected)
    over_http, _ = bench.over_http("preprocess", rows, "data", missing="knn")
    row(
        "kNN filling, 20,000 × 16, 5% gaps",
        f"scikit-learn, {duration(theirs)}",
        against(seconds, theirs),
        against(over_http, theirs),
    )
    return theirs / seconds


def csv_to_labels(bench):
    rows = bench.overlapping(700_000, 16, 16) * np.geomspace(0.1, 1000, 16)
    text = (
        pl.DataFrame(rows, [f"{letter}_amount" for letter in "abcdefghijklmnop"])
        .write_csv(float_precision=5)
        .encode()
    )
    theirs, model = bench.time(
        lambda: KMeans(16, random_state=0).fit(
            StandardScaler().fit_transform(pd.read_csv(io.BytesIO(text)))
        )
    )
    seconds, result = bench.over_http("kmeans", text, "labels", k=16)
    assert result["cost"] <= model.inertia_ * 1.0001
    row(
        f"{len(text) / 1e6:.0f} MB CSV to labels, k=16",
        f"pandas and scikit-learn, {duration(theirs)}",
        "",
        against(seconds, theirs),
    )
    return theirs / seconds


def json_body(bench):
    body = json.dumps({"data": bench.overlapping(190_000, 16, 8).tolist(), "k": 1}).encode()

    def ours():  # the server's part, then the worker's
        split_json(memoryview(body))
        return read_table(memoryview(body), ReaderOptions(), len(body)).matrix

    theirs, expected = bench.time(lambda: np.array(PlainBody.model_validate(json.loads(body)).data))
    seconds, matrix = bench.time(ours)
    assert (matrix == expected).all()

    pauses, done = [], threading.Event()

    def probe():
        with httpx.Client(base_url=bench.server.url) as client:
            while not done.wait(0.01):
                start = time.perf_counter()
                client.get("/healthz")
                pauses.append(time.perf_counter() - start)

    (prober := threading.Thread(target=probe)).start()
    over_http, _ = bench.time(
        lambda: bench.server.http.post(
            "/v1/kmeans?inline=false", content=body, headers={"Prefer": "wait"}
        ).raise_for_status()
    )
    done.set()
    prober.join()
    row(
        f"Reading a {len(body) / 1e6:.0f} MB JSON body",
        f"json and pydantic, as FastAPI does, {duration(theirs)}",
        against(seconds, theirs),
        f"{duration(over_http)} with a k=1 job; slowest /healthz meanwhile {duration(max(pauses))}",
    )
    return theirs / seconds


def run(bench):
    header("Work", "Peer", "In process", "Over HTTP")
    ratios = [measure(bench) for measure in (imputation, csv_to_labels, json_body)]
    for name, ratio, target in zip(("kNN filling", "CSV", "JSON"), ratios, (10, 2, 3), strict=True):
        verdict(name, ratio, target)
