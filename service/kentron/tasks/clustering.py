"""What every clustering task does once it has labels: describe them, and keep a model."""

import math
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.matrix.labels import count_pairs, first_rows
from kentron.models.assigners import Assigner
from kentron.preprocessing.preparation import Fitted
from kentron.preprocessing.prepared import Prepared
from kentron.schemas.options import TableOptions
from kentron.tasks.digests import Digest, digest_of, mean_codes
from kentron.tasks.models import Model, save_model
from kentron.tasks.profiles import distinguishing_traits, profiled_columns, profiles, top_categories
from kentron.tasks.work import Work

Scalar = TypeVar("Scalar", bound=np.generic)

USUAL_SHARE = 0.99
_INHERITED = {"types", "column_weights", "impute_neighbors", "transform", "components", "metric"}


def account(prepared: Prepared) -> dict[str, Any]:
    """The fields of every result."""
    names = prepared.id_column.texts().to_list() if prepared.id_column else None
    return account_of_columns(prepared) | {"row_names": names}


def account_of_columns(prepared: Prepared) -> dict[str, Any]:
    return {
        "columns": [feature.name for feature in prepared.preprocessor.features],
        "ignored": prepared.ignored,
        "notices": prepared.table.notices,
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


def center_codes(fitted: Fitted, labels: Labels, k: int) -> Floats:
    """Each cluster's mean, with the commonest level for a nominal feature."""
    centers = mean_codes(fitted, labels, first_rows(labels, k)).values
    for at, feature in enumerate(fitted.preprocessor.features):
        if feature.type == "nominal":
            seen = ~np.isnan(fitted.codes[:, at])
            pairs = count_pairs(labels[seen], fitted.codes[seen, at].astype(np.int32))
            clusters, codes, _ = pairs.commonest(1)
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
    rule: Assigner,
    typical: Indices | None = None,
    usual_distances: Floats | None = None,
) -> dict[str, Any]:
    """The fields of every clustering result. `centers` are codes.

    By default `distances` also say which rows are typical, and which new ones will be unusual.
    """
    work.write_array("rows/distances", for_every_row(fitted, distances, np.nan))
    profiled = profiled_columns(fitted)
    digest = digest_of(fitted, labels, distances, len(centers), profiled, typical=typical)
    spacings = distances if usual_distances is None else usual_distances
    usual = float(np.partition(spacings, rank := usual_rank(len(spacings)))[rank])
    fields = clustering_fields(work, options, fitted, digest, centers, rule, usual)
    return fields | account(fitted) | {"labels": for_every_row(fitted, labels, -1)}


def clustering_fields(
    work: Work,
    options: TableOptions,
    fitted: Fitted,
    digest: Digest,
    centers: Floats,
    rule: Assigner,
    usual_distance: float,
) -> dict[str, Any]:
    """Keeps the model, and gives the fields that have no entry for each row."""
    work.resolved |= fitted.resolved | {"k": len(centers)}
    inherited = options.model_dump(include=_INHERITED, exclude_none=True)
    if isinstance(weights := getattr(options, "weights", None), str | int):
        inherited["weights"] = weights
    inherited |= {name: fitted.resolved[name] for name in ("columns", "missing", "scale")}
    save_model(work, Model(fitted.preprocessor, rule, usual_distance, inherited))
    return account_of_columns(fitted) | {
        "k": len(centers),
        "sizes": digest.sizes,
        "centers": fitted.preprocessor.decoded(centers),
        "profile": profiles(
            digest.sizes,
            np.array([exemplar.row for exemplar in digest.typical]),
            {exemplar.row: exemplar.name for exemplar in digest.typical if fitted.id_column},
            distinguishing_traits(fitted, digest.means.values),
            top_categories(digest),
        ),
    }


def usual_rank(count: int) -> int:
    """Of the distance that 99% of the rows are within."""
    return math.ceil(USUAL_SHARE * count) - 1
