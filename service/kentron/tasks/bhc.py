import numpy as np

from kentron.algorithms.columns import column_stats, rounding_variances
from kentron.algorithms.execution import stage
from kentron.algorithms.hierarchy import bayesian
from kentron.algorithms.hierarchy.evidence import (
    bernoulli_prior,
    gaussian_prior,
    row_sums,
)
from kentron.algorithms.labels import renumbered
from kentron.errors import DataError
from kentron.schemas.bhc import BhcOptions, BhcResult
from kentron.tables.preparation import Purpose, prepare
from kentron.tasks.clustering import center_codes, describe
from kentron.tasks.rules import HighestPredictive
from kentron.tasks.work import Work

_VARIANCE_SHARES = (1, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)
_BETA_STRENGTHS = (4, 2, 1, 0.5)


def run(work: Work) -> BhcResult:
    options, table = work.options(BhcOptions), work.table()
    fitted = prepare(table, options, Purpose(missing="knn"))
    values, stats = fitted.values, column_stats(fitted.values)
    is_binary = not options.components and all(
        feature.type in ("nominal", "binary") or (integral and low >= 0 and high <= 1)
        for feature, integral, low, high in zip(
            fitted.mapping.features,
            fitted.stats.whole,
            fitted.stats.low,
            fitted.stats.high,
            strict=True,
        )
    )
    likelihood = work.resolved["likelihood"] = options.likelihood or (
        "bernoulli" if is_binary else "gaussian"
    )
    if likelihood == "bernoulli" and not is_binary:
        raise DataError(
            "likelihood=bernoulli needs binary columns or categories. Leave the others out, or use "
            "`gaussian`."
        )
    if not np.isfinite(stats.deviation).all():
        raise DataError("The values are too large: their variances would overflow float64.")

    # A constant column would reward any merge, so it is left out unless there is no other.
    varying = (
        np.flatnonzero(stats.low < stats.high) if (stats.low < stats.high).any() else np.arange(1)
    )
    shifts, spreads = (
        (stats.low, stats.high - stats.low)
        if likelihood == "bernoulli"
        else (stats.mean, stats.deviation)
    )
    frame = varying, shifts[varying], np.where(spreads > 0, spreads, 1.0)[varying]
    rows = np.ascontiguousarray((values[:, varying] - frame[1]) / frame[2])
    if likelihood == "bernoulli":
        priors = [bernoulli_prior(rows.mean(axis=0), strength) for strength in _BETA_STRENGTHS]
    else:
        rounding = rounding_variances(rows)
        priors = [gaussian_prior(rounding, share) for share in _VARIANCE_SHARES]

    in_tree = np.sort(
        np.random.default_rng(options.seed).permutation(len(rows))[
            : bayesian.most_exact_rows(priors[0])
        ]
    )
    with stage("merging", 0.1, 0.9):
        prior = bayesian.likeliest_prior(rows, priors, options.alpha, options.seed)
        tree = bayesian.grow(rows[in_tree], prior, options.alpha)
    tree_labels = tree.labels()
    k = int(tree_labels.max()) + 1
    clusters = np.zeros((k, (sums := row_sums(rows[in_tree], prior)).shape[1]))
    np.add.at(clusters, tree_labels, sums)
    with stage("assigning", 0.9, 0.95):
        labels, surprises = bayesian.likeliest_clusters(rows, clusters, prior)
    labels[in_tree] = tree_labels
    codes = fitted.mapping.as_shown(center_codes(fitted, labels, k))
    labels, order = renumbered(labels, codes)

    tree_rows = None
    if len(in_tree) < len(rows):
        tree_rows = in_tree if fitted.rows is None else fitted.rows[in_tree]
        table.notices.add(
            "sampled",
            f"The tree holds a sample of {len(in_tree):,} rows. The others joined their likeliest "
            "cluster.",
        )
    return BhcResult(
        **describe(
            work,
            options,
            fitted,
            labels,
            surprises,
            codes[order],
            HighestPredictive(*frame, clusters[order], prior),
        ),
        merges=tree.merges,
        merge_probabilities=tree.probabilities,
        log_evidence=tree.log_evidence
        - (len(in_tree) * np.log(frame[2]).sum() if likelihood == "gaussian" else 0),
        tree_rows=tree_rows,
    )
