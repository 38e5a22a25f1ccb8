"""Full-batch gradient descent.

The rows' triangular factor has the same cost and gradient as the rows at any coefficients, so a step
takes two small matrix products, however many rows there are.
"""

from typing import Literal, NamedTuple

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.learning.window.factors import Factor
from stream_lr.learning.window.solution import Solution

Stop = Literal["tolerance", "iteration limit", "rate too large", "rate too small"]

CLOSE = 1e-4  # A cost within this share of the least one has arrived.
PERFECT = 1e-16  # A cost below this share of the target's variance counts as zero.
# Rates as shares of the limit 2 / (largest curvature), at which the weights swing for ever.
SWINGING = 0.99
TIMID = 0.05  # Blamed once it has had LONG_RUN steps.
CRAWLING = 0.002
LONG_RUN = 1000
ENDLESS = 10_000  # Steps like the last one that it would still take to arrive.


class Descent(NamedTuple):
    intercept: float
    coefficients: Floats
    rate: float
    rate_limit: float
    stopped: Stop
    costs: Floats  # At the start and after each step, with the ridge penalty.
    excess_cost: float  # Above the least that the normal equation reaches.


class Problem:
    """The cost ‖Aw − b‖² / 2 in the weights w of the scaled terms, the intercept's first."""

    def __init__(self, factor: Factor, best: Solution, centres: Floats, scales: Floats, l2: float) -> None:
        self._centres = centres
        self._to_raw = np.divide(1.0, scales, out=np.zeros_like(scales), where=~best.constant)
        penalties = np.sqrt(l2) * best.spreads
        centred = (factor.penalized(penalties) if l2 else factor).centred()
        self.a = np.zeros((len(centred) + 1, len(centred)))
        self.a[0, 0] = best.has_intercept
        self.a[:, 1:] = np.vstack([best.means - centres, centred[:, :-1]]) * self._to_raw
        self.b = np.append(best.target_mean, centred[:, -1])
        self.least = (best.residual**2 + float(np.sum((penalties * best.coefficients) ** 2))) / 2
        self.floor = PERFECT * (float(self.b[1:] @ self.b[1:]) or best.target_mean**2)
        self.rate_limit = 2 / (min(float(np.linalg.norm(self.a, 2)), 1e150) ** 2 or 1.0)

    def in_raw_units(self, weights: Floats) -> tuple[float, Floats]:
        coefficients = weights[1:] * self._to_raw
        return float(weights[0] - coefficients @ self._centres), coefficients


def descend(
    problem: Problem, rate: float | Literal["auto"], max_iterations: int, tolerance: float
) -> Descent:
    """A number takes the textbook step from zero; auto takes half the limit, and adds momentum."""
    step = problem.rate_limit / 2 if rate == "auto" else rate
    with np.errstate(over="ignore", invalid="ignore"):
        weights, costs, settled = _iterate(problem, step, rate == "auto", max_iterations, tolerance)
    stopped = _diagnose(problem, step, costs, settled, tolerance)
    excess = max(costs[-1] - problem.least, 0.0)
    return Descent(*problem.in_raw_units(weights), step, problem.rate_limit, stopped, np.array(costs), excess)


def _iterate(
    problem: Problem, rate: float, momentum: bool, max_iterations: int, tolerance: float
) -> tuple[Floats, list[float], bool]:
    """The weights, the costs, and whether the cost stopped falling. A step that raises it is not taken."""
    a, b = problem.a, problem.b
    weights = ahead = np.zeros(a.shape[1])
    errors = errors_ahead = -b
    costs, streak = [float(b @ b) / 2], 0
    while len(costs) <= max_iterations:
        moved = ahead - rate * (errors_ahead @ a)
        moved_errors = a @ moved - b
        # The difference of two costs would lose a small gain to rounding.
        gain = float((errors - moved_errors) @ (errors + moved_errors)) / 2
        plain = ahead is weights
        stalled = not gain > tolerance * max(costs[-1], problem.floor)
        streak = streak + 1 if momentum and not stalled else 0
        last, last_errors = weights, errors
        if gain >= 0:
            weights, errors = moved, moved_errors
            costs.append(float(errors @ errors) / 2)
        if stalled and plain:
            return weights, costs, True
        ahead, errors_ahead = weights, errors
        if streak:  # Nesterov's momentum, begun afresh whenever it stops helping.
            push = streak / (streak + 3)
            ahead, errors_ahead = weights + push * (weights - last), errors + push * (errors - last_errors)
    return weights, costs, False


def _diagnose(problem: Problem, rate: float, costs: list[float], settled: bool, tolerance: float) -> Stop:
    """A cost that has stopped falling has not always arrived; the normal equation knows where that is."""
    remaining = (costs[-1] - problem.least) / max(costs[-1], problem.floor, 1e-300)
    share = rate / problem.rate_limit
    if (remaining > CLOSE or share > 1) and costs[-1] > problem.floor:
        if share > SWINGING:
            return "rate too large"
        timid = share < (TIMID if len(costs) > LONG_RUN else CRAWLING)
        if timid or (settled and remaining > ENDLESS * tolerance):
            return "rate too small"
    return "tolerance" if settled else "iteration limit"
