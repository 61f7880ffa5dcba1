"""The finished jobs whose parts a call shares, each under the name of the option that gave it."""

from dataclasses import replace

import orjson

from kentron.algorithms.runtime.memory import require_memory
from kentron.jobs.engines.messages import decode_arrays
from kentron.methods.earlier_job import EarlierJob
from kentron.worker.context import CallContext

_LABEL_BYTES = 8  # as they are fetched, and once more as one array
_NAME_BYTES = 200  # a row's name as a Python string, and in a join


def earlier_job(context: CallContext, option: str) -> EarlierJob:
    files = context.files.under(f"{option}/")
    record = files.read_json("record")
    arrays = decode_arrays(record["arrays"])
    (count,) = arrays["labels"].shape
    require_memory(_LABEL_BYTES * count, f"The labels of `{option}`", "Use a job of fewer rows.")

    def row_names() -> list[str | None] | None:
        if "row_names" not in arrays:
            return None
        require_memory(_NAME_BYTES * count, f"The ids of `{option}`", "Set match=position.")
        return list(files.read_json("arrays/row_names"))

    # The record has the resolved options, but shows no long list, such as that of the weights.
    options = orjson.loads(record["options"]) | {
        "weights": files.read_json("options").get("weights")
    }
    labels = files.read_rows("arrays/labels", range(count))
    return EarlierJob(labels, options, row_names, replace(context, files=files).with_source)
