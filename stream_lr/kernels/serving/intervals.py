"""Prediction intervals for eight ages at once, one in each column of a table.

Each side's distance from the prediction is a quantile line, learned by pinball steps in units of the
recent error, and stretched until the intervals that readers really had cover what they should.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.vectors import WIDTH, Vector, any_of, at_least, at_most, load, size_of, store, where

# The rows of a table. A pair is for the low side and the high; a line is a pair of (intercept, slope).
LINE = 0  # The distance of each bound from the prediction, as it would be published now; NaN at first.
SEEN, CENTRE, SPREAD = 4, 5, 6  # Rows; the mean of the predictions, and their mean deviation.
SLOW, FAST = 7, 8  # The mean absolute error, over long and over short.
JUDGED, MISSED = 9, 10  # Faded counts of the rows that readers had an interval for.
SETTLED = 11  # Rows since FAST and SLOW last parted.
HASTE = 12  # The share of FAST in the scale.
STRETCH = 13
QUANTILE, TILT = 14, 16  # Pairs: the distance in scales, and its gain for each SPREAD of the prediction.
DUE, WAITING, HELD = 18, 19, 23  # Lines wait for a period and then stand in for a reader's, as fits do.
OPEN = 27  # 1 once an age's reader holds a fit; in the first column, while every row is tracked.
RENEWAL = 28  # In the first column: the row by which its reader has a fit from after a change, or 0.
LAST, JUMP = 29, 30  # The last error; the mean distance between two, which streaks bring below SLOW.
SAVED = 31
PER_AGE, PERIOD, TAIL, PACE = range(SAVED, SAVED + 4)  # 1 / age; rows; the share beyond a bound; 1 / √TAIL.
CAUTION = SAVED + 4  # Above 1, streaks widen an interval more, and an old age's misses stretch it sooner.
LEAST_STRETCH = SAVED + 5
ROWS = SAVED + 6
SLOTS = 3 * WIDTH  # With --horizon, a ring of the first column's lines follows, a column to a slot.

FIRST_ROWS = 20  # No interval is given on fewer errors.
# Memories, of so many rows or so many times the age: an old fit's errors run in streaks as long as its age.
FAST_ROWS, FAST_AGES, SLOW_ROWS, SLOW_AGES, COVERAGE_ROWS = 12, 0.5, 400, 8, 1000
CAREFUL_AGE = 40  # Past it, steps shorten in proportion.
LONGEST_STREAK = 500.0
WILD = 20.0  # The most that an error counts, in scales, and a prediction, in spreads.
PARTED = 8.0  # A ratio of FAST and SLOW that shows a change.
RESETTLED = 2.0  # The rows that the scale is then worth.
QUANTILE_STEP, TILT_STEP, TILT_FADE, HASTE_STEP, STRETCH_STEP = 0.005, 0.002, 1e-4, 0.004, 0.025
MOST_STRETCH = 1.5  # Bounded, or the misses after a change would be repaid for long.
LARGEST, TINY, ROUNDING = 1e200, 1e-300, 1e-14
# On a steady stream, only the first rows of each round are tracked.
STEADY_ROWS, STEADY_HASTE, STEADY_RATIO, ROUND, TRACKED = 20_000, 0.2, 2.0, 97, 12

FIRST = np.array([np.arange(WIDTH) == 0], float)


class Gauge(NamedTuple):
    table: Floats  # Its first column is for the rows' own predictions.
    trail: Floats  # A ring of the rows' own bounds, by their numbers, if they are wanted.


@kernel(inline=True)
def follow(gauge: Gauge, aged: Vector, own: float, y: float, row: int, horizon: int, resting: float) -> None:
    """Take in a row's predictions by the readers of each age, and its `own`, which may be NaN."""
    table, trail = gauge
    line, column = LINE, 0
    if horizon > 1:
        gap = int(table[PERIOD, 0])
        slot = row // gap % SLOTS
        for k in range(0 if row % gap else 4):
            table[ROWS + slot // WIDTH * 4 + k, slot % WIDTH] = table[LINE + k, 0]
        slot = (row - horizon + 1) // gap % SLOTS
        line, column = ROWS + slot // WIDTH * 4, slot % WIDTH
    is_tracked, holding = table[OPEN, 0] or row % ROUND < TRACKED, load(table, OPEN, 0)
    if row % ROUND == TRACKED - 1:  # Decided ahead, so that no row is chosen for its own error.
        fast, slow = table[FAST, 0], table[SLOW, 0]
        is_even = table[HASTE, 0] < STEADY_HASTE and slow / STEADY_RATIO <= fast <= slow * STEADY_RATIO
        table[OPEN, 0] = not (resting and is_even and table[SETTLED, 0] > STEADY_ROWS)
    if is_tracked or len(trail):
        low, high = bounds(table, line, column, own)
        if len(trail):
            trail[row % len(trail), 0], trail[row % len(trail), 1] = low, high
        if 0 < table[RENEWAL, 0] <= row:
            table[RENEWAL, 0], table[SETTLED, 0] = 0.0, min(table[SETTLED, 0], RESETTLED)
        if is_tracked:
            first = load(FIRST, 0, 0)
            counted = where(first > 0.0, 1.0 if row and not math.isnan(own) else 0.0, holding)
            _track(table, where(first > 0.0, own, aged), counted, y, low, high, float(row))


@kernel(inline=True)
def bounds(table: Floats, line: int, column: int, prediction: float) -> tuple[float, float]:
    """By the line that starts at this row of the table, such as LINE. NaN until there is one."""
    below = table[line, column] + table[line + 1, column] * prediction
    above = table[line + 2, column] + table[line + 3, column] * prediction
    return prediction - (0.0 if below < 0 else below), prediction + (0.0 if above < 0 else above)


@kernel(inline=True)
def take(table: Floats, prediction: float, low: float, high: float, y: float, age: float) -> None:
    """Track, in the first column, what was published for a row whose label came `age` labels later."""
    if not math.isnan(prediction):
        first = load(FIRST, 0, 0)
        table[PER_AGE, 0] = 1 / max(age, 1.0)
        _track(table, first * prediction, first, y, low, high, 0.0)


@kernel(inline=True)
def _track(
    table: Floats, predictions: Vector, counted: Vector, y: float, low: float, high: float, row: float
) -> None:
    predictions = at_least(at_most(predictions, LARGEST), -LARGEST)
    error = y - predictions
    _stretch(table, predictions, error, counted, low - y, y - high)
    settled = load(table, SETTLED, 0) + counted
    store(table, SEEN, 0, load(table, SEEN, 0) + counted)
    # The rows that count as one, for the part of the error that runs in streaks.
    slow = load(table, SLOW, 0)
    streak = at_least(slow - load(table, JUMP, 0), 0.0) / (slow * load(table, PER_AGE, 0) + TINY)
    streak = at_most(streak, LONGEST_STREAK * table[CAUTION, 0])
    _step(
        table, predictions, error, where(settled > 8.0, counted, 0.0), table[TAIL, 0] * settled + 3.0 * streak
    )
    _rescale(table, predictions, error, counted, settled)
    _draw(table, streak)
    due = load(table, DUE, 0)
    turns = row > due
    if any_of(turns):
        for k in range(4):
            store(table, HELD + k, 0, where(turns, load(table, WAITING + k, 0), load(table, HELD + k, 0)))
            store(table, WAITING + k, 0, where(turns, load(table, LINE + k, 0), load(table, WAITING + k, 0)))
        store(table, DUE, 0, where(turns, row - 1.0 + load(table, PERIOD, 0), due))


@kernel(inline=True)
def _stretch(
    table: Floats, predictions: Vector, error: Vector, counted: Vector, under: float, over: float
) -> None:
    """Judge the intervals that readers had. The first column's missed by `under` or `over`, if above 0."""
    below = at_most(0.0 - load(table, HELD, 0) - load(table, HELD + 1, 0) * predictions, 0.0) - error
    above = error - at_least(load(table, HELD + 2, 0) + load(table, HELD + 3, 0) * predictions, 0.0)
    # NaN where there was no interval.
    beyond = where(
        load(FIRST, 0, 0) > 0.0, max(under, over), at_least(below, above) + 0.0 * load(table, HELD, 0)
    )
    judged, missed = where(beyond > -math.inf, counted, 0.0), where(beyond > 0.0, counted, 0.0)
    store(table, JUDGED, 0, load(table, JUDGED, 0) * (1 - 1 / COVERAGE_ROWS) + judged)
    store(table, MISSED, 0, load(table, MISSED, 0) * (1 - 1 / COVERAGE_ROWS) + missed)
    # An old reader's misses show late, so a quick answer to them would swing.
    step = at_most(load(table, PER_AGE, 0) * table[CAUTION, 0], 0.01) * (STRETCH_STEP * table[PACE, 0])
    stretch = load(table, STRETCH, 0) + step * (missed - judged * (2 * table[TAIL, 0]))
    store(table, STRETCH, 0, at_least(at_most(stretch, MOST_STRETCH), table[LEAST_STRETCH, 0]))


@kernel(inline=True)
def _step(table: Floats, predictions: Vector, error: Vector, counted: Vector, inertia: Vector) -> None:
    """The pinball steps. They are longer while there is little `inertia`."""
    tail, per_age, slow = table[TAIL, 0], load(table, PER_AGE, 0), load(table, SLOW, 0)
    haste, rise = load(table, HASTE, 0), load(table, FAST, 0) - slow
    place = (predictions - load(table, CENTRE, 0)) / (load(table, SPREAD, 0) + TINY)
    early, care = 1.0 / (inertia + 20.0), at_most(CAREFUL_AGE * per_age, 1.0)
    lever = at_least(at_most(place, 4.0), -4.0) * at_least(care * (TILT_STEP * table[PACE, 0]), 0.5 * early)
    step, excess = at_least(care * (QUANTILE_STEP * table[PACE, 0]), early), 0.0 * early
    for side in range(2):
        quantile, tilt = load(table, QUANTILE + side, 0), load(table, TILT + side, 0)
        distance = (slow + haste * rise) * at_least(quantile + tilt * place, 0.0)
        miss = counted * where(error * (2.0 * side - 1.0) > distance, 1 - tail, -tail)
        pull, excess = miss * (quantile + 1.0) * (1 / 3), excess + miss
        # By Markov's inequality, no quantile lies beyond 1 / tail.
        store(table, QUANTILE + side, 0, at_least(at_most(quantile + step * pull, 1 / tail), 0.0))
        store(table, TILT + side, 0, tilt + lever * pull - TILT_FADE * care * tilt)
    haste = haste + excess * (HASTE_STEP * table[PACE, 0]) * rise / (slow + TINY)
    store(table, HASTE, 0, at_least(at_most(haste, per_age), 0.0))


@kernel(inline=True)
def _rescale(table: Floats, predictions: Vector, error: Vector, counted: Vector, settled: Vector) -> None:
    slow, fast, spread = load(table, SLOW, 0), load(table, FAST, 0), load(table, SPREAD, 0)
    early, scale, per_age = 3.0 / (settled + 2.0), at_least(slow, fast), load(table, PER_AGE, 0)
    pace = counted * at_least(at_most(per_age * (1 / SLOW_AGES), 1 / SLOW_ROWS), early)
    largest, jump = where(scale > TINY, WILD * scale, LARGEST), load(table, JUMP, 0)
    size = at_most(size_of(error), largest)
    store(table, JUMP, 0, jump + pace * (at_most(size_of(error - load(table, LAST, 0)), largest) - jump))
    store(table, LAST, 0, counted * error)
    fast = fast + counted * at_least(at_most(per_age * (1 / FAST_AGES), 1 / FAST_ROWS), early) * (size - fast)
    slow = slow + pace * (size - slow)
    limit = where(settled > 8.0, WILD * (spread + slow), LARGEST)
    move = at_least(at_most(predictions - load(table, CENTRE, 0), limit), 0.0 - limit)
    store(table, CENTRE, 0, load(table, CENTRE, 0) + pace * move)
    # Predictions that hardly move must not make the lines steep.
    deviation = where(settled > 1.0, size_of(move), 0.0) + 0.25 * slow
    store(table, SPREAD, 0, spread + pace * (deviation - spread))
    parted = (fast > PARTED * slow) | (slow > PARTED * fast)
    store(table, SETTLED, 0, where(parted, RESETTLED, settled))
    store(table, SLOW, 0, where(parted, fast, slow))
    store(table, STRETCH, 0, where(parted, 1.0, load(table, STRETCH, 0)))
    store(table, FAST, 0, fast)


@kernel(inline=True)
def _draw(table: Floats, streak: Vector) -> None:
    slow, centre, spread = load(table, SLOW, 0), load(table, CENTRE, 0), load(table, SPREAD, 0)
    scale = (slow + load(table, HASTE, 0) * (load(table, FAST, 0) - slow)) * load(table, STRETCH, 0)
    settled = load(table, SETTLED, 0)
    # Few errors tell it poorly.
    scale = scale + scale * (3.0 + streak * table[CAUTION, 0]) / (settled + 1.0 + 3.0 * streak)
    # With no noise, a reader's arithmetic may still differ from ours.
    rounding = at_most(ROUNDING * (size_of(centre) + 1000.0 * spread), 100.0 * slow)
    rounding = where(load(table, SEEN, 0) > FIRST_ROWS - 1.0, rounding, math.nan)
    for side in range(2):
        # A tilt that chance could explain is shrunk, since a trend would carry it far.
        tilt = load(table, TILT + side, 0)
        evidence = tilt * tilt * (settled * (table[TAIL, 0] / 3) + 5.0)
        slope = scale * tilt * evidence / ((spread + TINY) * (evidence + 1.0))
        store(table, LINE + 2 * side, 0, scale * load(table, QUANTILE + side, 0) - slope * centre + rounding)
        store(table, LINE + 2 * side + 1, 0, slope)
