"""The dendrogram, on its side so that names read across. A large tree shows its last merges."""

import numpy as np

from kentron.report.chart import Chart, Line, Plot, named_axis, number_axis
from kentron.report.colours import MUTED
from kentron.report.notation import row_title
from kentron.report.scene import NAMED_ROWS, Scene

_BRANCHES = 30, 120  # that stand for the leaves of a larger tree: two for each cluster, within this
_MIXED = -1  # the label of a subtree that spans several clusters


def dendrogram(scene: Scene) -> Plot:
    assert scene.tree
    merges, rows, leaf_labels, names = scene.tree
    count = len(merges) + 1
    shown = count if count <= NAMED_ROWS else min(count, int(np.clip(2 * scene.k, *_BRANCHES)))
    hidden = count - shown  # the merges within the branches
    labels = leaf_labels.tolist()
    for left, right in merges[:, :2].astype(int).tolist():
        labels.append(labels[left] if labels[left] == labels[right] else _MIXED)
    # BHC's heights are the ranks of its merges, so its axis starts at the first merge shown.
    baseline = hidden if scene.task == "bhc" else 0
    leaves, lines = [], []

    def add_subtree(node: int) -> tuple[float, float]:  # returns the (x, y) of its root
        if node < count + hidden:
            leaves.append(node)
            return baseline, len(leaves) - 1
        left, right, height, _ = merges[node - count]
        tops = add_subtree(int(left)), add_subtree(int(right))
        middle = (tops[0][1] + tops[1][1]) / 2
        for child, (x, y) in zip((int(left), int(right)), tops, strict=True):
            colour = MUTED if labels[child] == _MIXED else scene.colours[labels[child]]
            lines.append(Line(np.array([[x, y], [height, y], [height, middle]]), colour))
        return height, middle

    def caption(node: int) -> str:
        if node >= count:
            return f"{merges[node - count, 3]:,.0f} rows"
        return (names and names[node]) or row_title(int(rows[node]))

    add_subtree(2 * count - 2)
    title = "order of merging" if scene.task == "bhc" else "distance at which they merge"
    across = number_axis(title, baseline, 1.03 * merges[:, 2].max() or 1)
    chart = Chart(across, named_axis([*map(caption, leaves)]), lines=lines)
    omission = f"Only the last {shown - 1} of {count - 1:,} merges are drawn." if hidden else ""
    return Plot("How the rows merge into clusters", [chart], omission)
