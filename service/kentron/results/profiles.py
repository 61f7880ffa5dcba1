"""What each cluster is like, in terms that let a reader name it."""

from collections.abc import Sequence

import numpy as np

from kentron.algorithms.arrays import Floats, Indices
from kentron.preprocessing.prepared import Prepared
from kentron.results.cluster_stats import ClusterStats
from kentron.schemas.results import Category, ClusterProfile, Trait

# These counts keep a profile short enough to read at a glance.
_MAX_TRAITS, _MAX_CATEGORIES, _MAX_PHRASES = 5, 3, 3
_MIN_DEVIATION = 0.25  # in standard deviations; a smaller difference is hardly visible
_LARGE_DEVIATION = 1.5  # about the outer 7% of a normal column, described as "very" high or low
_MIN_LIFT = 0.15  # a category's share must exceed its overall share by this to be worth a phrase
_MAX_VALUE_LENGTH = 200  # characters, so that one long cell cannot swell the result


def profiles(
    sizes: Indices,
    typical_rows: Sequence[int],
    typical_names: Sequence[str | None] | None,
    traits: list[list[Trait]],
    categories: list[dict[str, list[Category]]],
) -> list[ClusterProfile]:
    """Every argument has one entry for each cluster."""
    total = int(sizes.sum())
    return [
        ClusterProfile(
            cluster=cluster,
            size=size,
            share=size / total,
            typical_row=typical_rows[cluster],
            typical_name=typical_names[cluster] if typical_names else None,
            distinguishing=traits[cluster],
            categories=categories[cluster],
            description=_description(traits[cluster], categories[cluster])
            or (f"like {typical_names[cluster]}" if typical_names else "near the overall average"),
        )
        for cluster, size in enumerate(sizes.tolist())
    ]


def distinguishing_traits(prepared: Prepared, means: Floats) -> list[list[Trait]]:
    """The features on which each cluster's mean code is farthest from the overall mean."""
    preprocessor, stats = prepared.preprocessor, prepared.stats
    centers = preprocessor.untransform(means)
    overall = preprocessor.untransform(stats.mean[None])[0].tolist()
    is_ordered = [feature.type != "nominal" for feature in preprocessor.features]
    with np.errstate(all="ignore"):
        deviations = (means - stats.mean) / (stats.deviation * is_ordered)
    deviations[~np.isfinite(deviations)] = 0
    leading = (-np.abs(deviations)).argsort(kind="stable")[:, :_MAX_TRAITS]
    traits: list[list[Trait]] = [[] for _ in means]
    for cluster, columns in enumerate(leading.tolist()):
        for column in columns:
            if abs(deviation := deviations.item(cluster, column)) >= _MIN_DEVIATION:
                name, center = preprocessor.features[column].name, centers.item(cluster, column)
                values = {"center": center, "overall": overall[column], "deviation": deviation}
                traits[cluster].append(Trait(column=name, **values))
    return traits


def top_categories(prepared: Prepared, stats: ClusterStats) -> list[dict[str, list[Category]]]:
    """Each cluster's commonest levels, by column in the table's order."""
    found: list[dict[str, list[Category]]] = [{} for _ in stats.sizes]
    for name in (each.name for each in prepared.sample.columns if each.name in stats.categories):
        levels, pairs = stats.categories[name]
        overall = np.bincount(pairs.codes, pairs.counts) / stats.sizes.sum()
        for cluster, code, count in zip(*pairs.most_common(_MAX_CATEGORIES), strict=True):
            value, share = levels[code][:_MAX_VALUE_LENGTH], count / stats.sizes[cluster]
            category = Category(value=value, share=share, overall_share=overall[code])
            found[cluster].setdefault(name, []).append(category)
    return found


def _description(traits: list[Trait], categories: dict[str, list[Category]]) -> str:
    majorities = [(name, top) for name, (top, *_) in categories.items() if top.share > 0.5]
    majorities.sort(key=lambda entry: entry[1].overall_share - entry[1].share)
    phrases = [_phrase(trait) for trait in traits[:_MAX_PHRASES]]
    phrases += [
        f"{top.share:.0%} {name} = {top.value}"
        for name, top in majorities[:_MAX_PHRASES]
        if top.share - top.overall_share > _MIN_LIFT
    ]
    return ", ".join(phrases)


def _phrase(trait: Trait) -> str:
    degree = "very " if abs(trait.deviation) > _LARGE_DEVIATION else ""
    name = f"column {trait.column}" if trait.column.isdecimal() else trait.column
    return f"{degree}{'high' if trait.deviation > 0 else 'low'} {name}"
