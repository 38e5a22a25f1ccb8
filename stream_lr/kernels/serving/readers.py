"""Stand-ins for readers, who score each row with coefficients of some age. Their costs are published."""

import math
from typing import NamedTuple

from stream_lr.arrays import Floats
from stream_lr.kernels import costs
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import AUTO, EXACT, LONG, SGD, Memory
from stream_lr.kernels.serving import trend as t
from stream_lr.kernels.serving.blend import (
    SHARES,
    Blend,
    mix,
    predict,
    predict_eight,
    predict_one,
    write_bank,
)
from stream_lr.kernels.serving.intervals import OPEN, Gauge, follow
from stream_lr.kernels.vectors import WIDTH, Vector, lane, load, store

HOLDING = 2 * costs.BLOCKS
# A page has a row's scores: by the first candidates, by the reader of each age, and by the served fit as it
# stands, as it was published and as it was a --horizon ago. The last two may be NaN.
FITS, AGES, OTHERS, PAGE = range(4)
FRESH, PUBLISHED, DELAYED = range(3)
# The rest of OTHERS, for outlet.py.
WEIGHT, OUTLIER, SOLVED, NOISE = range(3, 7)


class Readers(NamedTuple):
    # These have a column for each of the blend's ages.
    held: Floats
    waiting: Floats
    recent: Floats  # Squares and weights for each block of costs.py; then HOLDING, 1 once `held` is set.
    # With --horizon, a ring of the coefficients for it, as they were every `gap` rows.
    delayed: Floats
    horizon: int
    gap: int
    bank: Floats  # Scratch.
    gauge: Gauge
    trend: t.Trend
    pages: Floats  # A ring of a power of two of them, by the rows' numbers. Without an outlet, just one.


@kernel(inline=True)
def chosen_fit(memory: Memory) -> int:
    """The fit that --serve names, or AUTO."""
    serve = int(memory.rules[0].serve)
    return SGD if serve == EXACT and not memory.progress[0].solved else serve


@kernel(inline=True)
def served(memory: Memory, blend: Blend, number: int, values: Floats, row: int) -> float:
    fit = chosen_fit(memory)
    if fit == AUTO and blend.scores[number, SHARES, LONG] != 1:
        return mix(blend.scores[number], SHARES, values, row)
    return float(values[row, LONG if fit == AUTO else fit])


@kernel(inline=True)
def between(blend: Blend, horizon: float) -> tuple[int, int, float]:
    """The ages on either side of a horizon, and how far it lies towards the second."""
    ages, lower = blend.ages, 0
    while lower + 1 < len(ages) and ages[lower + 1].rows <= horizon:
        lower += 1
    if lower + 1 == len(ages):
        return lower, lower, 0.0
    return (
        lower,
        lower + 1,
        math.log(horizon / ages[lower].rows) / math.log(ages[lower + 1].rows / ages[lower].rows),
    )


@kernel(inline=True)
def hand_over(readers: Readers, memory: Memory, blend: Blend, number: int, bank: Floats) -> None:
    readers.recent[HOLDING, number] = readers.recent[HOLDING, number] or blend.ages[number].snapshots > 0
    readers.gauge.table[OPEN, number] = blend.ages[number].snapshots > 0
    t.copy_span(readers.trend.spans, t.WAITING + number, t.HELD + number)
    t.copy_span(readers.trend.spans, t.NOW, t.WAITING + number)
    for j in range(len(bank)):
        readers.held[j, number] = readers.waiting[j, number]
        readers.waiting[j, number] = served(memory, blend, number, bank, j)


@kernel(inline=True)
def page_of(pages: Floats, sample: int) -> int:
    return PAGE * (sample & (len(pages) // PAGE - 1))


@kernel(inline=True)
def score_row(readers: Readers, memory: Memory, blend: Blend, row: Floats, page: int) -> None:
    """Fill the page as messages would score the row. The candidates have predicted it."""
    pages, trend, predictions, own = readers.pages, readers.trend, memory.predictions, 0
    is_timed, limited = trend.column >= 0, trend.terms[t.LIMITED]
    if is_timed and t.limit(trend, t.NOW, row):
        write_bank(memory, readers.bank)
        own = 1
        predict(readers.bank, limited, predictions, own)
    store(pages, page + FITS, 0, load(predictions, own, 0))
    store(pages, page + AGES, 0, predict_eight(readers.held, 0, row))
    for number in range(1, len(blend.ages) if is_timed else 0):
        if t.limit(trend, t.HELD + number, row):
            pages[page + AGES, number] = lane(predict_eight(readers.held, 0, limited), number)
    pages[page + OTHERS, FRESH] = served(memory, blend, 0, predictions, own)
    slot = _delay(readers, memory, blend) if readers.horizon > 1 else -1
    for kind in range(PUBLISHED, DELAYED + 1):
        score = math.nan
        if slot >= 0 if kind == DELAYED else not math.isnan(memory.published[0]):
            fit = readers.delayed[slot] if kind == DELAYED else memory.published
            span = t.DELAYED + slot if kind == DELAYED else t.PUBLISHED
            score = predict_one(fit, limited if is_timed and t.limit(trend, span, row) else row)
        pages[page + OTHERS, kind] = score


@kernel(inline=True)
def add_costs(
    readers: Readers,
    block: int,
    predictions: Vector,
    y: float,
    weight: float,
    own: float,
    number: int,
    resting: float,
) -> None:
    """Also tracks the intervals. `own` is what was predicted for the row at the horizon, or NaN."""
    costs.add_each(readers.recent, 2 * block, predictions - y, weight, load(readers.recent, HOLDING, 0))
    follow(readers.gauge, predictions, own, y, number, readers.horizon, resting)


@kernel(inline=True)
def clear_costs(readers: Readers, block: int) -> None:
    for number in range(WIDTH):
        readers.recent[2 * block, number] = readers.recent[2 * block + 1, number] = 0.0


@kernel(inline=True)
def _delay(readers: Readers, memory: Memory, blend: Blend) -> int:
    """The slot of coefficients that are at least the horizon old; -1 if there were none then."""
    delayed, gap, samples = readers.delayed, readers.gap, int(memory.progress[0].samples)
    if samples % gap == 0:
        write_bank(memory, readers.bank)
        t.copy_span(readers.trend.spans, t.NOW, t.DELAYED + samples // gap % len(delayed))
        lower, upper, part = between(blend, readers.horizon)
        for j in range(len(readers.bank)):
            near = served(memory, blend, lower, readers.bank, j)
            far = served(memory, blend, upper, readers.bank, j)
            delayed[samples // gap % len(delayed), j] = near + part * (far - near)
    slot = (samples - readers.horizon + 1) // gap
    return slot % len(delayed) if slot > 0 else -1
