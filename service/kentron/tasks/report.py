"""The page on a finished job."""

from kentron.jobs.messages import read_arrays
from kentron.report.page import render_page
from kentron.schemas.plots import plots_of
from kentron.tasks.scenery import set_scene
from kentron.tasks.work import Work


def run(work: Work) -> None:
    scene, arrays = set_scene(work), read_arrays(work.read_json("request")["arrays"])
    centers = None
    if "centers" in arrays and arrays["centers"].dtype == "json":
        centers = work.read_json("arrays/centers")
    elif "centers" in arrays:
        centers = work.read_array("arrays/centers").tolist()
    plots = plots_of(scene.task, {name: info.shape for name, info in arrays.items()})
    work.write("file", render_page(scene, plots, centers))
