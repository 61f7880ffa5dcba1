"""Labels for a partitioned table, by any job's model."""

from typing import Any

import numpy as np

from kentron.algorithms.matrix.columns import merged_stats
from kentron.algorithms.runtime.execution import stage
from kentron.preprocessing.missing import explain_gaps
from kentron.preprocessing.prepared import matching_columns, unused_columns
from kentron.tasks.models import Model
from kentron.tasks.partitioned.partition import Partition
from kentron.tasks.partitioned.rows import check_features
from kentron.tasks.partitioned.table import PartitionedTable


def predict(model: Model, table: PartitionedTable) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """The result's fields that have no entry for each row, and the levels that are new."""
    preprocessor, sample = model.preprocessor, table.stand_in.table
    ignored = unused_columns(sample, matching_columns(sample, preprocessor))
    check_features(preprocessor, table.stand_in)
    with stage("assigning", 0.05, 1):
        outputs = list(filter(None, table.crew.ask(Partition.predict)))
    for name, (nothing, _) in model.predictions(np.empty(0)).items():
        table.publish(outputs, f"arrays/{name}", nothing.dtype)

    measures = [output.measure for output in outputs if output.measure]
    table.notices.merge(measure.notices for measure in measures)
    if any(measure.stats.missing.any() for measure in measures if measure.height):
        stats = merged_stats([measure.stats_as_read for measure in measures])
        explain_gaps(preprocessor.missing, preprocessor.features, stats, table.notices)
    unseen: dict[str, list[str]] = {}
    for measure in measures:
        for name, levels in measure.unseen.items():
            unseen[name] = sorted({*unseen.get(name, ()), *levels})
    columns = [feature.name for feature in preprocessor.features]
    return {"columns": columns, "ignored": ignored, "notices": table.notices}, unseen
