"""The two solvers of `stream-lr fit`, each giving a fit in the encoder's inner terms and its description."""

from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.features.encoder import Encoder
from stream_lr.learning.offline.descent import CLOSE, Descent, Problem, descend
from stream_lr.learning.offline.design import Design
from stream_lr.learning.serving.describing import describe, raw_linear
from stream_lr.learning.window.factors import Factor
from stream_lr.learning.window.solution import Solution, r_squared, solve
from stream_lr.learning.window.window import Runs, in_runs
from stream_lr.scoring.message import Fit
from stream_lr.settings.model import ModelSettings

ERROR_CELLS = 2**23  # The robust errors need a few copies of the rows that they read.


class Solved(NamedTuple):
    intercept: float
    coefficients: Floats
    fit: Fit
    costs: Floats
    advice: str | None = None


def by_normal_equation(design: Design, encoder: Encoder, settings: ModelSettings, intercept: bool) -> Solved:
    solution = solve(Factor.of(*design), len(design.y), settings.l2, intercept=intercept)
    rows = Runs(*design, in_runs(0, len(design.y), ERROR_CELLS // (1 + len(encoder.terms))))
    fit = describe(solution, encoder, solution.residual**2 / 2, rows, textbook=True)
    return Solved(solution.intercept, solution.coefficients, fit, np.empty(0))


def by_descent(
    design: Design,
    encoder: Encoder,
    settings: ModelSettings,
    intercept: bool,
    max_iterations: int,
    tolerance: float,
) -> Solved:
    factor = Factor.of(*design)
    best = solve(factor, len(design.y), settings.l2, intercept=intercept)
    centres, scales = _scaling(design, best, settings)
    problem = Problem(factor if intercept else factor.through_origin(), best, centres, scales, settings.l2)
    descent = descend(problem, settings.learning_rate, max_iterations, tolerance)
    errors = descent.intercept + design.x @ descent.coefficients - design.y
    mean_square = float(np.average(errors**2, weights=design.weight))
    raw_intercept, coefficients = raw_linear(descent.intercept, descent.coefficients, encoder)
    fit = Fit(
        intercept=raw_intercept if intercept else 0.0,
        coefficients=coefficients,
        cost=mean_square / 2,
        learning_rate=descent.rate,
        excess_cost=descent.excess_cost,
        samples=best.samples,
        rows=best.rows,
        r2=r_squared(mean_square**0.5, best.target_mean, best.target_spread),
        iterations=len(descent.costs) - 1,
        stopped=descent.stopped,
    )
    return Solved(descent.intercept, descent.coefficients, fit, descent.costs, _advice(descent, settings))


def _scaling(design: Design, best: Solution, settings: ModelSettings) -> tuple[Floats, Floats]:
    """What is taken from each term, and what it is divided by. Without an intercept the means are 0."""
    if settings.scaling == "none":
        return np.zeros_like(best.means), np.ones_like(best.means)
    if settings.scaling == "standard":
        return best.means, best.spreads
    return best.means, np.ptp(design.x, axis=0) if best.has_intercept else np.abs(design.x).max(axis=0)


def _advice(descent: Descent, settings: ModelSettings) -> str | None:
    """What to do about a descent that did not arrive."""
    good_rate = f"use --learning-rate auto, or a rate near {descent.rate_limit / 2:.2g}"
    if descent.stopped == "rate too large":
        return (
            f"The rate is too large: the cost rises or swings from {descent.rate_limit:.3g} up; {good_rate}."
        )
    if descent.stopped == "rate too small" and descent.rate < descent.rate_limit / 4:
        return f"The rate is too small: the cost crawls; {good_rate}."
    if descent.stopped == "tolerance" or descent.excess_cost <= CLOSE * descent.costs[-1]:
        return None
    cure = "--solver normal" if settings.scaling == "standard" else "--scaling standard"
    if descent.stopped == "rate too small":
        return f"The cost crawls, yet on these terms a much larger rate would diverge; use {cure}."
    return f"The cost was still falling at the last step; raise --max-iterations, or use {cure}."
