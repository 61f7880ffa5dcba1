"""The page on a finished job."""

from kentron.jobs.engines.messages import decode_arrays
from kentron.report.page import render_page
from kentron.schemas.plots import plots_of
from kentron.worker.context import CallContext
from kentron.worker.plot_data import plot_data


def run(context: CallContext) -> None:
    files = context.files
    scene, arrays = plot_data(context), decode_arrays(files.read_json("request")["arrays"])
    centers = None
    if info := arrays.get("centers"):
        name = "arrays/centers"
        centers = files.read_json(name) if info.dtype == "json" else files.read_array(name).tolist()
    plots = plots_of(scene.task, {name: info.shape for name, info in arrays.items()})
    files.write("file", render_page(scene, plots, centers))
