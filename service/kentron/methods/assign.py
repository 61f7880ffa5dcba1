"""`assign`: the labels that `predict` gives, for a caller that keeps a model in memory."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib import format as npy

from kentron.algorithms.arrays import Floats
from kentron.errors import TooLargeError
from kentron.methods.predict import count_noise, label_rows, row_fields
from kentron.models.model import Model
from kentron.preprocessing.missing import explain_missing
from kentron.preprocessing.plain_rows import PlainRows
from kentron.schemas.models import USE_PREDICT
from kentron.tables.readers.arrays import read_npy
from kentron.tables.source import MemorySource
from kentron.tables.table import Notices, ReaderOptions, Table

type Fields = dict[str, Any]  # those of an `Assignment`, which would take long to build for one row


class ReadyModel:
    """A model, with all that can be worked out before any row arrives."""

    def __init__(self, model: Model, max_rows: float = math.inf) -> None:
        self.model, self._max_rows, steps = model, max_rows, model.preprocessor
        self._plain_rows, self._expansion = PlainRows.of(steps), steps.expansion()
        self._transforms = bool(steps.log1p or steps.places)
        self._projects = bool(steps.components or steps.metric_type.unit_rows)

    def assign_file(
        self, body: bytes, given: dict[str, Any], read: Callable[[bytes, ReaderOptions], Table]
    ) -> Fields:
        """`given` has the caller's reading options, and `read` is the general reader."""
        if (plain := self._plain_rows) and not given:
            if body.startswith(npy.MAGIC_PREFIX):
                codes = plain.from_array(read_npy(memoryview(body)))
            else:
                codes = plain.from_json(body)
            if codes is not None and (fields := self._assign_codes(codes)):
                return fields
        known = self.model.preprocessor.known_table()
        options = ReaderOptions.of_job(given | {"job": ""}, known, are_features=True)
        return self.assign_table(read(body, options))

    def assign_table(self, table: Table) -> Fields:
        self._check_height(table.height)
        found = label_rows(MemorySource(table), self.model)
        return found.arrays | {"notices": _as_fields(found.notices)}

    def _assign_codes(self, codes: Floats) -> Fields | None:
        """The steps of `label_rows`. Returns None if it would leave a row out, or refuse it."""
        self._check_height(len(codes))
        steps, notices = self.model.preprocessor, Notices()
        has_gaps = np.count_nonzero(is_gap := np.isnan(codes))
        if has_gaps and (
            steps.missing in ("drop_rows", "error") or steps.places or is_gap.all(1).any()
        ):
            return None
        values = steps.transform(codes) if self._transforms else codes
        if has_gaps:
            explain_missing(steps.missing, steps.features, is_gap.sum(axis=0), notices)
            values = steps.imputer.fill(values, steps.features) if steps.imputer else values
        values = self._expansion.apply(values)
        if self._projects:
            values, has_direction = steps.project_and_normalise(values)
            if has_direction is not None and not has_direction.all():
                return None
        labels, distances = self.model.assigner.assign(values)
        count_noise(labels, notices)
        return row_fields(self.model, labels, distances) | {"notices": _as_fields(notices)}

    def _check_height(self, height: int) -> None:
        if height > self._max_rows:
            limit = f"`assign` takes at most {self._max_rows:,} rows, and these are {height:,}."
            raise TooLargeError(f"{limit} {USE_PREDICT}")


def _as_fields(notices: Notices) -> list[dict[str, str]]:
    return [{"code": each.code, "message": each.message} for each in notices]
