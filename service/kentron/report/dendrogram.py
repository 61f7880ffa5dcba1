"""The dendrogram. A large tree shows only its last merges, with whole subtrees as leaves."""

import numpy as np
from matplotlib.figure import Figure

from kentron.report.plots import truncate
from kentron.report.scene import Scene

_LEAVES, _MAX_LEAVES = 60, 120  # the captions that fit x the plot in the large and small font
_MIXED = -1  # the label of a subtree that spans several clusters


def draw(figure: Figure, scene: Scene) -> None:
    assert scene.tree
    merges, rows, leaf_labels, names = scene.tree
    count = len(merges) + 1
    hidden = max(0, count - min(max(_LEAVES, 2 * scene.k), _MAX_LEAVES))  # merges within leaves
    labels = leaf_labels.tolist()
    for left, right in merges[:, :2].astype(int).tolist():
        labels.append(labels[left] if labels[left] == labels[right] else _MIXED)
    # BHC's heights are the ranks of its merges, so its axis starts at the first merge shown.
    baseline = hidden if scene.task == "bhc" else 0
    axes, leaves = figure.subplots(), []

    def draw_subtree(node: int) -> tuple[float, float]:  # returns the (x, y) of its root
        if node < count + hidden:
            leaves.append(node)
            return len(leaves) - 1, baseline
        left, right, height, _ = merges[node - count]
        tops = draw_subtree(int(left)), draw_subtree(int(right))
        middle = (tops[0][0] + tops[1][0]) / 2
        for child, (x, y) in zip((int(left), int(right)), tops, strict=True):
            colour = "black" if labels[child] == _MIXED else scene.colours[labels[child]]
            axes.plot([x, x, middle], [y, height, height], color=colour, linewidth=1.2)
        return middle, height

    def caption(node: int) -> str:
        if node >= count:
            return f"{merges[node - count, 3]:,.0f} rows"
        if names:
            return truncate(names[node], 24)
        return "1 row" if hidden else f"row {rows[node]}"

    draw_subtree(2 * count - 2)
    size = 7 if len(leaves) <= _LEAVES else 4.5
    axes.set_xticks(np.arange(len(leaves)), map(caption, leaves), rotation=90, fontsize=size)
    axes.set(ylabel="order of merge" if scene.task == "bhc" else "height", ylim=(baseline, None))
    axes.set_title(f"{'The last merges' if hidden else 'Merges'}, coloured by cluster")
