"""One function for each task: from a `TableSource` and options to an `Output`.

These are the whole computation. They know nothing of jobs, blobs or Dask, and the workers and the
library both call them.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from kentron.results.output import Output
from kentron.schemas.options import JobOptions
from kentron.tables.source import TableSource


@cache
def method_of(task: str) -> Callable[..., Output[Any]]:
    """Each is imported on first use, since some need SciPy, which is slow to load."""
    method: Callable[..., Output[Any]] = getattr(import_module(f"{__name__}.{task}"), task)

    def run(source: TableSource, options: JobOptions, *inputs: Any) -> Output[Any]:
        output = method(source, options, *inputs)
        resolved = output.resolved.items()
        output.resolved = {name: value for name, value in resolved if options.admits(name)}
        return output

    return run
