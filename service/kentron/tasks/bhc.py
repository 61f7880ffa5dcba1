import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Matrix
from kentron.algorithms.hierarchy import bayesian
from kentron.algorithms.hierarchy.evidence import Prior, bernoulli_prior, gaussian_prior, row_sums
from kentron.algorithms.matrix.columns import column_stats, rounding_variances
from kentron.algorithms.matrix.labels import renumbered
from kentron.algorithms.runtime.execution import stage
from kentron.errors import DataError
from kentron.models.assigners import HighestPredictive
from kentron.preprocessing.preparation import Fitted, Requirements, prepare
from kentron.schemas.bhc import BhcOptions, BhcResult
from kentron.tasks.clustering import center_codes, describe
from kentron.tasks.work import Work

_VARIANCE_SHARES = (1, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)
_BETA_STRENGTHS = (4, 2, 1, 0.5)


def run(work: Work) -> BhcResult:
    options, table = work.options(BhcOptions), work.table()
    fitted = prepare(table, options, Requirements(missing="knn"))
    likelihood = work.resolved["likelihood"] = _likelihood(options, fitted)
    columns, shifts, divisors = _frame(fitted.values, likelihood)
    rows = np.ascontiguousarray((fitted.values[:, columns] - shifts) / divisors)
    priors = _priors(rows, likelihood)

    shuffled = np.random.default_rng(options.seed).permutation(len(rows))
    in_tree = np.sort(shuffled[: bayesian.most_exact_rows(priors[0])])
    with stage("merging", 0.1, 0.9):
        prior = bayesian.likeliest_prior(rows, priors, options.alpha, options.seed)
        tree = bayesian.grow(rows[in_tree], prior, options.alpha)
    tree_labels = tree.labels()
    k = int(tree_labels.max()) + 1
    sums = row_sums(rows[in_tree], prior)
    clusters = np.zeros((k, sums.shape[1]))
    np.add.at(clusters, tree_labels, sums)
    with stage("assigning", 0.9, 0.95):
        labels, surprises = bayesian.likeliest_clusters(rows, clusters, prior)
    labels[in_tree] = tree_labels
    codes = fitted.preprocessor.as_shown(center_codes(fitted, labels, k))
    labels, order = renumbered(labels, codes)

    tree_rows = None
    if len(in_tree) < len(rows):
        tree_rows = in_tree if fitted.rows is None else fitted.rows[in_tree]
        table.notices.add(
            "sampled",
            f"The tree holds a sample of {len(in_tree):,} rows. "
            "The others joined their likeliest cluster.",
        )
    rule = HighestPredictive(columns, shifts, divisors, clusters[order], prior)
    log_stretch = len(in_tree) * np.log(divisors).sum() if likelihood == "gaussian" else 0
    return BhcResult(
        **describe(work, options, fitted, labels, surprises, codes[order], rule),
        merges=tree.merges,
        merge_probabilities=tree.probabilities,
        log_evidence=tree.log_evidence - log_stretch,
        tree_rows=tree_rows,
    )


def _likelihood(options: BhcOptions, fitted: Fitted) -> str:
    are_flags = fitted.stats.whole & (fitted.stats.low >= 0) & (fitted.stats.high <= 1)
    are_categories = [
        feature.type in ("nominal", "binary") for feature in fitted.preprocessor.features
    ]
    is_binary = not options.components and (are_flags | are_categories).all()
    if options.likelihood == "bernoulli" and not is_binary:
        raise DataError(
            "likelihood=bernoulli needs binary columns or categories. "
            "Leave the others out, or use `gaussian`."
        )
    return options.likelihood or ("bernoulli" if is_binary else "gaussian")


def _frame(values: Matrix, likelihood: str) -> tuple[Indices, Floats, Floats]:
    """The columns to use, and the shifts and divisors that make them 0 or 1, or z-scores."""
    stats = column_stats(values)
    if not np.isfinite(stats.deviation).all():
        raise DataError("The values are too large: their variances would overflow float64.")
    # A constant column would reward any merge, so it is left out unless there is no other.
    varies = stats.low < stats.high
    columns = np.flatnonzero(varies) if varies.any() else np.arange(1)
    shifts, spreads = stats.mean, stats.deviation
    if likelihood == "bernoulli":
        shifts, spreads = stats.low, stats.high - stats.low
    return columns, shifts[columns], np.where(spreads > 0, spreads, 1.0)[columns]


def _priors(rows: Floats, likelihood: str) -> list[Prior]:
    if likelihood == "bernoulli":
        return [bernoulli_prior(rows.mean(axis=0), strength) for strength in _BETA_STRENGTHS]
    rounding = rounding_variances(rows)
    return [gaussian_prior(rounding, share) for share in _VARIANCE_SHARES]
