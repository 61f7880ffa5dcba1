"""One function for each task: from a `TableSource` and options to an `Output`.

These are the whole computation. They know nothing of jobs, blobs or Dask, and the workers and the
library both call them.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from kentron.results.output import Output
from kentron.schemas.options import JobOptions, WeightedOptions
from kentron.tables.source import TableSource

_NOT_OF_THE_METHOD = {*WeightedOptions.model_fields, "init"}


@cache
def method_of(task: str) -> Callable[..., Output[Any]]:
    """Each is imported on first use, since some need SciPy, which is slow to load."""
    method: Callable[..., Output[Any]] = getattr(import_module(f"{__name__}.{task}"), task)

    def run(source: TableSource | None, options: JobOptions, *inputs: Any) -> Output[Any]:
        output = method(source, options, *inputs)
        resolved = output.resolved.items()
        output.resolved = {name: value for name, value in resolved if options.admits(name)}
        if output.model:
            output.model.fitting = _fitting(task, options, output.resolved)
        return output

    return run


def _fitting(task: str, options: JobOptions, resolved: dict[str, Any]) -> dict[str, Any]:
    """What `explain` needs to fit such a model again, beside the options of the preparation."""
    values = vars(options) | resolved
    own = {name: value for name, value in values.items() if name not in _NOT_OF_THE_METHOD}
    return {"task": task, "options": own, "weighted": values.get("weights") is not None}
