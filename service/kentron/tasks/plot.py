"""One plot of a finished job."""

from kentron.report.drawing import draw
from kentron.tasks.scenery import set_scene
from kentron.tasks.work import Work


def run(work: Work) -> None:
    request = work.read_json("request")
    work.write("file", draw(set_scene(work), request["name"], request["format"]))
