"""For each of a few ages, scores the candidates frozen that long, and weighs them by least squares."""

import math
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels.candidates.table import COLUMNS, COUNT, write_each
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import LONG, Memory, Records, record
from stream_lr.kernels.vectors import WIDTH, Vector, at_least, at_most, load, load_part, splat, store, total

AGE = record(
    "rows",  # How old the coefficients are. Age 1 is the next row.
    "period",  # A snapshot waits this long, and is then scored for as long.
    "began",  # The sample count of the last one.
    "snapshots",  # Since the last fresh start.
    "scored",  # Rows, like the next.
    "unweighed",
    "noise",  # The blend's recent squared error.
    "saved",  # The squared error that the blend has saved over the long fit, faded like the scores.
    "worth",  # From 0 if that is nothing, to 1 if it is clearly worth having.
)
PLAN = record(
    "due",  # The sample count at which an age next needs attention.
    "young",  # 1 while an age is scored on every row.
    "resting",  # 1 while no fit beats the long one.
)
# The rows of an age's `scores`, after those of the sums of products of the candidates' errors. A PULL is
# the slope of the blend's squared error towards a candidate, over one spell between two weighings.
PULL, PULL_SQUARES, LARGEST_PULL, SHARES = range(COLUMNS, COLUMNS + 4)

SURPRISE = 400.0  # In noise variances. A row that every candidate misses by more counts as if by this much.
FAR_OFF = 20.0  # A candidate's error counts as at most this many deviations beyond the blend's.
NOISE_ROWS = 100
LEAST_MEMORY, MEMORY_AGES = 2000, 30  # Scores fade over so many rows, or so many times their age.
# Tolls are in standard errors. The low one holds where the blend has saved WORTHWHILE of the long fit's
# error, at this age or the one before, and for the first age if it is `eager`. Among many spells, the gain of
# a few flukes is no evidence either.
LOW_TOLL, HIGH_TOLL, WORTHWHILE = 0.5, 2.5, 0.02
FEW_SPELLS, MANY_SPELLS, FLUKES = 10, 50, 2.0
MOST_STEPS, NEGLIGIBLE_GAIN, TIE = 200, 1e-5, 1e-6
LEAST_SCORED = 8


class Blend(NamedTuple):
    plan: Records
    ages: Records
    snapshots: Floats  # Two banks for each age but the first.
    scores: Floats
    # A young age is scored on each of its first rows, and weighed whenever this share of the rows is new.
    first_rows: int
    share: float


@kernel(inline=True)
def predict_eight(bank: Floats, first: int, row: Floats) -> Vector:
    sums = load(bank, 0, first)
    for j in range(row.size):
        sums = sums + load(bank, j + 1, first) * row[j]
    return sums


@kernel(inline=True)
def predict_one(fit: Floats, row: Floats) -> float:
    sums = splat(0)
    for first in range(0, row.size, WIDTH):
        sums = sums + load_part(fit, first + 1) * load_part(row, first)
    return float(fit[0] + total(sums))


@kernel(inline=True)
def predict(bank: Floats, row: Floats, predictions: Floats, into: int) -> None:
    for first in range(0, COLUMNS, 2 * WIDTH):  # Two sums, so that neither waits for the other.
        sums, others = load(bank, 0, first), load(bank, 0, first + WIDTH)
        for j in range(row.size):
            sums = sums + load(bank, j + 1, first) * row[j]
            others = others + load(bank, j + 1, first + WIDTH) * row[j]
        store(predictions, into, first, sums)
        store(predictions, into, first + WIDTH, others)


@kernel(inline=True)
def mix(shares: Floats, at: int, values: Floats, row: int) -> float:
    """About the long fit's value, so that a large offset costs no digits."""
    base = mixed = values[row, LONG]
    for first in range(0, COLUMNS, WIDTH):
        mixed += total(load(shares, at, first) * (load(values, row, first) - base))
    return float(mixed)


@kernel()
def write_bank(memory: Memory, bank: Floats) -> None:
    """Every candidate's coefficients as they stand."""
    for j in range(len(bank)):
        for first in range(0, COLUMNS, WIDTH):
            store(bank, j, first, load(memory.bank, j, first))
    write_each(memory, bank)


@kernel(inline=True)
def score(blend: Blend, number: int, errors: Floats, y: float, weight: float) -> None:
    """`errors[1]` holds the candidates' predictions at this age, and is used up."""
    age, scores = blend.ages[number], blend.scores[number]
    error, least = mix(scores, SHARES, errors, 1) - y, math.inf
    for k in range(COUNT):
        least = min(least, abs(errors[1, k] - y))
    if not (least < 1e75 and abs(error) < 1e75):
        return
    noise = age.noise or error * error
    limit = abs(error) + FAR_OFF * math.sqrt(noise)
    if least * least > SURPRISE * noise:
        weight *= SURPRISE * noise / (least * least)
    for first in range(0, COLUMNS, WIDTH):
        store(errors, 1, first, at_least(at_most(load(errors, 1, first) - y, limit), -limit))
    for first in range(0, COLUMNS, WIDTH):
        part = weight * load(errors, 1, first)
        for k in range(first, COUNT):
            store(scores, k, first, load(scores, k, first) + errors[1, k] * part)
        store(scores, PULL, first, load(scores, PULL, first) + error * (part - weight * errors[1, LONG]))
    age.saved += weight * (errors[1, LONG] ** 2 - error * error)
    age.scored += 1
    age.noise += (min(error * error, SURPRISE * noise) - age.noise) / min(age.scored / 4 + 0.75, NOISE_ROWS)


@kernel(allocates=True)
def weigh(blend: Blend, number: int, rows: float, eager: bool) -> None:
    """Find the shares with the least squared error. `rows` is how many the scores could rest on."""
    if blend.ages[number].scored < LEAST_SCORED:
        return
    age, scores = blend.ages[number], blend.scores[number]
    remembered = min(max(LEAST_MEMORY, MEMORY_AGES * age.rows), max(rows, 4 * age.period))
    fade, age.unweighed = math.exp(-age.unweighed / remembered), 0.0
    shares, slopes, cost = scores[SHARES], np.empty(COUNT), 0.0
    _set_tolls(blend, number, rows, fade, eager, slopes)
    for k in range(COUNT):
        for other in range(COUNT):
            scores[k, other] = scores[max(k, other), min(k, other)]
            slopes[k] += scores[k, other] * shares[other]
        cost += shares[k] * slopes[k]
    for _ in range(MOST_STEPS):  # Each moves some share to the candidate that most deserves it.
        to, source, amount, gain = 0, -1, 0.0, NEGLIGIBLE_GAIN * cost
        for k in range(COUNT):
            to = k if slopes[k] < slopes[to] - TIE / 10 * cost else to
        for k in range(COUNT):
            if shares[k] and slopes[k] > slopes[to]:
                slope, curvature = slopes[k] - slopes[to], scores[k, k] + scores[to, to] - 2 * scores[k, to]
                step = shares[k] if slope >= curvature * shares[k] else slope / curvature
                if step * (2 * slope - step * curvature) > gain * (1 + TIE):
                    source, amount, gain = k, step, step * (2 * slope - step * curvature)
        if source < 0:
            break
        shares[source], shares[to] = shares[source] - amount, shares[to] + amount
        for k in range(COUNT):
            slopes[k] += amount * (scores[to, k] - scores[source, k])
    for k in range(COLUMNS):
        for other in range(COLUMNS):
            scores[k, other] *= fade


@kernel(inline=True)
def _set_tolls(blend: Blend, number: int, rows: float, fade: float, eager: bool, tolls: Floats) -> None:
    """A share for any but the long fit must gain more than chance would, as separate spells of rows scatter.

    So a steady stream gets the long fit, and so does an age with little to show.
    """
    age, scores, spells = blend.ages[number], blend.scores[number], rows / blend.ages[number].period
    age.worth = min(max(age.saved / (WORTHWHILE * scores[LONG, LONG] or 1.0), 0.0), 1.0)
    age.saved *= fade
    worth = max(age.worth, blend.ages[number - 1].worth if number else 1.0 if eager else 0.5)
    errors = (LOW_TOLL * worth + HIGH_TOLL * (1 - worth)) * math.sqrt(1 + FEW_SPELLS / spells)
    flukes = FLUKES * min(spells / MANY_SPELLS, 1.0) if number else 0.0
    for k in range(COUNT):
        pull, scores[PULL, k] = scores[PULL, k], 0.0
        scores[PULL_SQUARES, k] = scores[PULL_SQUARES, k] * fade * fade + pull * pull
        scores[LARGEST_PULL, k] = max(scores[LARGEST_PULL, k] * fade, -pull)
        tolls[k] = max(errors * math.sqrt(scores[PULL_SQUARES, k]), flukes * scores[LARGEST_PULL, k])
        tolls[k] += TIE * abs(k - LONG + 0.25) * scores[LONG, LONG]  # So that rounding decides no tie.
