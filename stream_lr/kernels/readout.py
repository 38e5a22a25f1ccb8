"""Converts between the kernel's weights and plain linear models on the terms."""

import math

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels import costs
from stream_lr.kernels import terms as t
from stream_lr.kernels.candidates.table import COLUMNS
from stream_lr.kernels.costs import PREDICTORS
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.gradient import lanes
from stream_lr.kernels.gradient.blending import blend
from stream_lr.kernels.layout import AUTO, EXACT, MINIBATCH, SGD, Memory, Records
from stream_lr.kernels.serving.blend import SHARES, Blend, mix, write_bank
from stream_lr.kernels.serving.readers import Readers, between, chosen_fit
from stream_lr.kernels.vectors import WIDTH, load

STALE_VARIANCE = 1e3
ROWS_TO_TRUST_A_SPREAD = 100
ROWS_PER_COEFFICIENT = 1.25  # With fewer, an exact fit's error on new rows has no useful bound.
LAGGING = 1.25  # Times the exact fit's loss.
NEGLIGIBLE = 1e-4  # A cost, as a part of the target's variance.

FIGURES = np.dtype(
    [
        ("costs", np.float64, PREDICTORS),  # NaN before the predictor's first prediction, like the next.
        ("costs_by_age", np.float64, WIDTH),
        ("shares", np.float64, (1, COLUMNS)),
        ("rates", np.float64, 2),  # Of the gradient fits, like the next.
        ("rollbacks", np.int64, 2),
        ("lags", np.bool_),  # The served fit has lately predicted clearly worse than the exact one.
        ("outliers", np.int64),
    ],
    align=True,
)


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
    rules, progress, terms, weights = memory.rules[0], memory.progress[0], memory.terms, memory.weights
    for j in range(len(coefficients)):
        if not terms[t.BINARY, j] and terms[t.WEIGHT, j]:
            is_complete = terms[t.INDICATOR, j] < 0 or means[int(terms[t.INDICATOR, j])] == 0
            if not rules.fixed_rate:
                if is_complete and rows >= ROWS_TO_TRUST_A_SPREAD:
                    _forget_stale_spread(terms[:, j], means[j], spreads[j] ** 2, rows / progress.accepted)
                for lane in range(lanes.COLUMNS):
                    weights[0, lane] += weights[j + 1, lane] * (terms[t.MEAN, j] - terms[t.ORIGIN, j])
            terms[t.ORIGIN, j] = terms[t.MEAN, j]
        terms[t.EXACT, j] = coefficients[j]
        intercept += coefficients[j] * terms[t.ORIGIN, j]
    progress.exact_intercept, progress.solved = intercept, 1.0
    progress.trusted = rows > ROWS_PER_COEFFICIENT * rank
    if progress.best == EXACT and not progress.trusted:
        progress.best = SGD


@kernel(inline=True)
def _forget_stale_spread(term: Floats, mean: float, variance: float, part_of_rows: float) -> None:
    """Long after a jump, its spread would still hide all of the term's movement from the steps."""
    if 0 < STALE_VARIANCE * variance < term[t.VARIANCE]:
        term[t.MEAN], term[t.VARIANCE], term[t.SETTLED_VARIANCE] = mean, variance, variance
        term[t.LOW], term[t.HIGH] = mean - 2 * math.sqrt(variance), mean + 2 * math.sqrt(variance)
        term[t.WEIGHT] *= min(1.0, part_of_rows)


@kernel()
def read_out(
    memory: Memory, mixer: Blend, readers: Readers, horizon: float, fits: Floats, out: Records
) -> int:
    """Fill `fits` with the named fits and then the blend for this horizon. Returns `chosen_fit`."""
    served, progress, records, figures = chosen_fit(memory), memory.progress[0], memory.fits, out[0]
    lower, upper, part = between(mixer, horizon)
    for k in range(COLUMNS):
        near = mixer.scores[lower, SHARES, k]
        figures.shares[0, k] = near + part * (mixer.scores[upper, SHARES, k] - near)
    write_bank(memory, readers.bank)
    for j in range(len(readers.bank)):
        for fit in range(len(fits) - 1):
            fits[fit, j] = readers.bank[j, fit]
        fits[-1, j] = mix(figures.shares, 0, readers.bank, j)
    for predictor in range(PREDICTORS):
        figures.costs[predictor] = costs.recent_cost(memory.recent, predictor)
    for number in range(WIDTH):
        squares = weight = 0.0
        for block in range(costs.BLOCKS):
            squares = squares + readers.recent[2 * block, number]
            weight = weight + readers.recent[2 * block + 1, number]
        figures.costs_by_age[number] = min(squares / weight / 2, costs.LARGEST_SQUARE) if weight else math.nan
    figures.costs_by_age[0] = figures.costs[costs.SERVED]
    for fit in range(2):
        figures.rates[fit], figures.rollbacks[fit] = _rate(memory, fit), records[fit].rollbacks
    judged = int(progress.best) if served == AUTO else served
    figures.lags = (
        records[judged].loss > LAGGING * records[EXACT].loss
        and figures.costs[judged] > NEGLIGIBLE * memory.target[0].variance
    )
    figures.outliers = progress.outliers
    return served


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
