"""What each cluster is like, in terms that let a reader name it."""

from collections.abc import Sequence

import numpy as np

from kentron.algorithms.arrays import Floats, Indices
from kentron.preprocessing.places import Place, offsets, position_text
from kentron.preprocessing.prepared import Prepared
from kentron.preprocessing.preprocessor import Preprocessor
from kentron.results.cluster_stats import ClusterStats
from kentron.schemas.results import Category, ClusterProfile, Trait

# These counts keep a profile short enough to read at a glance.
_MAX_TRAITS, _MAX_CATEGORIES, _MAX_PHRASES = 5, 3, 3
_MIN_DEVIATION = 0.25  # in standard deviations; a smaller difference is hardly visible
_LARGE_DEVIATION = 1.5  # about the outer 7% of a normal column, described as "very" high or low
_MIN_LIFT = 0.15  # a category's share must exceed its overall share by this to be worth a phrase
_MAX_VALUE_LENGTH = 200  # characters, so that one long cell cannot swell the result


class _PlaceTrait(Trait):
    phrase: str  # says where the cluster is, since "high longitude" misleads around 180°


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


def distinguishing_traits(prepared: Prepared, means: Floats, centers: Floats) -> list[list[Trait]]:
    """The features on which each cluster's mean code is farthest from the overall mean.

    A place is described by `centers`, since its mean on the map is not its mean on the sphere.
    """
    preprocessor, stats = prepared.preprocessor, prepared.stats
    features, shown = preprocessor.features, preprocessor.untransform(means)
    overall = preprocessor.untransform(stats.mean[None])[0]
    is_ordered = [feature.type != "nominal" for feature in features]
    with np.errstate(all="ignore"):
        deviations = (means - stats.mean) / (stats.deviation * is_ordered)
        for place in preprocessor.places:
            pair = place.columns
            shown[:, pair] = place.to_degrees(centers[:, pair])
            deviations[:, pair] = (
                offsets(shown[:, pair], overall[pair]) / stats.deviation[pair].max()
            )
    deviations[~np.isfinite(deviations)] = 0
    leading = (-np.abs(deviations)).argsort(kind="stable")[:, :_MAX_TRAITS]
    place_of = {column: place for place in preprocessor.places for column in place.columns}
    traits: list[list[Trait]] = [[] for _ in means]
    for cluster, columns in enumerate(leading.tolist()):
        for column in columns:
            if abs(deviation := deviations.item(cluster, column)) >= _MIN_DEVIATION:
                name, center = features[column].name, shown.item(cluster, column)
                values = {"center": center, "overall": overall.item(column), "deviation": deviation}
                trait = Trait(column=name, **values)
                if column in place_of:
                    phrase = _place_phrase(preprocessor, place_of[column], shown[cluster])
                    trait = _PlaceTrait(phrase=phrase, **dict(trait))
                traits[cluster].append(trait)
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
    phrases = list(dict.fromkeys(map(_phrase, traits)))[:_MAX_PHRASES]
    phrases += [
        f"{top.share:.0%} {name} = {top.value}"
        for name, top in majorities[:_MAX_PHRASES]
        if top.share - top.overall_share > _MIN_LIFT
    ]
    return ", ".join(phrases)


def _place_phrase(preprocessor: Preprocessor, place: Place, center: Floats) -> str:
    phrase = f"near {position_text(*center[place.columns])}"
    names = "/".join(preprocessor.features[at].name for at in place.columns)
    return f"{names} {phrase}" if len(preprocessor.places) > 1 else phrase


def _phrase(trait: Trait) -> str:
    if isinstance(trait, _PlaceTrait):
        return trait.phrase
    degree = "very " if abs(trait.deviation) > _LARGE_DEVIATION else ""
    name = f"column {trait.column}" if trait.column.isdecimal() else trait.column
    return f"{degree}{'high' if trait.deviation > 0 else 'low'} {name}"
