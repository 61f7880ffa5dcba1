"""The peer for small jobs and for `assign`: scikit-learn behind FastAPI, storing nothing."""

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler

app = FastAPI()


class Request(BaseModel):
    data: list[list[float]]
    k: int


@app.post("/v1/kmeans")
async def kmeans(request: Request):
    model = KMeans(request.k, n_init=10, random_state=0).fit(request.data)
    return {
        "labels": model.labels_.tolist(),
        "centers": model.cluster_centers_.tolist(),
        "cost": model.inertia_,
    }


class Rows(BaseModel):
    data: list[list[float]]


class Records(BaseModel):
    data: list[dict[str, float]]


@app.post("/fit")
async def fit(request: Request):
    app.state.scaler = scaler = StandardScaler().fit(request.data)
    app.state.model = KMeans(request.k, random_state=0).fit(scaler.transform(request.data))


def _labels(rows):
    return {"labels": app.state.model.predict(app.state.scaler.transform(np.array(rows))).tolist()}


@app.post("/rows")
async def assign_rows(request: Rows):
    return _labels(request.data)


@app.post("/records")
async def assign_records(request: Records):
    return _labels([list(record.values()) for record in request.data])
