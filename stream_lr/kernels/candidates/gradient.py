"""The SGD and mini-batch fits."""

import math

from stream_lr.arrays import Floats
from stream_lr.kernels import terms as t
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
            blending.start(memory.weights, memory.lanes, memory.target[0].mean)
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
    rules, predictions = memory.rules[0], memory.predictions
    if rules.fixed_rate:
        textbook.scale_row(memory.terms, row, rules.scaling)
        for fit in range(2):
            predictions[0, column + fit] = textbook.predict(memory.weights, fit, memory.terms)
    else:
        lanes.predict(memory.weights, memory.terms, row, memory.lanes)
        for fit in range(2):
            by_lane = load(memory.lanes, lanes.PREDICTION, fit * WIDTH)
            predictions[0, column + fit] = blending.blend(memory.lanes, fit, by_lane)


@kernel(inline=True)
def write(memory: Memory, column: int, bank: Floats) -> None:
    rules, terms = memory.rules[0], memory.terms
    for j in range(len(bank)):
        for fit in range(2):
            if rules.fixed_rate:
                value = memory.weights[j, textbook.CURRENT + fit] * _scale(terms, j, rules)
            else:
                value = blending.blend(memory.lanes, fit, load(memory.weights, j, fit * WIDTH))
            bank[j, column + fit] += value
            if j:
                bank[0, column + fit] -= value * _anchor(terms, j - 1, rules)
                if terms[t.INDICATOR, j - 1] >= 0:
                    bank[1 + int(terms[t.INDICATOR, j - 1]), column + fit] += value * _refill(
                        terms, j - 1, rules
                    )


@kernel()
def set_fit(memory: Memory, fit: int, values: Floats) -> None:
    """The reverse of `write`: set a fit's weights from its intercept and coefficients, which are used up."""
    rules, terms, weights = memory.rules[0], memory.terms, memory.weights
    for term in range(len(values) - 1):
        if terms[t.INDICATOR, term] >= 0:
            values[1 + int(terms[t.INDICATOR, term])] -= values[term + 1] * _refill(terms, term, rules)
    for term in range(len(values) - 1):
        values[0] += values[term + 1] * _anchor(terms, term, rules)
    for j in range(len(values)):
        if rules.fixed_rate:
            scale = _scale(terms, j, rules)
            weights[j, textbook.CURRENT + fit] = weights[j, textbook.SAVED + fit] = (
                values[j] / scale if scale else 0.0
            )
        else:
            for lane in range(WIDTH):
                weights[j, fit * WIDTH + lane] = values[j]


@kernel(inline=True)
def _scale(terms: Floats, j: int, rules: Record) -> float:
    """Of a row of the weights at a fixed rate."""
    return math.sqrt(precision(terms, j - 1, rules.scaling)) if j else 1.0


@kernel(inline=True)
def _anchor(terms: Floats, term: int, rules: Record) -> float:
    """The value at which a term adds nothing to the stored intercept."""
    return textbook.centre(terms, term, rules.scaling) if rules.fixed_rate else float(terms[t.ORIGIN, term])


@kernel(inline=True)
def _refill(terms: Floats, term: int, rules: Record) -> float:
    """What these fits take for a missing value, less the fill that readers take."""
    stand_in = textbook.centre(terms, term, rules.scaling) if rules.fixed_rate else terms[t.MEAN, term]
    return float(stand_in - terms[t.FILL, term])


CANDIDATE = Candidate(("sgd", "minibatch"), learn, predict, write)
