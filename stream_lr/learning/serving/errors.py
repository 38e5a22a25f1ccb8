"""Standard errors that hold when the noise is uneven, runs in streaks, or shows in few rows."""

import math

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels.drift.streaks import centre_rows, fit_streaks, trace_to_shocks, weigh_shocks
from stream_lr.kernels.drift.variances import CLUSTERS, sum_variances
from stream_lr.learning.window.solution import RidgeSolution, Solution
from stream_lr.learning.window.window import Runs


def robust_errors(solution: Solution, rows: Runs, to_raw: Floats | None) -> list[float]:
    """Of [intercept, coefficients], from the fit's rows in their order, or from long runs of them."""
    plain, count = solution.unpenalized, len(rows.places)
    centred = np.zeros((len(plain.kinds) + 2, count + 1))
    centre_rows(*rows, plain.table, plain.root_weight, centred)
    # The rows' weights in an orthonormal basis, and how the estimates respond to each of its directions.
    response = plain.response()
    basis = np.empty((response.shape[1], count + 1))
    basis[0] = centred[1] if plain.has_intercept else 0.0
    np.matmul(response[1:, 1:].T, centred[2:], out=basis[1:])
    shocks, response = centred[0], response if solution is plain else solution.response()
    if to_raw is not None:
        response = to_raw[:, : len(response)] @ response
    sizes = np.hypot.reduce(response, axis=1, initial=1e-300)
    response /= sizes[:, None]

    part = count / plain.rows
    if part == 1:
        ratios = _variance_ratios(plain, response, basis, shocks)
    else:  # What the runs do not show of a term, as of a rare level, keeps the textbook's variance.
        shown = np.sum((response @ basis[:, 1:]) ** 2, axis=1) / part
        seen = np.divide(_variance_ratios(plain, response, basis, shocks), part * np.maximum(shown, 1))
        ratios = (seen + np.maximum(1 - shown, 0)).tolist()
    # Most of the way from the normal quantile to Student's, which readers cannot be asked to look up.
    few = 1 / plain.freedom
    unit = plain.noise / math.sqrt(plain.rows) * (1 + few + 2 * few**2 + 2 * few**3)
    errors = [unit * size * math.sqrt(ratio) for size, ratio in zip(sizes.tolist(), ratios, strict=True)]
    if isinstance(solution, RidgeSolution):
        return list(map(math.hypot, errors, _shrinkage_errors(solution, rows, to_raw)))
    return errors


def _variance_ratios(plain: Solution, response: Floats, basis: Floats, shocks: Floats) -> list[float]:
    """Each estimate's variance over the textbook's. The last two arguments are used up."""
    count, usual = len(shocks) - 1, plain.rank / plain.rows
    decay, echo, echo_variance, mean_square = fit_streaks(shocks)
    if not mean_square > 0:  # A perfect fit.
        return [1.0] * len(response)
    memory = min(_safe_memory(plain, decay, echo, math.sqrt(echo_variance)), 1 - 0.5 / count)
    leverage, sums = np.zeros(count + 1), np.empty((3, len(response)))
    expected = mean_square * trace_to_shocks(basis, leverage, memory - decay, memory)
    # The memory was raised to be safe, yet the noise should stay near the size that the residuals show.
    scale = count * (1 - usual) / expected if expected > 0 else 1.0
    scale = max(scale, scale**0.7)
    influences = response @ basis
    weigh_shocks(influences, shocks, leverage, usual, sums)
    sum_variances(influences, sums[2], _clusters(count))
    ratios = []
    for hidden, fourths, shown in sums.T.tolist():
        # The noise that the fit has used up is taken as of the usual size.
        variance = shown * (1 - usual) + hidden * mean_square
        # A variance that rests on few rows is itself unsure.
        doubt = fourths * (1 - usual) ** 2 / (variance**2 or 1.0)
        ratios.append(scale * variance * (1 + doubt / 2) ** 2)
    return ratios


def _clusters(rows: int) -> int:
    """With more rows, both more clusters and longer ones."""
    return max(CLUSTERS, math.isqrt(rows // 5))


def _safe_memory(plain: Solution, decay: float, echo: float, error: float) -> float:
    """Residuals hide much of the noise's memory: add the estimate's bias, and up to 1½ standard errors."""
    memory = decay + (echo if echo > 0 else min(0.0, echo + error))
    seen = max(memory, 0.0)
    bias = (1 + (plain.rank + 2) * seen) / plain.freedom * (1.0 if decay > 0 else seen)
    return max(memory + bias + 1.5 * seen * error, -0.99)


def _shrinkage_errors(ridge: RidgeSolution, rows: Runs, to_raw: Floats | None) -> Floats:
    """How far a penalty pulls depends on where the rows happen to lie, which adds scatter of its own."""
    centred, share = rows.x[rows.places] - ridge.means, rows.weight[rows.places] / ridge.root_weight**2
    withheld = centred @ (ridge.unpenalized.coefficients - ridge.coefficients)
    pulls = centred * (withheld[:, None] - ridge.l2 * centred * ridge.coefficients)
    slopes = ridge.penalized_root @ (ridge.penalized_root.T @ pulls.T)
    influences = np.vstack([ridge.has_intercept * withheld - ridge.means @ slopes, slopes]) * share
    if to_raw is not None:
        influences = to_raw[:, : len(influences)] @ influences
    sizes, variances = np.abs(influences).max(axis=1, initial=1e-300), np.empty(len(influences))
    sum_variances(influences / sizes[:, None], variances, _clusters(len(share)))
    errors: Floats = sizes * np.sqrt(variances * ridge.rows / len(share))
    return errors
