"""The top of a tree of merges."""

import numpy as np
from matplotlib.figure import Figure

from kentron.report.plots import shortened
from kentron.report.scene import Scene

_LEAVES, _MOST_LEAVES = 60, 120
_MIXED = -1


def draw(figure: Figure, scene: Scene) -> None:
    assert scene.tree
    merges, rows, labels, names = scene.tree
    count = len(merges) + 1
    hidden = max(0, count - min(max(_LEAVES, 2 * scene.k), _MOST_LEAVES))  # merges shown as leaves
    owners = labels.tolist()
    for left, right in merges[:, :2].astype(int).tolist():
        owners.append(owners[left] if owners[left] == owners[right] else _MIXED)
    # BHC's heights are the order of its merges, of which only the last few are shown.
    ground = hidden if scene.task == "bhc" else 0
    axes, leaves = figure.subplots(), []

    def place(node: int) -> tuple[float, float]:
        if node < count + hidden:
            leaves.append(node)
            return len(leaves) - 1, ground
        left, right, height, _ = merges[node - count]
        tops = place(int(left)), place(int(right))
        middle = (tops[0][0] + tops[1][0]) / 2
        for child, (across, up) in zip((int(left), int(right)), tops, strict=True):
            colour = "black" if owners[child] == _MIXED else scene.colours[owners[child]]
            axes.plot([across, across, middle], [up, height, height], color=colour, linewidth=1.2)
        return middle, height

    def caption(node: int) -> str:
        if node >= count:
            return f"{merges[node - count, 3]:,.0f} rows"
        if names:
            return shortened(names[node], 24)
        return "1 row" if hidden else f"row {rows[node]}"

    place(2 * count - 2)
    size = 7 if len(leaves) <= _LEAVES else 4.5
    axes.set_xticks(np.arange(len(leaves)), map(caption, leaves), rotation=90, fontsize=size)
    axes.set(ylabel="order of merge" if scene.task == "bhc" else "height", ylim=(ground, None))
    axes.set_title(f"{'The last merges' if hidden else 'Merges'}, coloured by cluster")
