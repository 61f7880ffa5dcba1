"""A version of a named model, as a JSON file or an SQL query."""

from kentron.models.exchange import export_model
from kentron.models.sql_query import model_sql
from kentron.worker.context import CallContext


def run(context: CallContext) -> None:
    request, model = context.files.read_json("request"), context.files.read_model("")
    if request["format"] == "json":
        content = export_model(model, request["facts"]["task"])
    else:
        content = model_sql(model, request["table"], request["schema"], request["columns"]).encode()
    context.files.write("file", content)
