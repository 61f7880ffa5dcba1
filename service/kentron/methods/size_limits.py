"""`kmeans` with `min_size` or `max_size`."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from kentron.algorithms.arrays import Matrix
from kentron.algorithms.choice.policy import MAX_AUTO_K
from kentron.algorithms.kmeans.fit import Fit, KMeans
from kentron.algorithms.kmeans.search import Stopping
from kentron.algorithms.kmeans.size_limits.limits import NoSolutionError, SizeRule
from kentron.algorithms.runtime.execution import stage
from kentron.errors import OptionError
from kentron.methods.centroids import choose_k
from kentron.methods.choice_of_k import report_choice
from kentron.preprocessing.prepared import Prepared
from kentron.schemas.fields import MAX_CLUSTERS
from kentron.schemas.kmeans import KMeansOptions

_FURTHER_KS = 6  # tried if the weights cannot be shared out; the last is up to two thirds more
_K_STEP = 0.02  # share of k for the first of those, after which each step is twice as long


def fit_within_limits(
    prepared: Prepared,
    fitter: KMeans,
    options: KMeansOptions,
    start: Matrix | None,
    free_fit: Callable[[int], Fit],
) -> tuple[Fit, dict[str, Any]]:
    """Return the fit and, if k was chosen, the result's fields about that."""
    rule = SizeRule(options.min_size, options.max_size, len(fitter.values), fitter.weights)
    stopping = Stopping(options.max_iter, options.tol)
    fields: dict[str, Any] = {}

    def fit_for(k: int) -> Fit:
        return fitter.fit_within(rule, k, options.effort, stopping, options.seed)

    if start is not None:
        fit = fitter.fit_from_within(rule, start, stopping)
    elif options.k:
        fit = fit_for(options.k)
    else:
        fit, fields = _fit_with_chosen_k(prepared, rule.possible_ks(), free_fit, fit_for)
    least, greatest = (f"{size:,.10g}" for size in (fit.weights.min(), fit.weights.max()))
    sizes = least if least == greatest else f"{least} to {greatest}"
    sizes = f"{sizes} rows" if fitter.weights is None else f"a weight of {sizes}"
    prepared.notices.add(
        "size_limits",
        f"Each cluster has {sizes}. The size limits bind these rows only: `predict` gives new rows "
        "their nearest center, which may not be the label that such a row has here.",
    )
    return fit, fields


def _fit_with_chosen_k(
    prepared: Prepared, possible: range, free_fit: Callable[[int], Fit], fit: Callable[[int], Fit]
) -> tuple[Fit, dict[str, Any]]:
    """Take the `possible` k that is nearest to the choice without limits, and can be fitted."""
    if possible.start > MAX_CLUSTERS:
        raise OptionError(
            f"`max_size` needs {possible.start:,} clusters, and the limit is {MAX_CLUSTERS:,}."
        )
    choice = None
    if len(possible) > 1 and possible.start < MAX_AUTO_K:
        with stage("choosing k", 0, 0.3):
            choice, _ = choose_k(prepared, free_fit)
    wanted = min(max(choice.k if choice else 1, possible.start), possible[-1])
    with stage("clustering", 0.3, 1):
        found = _first_fit(fit, wanted, possible)
    if choice and choice.k == found.k:
        fields = report_choice(choice, prepared.notices)
        return found, fields | {"alternatives": [k for k in choice.alternatives if k in possible]}
    which = "fewest" if found.k == possible.start else "most"
    reason = f"the {which} that the size limits allow"
    if found.k != wanted:
        reason = f"no way was found to share the weights among {wanted:,}"
    message = f"No `k` was given, so {found.k:,} was chosen: {reason}."
    if choice:
        message += f" Without the limits it would be {choice.k}."
    prepared.notices.add("k_chosen", message)
    return found, {}


def _first_fit(fit: Callable[[int], Fit], wanted: int, possible: range) -> Fit:
    """Whole rows may not fill the clusters to a limit, so try further from the nearer one."""
    try:
        return fit(wanted)
    except NoSolutionError:
        sign = 1 if wanted / possible.start <= possible[-1] / wanted else -1
        steps = {max(1 + at, round(wanted * _K_STEP * 2**at)) for at in range(_FURTHER_KS)}
        for k in (wanted + sign * step for step in sorted(steps)):
            with suppress(NoSolutionError):
                if k in possible:
                    return fit(k)
        raise
