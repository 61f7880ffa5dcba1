from functools import cache
from typing import Any

import numpy as np

from kentron.algorithms.arrays import Matrix
from kentron.algorithms.choice.policy import MAX_AUTO_K
from kentron.algorithms.kmeans.fit import Fit, KMeans
from kentron.algorithms.kmeans.search import Stopping
from kentron.algorithms.runtime.execution import stage
from kentron.errors import DataError, IndivisibleError, OptionError, counted, listed, quoted
from kentron.methods.centroids import choose_k, prepare_kmeans, summarize_fit
from kentron.methods.choice_of_k import report_choice
from kentron.methods.size_limits import fit_within_limits
from kentron.models.assigners import NearestCenter
from kentron.models.model import Model
from kentron.preprocessing.preprocessor import Preprocessor
from kentron.results.output import Output
from kentron.schemas.kmeans import KMeansOptions, KMeansResult
from kentron.tables.source import TableSource
from kentron.tables.table import Table


def kmeans(
    source: TableSource, options: KMeansOptions, init: Model | None = None
) -> Output[KMeansResult]:
    """`init` is the earlier model to start from, if the option of that name refers to one."""
    if init:
        options = KMeansOptions.parse(init.options | options.model_dump(exclude_unset=True))
    if options.has_size_limits and source.is_partitioned:
        raise IndivisibleError("size limits tie each row's label to all the other rows")
    centers = options.init if isinstance(options.init, list) else None
    max_k = options.k or len(centers or ()) or MAX_AUTO_K
    earlier = init.preprocessor if init else None
    prepared, fitter = prepare_kmeans(source, options, max_k, centers is None, earlier)
    stopping, start = Stopping(options.max_iter, options.tol), None
    if init:
        start = _model_start(init, prepared.preprocessor, options.k)
        prepared.resolved = options.model_dump(include=set(init.options)) | prepared.resolved
    elif centers:
        start = _given_start(centers, prepared.preprocessor)
    fields: dict[str, Any] = {}

    @cache
    def fit_for(k: int) -> Fit:
        return fitter.fit(k, options.effort, stopping, options.seed)

    with stage("clustering", 0.1, 0.95):
        if options.has_size_limits:
            assert isinstance(fitter, KMeans)
            fit, fields = fit_within_limits(prepared, fitter, options, start, fit_for)
        elif start is not None:
            fit = fitter.fit_from(start, stopping)
        elif options.k:
            fit = fit_for(options.k)
        else:
            choice, _ = choose_k(prepared, fit_for)
            fit, fields = fit_for(choice.k), report_choice(choice, prepared.notices)
    if not fit.converged:
        tried = counted(fit.iterations, "iteration")
        message = f"Rows were still moving after {tried}. Raise `max_iter`."
        prepared.notices.add("not_converged", message)
    prepared.resolved["tol"] = fit.tol
    return summarize_fit(prepared, fit, KMeansResult, renumber=not options.init, **fields)


def _given_start(centers: list[list[float]] | list[float], preprocessor: Preprocessor) -> Matrix:
    """Convert centers in the user's units to coordinates."""
    rows = [row if isinstance(row, list) else [row] for row in centers]
    features = preprocessor.features
    if wrong := [number for number, row in enumerate(rows) if len(row) != len(features)]:
        raise OptionError(
            f"`init[{wrong[0]}]` has {counted(len(rows[wrong[0]]), 'value')}, but needs one for "
            f"each used column: {listed(feature.name for feature in features)}."
        )
    # As in `centers`, a binary column's value is the share of rows that have it.
    given, is_binary = np.array(rows), [feature.type == "binary" for feature in features]
    if (np.abs(given[:, is_binary] - 0.5) > 0.5).any():
        raise OptionError("In `init`, a binary column's value is a share from 0 to 1.")
    codes = given.copy()
    for position, column in enumerate(Table.from_matrix(given).columns):
        if (feature := features[position]).type in ("nominal", "ordinal"):
            codes[:, position], unseen = feature.encode(column)
            if unseen:
                raise OptionError(
                    f"`init` has values that are not categories of {quoted(feature.name)}. Start "
                    "from an earlier job instead."
                )
    try:
        expanded = preprocessor.expand(preprocessor.transform(codes))
    except DataError as error:
        raise OptionError(f"In `init`: {error}") from None
    start, has_direction = preprocessor.project_and_normalise(expanded)
    if has_direction is not None and not has_direction.all():
        raise OptionError("`init` has a center of all zeros, which has no cosine distance.")
    return start


def _model_start(model: Model, preprocessor: Preprocessor, k: int | None) -> Matrix:
    """Convert an earlier model's centers to this fit's coordinates."""
    if not isinstance(model.assigner, NearestCenter):
        raise OptionError("`init` takes a `kmeans` or `elbow` job.")
    centers, earlier = model.assigner.centers, model.preprocessor
    if k not in (None, len(centers)):
        raise OptionError(f"`k` is {k}, but `init` has {len(centers)} clusters: leave `k` out.")
    before, now = (
        [(feature.name.casefold(), feature.type) for feature in side.features]
        for side in (earlier, preprocessor)
    )
    if before != now:
        names = listed(feature.name for feature in earlier.features)
        raise OptionError(f"`init` used the columns {names}. Use the same, of the same types.")
    return preprocessor.convert_centers(earlier, centers)
