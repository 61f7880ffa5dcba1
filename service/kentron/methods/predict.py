from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.runtime.execution import stage
from kentron.errors import listed, quoted
from kentron.methods.drift import describe_drift
from kentron.methods.earlier_job import example_output
from kentron.models.assigners import assign
from kentron.models.model import Model
from kentron.preprocessing.batches import encode_batch, leave_out_overflowing
from kentron.preprocessing.missing import explain_missing
from kentron.preprocessing.partition_limits import check_features
from kentron.preprocessing.rows import complete
from kentron.results.output import Output
from kentron.schemas.predict import PredictOptions, PredictResult
from kentron.tables.source import Partition, TableSource
from kentron.tables.table import Notices

_MAX_UNSEEN = 100  # levels listed for each column, in case one is full of identifiers


class _Predicted(NamedTuple):
    """One partition's answer."""

    stored: dict[str, Any]
    unseen: dict[str, list[str]]
    missing: Floats  # how many cells of each feature are missing
    has_missing: bool  # whether any such cell is in a row that was kept
    notices: tuple[Notices, Notices]  # about rows left out before imputation, and after it
    sizes: Indices  # of the clusters, up to the last that has a row
    noise: int
    unusual: int


class Labelled(NamedTuple):
    arrays: dict[str, Any]  # those with an entry for each row, by their names in a result
    notices: Notices
    unseen: dict[str, list[str]]
    unused: list[str]  # the table's columns
    parts: list[_Predicted]


def predict(
    source: TableSource, options: PredictOptions, model: Model | None = None
) -> Output[PredictResult]:
    """Without a `model`, this uses that of the k-means example, as `job="example"` asks."""
    model = model or example_output().model
    assert model
    found = label_rows(source, model)
    sizes = np.zeros(max(len(model.sizes), *(len(part.sizes) for part in found.parts)), np.int64)
    for part in found.parts:
        sizes[: len(part.sizes)] += part.sizes
    noise, unusual = np.sum([(part.noise, part.unusual) for part in found.parts], axis=0).tolist()
    drift = describe_drift(model, sizes, noise, unusual, found.notices)
    result = PredictResult(
        columns=[feature.name for feature in model.preprocessor.features],
        ignored=dict.fromkeys(found.unused, "not used by the model"),
        notices=found.notices,
        unseen_categories={name: levels[:_MAX_UNSEEN] for name, levels in found.unseen.items()},
        **found.arrays,
        **drift,
    )
    return Output(result, {})


def label_rows(source: TableSource, model: Model) -> Labelled:
    preprocessor = model.preprocessor
    sample = source.sample(preprocessor.categorical_columns())
    columns, notices = preprocessor.find_columns(sample.table), sample.table.notices
    if source.is_partitioned:
        check_features(preprocessor, sample)
    with stage("assigning", 0.05, 1):
        answers = source.map(_predict_partition, model, columns)

    notices.merge(answer.notices[0] for answer in answers)
    if any(answer.has_missing for answer in answers):
        missing = np.sum([answer.missing for answer in answers], axis=0)
        explain_missing(preprocessor.missing, preprocessor.features, missing, notices)
    notices.merge(answer.notices[1] for answer in answers)
    unseen = reduce(_merged_levels, (answer.unseen for answer in answers))
    for name, levels in unseen.items():
        message = f"Training never saw {listed(levels)} in {quoted(name)}: counted as gaps."
        notices.add("unseen_categories", message)
    used = set(columns)
    unused = [each.name for at, each in enumerate(sample.table.columns) if at not in used]
    arrays = source.join([answer.stored for answer in answers])
    return Labelled(arrays, notices, unseen, unused, answers)


def row_fields(model: Model, labels: Labels, distances: Floats) -> dict[str, Any]:
    """The arrays of a result. A row that was left out has the label -1 and the distance NaN.

    Noise has that label with a distance, and is always unusual.
    """
    fields: dict[str, Any] = {"labels": labels, "distances": distances}
    fields["unusual"] = distances > np.where(labels < 0, -np.inf, model.usual_distance)
    if names := model.cluster_names:
        fields["names"] = [None if label < 0 else names[label] for label in labels.tolist()]
    return fields


def count_noise(labels: Labels, notices: Notices) -> int:
    """Also adds the notice. `labels` are those of the rows that could be used."""
    if noise := int(np.count_nonzero(labels < 0)):
        template = "Found {} in no cluster's reach: noise has the label -1, and keeps its distance."
        notices.add_row_count("noise", noise, template, "noise")
    return noise


def _predict_partition(partition: Partition, model: Model, columns: list[int]) -> _Predicted:
    rows = encode_batch(partition.table(), model.preprocessor, columns)
    has_missing, before, rows.notices = rows.has_missing, rows.notices, Notices()
    complete(rows)
    leave_out_overflowing(rows)
    labels, distances = assign(model.assigner, rows.values)
    arrays = row_fields(model, **rows.assignments(labels, distances))
    noise = count_noise(labels, rows.notices)
    stored, missing = partition.store(arrays), rows.raw_stats.missing
    counts = np.bincount(labels[labels >= 0]), noise, int(np.count_nonzero(arrays["unusual"]))
    return _Predicted(stored, rows.unseen, missing, has_missing, (before, rows.notices), *counts)


def _merged_levels(one: dict[str, list[str]], other: dict[str, list[str]]) -> dict[str, list[str]]:
    return {name: sorted({*one.get(name, ()), *other.get(name, ())}) for name in one | other}
