from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from kentron.algorithms.agreement import adjusted_rand, contingency, information, jaccard_overlaps
from kentron.algorithms.arrays import Indices
from kentron.algorithms.runtime.execution import stage
from kentron.algorithms.runtime.memory import require_memory
from kentron.algorithms.transitions import transitions
from kentron.errors import DataError, TooLargeError, counted
from kentron.methods.comparison.pairing import pair_rows
from kentron.methods.comparison.sides import Side, read_sides
from kentron.methods.earlier_job import EarlierJob
from kentron.results.output import Output
from kentron.schemas.compare import CompareOptions, CompareResult, Match, Merge, RowCounts, Split
from kentron.tables.source import TableSource
from kentron.tables.table import Notices

_MAX_CELLS = 1 << 22  # of the contingency table; the best matching then takes about a second
_ROW_BYTES, _CELL_BYTES = 60, 50


class _Groups(NamedTuple):
    """One side's clusters or classes that have any row."""

    labels: Indices
    names: list[Any]
    sizes: Indices  # with the rows that the other side lacks


def compare(
    source: TableSource | None, options: CompareOptions, *jobs: EarlierJob
) -> Output[CompareResult]:
    """`jobs` are those that `job` and `other` name."""
    first, second, columns = read_sides(source, options, list(jobs))
    shape = int(first.labels.max()) + 2, int(second.labels.max()) + 2  # -1 comes first
    if shape[0] * shape[1] > _MAX_CELLS:
        raise TooLargeError(
            f"{shape[0] - 1:,} clusters against {shape[1] - 1:,} groups make a table of over "
            f"{_MAX_CELLS:,} cells. Compare fewer groups."
        )
    size = _ROW_BYTES * max(len(first.labels), len(second.labels)) + _CELL_BYTES * np.prod(shape)
    require_memory(float(size), "Comparing these rows", "Compare fewer of them.")
    with stage("matching rows", 0.1, 0.5):
        is_own = bool(columns) and not source  # a job's own rows need no ids
        rows, partners, match = pair_rows(first, second, None if is_own else options.match)
        table = contingency(first.labels[rows] + 1, second.labels[partners] + 1, shape)

    notices, classless = Notices(), 0
    if match == "position" and not (is_own or options.match):
        message = "Rows were matched by position, since not both sides have ids."
        notices.add("by_position", f"{message} If their order differs, give `id_column`.")
    if second.classes is not None:
        classless = int(np.count_nonzero(second.labels < 0))
        table[:, 0] = 0
    shared, labelled = int(table.sum()), table[1:, 1:]
    unlabelled = shared - int(labelled.sum())
    if options.unlabelled == "drop":
        table[0] = table[:, 0] = 0
    counts = RowCounts(
        compared=int(table.sum()),
        only_in_job=len(first.labels) - shared,
        only_in_other=len(second.labels) - classless - shared,
        unlabelled=unlabelled,
    )
    if not counts.compared:
        raise DataError("No row has a cluster or a class on both sides.")
    _note_rows(counts, classless, options, labelled, notices)

    with stage("comparing", 0.5, 1):
        own, others = _groups(first, table[0].any()), _groups(second, table[:, 0].any())
        table = table[np.ix_(own.labels + 1, others.labels + 1)]
        scores = information(table)
        result = CompareResult(
            columns=columns,
            ignored={},
            notices=notices,
            rows=counts,
            adjusted_rand=adjusted_rand(table),
            adjusted_mutual_information=scores.adjusted,
            normalized_mutual_information=scores.normalized,
            mutual_information=scores.mutual,
            clusters=own.names,
            others=others.names,
            contingency=table,
            **_correspondence(table, own, others),
        )
    return Output(result, {"match": match})


def _groups(side: Side, with_unlabelled: np.bool_) -> _Groups:
    sizes = np.bincount(side.labels + 1)
    sizes[0] *= with_unlabelled
    labels = np.flatnonzero(sizes) - 1
    names = [side.classes[label] for label in labels] if side.classes else labels.tolist()
    return _Groups(labels, names, sizes[labels + 1])


def _correspondence(table: Indices, own: _Groups, others: _Groups) -> dict[str, Any]:
    """The fields that say which group became which. The label -1 is no group."""
    top, left = (int(groups.labels[0] < 0) for groups in (own, others))
    shared, overlaps = table[top:, left:], jaccard_overlaps(table)[top:, left:]
    clusters, names = own.names[top:], others.names[left:]
    matching = [
        Match(cluster=clusters[i], other=names[j], rows=shared[i, j], jaccard=overlaps[i, j])
        for i, j in zip(*linear_sum_assignment(shared, maximize=True), strict=True)
        if shared[i, j]
    ]
    matched = sum(each.rows for each in matching) + table[:top, :left].sum()
    found = transitions(shared, own.sizes[top:], others.sizes[left:])
    return {
        "matching": matching,
        "matched_share": matched / table.sum(),
        "split": [
            Split(cluster=clusters[i], into=[names[j] for j in parts])
            for i, parts in found.split.items()
        ],
        "merged": [
            Merge(clusters=[clusters[i] for i in parts], into=names[j])
            for j, parts in found.merged.items()
        ],
        "appeared": [names[j] for j in found.appeared],
        "vanished": [clusters[i] for i in found.vanished],
    }


def _note_rows(
    counts: RowCounts, classless: int, options: CompareOptions, labelled: Indices, notices: Notices
) -> None:
    if classless:
        notices.add("no_class", f"Left out {counted(classless, 'row')} with no value in `classes`.")
    if counts.only_in_job or counts.only_in_other:
        message = (
            f"The scores leave out {counted(counts.only_in_job, 'row')} that only `job` labels"
        )
        notices.add("unmatched_rows", f"{message}, and {counts.only_in_other:,} of the other side.")
    rows = f"{counted(counts.unlabelled, 'row')} with the label -1"
    if counts.unlabelled and options.unlabelled == "drop":
        notices.add("unlabelled", f"The scores leave out {rows}.")
    elif counts.unlabelled:
        message = f"The scores take {rows} for one more cluster."
        if labelled.any():
            index = adjusted_rand(labelled)
            message += f" With unlabelled=drop, the adjusted Rand index is {index:.3f}."
        notices.add("unlabelled", message)
