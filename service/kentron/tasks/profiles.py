"""What each cluster is like, in terms that let a reader name it."""

from collections.abc import Sequence

import numpy as np

from kentron.algorithms.arrays import Floats, Indices
from kentron.preprocessing.preparation import Fitted
from kentron.preprocessing.prepared import Prepared
from kentron.schemas.results import Category, ClusterProfile, Trait
from kentron.tables.table import Column
from kentron.tasks.digests import Digest

_MOST_TRAITS = 5
_SMALLEST_DEVIATION, _STRIKING_DEVIATION = 0.25, 1.5
_MOST_TEXT_COLUMNS = 20
_MOST_LEVELS = 1000
_TOP_CATEGORIES = 3
_TELLING_LIFT = 0.15
_PHRASES = 3


def profiles(
    sizes: Indices,
    typical_rows: Indices,
    names: Sequence[str | None] | dict[int, str | None] | None,
    traits: list[list[Trait]],
    categories: list[dict[str, list[Category]]],
) -> list[ClusterProfile]:
    total = int(sizes.sum())
    return [
        ClusterProfile(
            cluster=cluster,
            size=size,
            share=size / total,
            typical_row=row,
            typical_name=names[row] if names else None,
            distinguishing=traits[cluster],
            categories=categories[cluster],
            description=_description(traits[cluster], categories[cluster])
            or (f"like {names[row]}" if names else "near the overall average"),
        )
        for cluster, (size, row) in enumerate(
            zip(sizes.tolist(), typical_rows.tolist(), strict=True)
        )
    ]


def distinguishing_traits(fitted: Fitted, means: Floats) -> list[list[Trait]]:
    """`means` are each cluster's mean codes."""
    preprocessor, stats = fitted.preprocessor, fitted.stats
    shown, overall = (
        preprocessor.unlogged(means),
        preprocessor.unlogged(stats.mean[None])[0].tolist(),
    )
    is_measured = [feature.type != "nominal" for feature in preprocessor.features]
    with np.errstate(all="ignore"):
        deviations = (means - stats.mean) / (stats.deviation * is_measured)
    deviations[~np.isfinite(deviations)] = 0
    leading = (-np.abs(deviations)).argsort(kind="stable")[:, :_MOST_TRAITS]
    return [
        [
            Trait(
                column=preprocessor.features[at].name,
                center=shown.item(cluster, at),
                overall=overall[at],
                deviation=deviation,
            )
            for at in columns
            if abs(deviation := deviations.item(cluster, at)) >= _SMALLEST_DEVIATION
        ]
        for cluster, columns in enumerate(leading.tolist())
    ]


def profiled_columns(rows: Prepared) -> list[Column]:
    """Those whose top categories are shown, used or not."""
    features = rows.preprocessor.features
    coded = {feature.name for feature in features if feature.type in ("nominal", "ordinal")}
    return [
        column
        for column in rows.table.columns
        if column.name in coded
        or (
            column.kind in ("text", "boolean")
            and column is not rows.id_column
            and _is_categorical(column)
        )
    ][:_MOST_TEXT_COLUMNS]


def top_categories(digest: Digest) -> list[dict[str, list[Category]]]:
    found: list[dict[str, list[Category]]] = [{} for _ in digest.sizes]
    for name, (levels, pairs) in digest.categories.items():
        overall = np.bincount(pairs.codes, pairs.counts) / digest.sizes.sum()
        for cluster, code, count in zip(*pairs.commonest(_TOP_CATEGORIES), strict=True):
            share = count / digest.sizes[cluster]
            category = Category(value=levels[code][:200], share=share, overall_share=overall[code])
            found[cluster].setdefault(name, []).append(category)
    return found


def _is_categorical(column: Column) -> bool:
    """Names and free text, where hardly a value repeats, say nothing of a cluster."""
    if column.cells is None:
        return True
    sample = column.cells.drop_nulls().head(10 * _MOST_LEVELS)
    return sample.n_unique() <= min(_MOST_LEVELS, max(len(sample) * 0.7, 2))


def _description(traits: list[Trait], categories: dict[str, list[Category]]) -> str:
    phrases = [_phrase(trait) for trait in traits[:_PHRASES]]
    lifts = sorted(
        (
            (top.share - top.overall_share, name, top)
            for name, (top, *_) in categories.items()
            if top.share > 0.5
        ),
        key=lambda entry: -entry[0],
    )
    phrases += [
        f"{top.share:.0%} {name} = {top.value}"
        for lift, name, top in lifts[:_PHRASES]
        if lift > _TELLING_LIFT
    ]
    return ", ".join(phrases)


def _phrase(trait: Trait) -> str:
    degree = "very " if abs(trait.deviation) > _STRIKING_DEVIATION else ""
    name = f"column {trait.column}" if trait.column.isdecimal() else trait.column
    return f"{degree}{'high' if trait.deviation > 0 else 'low'} {name}"
