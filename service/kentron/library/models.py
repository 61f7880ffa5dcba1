"""Exported models in the caller's process, with no server."""

import os
from pathlib import Path
from typing import Any

from kentron.library.limits import limited
from kentron.library.reading import read_data
from kentron.library.running import model_of
from kentron.methods.assign import ReadyModel
from kentron.models.exchange import export_model, import_model
from kentron.schemas.models import Assignment
from kentron.schemas.payloads import Data, checked_options
from kentron.schemas.predict import PredictOptions
from kentron.schemas.registry import TASKS
from kentron.schemas.results import Result


class LoadedModel:
    """`task`, `k`, `columns` and `cluster_names` describe it."""

    def __init__(self, content: bytes) -> None:
        model, facts = import_model(content)
        self._ready = ReadyModel(model)
        self.task, self.k, self.columns = facts.task, facts.k, facts.columns
        self.cluster_names = facts.cluster_names

    def assign(self, data: Data, /, **reading: Any) -> Assignment:
        """Label rows as `predict` would. Keywords are reading options, such as `na_values`."""
        options = checked_options(PredictOptions, reading | {"job": "loaded"})
        with limited(self.task, options.timeout):
            table = read_data(data, options, self._ready.model.preprocessor.known_table())
            return Assignment(**self._ready.assign_table(table))


def load_model(path: str | os.PathLike[str]) -> LoadedModel:
    """Read a file from `export.json` or `save_model`. A damaged one raises `KentronError`."""
    return LoadedModel(Path(path).read_bytes())


def save_model(result: Result, path: str | os.PathLike[str]) -> None:
    """Write the model of one of the library's results, for `load_model` or a server."""
    model = model_of(result)
    task = next(name for name, each in TASKS.items() if each.result is type(result))
    Path(path).write_bytes(export_model(model, task))
