"""The SGD and mini-batch fits."""

import math

from stream_lr.arrays import Floats
from stream_lr.kernels.candidates.candidate import Candidate
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.gradient import blending, lanes, textbook
from stream_lr.kernels.layout import SGD, Memory, Record
from stream_lr.kernels.scaler import precision
from stream_lr.kernels.vectors import WIDTH, load

BLEND_EVERY, HELP_EVERY, EARLY_ROWS = 8, 64, 256


@kernel(inline=True)
def learn(memory: Memory, column: int, row: Floats, y: float, weight: float) -> None:
    rules, progress = memory.rules[0], memory.progress[0]
    progress.batch_rows += 1
    full_batch = progress.batch_rows if progress.batch_rows >= rules.batch_size else 0.0
    progress.batch_rows -= full_batch
    if rules.fixed_rate:
        for fit in range(2):
            textbook.learn(memory, fit, row, y, weight, 1.0 if fit == SGD else full_batch)
    elif progress.accepted == 1:
        blending.start(memory.weights, memory.lanes, y)
    else:
        lanes.step(memory, row, y, weight)
        if full_batch:
            lanes.apply_batch(memory.weights, full_batch)
        if not lanes.is_finite(memory.weights):
            blending.start(memory.weights, memory.lanes, memory.columns[0].mean)
            for fit in range(2):
                memory.fits[fit].rollbacks += 1
        accepted = int(progress.accepted)
        if accepted % BLEND_EVERY == 0 or accepted < EARLY_ROWS:
            for fit in range(2):
                blending.settle_shares(memory.lanes, fit)
                if accepted % HELP_EVERY == 0:
                    blending.help_stragglers(memory.weights, memory.lanes, fit)


@kernel(inline=True)
def predict(memory: Memory, column: int, row: Floats) -> None:
    rules, columns, predictions = memory.rules[0], memory.columns[1:], memory.predictions
    if rules.fixed_rate:
        scaled = memory.scratch[0]
        textbook.scale_row(columns, row, rules.scaling, scaled)
        for fit in range(2):
            predictions[0, column + fit] = textbook.predict(memory.weights, fit, scaled)
    else:
        lanes.predict(memory.weights, columns, row, memory.lanes)
        for fit in range(2):
            by_lane = load(memory.lanes, lanes.PREDICTION, fit * WIDTH)
            predictions[0, column + fit] = blending.blend(memory.lanes, fit, by_lane)


@kernel(inline=True)
def write(memory: Memory, column: int, bank: Floats) -> None:
    rules = memory.rules[0]
    for j in range(len(bank)):
        term = memory.columns[j]
        for fit in range(2):
            if rules.fixed_rate:
                scale = math.sqrt(precision(term, rules.scaling)) if j else 1.0
                value = memory.weights[j, textbook.CURRENT + fit] * scale
            else:
                value = blending.blend(memory.lanes, fit, load(memory.weights, j, fit * WIDTH))
            bank[j, column + fit] += value
            if j:
                bank[0, column + fit] -= value * _anchor(term, rules)
                if term.indicator >= 0:
                    bank[1 + int(term.indicator), column + fit] += value * (
                        _stand_in(term, rules) - term.fill
                    )


@kernel()
def set_fit(memory: Memory, fit: int, values: Floats) -> None:
    """The reverse of `write`: set a fit's weights from its intercept and coefficients, which are used up."""
    rules, columns, weights = memory.rules[0], memory.columns, memory.weights
    for j in range(1, len(columns)):
        term = columns[j]
        if term.indicator >= 0:
            values[1 + int(term.indicator)] -= values[j] * (_stand_in(term, rules) - term.fill)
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
def _anchor(term: Record, rules: Record) -> float:
    """The value at which a term adds nothing to the stored intercept."""
    return textbook.centre(term, rules.scaling) if rules.fixed_rate else float(term.origin)


@kernel(inline=True)
def _stand_in(term: Record, rules: Record) -> float:
    """The value that these fits take for a missing one, where readers take the fill."""
    return textbook.centre(term, rules.scaling) if rules.fixed_rate else float(term.mean)


CANDIDATE = Candidate(("sgd", "minibatch"), learn, predict, write)
