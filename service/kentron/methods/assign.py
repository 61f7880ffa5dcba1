"""`assign`: the labels that `predict` gives, for a caller that holds the model in memory."""

from typing import Any

from kentron.methods.predict import label_rows
from kentron.models.model import Model
from kentron.tables.source import MemorySource
from kentron.tables.table import ReaderOptions, Table


def reader_options(model: Model, given: dict[str, Any]) -> ReaderOptions:
    """Those of a `predict` job that sets the reading options `given`."""
    known = model.preprocessor.known_table()
    return ReaderOptions.of_job(given | {"job": ""}, known, are_features=True)


def assign_table(table: Table, model: Model) -> dict[str, Any]:
    """Returns the fields of an `Assignment`, which would take long to build beside one row."""
    found = label_rows(MemorySource(table), model)
    notices = [{"code": each.code, "message": each.message} for each in found.notices]
    return found.arrays | {"notices": notices}
