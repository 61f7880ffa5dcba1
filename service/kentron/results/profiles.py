"""What each cluster is like, in terms that let a reader name it."""

from collections.abc import Sequence

import numpy as np

from kentron.algorithms.arrays import Floats, Indices
from kentron.preprocessing.prepared import Prepared
from kentron.results.averages import TrueAverages, vector_entries
from kentron.results.cluster_stats import ClusterStats
from kentron.results.topics import Topic
from kentron.results.traits import MAX_VALUE_LENGTH, Contrast, contrast, share_phrase
from kentron.schemas.results import Category, ClusterProfile

# These counts keep a profile short enough to read at a glance.
_MAX_CATEGORIES, _MAX_PHRASES, _MAX_WORDS = 3, 3, 5
_MIN_LIFT = 0.15  # a category's share must exceed its overall share by this to be worth a phrase
_MAX_LISTED = 20_000  # clusters times text columns, which keeps a result to a few MB
_MIN_LISTED = 20  # text columns for each cluster, however many clusters there are
_MIN_EMBEDDING = 50  # so many used columns beside a text are its embedding, and mean nothing singly


def table_profiles(
    prepared: Prepared,
    stats: ClusterStats,
    centers: Floats,
    averages: TrueAverages | None,
    topics: list[Topic] | None,
) -> list[ClusterProfile]:
    compared = contrast(prepared, stats.means.values, centers, averages)
    features, total = prepared.preprocessor.features, int(stats.sizes.sum())
    silent = _embedding_columns(prepared) if topics else set()
    categories, found = _top_categories(prepared, stats), []
    for cluster, leading in enumerate(compared.leading()):
        said = [at for at in leading if features[at].name not in silent]
        phrases = _trait_phrases(compared, cluster, said)
        if categories[cluster]:
            covered = {features[at].name for at in said[:_MAX_PHRASES]}
            phrases += _category_phrases(categories[cluster], covered)
        words, texts = topics[cluster] if topics else ([], [])
        phrases = [", ".join(words[:_MAX_WORDS]), *phrases] if words else phrases
        size, typical = stats.sizes.item(cluster), stats.typical[cluster]
        profile = ClusterProfile(
            cluster=cluster,
            size=size,
            share=size / total,
            typical_row=typical.row,
            typical_name=typical.name,
            distinguishing=[compared.trait(cluster, at) for at in leading],
            categories=categories[cluster],
            means=averages.shown_means[cluster] if averages else {},
            medians=averages.shown_medians[cluster] if averages else {},
            words=words,
            typical_texts=texts,
            description="; ".join(phrases) or _likeness(texts[0] if texts else typical.name),
        )
        found.append(profile)
    _tell_apart(found, None if silent else compared)
    return found


def matrix_profiles(
    sizes: Indices, typical_rows: Sequence[int], names: Sequence[str] | None
) -> list[ClusterProfile]:
    """For a proximity matrix, which has no columns to describe."""
    found, total = [], int(sizes.sum())
    for cluster, (size, row) in enumerate(zip(sizes.tolist(), typical_rows, strict=True)):
        name = names[row] if names else None
        profile = ClusterProfile(
            cluster=cluster,
            size=size,
            share=size / total,
            typical_row=row,
            typical_name=name,
            description=_likeness(name or f"row {row + 1:,}"),
        )
        found.append(profile)
    _tell_apart(found, None)
    return found


def _likeness(name: str | None) -> str:
    return f"like {name[:MAX_VALUE_LENGTH]}" if name else "near the overall average"


def _embedding_columns(prepared: Prepared) -> set[str]:
    names = {feature.name for feature in prepared.preprocessor.features}
    entries = names & vector_entries(prepared.sample.vectors)
    return names if len(names - entries) >= _MIN_EMBEDDING else entries


def _trait_phrases(compared: Contrast, cluster: int, features: list[int]) -> list[str]:
    phrases: list[str] = []
    for at in features:  # a place's two columns have one phrase
        if len(phrases) < _MAX_PHRASES and (phrase := compared.phrase(cluster, at)) not in phrases:
            phrases.append(phrase)
    return phrases


def _lift(category: Category) -> float:
    return round(category.share - category.overall_share, 12)  # so that rounding breaks no tie


def _category_phrases(categories: dict[str, list[Category]], covered: set[str]) -> list[str]:
    best = [(name, max(top, key=_lift)) for name, top in categories.items() if name not in covered]
    best.sort(key=lambda entry: -_lift(entry[1]))
    return [
        share_phrase(name, top.value, top.share, top.overall_share)
        for name, top in best[:_MAX_PHRASES]
        if _lift(top) > _MIN_LIFT
    ]


def _top_categories(prepared: Prepared, stats: ClusterStats) -> list[dict[str, list[Category]]]:
    """Each cluster's commonest levels, by column in the table's order.

    Of very many columns, each cluster lists those that set it apart most.
    """
    found: list[dict[str, list[Category]]] = [{} for _ in stats.sizes]
    if not stats.categories:
        return found
    names = [each.name for each in prepared.sample.columns if each.name in stats.categories]
    lifts, tops = np.full((len(names), len(found)), -1.0), []
    for own_lifts, name in zip(lifts, names, strict=True):
        pairs = stats.categories[name].pairs
        clusters, codes, counts = pairs.most_common(_MAX_CATEGORIES)
        overall = np.bincount(pairs.codes, pairs.counts)[codes] / stats.sizes.sum()
        shares = counts / stats.sizes[clusters]
        np.maximum.at(own_lifts, clusters, shares - overall)
        tops.append((clusters, codes, shares, overall))
    ranks = (-lifts).argsort(axis=0, kind="stable").argsort(axis=0)
    is_listed = (ranks < max(_MAX_LISTED // len(found), _MIN_LISTED)).tolist()
    for name, top, lists in zip(names, tops, is_listed, strict=True):
        levels = stats.categories[name].levels
        for cluster, code, share, usual in zip(*(each.tolist() for each in top), strict=True):
            if lists[cluster]:
                value = levels[code][:MAX_VALUE_LENGTH]
                category = Category(value=value, share=share, overall_share=usual)
                found[cluster].setdefault(name, []).append(category)
    return found


def _tell_apart(profiles: list[ClusterProfile], compared: Contrast | None) -> None:
    """Give equal descriptions the column in which their clusters differ, or else a row of each."""
    if len({profile.description for profile in profiles}) == len(profiles):
        return
    for alike in _with_equal_descriptions(profiles):
        if compared and (varied := compared.most_varied([each.cluster for each in alike])):
            for each in alike:
                if np.isfinite(compared.means[each.cluster, varied[0]]):
                    rough = compared.phrase(each.cluster, varied[0])
                    fine = compared.phrase(each.cluster, *varied)
                    phrases = [
                        fine if own == rough else own for own in each.description.split("; ")
                    ]
                    each.description = "; ".join(phrases if fine in phrases else [*phrases, fine])
    for alike in _with_equal_descriptions(profiles):
        for each in alike:
            each.description += f"; like row {each.typical_row + 1:,}"


def _with_equal_descriptions(profiles: list[ClusterProfile]) -> list[list[ClusterProfile]]:
    groups: dict[str, list[ClusterProfile]] = {}
    for profile in profiles:
        groups.setdefault(profile.description, []).append(profile)
    return [group for group in groups.values() if len(group) > 1]
