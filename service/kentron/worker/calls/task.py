"""A job: its stored options, input and earlier model become the arguments of its method."""

from typing import Any

from kentron.methods import method_of
from kentron.results.output import Output
from kentron.schemas.registry import TASKS
from kentron.tables.source import TableSource
from kentron.worker.context import CallContext
from kentron.worker.earlier_jobs import earlier_job


def run(context: CallContext, task: str) -> Output[Any]:
    options = TASKS[task].options.model_validate(context.files.read_json("options"))
    models = [context.files.source_model()] if options.source_job() else []
    stored = (name for name in options.earlier_jobs() if f"{name}/record" in context.files.parts)
    jobs = [earlier_job(context, name) for name in stored]

    def compute(source: TableSource | None) -> Output[Any]:
        tables = [context.read_table("second")] if options.second_dataset() else []
        return method_of(task)(source, options, *models, *tables, *jobs)

    if "input" not in context.files.parts:
        return compute(None)
    # The example model is not stored, so partitions could not load it.
    may_split = task in ("kmeans", "elbow", "explain") or (task == "predict" and bool(models))
    return context.with_source(compute, may_split)
