"""Stand-ins for readers, who score each row with coefficients of some age. Their costs are published."""

import math
from typing import NamedTuple

from stream_lr.arrays import Floats
from stream_lr.kernels import costs
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import AUTO, EXACT, LONG, SGD, Memory
from stream_lr.kernels.serving.blend import SHARES, Blend, mix, predict_eight, predict_one, write_bank
from stream_lr.kernels.serving.intervals import OPEN, Gauge, follow
from stream_lr.kernels.vectors import WIDTH, load

HOLDING = 2 * costs.BLOCKS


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
    for j in range(len(bank)):
        readers.held[j, number] = readers.waiting[j, number]
        readers.waiting[j, number] = served(memory, blend, number, bank, j)


@kernel(inline=True)
def add_costs(
    readers: Readers,
    block: int,
    row: Floats,
    y: float,
    weight: float,
    own: float,
    number: int,
    resting: float,
) -> None:
    """Also tracks the intervals. `own` is what was predicted for the row at the horizon, or NaN."""
    predictions = predict_eight(readers.held, 0, row)
    costs.add_each(readers.recent, 2 * block, predictions - y, weight, load(readers.recent, HOLDING, 0))
    follow(readers.gauge, predictions, own, y, number, readers.horizon, resting)


@kernel(inline=True)
def clear_costs(readers: Readers, block: int) -> None:
    for number in range(WIDTH):
        readers.recent[2 * block, number] = readers.recent[2 * block + 1, number] = 0.0


@kernel(inline=True)
def predict_delayed(readers: Readers, memory: Memory, blend: Blend, row: Floats) -> float:
    """With coefficients that are at least the horizon old; NaN if there were none then."""
    delayed, gap, samples = readers.delayed, readers.gap, int(memory.progress[0].samples)
    if samples % gap == 0:
        write_bank(memory, readers.bank)
        lower, upper, part = between(blend, readers.horizon)
        for j in range(len(readers.bank)):
            near = served(memory, blend, lower, readers.bank, j)
            far = served(memory, blend, upper, readers.bank, j)
            delayed[samples // gap % len(delayed), j] = near + part * (far - near)
    slot = (samples - readers.horizon + 1) // gap
    if slot <= 0:
        return math.nan
    return predict_one(delayed[slot % len(delayed)], row)
