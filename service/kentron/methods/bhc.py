import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels, Matrix
from kentron.algorithms.choice.policy import Choice, Chooser
from kentron.algorithms.choice.search import choose_among_cuts
from kentron.algorithms.hierarchy import bayesian, evidence
from kentron.algorithms.hierarchy.tree import cut
from kentron.algorithms.matrix.columns import column_stats, rounding_variances
from kentron.algorithms.matrix.labels import renumbered
from kentron.algorithms.runtime.execution import stage
from kentron.errors import DataError
from kentron.methods.choice_of_k import report_choice
from kentron.models.assigners import HighestPredictive
from kentron.preprocessing.preparation import Requirements, prepare
from kentron.preprocessing.prepared import Prepared
from kentron.preprocessing.sampling import screened_rows
from kentron.results.cluster_stats import center_codes
from kentron.results.output import Output
from kentron.results.summary import Clustering, summarize
from kentron.schemas.bhc import BhcOptions, BhcResult
from kentron.tables.source import TableSource

# The candidate priors, of which that with the most evidence is used. Each series is geometric.
_VARIANCE_SHARES = (1, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)  # a cluster's, of a column's variance
_BETA_STRENGTHS = (4, 2, 1, 0.5)  # in rows


def bhc(source: TableSource, options: BhcOptions) -> Output[BhcResult]:
    prepared = prepare(source, options, Requirements(missing="knn", fits_density=True))
    likelihood = prepared.resolved["likelihood"] = _likelihood(options, prepared)
    values, alpha = prepared.rows.values, options.alpha or 1.0
    with stage("choosing k", 0.1, 0.15):
        screened, usual = screened_rows(prepared)
    # Far rows would set the scale, and copies would favour the tightest prior.
    columns, shifts, divisors = _standardisation(values, usual, likelihood)
    rows = np.ascontiguousarray((values[:, columns] - shifts) / divisors)
    priors = _priors(rows[usual], likelihood)

    shuffled = np.random.default_rng(options.seed).permutation(len(rows))
    in_tree = np.sort(shuffled[: bayesian.max_exact_rows(priors[0])])
    with stage("merging", 0.15, 0.85):
        prior = bayesian.likeliest_prior(rows[usual], priors, alpha, options.seed)
        tree = bayesian.build_tree(rows[in_tree], prior, alpha)
    with stage("choosing k", 0.85, 0.9):
        if len(in_tree) < len(rows):
            screened, usual = screened_rows(prepared, in_tree)
        tree_labels, choice = _cut(tree, Chooser(screened), usual, bool(options.alpha))
    k, fields = choice.k, report_choice(choice, prepared.notices)
    sums = evidence.sufficient_stats(rows[in_tree], prior)
    cluster_sums = np.zeros((k, sums.shape[1]))
    np.add.at(cluster_sums, tree_labels, sums)
    with stage("assigning", 0.9, 0.95):
        labels, distances = bayesian.likeliest_clusters(rows, cluster_sums, prior)
    labels[in_tree] = tree_labels
    codes = center_codes(prepared.rows, labels, k)
    labels, order = renumbered(labels, prepared.preprocessor.sort_keys(codes))

    if is_sampled := len(in_tree) < len(rows):
        message = f"The tree holds a sample of {len(in_tree):,} rows."
        prepared.notices.add("sampled", f"{message} The others joined their likeliest cluster.")
    assigner = HighestPredictive(columns, shifts, divisors, cluster_sums[order], prior)
    # The evidence is a density of z-scores, which this converts to the prepared values' units.
    log_jacobian = len(in_tree) * np.log(divisors).sum() if likelihood == "gaussian" else 0
    return summarize(
        prepared,
        Clustering(labels, distances, codes[order], assigner),
        BhcResult,
        merges=tree.merges,
        merge_probabilities=tree.probabilities,
        log_evidence=tree.log_evidence - log_jacobian,
        tree_rows=prepared.rows.in_table(in_tree) if is_sampled else None,
        **fields,
    )


def _cut(
    tree: bayesian.Tree, chooser: Chooser, sample: Indices, by_probability: bool
) -> tuple[Labels, Choice]:
    choice = choose_among_cuts(chooser, lambda k: cut(tree.merges, k)[sample], len(tree.merges) + 1)
    if not by_probability:
        return cut(tree.merges, choice.k), choice
    labels = tree.labels()
    return labels, chooser.judge(choice, int(labels.max()) + 1, labels[sample])


def _likelihood(options: BhcOptions, prepared: Prepared) -> str:
    stats, features = prepared.stats, prepared.preprocessor.features
    are_flags = stats.is_integer & (stats.low >= 0) & (stats.high <= 1)
    are_categories = [feature.type in ("nominal", "binary") for feature in features]
    is_binary = not options.components and (are_flags | are_categories).all()
    if options.likelihood == "bernoulli" and not is_binary:
        advice = "Leave the others out, or use `gaussian`."
        raise DataError(f"likelihood=bernoulli needs binary columns or categories. {advice}")
    return options.likelihood or ("bernoulli" if is_binary else "gaussian")


def _standardisation(
    values: Matrix, usual: Indices, likelihood: str
) -> tuple[Indices, Floats, Floats]:
    """The columns to use, and the shifts and divisors that make them 0 or 1, or z-scores."""
    stats = column_stats(values)
    if not np.isfinite(stats.deviation).all():
        raise DataError("The values are too large: their variances would overflow float64.")
    # A constant column would reward any merge, so it is left out unless there is no other.
    varies = stats.low < stats.high
    columns = np.flatnonzero(varies) if varies.any() else np.arange(1)
    shifts, spreads = (bulk := column_stats(values[usual])).mean, bulk.deviation
    spreads = np.where(spreads > 0, spreads, stats.deviation)
    if likelihood == "bernoulli":
        shifts, spreads = stats.low, stats.high - stats.low
    return columns, shifts[columns], np.where(spreads > 0, spreads, 1.0)[columns]


def _priors(rows: Floats, likelihood: str) -> list[evidence.Prior]:
    if likelihood == "bernoulli":
        return [
            evidence.bernoulli_prior(rows.mean(axis=0), strength) for strength in _BETA_STRENGTHS
        ]
    rounding = rounding_variances(rows)
    return [evidence.gaussian_prior(rounding, share) for share in _VARIANCE_SHARES]
