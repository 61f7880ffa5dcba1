"""One plot of a finished job."""

from kentron.report.drawing import draw
from kentron.worker.context import CallContext
from kentron.worker.plot_data import plot_data


def run(context: CallContext) -> None:
    request = context.files.read_json("request")
    context.files.write("file", draw(plot_data(context), request["name"], request["format"]))
