"""Fits in the encoder's inner terms as the message has them: by name, and in raw units."""

import math

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.features.encoder import Encoder
from stream_lr.kernels.window.qr import CONSTANT, IDENTIFIED, REDUNDANT
from stream_lr.learning.window.solution import Solution
from stream_lr.scoring.message import Fit, Linear


def describe(solution: Solution, encoder: Encoder, cost: float | None) -> Fit:
    """Terms that were admitted after the solve have the coefficient 0, and no standard error."""
    intercept, coefficients = raw_linear(solution.intercept, solution.coefficients, encoder)
    intercept_error, errors = _raw_errors(solution, encoder)
    by_kind: tuple[list[str], ...] = ([], [], [])
    std_errors = {}
    for name, kind, error in zip(encoder.names, solution.kinds.tolist(), errors, strict=False):
        by_kind[kind].append(name)
        if kind == IDENTIFIED and error < math.inf:
            std_errors[name] = error
    return Fit(
        intercept=intercept if solution.has_intercept else 0.0,
        coefficients=coefficients,
        cost=cost,
        samples=solution.samples,
        rows=solution.rows,
        rank=solution.rank,
        r2=solution.r2,
        std_errors=std_errors,
        intercept_std_error=intercept_error
        if solution.has_intercept and intercept_error < math.inf
        else None,
        redundant=by_kind[REDUNDANT],
        constant=by_kind[CONSTANT],
    )


def raw_linear(intercept: float, coefficients: Floats, encoder: Encoder) -> tuple[float, dict[str, float]]:
    to_raw = encoder.to_raw()
    if to_raw is None:
        values = coefficients.tolist() + [0.0] * (len(encoder.terms) - len(coefficients))
    else:
        intercept, *values = (
            to_raw[:, : 1 + len(coefficients)] @ np.append(intercept, coefficients)
        ).tolist()
    return intercept, dict(zip(encoder.names, values, strict=True))


def about_origin(encoder: Encoder, inner: Floats) -> Linear:
    """[intercept, coefficients] with every factor about its origin; inside, only powers and products are."""
    origins = {field.name: field.origin or 0.0 for field in encoder.fields}
    intercept, *values = inner.tolist()
    for term, value in zip(encoder.terms, values, strict=True):
        if len(term.factors) == 1 and term.factors[0].power == 1:
            intercept += value * origins[term.factors[0].field]
    return Linear(intercept=intercept, coefficients=dict(zip(encoder.names, values, strict=True)))


def _raw_errors(solution: Solution, encoder: Encoder) -> tuple[float, list[float]]:
    if solution.rows <= solution.rank:  # No row is left over to show the noise.
        return math.inf, [math.inf] * len(solution.kinds)
    to_raw = encoder.to_raw()
    if to_raw is None:
        intercept_error, slope_errors = solution.std_errors()
        return intercept_error, slope_errors.tolist()
    root = solution.covariance_root()
    intercept_error, *errors = np.hypot.reduce(to_raw[:, : len(root)] @ root, axis=1, initial=0.0).tolist()
    return intercept_error, errors
