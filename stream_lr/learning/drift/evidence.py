"""What a stretch of rows says about the coefficients, and how surely."""

import math
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels.drift.comparing import (
    LEAST_FREEDOM,
    Threshold,
    count_moved,
    lone_shifts,
    plain_estimate,
)
from stream_lr.kernels.drift.variances import CLUSTERS, sum_variances
from stream_lr.kernels.wide.triangles import multiply_triangle
from stream_lr.kernels.window.qr import ERROR, NARROW, VALUE
from stream_lr.kernels.window.ring import Samples
from stream_lr.learning.window.solution import QuickSolution, Solution

HIGH_LEVERAGE = 10  # Times the mean leverage.
CLOSE_RIVAL = 4.0  # Twice the log of a likelihood ratio that does not tell two explanations apart.
TRIMMING_PASSES = 4  # A wild value hides a less wild one from the pass that removes it.


class Evidence(NamedTuple):
    solution: Solution
    estimate: Floats  # Laid out as comparing.py says.
    inflation: float  # The largest ratio of a slope's standard error to the textbook's.

    def moved_since(self, before: Floats, threshold: Threshold) -> list[int]:
        """The terms that differ from an earlier estimate."""
        solution = self.solution
        slope_error = self.inflation * self.estimate[VALUE, -1] / math.sqrt(solution.rows)
        moved = np.empty(before.shape[1], np.int64)
        count = count_moved(
            before, self.estimate, solution.kinds, solution.inverse, slope_error, threshold, moved
        )
        return moved[:count].tolist() if count else []

    def suspects_since(self, before: Floats, threshold: Threshold) -> list[int]:
        """The term that may have moved alone, hidden by correlated ones; then any that fit as well."""
        solution, noise = self.solution, self.estimate[VALUE, -1]
        shifts, passes = lone_shifts(
            before, self.estimate, solution.table, solution.inverse, solution.rows, threshold
        )
        if not passes:
            return []
        scores = solution.rows * np.minimum(shifts / math.hypot(before[VALUE, -1], noise), 1e100) ** 2
        suspects = np.flatnonzero(scores >= scores.max() - CLOSE_RIVAL)
        return sorted(suspects.tolist(), key=lambda term: -scores[term])


def plain_evidence(solution: Solution) -> Evidence | None:
    """Cheap and credulous: it trusts every row, and takes the noise as independent and of one size."""
    if solution.freedom < LEAST_FREEDOM:
        return None
    estimate = plain_estimate(solution.table, solution.kinds, solution.inverse, solution.rows, solution.rank)
    return Evidence(solution, estimate, 1.0)


def robust_evidence(samples: Samples) -> Evidence | None:
    """Without outliers and rows that would decide a coefficient alone, and allowing for any noise."""
    x, y, weight, dropped = samples
    for passes_left in reversed(range(TRIMMING_PASSES)):
        if dropped.any():
            x, y, weight = x[~dropped], y[~dropped], weight[~dropped]
        plain = plain_evidence(QuickSolution(x, y, weight)) if len(y) else None
        if plain is None:
            return None
        solution = plain.solution
        share = weight / weight.sum()
        residuals, whitened = whiten(solution, x, y)
        leverage = share * np.einsum("ij,ij->i", whitened, whitened)
        usual = solution.rank / solution.rows
        dropped = leverage > min(HIGH_LEVERAGE * usual, (1 + usual) / 2)
        if not (passes_left and dropped.any()):
            # A residual understates its row's noise by √(1 − leverage).
            scale = plain.estimate[VALUE, -1] * np.sqrt(np.maximum(1 - leverage, 1e-3))
            return _widened(plain, whitened, share * residuals / scale)
    return None


def whiten(solution: Solution, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The residuals; and the rows in terms that have variance 1 and no correlation, and then a 1."""
    kept = np.flatnonzero(solution.identified)
    whitened = np.empty((len(y), len(kept) + 1), order="F")
    terms, whitened[:, -1] = whitened[:, :-1], 1.0
    np.subtract(x if len(kept) == x.shape[1] else x[:, kept], solution.means[kept], out=terms)
    residuals = y - solution.target_mean - terms @ solution.coefficients[kept]
    terms /= solution.spreads[kept]
    _multiply(terms, solution, transposed=False)
    return residuals, whitened


def _multiply(columns: Floats, solution: Solution, *, transposed: bool) -> None:
    """In place, by the inverse of the identified terms' R."""
    kept = solution.identified
    inverse = solution.inverse if kept.all() else solution.inverse[kept].compress(kept, 1)
    if len(inverse) > NARROW:
        multiply_triangle(inverse, not transposed, columns.T)
    else:
        columns[:] = ((inverse if transposed else inverse.T) @ columns.T).T


def _widened(plain: Evidence, whitened: Floats, pulls: Floats) -> Evidence:
    """Raise each standard error to what the rows' influences on it show. Uses up `whitened`."""
    solution, estimate, _ = plain
    kept = np.flatnonzero(solution.identified)
    _multiply(whitened[:, :-1], solution, transposed=True)
    influences = whitened.T
    influences *= pulls
    variances = np.empty(len(influences))
    sum_variances(influences, variances, CLUSTERS)
    errors = np.sqrt(variances) * estimate[VALUE, -1]
    errors[:-1] /= solution.spreads[kept]
    places = np.append(kept, -1)
    ratios = np.maximum(errors / estimate[ERROR, places], 1.0)
    estimate[ERROR, places] *= ratios
    return Evidence(solution, estimate, float(ratios[:-1].max(initial=1.0)))
