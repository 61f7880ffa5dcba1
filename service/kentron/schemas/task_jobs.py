"""For the contract: a schema for the jobs of each task, and their union, told apart by `task`."""

from functools import reduce
from operator import or_
from typing import Annotated, Any, Literal

from pydantic import Field, RootModel, create_model

from kentron.schemas.jobs import Job
from kentron.schemas.registry import TASKS

_Literal: Any = Literal

JOB_SCHEMAS = {
    name: create_model(
        task.result.__name__.removesuffix("Result") + "Job",
        __base__=Job[task.result],  # type: ignore[name-defined]
        task=_Literal[name],
    )
    for name, task in TASKS.items()
}


class AnyJob(RootModel[Any]):
    root: Annotated[reduce(or_, JOB_SCHEMAS.values()), Field(discriminator="task")]  # type: ignore[valid-type]
