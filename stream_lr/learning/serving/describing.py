"""Fits in the encoder's inner terms as the message has them: by name, and in raw units."""

import math

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.features.encoder import Encoder
from stream_lr.features.products import is_product
from stream_lr.kernels.window.qr import CONSTANT, IDENTIFIED, REDUNDANT
from stream_lr.learning.serving.errors import robust_errors
from stream_lr.learning.window.solution import Solution
from stream_lr.learning.window.window import Runs
from stream_lr.scoring.message import Fit, Linear


def describe(
    solution: Solution, encoder: Encoder, cost: float | None, rows: Runs, *, textbook: bool = False
) -> Fit:
    """With `textbook`, the standard errors are the textbook's, and the robust ones stand beside them."""
    intercept, coefficients = raw_linear(solution.intercept, solution.coefficients, encoder)
    by_kind: tuple[list[str], ...] = ([], [], [])
    for name, kind in zip(encoder.names, solution.kinds.tolist(), strict=False):
        by_kind[kind].append(name)
    fit = Fit(
        intercept=intercept if solution.has_intercept else 0.0,
        coefficients=coefficients,
        cost=cost,
        samples=solution.samples,
        rows=solution.rows,
        rank=solution.rank,
        r2=solution.r2,
        std_errors={},
        redundant=by_kind[REDUNDANT],
        constant=by_kind[CONSTANT],
    )
    if solution.rows > solution.rank:  # Otherwise no row is left over to show the noise.
        robust = _named(robust_errors(solution, rows, encoder.to_raw()), solution, encoder)
        if textbook:
            fit.robust_intercept_std_error, fit.robust_std_errors = robust
        shown = _named(_textbook_errors(solution, encoder), solution, encoder) if textbook else robust
        fit.intercept_std_error, fit.std_errors = shown
    return fit


def raw_linear(intercept: float, coefficients: Floats, encoder: Encoder) -> tuple[float, dict[str, float]]:
    to_raw = encoder.to_raw()
    if to_raw is None:
        values = coefficients.tolist() + [0.0] * (len(encoder.terms) - len(coefficients))
    else:
        intercept, *values = (
            to_raw[:, : 1 + len(coefficients)] @ np.append(intercept, coefficients)
        ).tolist()
    return intercept, dict(zip(encoder.names, values, strict=True))


def about_origin(encoder: Encoder, inner: Floats) -> Linear | None:
    """[intercept, coefficients] with every factor about its origin; inside, only powers and products are."""
    if not encoder.has_origins:
        return None
    origins = {field.name: field.origin or 0.0 for field in encoder.fields}
    intercept, *values = encoder.unlinked(inner).tolist()
    for term, value in zip(encoder.terms, values, strict=True):
        if term.factors and not is_product(term):
            intercept += value * origins[term.factors[0].field]
    return Linear(intercept=intercept, coefficients=dict(zip(encoder.names, values, strict=True)))


def _named(
    errors: list[float], solution: Solution, encoder: Encoder
) -> tuple[float | None, dict[str, float]]:
    """The intercept's error, and those of the identified terms."""
    terms = zip(encoder.names, solution.kinds.tolist(), errors[1:], strict=False)
    named = {name: error for name, kind, error in terms if kind == IDENTIFIED and error < math.inf}
    return errors[0] if solution.has_intercept and errors[0] < math.inf else None, named


def _textbook_errors(solution: Solution, encoder: Encoder) -> list[float]:
    to_raw = encoder.to_raw()
    if to_raw is None:
        intercept_error, slope_errors = solution.std_errors()
        return [intercept_error, *slope_errors.tolist()]
    root = solution.covariance_root()
    errors: list[float] = np.hypot.reduce(to_raw[:, : len(root)] @ root, axis=1, initial=0.0).tolist()
    return errors
