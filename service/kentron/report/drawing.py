"""Rendering a plot as SVG or PNG."""

import io
import threading
import warnings

from matplotlib import rc_context
from matplotlib.figure import Figure

from kentron.report import dendrogram, plots
from kentron.report.scene import Scene
from kentron.schemas.plots import PlotName

_PLOTS = {
    "elbow": plots.elbow,
    "clusters": plots.clusters,
    "profile": plots.profile,
    "silhouette": plots.silhouette,
    "dendrogram": dendrogram.draw,
    "proximity": plots.proximity,
}
_STYLE = {
    "text.parse_math": False,  # a column may be called "$ per $100"
    "svg.fonttype": "none",  # keeps text as text, not outlines
    "svg.hashsalt": "kentron",  # makes element ids repeatable
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "legend.frameon": False,
}
_style_lock = threading.Lock()  # matplotlib's style is global, and several threads may draw


def draw(scene: Scene, name: PlotName, format: str) -> bytes:
    with _style_lock, rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph|constrained_layout")
        figure = Figure(figsize=(8, 5), dpi=130, layout="constrained")
        _PLOTS[name](figure, scene)
        file, metadata = io.BytesIO(), {"Date": None} if format == "svg" else None
        figure.savefig(file, format=format, metadata=metadata)
    return file.getvalue()
