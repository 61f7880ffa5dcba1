"""The page on a finished job."""

from kentron.report.page import render_page
from kentron.worker.context import CallContext
from kentron.worker.plot_data import plot_data


def run(context: CallContext) -> None:
    table_link = context.files.read_json("request").get("table_link")
    context.files.write("file", render_page(plot_data(context), table_link))
