"""Which plots a finished job has."""

from collections.abc import Mapping
from typing import Literal

PlotName = Literal["elbow", "clusters", "profile", "silhouette", "dendrogram", "proximity"]


def plots_of(task: str, shapes: Mapping[str, tuple[int, ...]]) -> list[PlotName]:
    """`shapes` are those of the result's arrays."""
    (k,) = shapes.get("sizes", (0,))
    offered: dict[PlotName, bool] = {
        "elbow": task == "elbow",
        "clusters": "sizes" in shapes,
        "profile": "centers" in shapes,
        "silhouette": k > 1,
        "dendrogram": shapes.get("merges", (0,))[0] > 0,
        "proximity": k > 0 or shapes.get("matrix", (0,))[0] > 0,
    }
    return [name for name, has in offered.items() if has]
