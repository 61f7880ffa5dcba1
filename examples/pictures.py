"""Draw the README's picture, and the comparison of methods, into a folder."""

import os
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from kentron import Client

COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"]
GREY = "#BBBBBB"
METHODS = {
    "kmeans": ("kmeans", {"k": 3}),
    "mixture": ("mixture", {"k": 3}),
    "spectral": ("spectral", {"k": 3}),
    "hierarchical, genie": ("hierarchical", {"k": 3, "linkage": "genie"}),
    "bhc (finds k)": ("bhc", {}),
    "density (finds k)": ("density", {}),
}


def shapes():
    random, group = np.random.default_rng(1), np.arange(600) % 3
    noise, turn = random.normal(size=(600, 2)), random.uniform(0, 2 * np.pi, 600)
    corners = np.array([[0, 0], [7, 0], [3.5, 6]])[group]
    yield "round", corners + noise
    yield "unequal", corners + noise * np.array([2, 0.4, 0.4])[group, None]
    yield "stretched", (noise * [4, 0.35] + np.outer(group, [0, 2.5])) @ [[0.8, 0.6], [-0.6, 0.8]]
    yield "rings", np.c_[np.cos(turn), np.sin(turn)] * (1 + group[:, None]) + noise * 0.07
    along = random.uniform(0, 9, 600)
    waves = np.c_[along, np.sin(along) + 3 * group] + noise * 0.1
    yield "among noise", np.vstack([waves, random.uniform([-2, -3], [11, 9], (70, 2))])


folder = Path(sys.argv[1] if len(sys.argv) > 1 else "docs/images")
folder.mkdir(parents=True, exist_ok=True)
with Client(os.environ.get("KENTRON_URL", "http://127.0.0.1:8000")) as client:
    client.elbow.submit("examples/customers.csv").save(
        "plots/clusters.png", folder / "clusters.png"
    )
    figure = Figure(figsize=(11, 8.6), layout="constrained")
    for panels, (shape, rows) in zip(figure.subplots(5, len(METHODS)), shapes(), strict=True):
        panels[0].set_ylabel(shape)
        for axes, (title, (task, options)) in zip(panels, METHODS.items(), strict=True):
            labels = getattr(client, task)(rows, **options).labels
            colours = [GREY if label < 0 else COLOURS[label % len(COLOURS)] for label in labels]
            axes.scatter(*rows.T, c=colours, s=6, linewidths=0)
            axes.set(xticks=[], yticks=[], title=title if shape == "round" else "")
    figure.savefig(folder / "methods.png", dpi=90)
