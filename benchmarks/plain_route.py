"""The peer for small jobs: scikit-learn behind FastAPI, storing nothing."""

from fastapi import FastAPI
from pydantic import BaseModel
from sklearn.cluster import KMeans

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
