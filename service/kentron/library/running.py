"""From a caller's data and keywords to a method's arguments, and from its output to a result."""

from collections.abc import Callable
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from kentron.errors import JobStateError, OptionError
from kentron.library.limits import limited
from kentron.library.reading import read_data
from kentron.methods import method_of
from kentron.methods.earlier_job import EarlierJob
from kentron.models.model import Model
from kentron.models.serialization import decode_model, encode_model
from kentron.results.output import LazyArray, Output
from kentron.schemas.fields import array_fields
from kentron.schemas.payloads import Data, checked_options
from kentron.schemas.registry import TASKS
from kentron.schemas.results import Result
from kentron.tables.source import MemorySource

_MODELS = {"init", "job", "other"}  # the options that may take an earlier result
_PLACEHOLDER_ID = "0" * 32  # satisfies a schema where the caller gave the object itself


def run_task[Answer](
    task: str,
    data: Data,
    keywords: dict[str, Any],
    finish: Callable[[Output[Any]], Answer],
    on_progress: Callable[[str, float], None] | None = None,
) -> Answer:
    """`finish` gets the output within the call's limits, since it computes any lazy array."""
    if any(isinstance(id_ := keywords.get(name), str) and id_ != "example" for name in _MODELS):
        raise OptionError("Only a server knows a job by its id. Pass the earlier result itself.")
    earlier = {name: value for name, value in keywords.items() if isinstance(value, Result)}
    against = keywords.get("against")
    ids = dict.fromkeys([*earlier, *([] if against is None else ["against"])], _PLACEHOLDER_ID)
    options = checked_options(TASKS[task].options, keywords | ids)
    if options.dataset:
        raise OptionError("`dataset` names data on a server. Pass the data itself.")
    if options.webhook:
        raise OptionError("Only a server calls a `webhook`. Here the call returns when it ends.")
    if stray := earlier.keys() - _MODELS:
        raise OptionError(f"`{stray.pop()}` does not take an earlier result.")
    models = list(map(model_of, earlier.values())) if options.source_job() else []
    jobs, method = [_as_job(earlier[name]) for name in options.earlier_jobs()], method_of(task)
    with limited(task, options.timeout, on_progress):
        known = models[0].preprocessor.known_table() if models else None
        source = None if data is None and jobs else MemorySource(read_data(data, options, known))
        tables = [] if against is None else [read_data(against, options)]
        return finish(method(source, options, *models, *tables, *jobs))


def plain_result(output: Output[Any]) -> Any:
    """The result as the client would receive it, with its model attached."""
    schema: type[Result] = type(output.result)
    names = array_fields(schema)
    fields = orjson.loads(output.result.model_dump_json(exclude=set(names)))
    fields |= {name: _owned(getattr(output.result, name)) for name in names}
    result = schema.model_validate(fields)
    result._id_column = output.resolved.get("id_column")
    if output.model:
        # The stored format shares nothing with the caller's arrays, and unpickles in any release.
        document, arrays = encode_model(output.model)
        result._model = document, {name: array.copy() for name, array in arrays.items()}
    return result


def model_of(result: Result) -> Model:
    if not hasattr(result, "_model"):
        raise JobStateError(
            "That result is a server's job. Give its `job_id` to the client."
            if result.job_id
            else "That result has no model. Only a clustering of rows has one."
        )
    document, arrays = result._model
    return decode_model(document, arrays.__getitem__)


def _as_job(result: Result) -> EarlierJob:
    if (labels := getattr(result, "labels", None)) is None:
        raise JobStateError("That result has no labels. Pass a clustering or a prediction.")
    options = {"id_column": getattr(result, "_id_column", None)}
    return EarlierJob(np.asarray(labels, np.int32), options, lambda: result.row_names)


def _owned(values: Any) -> Any:
    """Compute a lazy array, and copy one that is a read-only view of the caller's data."""
    if isinstance(values, LazyArray):
        array = np.empty(values.shape, values.dtype)
        rest = array.reshape(-1)

        def append(block: NDArray[Any]) -> None:
            nonlocal rest
            rest[: block.size], rest = block.reshape(-1), rest[block.size :]

        values.write_to(append)
        return array
    return np.require(values, requirements=["C", "W"]) if isinstance(values, np.ndarray) else values
