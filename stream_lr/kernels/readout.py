"""Converts between the kernel's weights and plain linear models on the terms."""

import math

from stream_lr.arrays import Floats
from stream_lr.kernels import costs
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.gradient import lanes, textbook
from stream_lr.kernels.gradient.blending import blend
from stream_lr.kernels.layout import EXACT, MINIBATCH, PREDICTORS, SGD, Memory, Record
from stream_lr.kernels.row_loop import served_fit
from stream_lr.kernels.scaler import precision
from stream_lr.kernels.vectors import WIDTH, load

STALE_VARIANCE = 1e3
ROWS_TO_TRUST_A_SPREAD = 100
ROWS_PER_COEFFICIENT = 1.25  # With fewer, an exact fit's error on new rows has no useful bound.
LAGGING = 1.25  # Times the exact fit's loss.
NEGLIGIBLE = 1e-4  # A cost, as a part of the target's variance.

# The entries of `figures`, after each predictor's recent cost. Add a gradient fit's number to the first two.
RATE, ROLLBACKS = PREDICTORS, PREDICTORS + 2
LAGS, OUTLIERS, HISTORY_END, FIGURES = range(PREDICTORS + 4, PREDICTORS + 8)


@kernel(inline=True)
def take_exact(
    memory: Memory,
    intercept: float,
    coefficients: Floats,
    means: Floats,
    spreads: Floats,
    rows: int,
    rank: int,
) -> None:
    """Store a new exact fit, and move each origin to its term's mean."""
    rules, progress, columns, weights = memory.rules[0], memory.progress[0], memory.columns, memory.weights
    for j in range(len(coefficients)):
        column = columns[j + 1]
        if not column.binary and column.weight:
            is_complete = column.indicator < 0 or means[int(column.indicator)] == 0
            if not rules.fixed_rate:
                if is_complete and rows >= ROWS_TO_TRUST_A_SPREAD:
                    _forget_stale_spread(column, means[j], spreads[j] ** 2, rows / progress.accepted)
                for lane in range(lanes.COLUMNS):
                    weights[0, lane] += weights[j + 1, lane] * (column.mean - column.origin)
            column.origin = column.mean
        column.exact = coefficients[j]
        intercept += column.exact * column.origin
    progress.exact_intercept, progress.solved = intercept, 1.0
    progress.trusted = rows > ROWS_PER_COEFFICIENT * rank
    if progress.best == EXACT and not progress.trusted:
        progress.best = SGD


@kernel(inline=True)
def _forget_stale_spread(column: Record, mean: float, variance: float, part_of_rows: float) -> None:
    """Long after a jump, its spread would still hide all of the term's movement from the steps."""
    if 0 < STALE_VARIANCE * variance < column.variance:
        column.mean, column.variance, column.settled_variance = mean, variance, variance
        column.low, column.high = mean - 2 * math.sqrt(variance), mean + 2 * math.sqrt(variance)
        column.weight *= min(1.0, part_of_rows)


@kernel(inline=True)
def _anchor(column: Record, rules: Record) -> float:
    """The value at which a term adds nothing to a gradient fit's stored intercept."""
    return textbook.centre(column, rules.scaling) if rules.fixed_rate else float(column.origin)


@kernel(inline=True)
def _stand_in(column: Record, rules: Record) -> float:
    """The value that gradient fits take for a missing one, where readers take the fill."""
    return textbook.centre(column, rules.scaling) if rules.fixed_rate else float(column.mean)


@kernel()
def read_out(memory: Memory, fits: Floats, figures: Floats) -> int:
    """Fill the zeroed `fits` and `figures`, and return the number of the served fit."""
    served, progress, records = _write_fits(memory, fits), memory.progress[0], memory.fits
    for predictor in range(PREDICTORS):
        figures[predictor] = costs.recent_cost(memory.recent, predictor)
    for fit in range(2):
        figures[RATE + fit], figures[ROLLBACKS + fit] = _rate(memory, fit), records[fit].rollbacks
    figures[LAGS] = (
        records[served].loss > LAGGING * records[EXACT].loss
        and figures[served] > NEGLIGIBLE * memory.columns[0].variance
    )
    figures[OUTLIERS] = progress.outliers
    if progress.history_length:
        figures[HISTORY_END] = memory.history[int(progress.history_length) - 1, costs.END]
    return served


@kernel(inline=True)
def _write_fits(memory: Memory, fits: Floats) -> int:
    """Write each fit's intercept and coefficients into its zeroed row of `fits`; return the served one."""
    rules, columns, weights = memory.rules[0], memory.columns, memory.weights
    fits[EXACT, 0] = memory.progress[0].exact_intercept
    for j in range(len(columns)):
        column = columns[j]
        for fit in range(2):
            if rules.fixed_rate:
                scale = math.sqrt(precision(column, rules.scaling)) if j else 1.0
                value = weights[j, textbook.CURRENT + fit] * scale
            else:
                value = blend(memory.lanes, fit, load(weights, j, fit * WIDTH))
            fits[fit, j] += value
            if j:
                fits[fit, 0] -= value * _anchor(column, rules)
                if column.indicator >= 0:
                    fits[fit, 1 + int(column.indicator)] += value * (_stand_in(column, rules) - column.fill)
        if j:
            fits[EXACT, j] = column.exact
            fits[EXACT, 0] -= column.exact * column.origin
    return served_fit(memory)


@kernel()
def read_fit(memory: Memory, fit: int, values: Floats) -> None:
    """Set a gradient fit's weights from its intercept and coefficients, which are used up."""
    rules, columns, weights = memory.rules[0], memory.columns, memory.weights
    for j in range(1, len(columns)):
        column = columns[j]
        if column.indicator >= 0:
            values[1 + int(column.indicator)] -= values[j] * (_stand_in(column, rules) - column.fill)
    for j in range(1, len(columns)):
        values[0] += values[j] * _anchor(columns[j], rules)
    for j in range(len(columns)):
        if rules.fixed_rate:
            scale = math.sqrt(precision(columns[j], rules.scaling)) if j else 1.0
            weights[j, textbook.CURRENT + fit] = weights[j, textbook.SAVED + fit] = (
                values[j] / scale if scale else 0.0
            )
        else:
            for lane in range(WIDTH):
                weights[j, fit * WIDTH + lane] = values[j]


@kernel(inline=True)
def _rate(memory: Memory, fit: int) -> float:
    """A gradient fit's rate on scaled terms; with auto, the mean of its lanes' by their shares."""
    rules = memory.rules[0]
    if rules.fixed_rate:
        return float(memory.fits[fit].rate)
    rates = load(lanes.RATES, lanes.ANNEALING, 0) / memory.progress[0].samples + load(
        lanes.RATES, lanes.STEADY, 0
    )
    return blend(memory.lanes, fit, rates) * (float(rules.batch_size) if fit == MINIBATCH else 1.0)
