"""Which of several runs of EM to keep, and how many components to fit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Matrix
from kentron.algorithms.kmeans.search import Effort
from kentron.algorithms.matrix.columns import rounding_variances
from kentron.algorithms.matrix.rows import Rows, as_rows, distinct_rows
from kentron.algorithms.mixture.em import Covariance, Mixture, Run, parameter_count, run_em
from kentron.algorithms.mixture.starts import Starts
from kentron.algorithms.runtime.execution import stage
from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import TooFewRowsError

_MOST_STARTS = 8
_RESTART_WORK = 1.5e6  # of one pass, over all starts
_CHOICE_ROWS = 20_000
_LARGEST_UNPROMPTED_K = 100
_HEAT = 4
_PATIENCE = 4


@dataclass(frozen=True)
class MixtureProblem:
    values: Matrix
    weights: Floats | None
    has_missing: bool
    kind: Covariance
    max_iter: int
    tol: float
    seed: int
    rounding: Floats | float = 0.0  # added to the variances

    @cached_property
    def rows(self) -> Rows:
        return as_rows(self.values, self.weights)

    def fit(self, k: int, most_starts: int = _MOST_STARTS) -> Run:
        """From k-means on the rows and on sphered rows, and from more starts if they are cheap."""
        height, width = self.values.shape
        depth = width if self.kind in ("full", "tied") or self.has_missing else 1
        require_memory(
            8 * k * (2 * height + 30 * depth * width),
            f"A mixture of {k:,} in {width:,} columns",
            "Use covariance=diag, or `components`.",
        )
        affordable = _RESTART_WORK / (height * k * (depth * width / 4 + width + 4))
        starts = int(np.clip(affordable, 2, most_starts)) if k > 1 else 1
        # Where passes are dear, the starts race for a few, and only the winner goes on.
        heat = min(self.max_iter, _HEAT) if affordable < 2 else self.max_iter
        source, entrants, floor = self._starts.thinned(k, self.seed), list[Run](), None
        for start in range(starts):
            is_thorough = start == 0 or (start == 1 and affordable > 2)
            effort: Effort = "balanced" if is_thorough else "fast"
            with stage("starting", start / starts / 2, (start + 1) / starts / 2):
                mixture, own_floor = source.mixture(k, effort, start % 2 == 1, self.seed + start)
                floor = own_floor if floor is None else floor  # one floor, or no fair race
                entrants.append(self._climb(mixture, floor, heat))
        assert floor is not None
        best = max(entrants, key=lambda run: (self._is_sound(run), run.log_likelihood))
        if best.converged or heat == self.max_iter:
            return best
        with stage("fitting", 0.5, 1):
            rest = self._climb(best.mixture, floor, self.max_iter - heat)
        return rest._replace(iterations=rest.iterations + heat)

    def bic(self, run: Run) -> float:
        k, width = run.mixture.means.shape
        penalty = parameter_count(k, width, self.kind) * np.log(self._evidence)
        return float(penalty - 2 * run.log_likelihood * self._evidence / self._weight)

    def best_k(self) -> tuple[int, int | None]:
        """By BIC, and the size of the sample that this was judged on, if any."""
        problem, size = self, None
        if len(self.values) > _CHOICE_ROWS:
            rows = np.random.default_rng(self.seed).permutation(self._weighty)[:_CHOICE_ROWS]
            weights = None if self.weights is None else self.weights[rows]
            problem, size = replace(self, values=self.values[rows], weights=weights), len(rows)
        problem = replace(problem, rounding=rounding_variances(problem.values))
        best, least = 1, np.inf
        for k in range(1, len(distinct_rows(problem.rows, _LARGEST_UNPROMPTED_K)) + 1):
            if k > best + max(_PATIENCE, best // 4):
                break
            try:
                with stage("choosing k", k / (k + 8), (k + 1) / (k + 9)):
                    run = problem.fit(k, most_starts=2)
            except TooFewRowsError:
                break
            if (k == 1 or problem._is_sound(run)) and problem.bic(run) < least:
                best, least = k, problem.bic(run)
        return best, size

    @cached_property
    def _weight(self) -> float:
        return float(len(self.values) if self.weights is None else self.weights.sum())

    @cached_property
    def _evidence(self) -> float:
        """Weights count as repeated rows, but light ones do not make fewer rows than there are."""
        return max(self._weight, len(self._weighty))

    @cached_property
    def _weighty(self) -> Indices:
        return np.arange(len(self.values)) if self.weights is None else np.flatnonzero(self.weights)

    def _is_sound(self, run: Run) -> bool:
        """A component on too few rows to span its columns owes its likelihood to the floor."""
        needed = {"full": self.values.shape[1] + 1.5, "tied": 0.5}.get(self.kind, 2.5)
        return bool(run.mixture.proportions.min() * self._evidence >= needed)

    def _climb(self, mixture: Mixture, floor: Floats, max_iter: int) -> Run:
        floor = floor + self.rounding
        return run_em(self.rows, self.has_missing, mixture, self.kind, floor, max_iter, self.tol)

    @cached_property
    def _starts(self) -> Starts:
        return Starts(self.values, self.weights, self.has_missing, self.kind)
