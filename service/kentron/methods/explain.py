from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kentron.algorithms.arrays import Labels, Matrix
from kentron.algorithms.importance import column_importance
from kentron.algorithms.runtime.execution import current_control, stage
from kentron.algorithms.runtime.memory import require_memory
from kentron.algorithms.runtime.side_by_side import side_by_side
from kentron.errors import DataError, TooLargeError
from kentron.methods.earlier_job import EarlierJob, example_output
from kentron.methods.explanation.refits import refitting_task
from kentron.methods.explanation.rows import CELL_BYTES, ExplainedRows, rows_for_model, rows_of_job
from kentron.methods.explanation.rules import case_expression, find_rules
from kentron.methods.explanation.stability import StabilityTest
from kentron.models.assigners import assign
from kentron.models.model import Model
from kentron.results.output import Output
from kentron.schemas.explain import MAX_RULES, ExplainOptions, ExplainResult, Rule
from kentron.tables.source import TableSource

_MIN_AGREEMENT = 0.8  # below this, rules that are taken for the clusters would mislead
_MAX_LANES = 4  # more would only wait for the interpreter's lock
_LANE_CELL_BYTES = 20  # a resample's cells, their scaled copy and its sketch


def explain(
    source: TableSource | None,
    options: ExplainOptions,
    model: Model | None = None,
    job: EarlierJob | None = None,
) -> Output[ExplainResult]:
    """Explain the labels that `model` gives the `source`, or without one, those of the `job`."""
    model = model or example_output().model
    assert model
    _check_cluster_count(len(model.sizes))
    if source:
        rows = rows_for_model(source, model, options)
    else:
        assert job
        rows = rows_of_job(job, model, options)
    _check_cluster_count(k := max(len(model.sizes), int(rows.labels.max()) + 1))
    for_importance, for_refits = np.random.default_rng(options.seed).spawn(2)

    test = StabilityTest(rows, model, k, options.refits, for_refits)
    calls: list[Callable[[], Any]] = [
        partial(find_rules, rows, options.max_rules),
        partial(column_importance, rows.prepared.codes, partial(_label, model), for_importance),
        *test.calls,
    ]
    # Other methods may hold far more than their rows, and make good use of the threads themselves.
    lanes = min(current_control().threads, _MAX_LANES) if refitting_task(model) == "kmeans" else 1
    size = (CELL_BYTES + _LANE_CELL_BYTES * (lanes - 1)) * rows.prepared.values.size
    require_memory(size, "Explaining these rows", "Send fewer of them.")
    with stage("explaining", 0.1, 1):
        (rules, agreement), shares, *answers = side_by_side(calls, lanes)
    _note_shortcomings(rows, rules, agreement)
    stability = test.verdicts(answers)

    names, used = [each.name for each in rows.table.columns], rows.prepared.args.columns
    result = ExplainResult(
        sql=_sql(rows, rules),  # before the notices, to which it may add
        columns=[names[at] for at in used],
        ignored={names[at]: "not used by the model" for at in np.delete(range(len(names)), used)},
        notices=rows.notices,
        rows=len(rows.labels),
        rules=rules,
        agreement=agreement,
        importance={names[used[at]]: shares[at] for at in np.argsort(-shares, kind="stable")},
        stability=stability,
    )
    return Output(result, {})


def _check_cluster_count(k: int) -> None:
    if k > MAX_RULES:
        raise TooLargeError(f"The model has {k:,} clusters; `explain` takes up to {MAX_RULES:,}.")


def _label(model: Model, codes: Matrix) -> Labels:
    """A mix of two rows gets -1 if it has no value at all or, under cosine, only zeros."""
    preprocessor, labels = model.preprocessor, np.full(len(codes), -1, np.int32)
    values, has_direction = preprocessor.project_and_normalise(preprocessor.expand(codes))
    is_usable = ~np.isnan(values).all(axis=1) if has_direction is None else has_direction
    labels[is_usable] = assign(model.assigner, values[is_usable])[0]
    return labels


def _note_shortcomings(rows: ExplainedRows, rules: list[Rule], agreement: float) -> None:
    if unruled := np.setdiff1d(
        np.flatnonzero(rows.sizes()) - 1, [r.cluster for r in rules]
    ).tolist():
        message = f"No rule gives the label {', '.join(map(str, unruled))}. Raise `max_rules`."
        rows.notices.add("no_rule", message)
    if agreement < _MIN_AGREEMENT:
        message = f"The rules give only {agreement:.0%} of the rows their cluster."
        advice = "Raise `max_rules`, or label rows with `predict`."
        rows.notices.add("rough_rules", f"{message} {advice}")


def _sql(rows: ExplainedRows, rules: list[Rule]) -> str | None:
    try:
        return case_expression(rules)
    except DataError as error:
        rows.notices.add("no_sql", str(error))
        return None
