"""Default k-means on real data"""

from functools import partial
from statistics import geometric_mean, median

import numpy as np
import sklearn.cluster
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d

import kentron
from benchmarks.harness import against, duration, header, row, shape_name, verdict


def cases(data):
    image = load_sample_image("china.jpg")
    pixels = image.reshape(-1, 3).astype(np.float64)
    patches = extract_patches_2d(image, (6, 6), max_patches=100_000, random_state=0)
    yield "china.jpg, pixels", pixels, 8
    yield "china.jpg, pixels", pixels, 64
    yield "china.jpg, patches", patches.reshape(len(patches), -1).astype(np.float32), 100
    if data:
        for name, k in (("skin", 10), ("pla85900", 25)):
            (path,) = (data / "optima").glob(f"{name}.*")
            yield name, np.loadtxt(path, delimiter=",", skiprows=1), k
        letters = data / "large/letter.csv.gz"
        yield "letter", np.loadtxt(letters, delimiter=",", skiprows=1, usecols=range(16)), 26
        with np.load(data / "large/banking77.npz") as embeddings:
            yield "banking77", embeddings["vectors"].astype(np.float32), 77


def run(bench):
    header("Data", "Case", "scikit-learn", "Library", "Over HTTP", "Cost against the peer's")
    local, remote, costs = [], [], []
    for name, rows, k in cases(bench.data):
        # scikit-learn's time depends much on its seed, so the median over three is taken.
        fits = [
            bench.time(partial(sklearn.cluster.KMeans(k, random_state=seed).fit, rows))
            for seed in range(3)
        ]
        theirs = median(seconds for seconds, _ in fits)
        over_http, job = bench.over_http("kmeans", rows, "labels", k=k)
        seconds, result = bench.time(partial(kentron.kmeans, rows, k=k), warm_up=True)
        assert job["cost"] == result.cost
        local.append(theirs / seconds)
        remote.append(theirs / over_http)
        costs.append(result.cost / median(model.inertia_ for _, model in fits))
        times = duration(theirs), against(seconds, theirs), against(over_http, theirs)
        row(name, shape_name(*rows.shape, k, rows.dtype), *times, f"{costs[-1] - 1:+.2%}")
    verdict("Library, geometric mean", geometric_mean(local), 8)
    verdict("Over HTTP, geometric mean", geometric_mean(remote), 5)
    verdict("Highest cost ratio", max(costs), 1.002, higher_is_better=False)
