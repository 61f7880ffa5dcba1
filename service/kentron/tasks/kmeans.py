import numpy as np

from kentron.algorithms.arrays import Matrix
from kentron.algorithms.choice.sweep import LARGEST_UNPROMPTED_K, sweep
from kentron.algorithms.kmeans.search import Stopping
from kentron.algorithms.runtime.execution import stage
from kentron.errors import DataError, OptionError, counted, listed, quoted
from kentron.models.assigners import NearestCenter
from kentron.preprocessing.preprocessor import Preprocessor
from kentron.schemas.kmeans import KMeansOptions, KMeansResult
from kentron.tables.table import Table
from kentron.tasks.centroids import count_steps, kmeans_fields, prepare_rows
from kentron.tasks.models import load_model
from kentron.tasks.work import Work


def run(work: Work) -> KMeansResult:
    options, earlier = work.options(KMeansOptions), None
    if options.source_job():
        earlier = load_model(work)
        options = KMeansOptions.parse(earlier.options | work.read_json("options"))
        work.resolved |= options.model_dump(include=set(earlier.options))
    given = options.init if isinstance(options.init, list) else None
    most = options.k or len(given or ()) or LARGEST_UNPROMPTED_K
    rows = prepare_rows(work, options, most, scales_unasked=given is None)
    fitted, kmeans = rows.fitted, rows.kmeans
    stopping = Stopping(options.max_iter, options.tol)

    with stage("clustering", 0.1, 0.95):
        if earlier:
            start = _carried_start(
                earlier.preprocessor, earlier.assigner, fitted.preprocessor, options.k
            )
            fit = kmeans.fit_from(start, stopping)
        elif given:
            fit = kmeans.fit_from(_given_start(given, fitted.preprocessor), stopping)
        elif options.k:
            fit = kmeans.fit(options.k, options.effort, stopping, options.seed)
        else:
            fit = sweep(
                kmeans, 1, None, options.effort, options.seed, count_steps(fitted)
            ).recommended
            why = "most clusters stand apart there" if fit.k > 1 else "no groups stand apart"
            fitted.table.notices.add(
                "k_chosen",
                f"No `k` was given, so {fit.k} was chosen: {why}. `elbow` shows the evidence and "
                "the alternatives.",
            )
    if not fit.converged:
        fitted.table.notices.add(
            "not_converged",
            f"Rows were still moving after {counted(fit.iterations, 'iteration')}. Raise "
            "`max_iter`.",
        )
    work.resolved["tol"] = fit.tol
    return KMeansResult(**kmeans_fields(rows, fit, renumber=not options.init))


def _given_start(centers: list[list[float]] | list[float], preprocessor: Preprocessor) -> Matrix:
    rows = [row if isinstance(row, list) else [row] for row in centers]
    names = [feature.name for feature in preprocessor.features]
    if odd := [at for at, row in enumerate(rows) if len(row) != len(names)]:
        raise OptionError(
            f"`init[{odd[0]}]` has {counted(len(rows[odd[0]]), 'value')}, but needs one for each "
            f"used column: {listed(names)}."
        )
    # As in `centers`, a binary column's value is the share of rows that have it.
    given, is_binary = (
        np.array(rows),
        [feature.type == "binary" for feature in preprocessor.features],
    )
    if (np.abs(given[:, is_binary] - 0.5) > 0.5).any():
        raise OptionError("In `init`, a binary column's value is a share from 0 to 1.")
    codes = given.copy()
    for at, column in enumerate(Table.of_matrix(given).columns):
        if (feature := preprocessor.features[at]).type in ("nominal", "ordinal"):
            codes[:, at], unseen = feature.encode(column)
            if unseen:
                raise OptionError(
                    f"`init` has values that are not categories of {quoted(feature.name)}. Give a "
                    "job's id instead."
                )
    try:
        start, has_direction = preprocessor.finished(
            preprocessor.widened(preprocessor.logged(codes))
        )
    except DataError as error:
        raise OptionError(f"In `init`: {error}") from None
    if has_direction is not None and not has_direction.all():
        raise OptionError("`init` has a center of all zeros, which cosine gives no direction.")
    return start


def _carried_start(
    earlier: Preprocessor, rule: object, preprocessor: Preprocessor, k: int | None
) -> Matrix:
    if not isinstance(rule, NearestCenter):
        raise OptionError("`init` takes the id of a `kmeans` or `elbow` job.")
    if k not in (None, len(rule.centers)):
        raise OptionError(
            f"`k` is {k}, but the `init` job has {len(rule.centers)} clusters: leave `k` out."
        )
    before, now = (
        [(feature.name.casefold(), feature.type) for feature in side.features]
        for side in (earlier, preprocessor)
    )
    if before != now:
        raise OptionError(
            "The `init` job used the columns "
            f"{listed(feature.name for feature in earlier.features)}. Use the same, of the same "
            "types."
        )
    return preprocessor.carried_from(earlier, rule.centers)
