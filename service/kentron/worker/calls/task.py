"""A job: its stored options, input and earlier model become the arguments of its method."""

from typing import Any

from kentron.methods import method_of
from kentron.results.output import Output
from kentron.schemas.registry import TASKS
from kentron.tables.source import TableSource
from kentron.worker.context import CallContext


def run(context: CallContext, task: str) -> Output[Any]:
    options = TASKS[task].options.model_validate(context.files.read_json("options"))
    models = [context.files.source_model()] if options.source_job() else []

    def compute(source: TableSource) -> Output[Any]:
        tables = [context.read_table("second")] if options.second_dataset() else []
        return method_of(task)(source, options, *models, *tables)

    # The example model is not stored, so partitions could not load it.
    may_split = task in ("kmeans", "elbow") or (task == "predict" and bool(models))
    return context.with_source(compute, may_split)
