"""What cannot be done in partitions. Each `IndivisibleError` sends the job to a single worker."""

import numpy as np

from kentron.algorithms.kmeans.fit import TINY_MAGNITUDE
from kentron.errors import IndivisibleError, quoted
from kentron.preprocessing.prepared import Prepared
from kentron.preprocessing.preprocessor import Preprocessor
from kentron.schemas.options import TableOptions
from kentron.tables.source import TableSample


def check_options(options: TableOptions) -> None:
    if options.components:
        raise IndivisibleError("PCA needs the whole matrix")
    if isinstance(getattr(options, "weights", None), list):
        raise IndivisibleError("`weights` is a list, not a column")


def check_sample(sample: TableSample, height: int, options: TableOptions) -> None:
    table = sample.table
    if options.input is None and len(table.columns) - height in (0, 1):
        raise IndivisibleError("a square table may be a proximity matrix (set input=pattern)")
    candidates = [table.find(key, "columns") for key in options.columns or ()] or table.columns
    excluded = [table.find(key, "exclude") for key in options.exclude or ()]
    for column in candidates:
        if column.name in sample.mixed and column not in excluded:
            raise IndivisibleError(
                f"{quoted(column.name)} holds different kinds of thing from part to part "
                "(correct it, or exclude it)"
            )


def check_features(preprocessor: Preprocessor, sample: TableSample) -> None:
    """Refuse columns that can only be read with all their cells in view."""
    for feature in preprocessor.features:
        column, name = sample.table.named(feature.name), quoted(feature.name)
        if column is None:  # the feature is matched by position
            continue
        is_text = column.cells is not None and not column.cells.dtype.is_temporal()
        if feature.type == "date" and is_text:
            raise IndivisibleError(f"the dates of {name} are text")
        if feature.is_category and column.name in (*sample.mixed, *sample.invalid):
            raise IndivisibleError(f"the categories of {name} read differently from part to part")


def check_kmeans(preprocessor: Preprocessor, options: TableOptions) -> None:
    is_cosine = preprocessor.metric_type.unit_rows
    if sum(preprocessor.widths()) == 1 and not is_cosine and not getattr(options, "init", None):
        raise IndivisibleError("one column is solved exactly, from all its values in order")
    if is_cosine and any(feature.type == "nominal" for feature in preprocessor.features):
        raise IndivisibleError("it has both cosine and categories")


def check_values(prepared: Prepared) -> None:
    features, policy = prepared.preprocessor.features, prepared.preprocessor.missing
    stats = prepared.stats
    incomplete = [each for each, count in zip(features, stats.missing, strict=True) if count]
    needs_modes = policy == "mean" and any(feature.is_category for feature in incomplete)
    if needs_modes or (incomplete and policy in ("knn", "em")):
        raise IndivisibleError(
            f"missing={policy} is not partitioned for {quoted(incomplete[0].name)} "
            "(`skip` and `drop_rows` are, and `mean` for numbers)"
        )
    if 0 < np.maximum(stats.high, -stats.low).max() < TINY_MAGNITUDE:
        raise IndivisibleError("the values are too small to square")
