"""What every clustering task does once it has labels: describe them, and keep a model."""

import math
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.labels import (
    cluster_means,
    cluster_weights,
    commonest,
    first_rows,
    least_in_each,
)
from kentron.schemas.options import TableOptions
from kentron.tables.preparation import Fitted, Prepared
from kentron.tasks.models import Model, save_model
from kentron.tasks.profiles import distinguishing_traits, profiles, top_categories
from kentron.tasks.rules import Rule
from kentron.tasks.work import Work

Scalar = TypeVar("Scalar", bound=np.generic)

USUAL_SHARE = 0.99
_INHERITED = {"types", "column_weights", "impute_neighbors", "transform", "components", "metric"}


def account(prepared: Prepared) -> dict[str, Any]:
    """The fields of every result."""
    return {
        "columns": [feature.name for feature in prepared.mapping.features],
        "ignored": prepared.ignored,
        "notices": prepared.table.notices,
        "row_names": prepared.id_column.texts().to_list() if prepared.id_column else None,
    }


def account_of_kept_rows(prepared: Prepared) -> dict[str, Any]:
    """For a matrix, which has no place for a row that was left out."""
    fields = account(prepared) | {"dropped_rows": dropped_rows(prepared)}
    if fields["row_names"] and prepared.rows is not None:
        fields["row_names"] = [fields["row_names"][row] for row in prepared.rows]
    return fields


def for_every_row(prepared: Prepared, values: NDArray[Scalar], absent: float) -> NDArray[Scalar]:
    if prepared.rows is None:
        return values
    everyone = np.full((prepared.table.height, *values.shape[1:]), absent, values.dtype)
    everyone[prepared.rows] = values
    return everyone


def mean_codes(fitted: Fitted, labels: Labels, k: int) -> Floats:
    # About a member, a column that is constant in the cluster comes out exact.
    members = fitted.codes[first_rows(labels, k)]
    origins = np.where(np.isnan(members), fitted.stats.mean, members)
    return cluster_means(fitted.codes, fitted.weights, labels, origins, fitted.has_gaps)


def center_codes(fitted: Fitted, labels: Labels, k: int) -> Floats:
    """Each cluster's mean, with the commonest level for a nominal feature."""
    centers = mean_codes(fitted, labels, k)
    for at, feature in enumerate(fitted.mapping.features):
        if feature.type == "nominal":
            seen = ~np.isnan(fitted.codes[:, at])
            clusters, codes, _ = commonest(labels[seen], fitted.codes[seen, at].astype(np.int32), 1)
            centers[clusters, at] = codes
    return centers


def dropped_rows(prepared: Prepared) -> Indices:
    return (
        np.empty(0, np.int64)
        if prepared.rows is None
        else np.delete(np.arange(prepared.table.height), prepared.rows)
    )


def describe(
    work: Work,
    options: TableOptions,
    fitted: Fitted,
    labels: Labels,
    distances: Floats,
    centers: Floats,
    rule: Rule,
    typical: Indices | None = None,
    usual_distances: Floats | None = None,
) -> dict[str, Any]:
    """The fields of every clustering result. `centers` are codes.

    By default `distances` also say which rows are typical, and which new ones will be unusual.
    """
    k, fields = len(centers), account(fitted)
    work.resolved |= fitted.resolved | {"k": k}
    work.write_array("rows/distances", for_every_row(fitted, distances, np.nan))
    inherited = {
        name: value for name, value in fitted.resolved.items() if name not in ("id_column", "input")
    }
    given = options.model_dump(include=_INHERITED, exclude_none=True)
    if isinstance(weights := getattr(options, "weights", None), str | int):
        given["weights"] = weights
    save_model(
        work,
        Model(
            fitted.mapping,
            rule,
            _usual_distance(distances if usual_distances is None else usual_distances),
            given | inherited,
        ),
    )

    if typical is None:
        remoteness = distances
        if fitted.has_gaps:  # a row with gaps is near because it is short
            remoteness = distances + np.isnan(fitted.codes).sum(axis=1) * (np.ptp(distances) + 1)
        typical = least_in_each(remoteness, labels, k)
    sizes = cluster_weights(labels, None, k).astype(np.int64)
    traits = distinguishing_traits(fitted, mean_codes(fitted, labels, k))
    return fields | {
        "k": k,
        "labels": for_every_row(fitted, labels, -1),
        "sizes": sizes,
        "centers": fitted.mapping.decoded(centers),
        "profile": profiles(
            sizes,
            typical if fitted.rows is None else fitted.rows[typical],
            fields["row_names"],
            traits,
            top_categories(fitted, labels, sizes),
        ),
    }


def _usual_distance(distances: Floats) -> float:
    rank = math.ceil(USUAL_SHARE * len(distances)) - 1
    return float(np.partition(distances, rank)[rank])
