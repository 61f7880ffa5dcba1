"""Running a small request on the spot, outside any job."""

from importlib import import_module
from typing import Any

import orjson

from kentron.jobs.storage.blobs import Blobs, Part, inline
from kentron.tasks.work import Work


def run_example(task: str, request: dict[str, Any]) -> dict[str, Part]:
    """The parts that it makes, all in memory."""
    options = {name: value for name, value in request.items() if name != "data"}
    work = Work(
        {"input": inline(orjson.dumps(request["data"])), "options": inline(orjson.dumps(options))},
        Blobs(None),
    )
    return work.finish(import_module(f"kentron.tasks.{task}").run(work)).parts
