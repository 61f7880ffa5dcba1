"""A table with every kind of column that a model can use, and with awkward names and values."""

import numpy as np

PLAN, SPEND = 'the "plan"', "owner's spend"
PLANS = ["it's", 'say "hi"', "Élan", "x'); DROP TABLE t; --", "back\\slash"]
ANSWERS = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]


def customers(seed, count=150, gaps=0.1):
    random = np.random.default_rng(seed)
    group = random.integers(3, size=count)
    columns = {
        "age": (30 + 15 * group + random.integers(-9, 10, count)).tolist(),
        SPEND: np.exp(5 + group + random.normal(size=count) / 2).round(2).tolist(),
        PLAN: [PLANS[at] for at in group + random.integers(3, size=count)],
        "member": (random.random(count) < 0.2 + 0.3 * group).tolist(),
        "happy": [ANSWERS[at] for at in group + random.integers(3, size=count)],
        "stars": random.choice([1, 2, 4, 8], count).tolist(),
        "lat": (10 * group + random.normal(size=count)).round(4).tolist(),
        "lon": ((175 + 4 * group + random.normal(size=count) + 180) % 360 - 180).round(4).tolist(),
    }
    return [
        {name: None if random.random() < gaps else cells[row] for name, cells in columns.items()}
        for row in range(count)
    ]


TYPES = {PLAN: "nominal", "stars": "ordinal"}
NUMBERS = {"columns": ["age", SPEND, "stars"]}
# A task and its options, for each kind of assigner and of preparation.
FITS = {
    "kmeans": ("kmeans", {"k": 4, "types": TYPES, "transform": {SPEND: "log1p"}}),
    "cosine": ("kmeans", {"k": 3, "metric": "cosine", **NUMBERS}),
    "pca": ("elbow", {"k_max": 4, "components": 2, "missing": "em", "types": TYPES}),
    "gower": ("kmedoids", {"k": 3, "types": TYPES}),
    "ward": ("hierarchical", {"k": 3, **NUMBERS}),
    "spectral": ("spectral", {"k": 2, "metric": "manhattan", **NUMBERS}),
    "density": ("density", {"eps": 0.3, "scale": "zscore", **NUMBERS}),
    "all noise": ("density", {"eps": 1e-9, **NUMBERS}),
    "haversine": ("kmedoids", {"k": 3, "metric": "haversine", "columns": ["lat", "lon"]}),
    "correlation": (
        "kmedoids",
        {"k": 2, "metric": "correlation", "columns": ["age", SPEND, "stars"]},
    ),
    "mixture": ("mixture", {"k": 2, **NUMBERS}),
    "diagonal": ("mixture", {"k": 2, "covariance": "diag", **NUMBERS}),
    "bhc": ("bhc", NUMBERS),
    "bernoulli": ("bhc", {"columns": ["member", PLAN]}),
}
