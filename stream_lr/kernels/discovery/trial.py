"""Fits a sample eight times at once: without each stretch of its rows, which it then predicts, and with all.

Columns are eliminated one by one. The sums that are left are of what those leave of the others.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.discovery.columns import CONSTANT, STRETCHES, TARGET, WHOLE, Columns
from stream_lr.kernels.vectors import WIDTH, Vector, any_of, lane, load, load_part, splat, store, total, where

CLUSTERS = 32
RIDGE, ROUNDING = 2.0, 1e-8  # The penalty of a stretch's fit, in rows; and of the whole's, for each row.
LEAST_GAIN = 0.002  # Of the squared error. A term stays while it gains half of that.
LEAST_NEWS = 1e-3  # The share of a term's variance that the other terms must leave.
DOUBT, BENEFIT = 0.5, 0.5  # Standard errors over the stretches: against a new term, and for an old one.
STAYING = 6.0  # The square of t.
TENURE = 2.0  # At the cap, a new term must be worth so many times an old one. Chance alone gives less.
# A term's news in one of the last three stretches, over that in all the others; unless it gains in each.
MOST_SHIFT = 2.0
STREAKY = 0.1  # The correlation of a residual with the next.
LAGS = 64  # Each is about a quarter longer than the last.
LONGEST_STREAK = 64
RESIDUALS, NEWS, REST = range(3)
_LANES = np.arange(float(WIDTH))


class Fits(NamedTuple):
    columns: Columns
    learned: Floats  # Lower triangles of sums: of the rows that each lane learns, and of those it predicts.
    held: Floats
    order: Ints
    # What the whole fit leaves of the target, of the last candidate, and of the target with that.
    left: Floats
    streaks: Floats  # The residuals' autocorrelations while they are positive, and then 0.


@kernel(inline=True)
def _pair(triangle: Floats, one: int, other: int) -> Vector:
    return load(triangle, max(one, other), min(one, other) * WIDTH)


@kernel(inline=True)
def _is_stretch() -> Vector:
    return load_part(_LANES, 0) < float(STRETCHES)


@kernel(inline=True)
def _unseen(gains: Vector, errors: float) -> float:
    """Their sum over the stretches, plus so many standard errors."""
    whole = total(where(_is_stretch(), gains, 0.0))
    apart = where(_is_stretch(), gains - whole / STRETCHES, 0.0)
    return whole + errors * math.sqrt(total(apart * apart))


@kernel(allocates=True)
def eliminate(fits: Fits, column: int, done: int, width: int) -> None:
    """`order` starts with the `done` columns that have been eliminated. The rest of it is ascending."""
    learned = fits.learned
    held = fits.held
    order = fits.order
    parts = np.empty((width, 3 * WIDTH))
    pivot = column
    for at in range(width - 1, done, -1):
        if order[at] == column:
            order[at], order[at - 1] = order[at - 1], column
    scale, own = 1.0 / _pair(learned, pivot, pivot), _pair(held, pivot, pivot)
    for at in range(done + 1, width):
        i = order[at]
        part = _pair(learned, pivot, i) * scale
        half = _pair(held, pivot, i) - 0.5 * part * own
        store(parts, at, 0, part)
        store(parts, at, WIDTH, half)
        store(parts, at, 2 * WIDTH, _pair(learned, pivot, i))
        for earlier in range(done + 1, at + 1):
            j = order[earlier] * WIDTH
            store(learned, i, j, load(learned, i, j) - part * load(parts, earlier, 2 * WIDTH))
            rest = load(held, i, j) - part * load(parts, earlier, WIDTH)
            store(held, i, j, rest - half * load(parts, earlier, 0))


@kernel(allocates=True)
def fit(fits: Fits, given: int, width: int) -> None:
    """Start again, and eliminate the columns before `given`, but for the target."""
    sums, places = fits.columns.sums, fits.columns.places
    for i in range(width):
        fits.order[i] = i
        for j in range(i + 1):
            held = load(sums, places[i], places[j] * WIDTH)
            learned = where(_is_stretch(), lane(held, WHOLE) - held, held)
            if i == j and i > CONSTANT:
                learned = learned + where(_is_stretch(), RIDGE, ROUNDING * fits.columns.rows)
            store(fits.held, i, j * WIDTH, held)
            store(fits.learned, i, j * WIDTH, learned + ROUNDING if i == j == CONSTANT else learned)
    for column in range(CONSTANT, given):
        eliminate(fits, column, column - 1, width)


@kernel(allocates=True)
def leave(fits: Fits, column: int, done: int, into: int) -> float:
    """Write what the eliminated columns leave of this one, in the whole fit. Returns its sum of squares."""
    values, places, order, left = fits.columns.values, fits.columns.places, fits.order, fits.left
    slopes, squares = np.empty(done), splat(0.0)
    for at in range(done - 1, -1, -1):
        rest = lane(_pair(fits.learned, order[at], column), WHOLE)
        for later in range(at + 1, done):
            rest -= slopes[later] * lane(_pair(fits.learned, order[at], order[later]), WHOLE)
        slopes[at] = rest / lane(_pair(fits.learned, order[at], order[at]), WHOLE)
    for row in range(0, values.shape[1], WIDTH):
        store(left, into, row, load(values, places[column], row))
    for at in range(done):
        place, slope = places[order[at]], slopes[at]
        for row in range(0, values.shape[1], WIDTH):
            store(left, into, row, load(left, into, row) - slope * load(values, place, row))
    for row in range(0, values.shape[1], WIDTH):
        squares = squares + load(left, into, row) * load(left, into, row)
    return total(squares)


@kernel()
def _lagged(series: Floats, lag: int, rows: int) -> float:
    """The mean product of each value with the one so many rows on."""
    sums = splat(0.0)
    for row in range(0, rows - lag, WIDTH):
        sums = sums + load_part(series, row) * load_part(series, row + lag)
    return total(sums) / (rows - lag)


@kernel()
def find_streaks(fits: Fits, of: int) -> None:
    """At lags up to an eighth of the rows."""
    residuals, rows, at, lag = fits.left[of], fits.columns.rows, 0, 1
    variance = _lagged(residuals, 0, rows)
    while lag < rows // 8 and at < LAGS - 1:
        fits.streaks[at] = _lagged(residuals, lag, rows) / variance
        if not fits.streaks[at] > (0.0 if at else STREAKY):
            break
        at, lag = at + 1, lag + max(1, lag // 4)
    fits.streaks[at] = 0.0


@kernel()
def _inflation(term: Floats, streaks: Floats, rows: int) -> float:
    """How many rows count as one for a term, by Bartlett's formula over the first lags."""
    inflation, at, lag, gap = 1.0, 0, 1, 1
    variance = _lagged(term, 0, rows) if streaks[0] else 1.0
    while streaks[at]:
        own, step = _lagged(term, lag, rows) / variance, max(1, lag // 4)
        if not own > 0:
            break
        inflation += (gap + step) * own * streaks[at]
        at, lag, gap = at + 1, lag + step, step
    return inflation


@kernel()
def slowness(columns: Columns, numbers: Ints) -> float:
    """The share of the rows that these columns use up, if each takes as many as its streaks make into one."""
    spent = 0.0
    for column in numbers:
        values, lag = columns.values[columns.places[column]], 1
        while lag < min(columns.rows // 4, LONGEST_STREAK):
            own, step = _lagged(values, lag, columns.rows), max(1, lag // 4)
            if not own > STREAKY:
                break
            spent, lag = spent + 2 * step * own * own, lag + step
    return spent / columns.rows


@kernel()
def best_candidate(fits: Fits, first: int, done: int, bars: Floats) -> tuple[int, float]:
    """Of the columns from `first` on, or -1; and the share that it gains on held-out rows."""
    learned, held, rows = fits.learned, fits.held, fits.columns.rows
    error, freedom = learned[TARGET, WHOLE], rows - done - 1
    is_late = _is_stretch() & (load_part(_LANES, 0) > STRETCHES - 3.5)
    best, most, its_gain = -1, -math.inf, 0.0
    for at in range(len(bars) if 2 * freedom >= rows else 0):
        news, held_news = _pair(learned, first + at, first + at) + 1e-9, _pair(held, first + at, first + at)
        slopes = load(learned, first + at, TARGET) / news
        gains = slopes * (2.0 * load(held, first + at, TARGET) - slopes * held_news)
        fitted, unseen, least = lane(gains, WHOLE), _unseen(gains, 0.0), bars[at] * error / freedom
        if not (fitted > max(least, LEAST_GAIN * error) and lane(news, WHOLE) > LEAST_NEWS * rows):
            continue
        is_steady = not (any_of(is_late & ~(held_news < MOST_SHIFT * news)) and any_of(~(gains > 0.0)))
        if is_steady and _unseen(gains, -DOUBT) > 0 and min(fitted, unseen) - least > most:
            best, most, its_gain = at, min(fitted, unseen) - least, unseen
    return best, its_gain / _unseen(load(held, TARGET, TARGET), 0.0)


@kernel(allocates=True)
def robust_score(fits: Fits, column: int, done: int, streaky: int) -> float:
    """The square of t, with an error that allows for uneven noise, clusters, and the streaks of that row."""
    rows, left, norm = fits.columns.rows, fits.left, leave(fits, column, done, NEWS)
    pulls = squares = errors = splat(0.0)
    for row in range(0, left.shape[1], WIDTH):
        residuals = load(left, RESIDUALS, row)
        pull = load(left, NEWS, row) * residuals
        pulls, squares, errors = pulls + pull, squares + pull * pull, errors + residuals * residuals
    slope, clusters = total(pulls) / norm, 0.0
    for row in range(0, left.shape[1], WIDTH):
        store(left, REST, row, load(left, RESIDUALS, row) - slope * load(left, NEWS, row))
    find_streaks(fits, streaky)
    for cluster in range(CLUSTERS):
        within = 0.0
        for row in range(cluster * rows // CLUSTERS, (cluster + 1) * rows // CLUSTERS):
            within += left[NEWS, row] * left[REST, row]
        clusters += within * within
    plain = max(norm * total(errors) / rows, total(squares)) * _inflation(left[NEWS], fits.streaks, rows)
    return total(pulls) * total(pulls) / max(plain, clusters) * (rows - done - 1) / rows


@kernel(allocates=True)
def take(fits: Fits, column: int, done: int, width: int) -> None:
    """The candidate that was last scored."""
    for row in range(0, fits.left.shape[1], WIDTH):
        store(fits.left, RESIDUALS, row, load(fits.left, REST, row))
    eliminate(fits, column, done, width)


@kernel(allocates=True)
def prune(fits: Fits, own: int, old: int, most: int, kept: Ints) -> tuple[int, float, float]:
    """Drop terms on trial, worst first, until all help and they are few.

    The first `old` have tenure. Returns how many of `kept` stay, the squared error, and the least worth.
    """
    learned, held, rows, count = fits.learned, fits.held, fits.columns.rows, len(kept)
    inverse, work, bars = _inverse(learned, own, count), np.empty((count, 2 * WIDTH)), np.empty(count)
    for at in range(count):
        bars[at] = STAYING * _inflation(
            fits.columns.values[fits.columns.places[own + at]], fits.streaks, rows
        )
    while True:
        error = learned[TARGET, WHOLE]
        for i in kept[:count]:
            slopes = splat(0.0)
            for j in kept[:count]:
                slopes = slopes + load(inverse, i, j * WIDTH) * load(learned, own + j, TARGET)
            store(work, i, 0, slopes)
            error -= learned[own + i, WHOLE] * lane(slopes, WHOLE)
        for i in kept[:count]:
            misfit = 0.0 - load(held, own + i, TARGET)
            for j in kept[:count]:
                misfit = misfit + _pair(held, own + i, own + j) * load(work, j, 0)
            store(work, i, WIDTH, misfit)
        worst, lowest, noise = 0, math.inf, max(error, 0.0) / (rows - own - count)
        for at in range(count):
            i, losses = kept[at], splat(0.0)
            step = 0.0 - load(work, i, 0) / load(inverse, i, i * WIDTH)  # Moves all slopes as it is dropped.
            for place in range(count):
                j, along = kept[place], splat(0.0)
                for k in kept[:place]:
                    along = along + load(held, own + j, (own + k) * WIDTH) * load(inverse, i, k * WIDTH)
                move = load(inverse, i, j * WIDTH)
                along = along + 0.5 * move * load(held, own + j, (own + j) * WIDTH)
                losses = losses + 2.0 * step * move * (load(work, j, WIDTH) + step * along)
            least = max(bars[i] * noise, LEAST_GAIN / 2 * error)
            worth = min(lane(losses, WHOLE) - least, _unseen(losses, BENEFIT))
            worth *= TENURE if worth > 0 and i < old else 1.0
            if worth < lowest:
                worst, lowest = at, worth
        if not count or (lowest > 0 and count <= most):
            return count, error, lowest
        gone, count = kept[worst], count - 1
        for at in range(worst, count):
            kept[at] = kept[at + 1]
        for i in kept[:count]:
            part = load(inverse, i, gone * WIDTH) / load(inverse, gone, gone * WIDTH)
            for j in kept[:count]:
                store(
                    inverse, i, j * WIDTH, load(inverse, i, j * WIDTH) - part * load(inverse, gone, j * WIDTH)
                )


@kernel(inline=True, allocates=True)
def _inverse(learned: Floats, own: int, count: int) -> Floats:
    """Of the sums of the terms on trial, by Gauss and Jordan."""
    inverse = np.empty((count, count * WIDTH))
    for i in range(count):
        for j in range(count):
            store(inverse, i, j * WIDTH, _pair(learned, own + i, own + j))
    for pivot in range(count):
        scale = 1.0 / load(inverse, pivot, pivot * WIDTH)
        store(inverse, pivot, pivot * WIDTH, splat(1.0))
        for j in range(0, count * WIDTH, WIDTH):
            store(inverse, pivot, j, load(inverse, pivot, j) * scale)
        for i in range(count):
            if i != pivot:
                part = load(inverse, i, pivot * WIDTH)
                store(inverse, i, pivot * WIDTH, splat(0.0))
                for j in range(0, count * WIDTH, WIDTH):
                    store(inverse, i, j, load(inverse, i, j) - part * load(inverse, pivot, j))
    return inverse
