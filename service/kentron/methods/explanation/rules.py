"""From the rows and their labels to rules, and from rules to SQL."""

from functools import cache

import numpy as np

from kentron.algorithms.rules.splits import BinnedTable
from kentron.algorithms.rules.tree import ANY_ROW, fit_tree
from kentron.algorithms.runtime.execution import report, stage
from kentron.methods.explanation.columns import Levels, Measurements, binned_column
from kentron.methods.explanation.rows import ExplainedRows
from kentron.schemas.explain import MAX_RULES, Condition, Rule
from kentron.sql import identifier, literal

_RULES_PER_CLUSTER = 3  # by default; a reader cannot keep more in mind
# By default a rule must put right a share of all the rows, and more than one of them. For a small
# cluster a share of its own rows will do, or it would get no rule.
_MIN_SHARE, _MIN_ROWS, _MIN_CLUSTER_SHARE = 0.01, 1.5, 0.25


def find_rules(rows: ExplainedRows, max_rules: int | None) -> tuple[list[Rule], float]:
    """Return the rules, by cluster and the largest first, and their agreement."""
    features, positions = rows.prepared.args.preprocessor.features, rows.prepared.args.columns
    columns: list[Measurements | Levels] = []
    for feature, position in zip(features, positions, strict=True):
        report(0.2 * len(columns) / len(features))
        columns.append(binned_column(feature, rows.table.columns[position]))
    table = BinnedTable(
        np.stack([column.bins for column in columns]),
        np.array([column.size for column in columns]),
        np.array([column.is_nominal for column in columns]),
    )
    clusters = np.flatnonzero(counts := rows.sizes()) - 1
    sizes, classes = counts[clusters + 1], (np.cumsum(counts > 0) - 1)[rows.labels + 1]
    if max_rules:
        prices = np.full(len(sizes), ANY_ROW)
    else:
        prices = np.minimum(max(_MIN_SHARE * len(classes), _MIN_ROWS), _MIN_CLUSTER_SHARE * sizes)
        max_rules = min(_RULES_PER_CLUSTER * len(clusters), MAX_RULES)
    roundness = cache(lambda at: columns[at].roundness())
    with stage("", 0.2, 1):
        leaves = fit_tree(table, classes.astype(np.int32), max_rules, prices, roundness)

    rules, agreeing = [], 0
    for label, members, allowed in leaves:
        agreeing += (right := int(np.count_nonzero(classes[members] == label)))
        worded = [columns[at].condition(bins) for at, bins in allowed.items()]
        rule = Rule(
            cluster=int(clusters[label]),
            conditions=[condition for condition, _ in worded],
            text=" and ".join(text for _, text in worded) or "every row",
            rows=len(members),
            precision=right / len(members),
            coverage=right / sizes[label],
        )
        rules.append(rule)
    return sorted(rules, key=lambda rule: (rule.cluster, -rule.coverage)), agreeing / len(classes)


def case_expression(rules: list[Rule]) -> str:
    """A row that meets no rule gets -1. It has a gap or a level that the explained rows lacked."""
    branches = [
        f"  WHEN {' AND '.join(map(_predicate, rule.conditions)) or 'TRUE'} THEN {rule.cluster}"
        for rule in rules
    ]
    return "\n".join(["CASE", *branches, "  ELSE -1", "END"])


def _predicate(condition: Condition) -> str:
    name = identifier(condition.column)
    if condition.one_of == []:
        return f"{name} IS NULL"
    bounds = {">=": condition.at_least, "<": condition.below}
    tests = [
        f"{name} {sign} {literal(bound)}" for sign, bound in bounds.items() if bound is not None
    ]
    for word, values in (("IN", condition.one_of), ("NOT IN", condition.none_of)):
        if values:
            tests.append(f"{name} {word} ({', '.join(map(literal, values))})")
    passes = " AND ".join(tests) or f"{name} IS NOT NULL"
    return f"({passes} OR {name} IS NULL)" if condition.or_missing else passes
