"""Turns a model's scores into predictions in the target's units, row by row, and measures their errors."""

import math
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels import costs
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import EXACT, LAST, MEAN, Record, Records, record
from stream_lr.kernels.serving import readers as r
from stream_lr.kernels.vectors import WIDTH
from stream_lr.kernels.waiting.matching import SCORE
from stream_lr.scoring.output import LARGEST_LOG

PLAIN, LOG, LOG1P, SQRT = range(4)
OUTLET = record(
    "samples",
    "block_rows",
    "block_cost",
    "block_weight",
    "blocks",
    "history_length",
    "spread",  # The recent square of the score's error, bounded.
    "level",  # The recent score.
    "excess",  # Over `weight`: how much a target exceeds its score undone, as a factor or for SQRT a sum.
    "weight",
    "bias",  # The recent error. The fits mend that themselves.
    "correction",
    "mean",
    "last",
)
# The rows of `corrections`, which has a column for each age. They are handed over as coefficients are.
HELD, WAITING = range(2)

MEMORY, SPREAD_MEMORY, FORGETTING = 2000, 100, 4.0  # A young model soon forgets its first, poor scores.
DEVIATIONS, FIRST_SPREAD, LEAST_SPREAD = 4.0, 0.01, 1e-12
# A large prediction counts for more in the correction, so that totals come out right; but only so much more.
LEVERAGE = 2.0
LARGEST_ERROR = 12.0  # Of a logarithm.


class Turn(NamedTuple):
    """Each array has an item for each row of a batch, as in forecasting.py."""

    link: int
    floor: float
    ceiling: float
    table: Floats  # Rows of scores, targets on their scale, and targets. NaN where none was learned.
    does: Ints  # Empty unless rows were scored too.
    tickets: Ints
    entries: Records


class Books(NamedTuple):
    """One model's. The first four are rings of blocks as in costs.py."""

    recent: Floats
    aged: Floats  # With the ages for predictors, like the next. The first is the horizon's.
    scored: Floats  # On the scores' scale.
    sent: Floats  # Of a join's predictions.
    history: Floats
    state: Records
    corrections: Floats
    published: Floats  # The correction in the last message.
    periods: Ints  # Of the ages.


@kernel()
def settle(books: Books, pages: Floats, samples: int, has_horizon: bool, index: Ints, turn: Turn) -> None:
    """Turn the scores of a model's newest rows into predictions. It has `samples` with them."""
    own, (link, _, _, table, does, tickets, entries) = books.state[0], turn
    for row in index:
        samples -= not np.isnan(table[1, row])
    for row in index:
        learned, target = table[1, row], table[2, row]
        if len(does) and does[row] & SCORE:
            entries[tickets[row]].correction = own.correction
        if np.isnan(learned):
            continue
        page, block = r.page_of(pages, samples), int(own.blocks) % costs.BLOCKS
        others, samples = pages[page + r.OTHERS], samples + 1
        score, weight = others[r.FRESH if np.isnan(others[r.DELAYED]) else r.DELAYED], others[r.WEIGHT]
        table[0, row] = _prediction(turn, table[0, row], own.correction)
        if len(does) and not np.isnan(entries[tickets[row]].prediction):
            entry = entries[tickets[row]]
            sent = _prediction(turn, entry.prediction, float(entry.correction))
            costs.add(books.sent, block, 0, target - sent, weight)
        _add_costs(books, own, turn, block, pages[page:], learned, target)
        costs.add(books.scored, block, 0, learned - score, weight)
        own.samples, own.block_rows, own.last = own.samples + 1, own.block_rows + 1, target
        if costs.block_is_full(own):
            block = costs.close_block(own, books.recent, books.history)
            for ring in (books.aged, books.scored, books.sent):
                for column in range(ring.shape[2]):
                    ring[block, costs.SQUARES, column] = ring[block, costs.WEIGHTS, column] = 0.0
        if np.isnan(score):
            continue
        if own.samples == 1:
            own.level, own.mean = learned, target
            own.spread = FIRST_SPREAD * (target if link == SQRT else 1.0)
        elif link != PLAIN:
            young = FORGETTING / (own.samples + FORGETTING - 1)
            rate, limit = max(young, 1 / MEMORY), DEVIATIONS * math.sqrt(own.spread + LEAST_SPREAD)
            limit = limit if link == SQRT else min(limit, LARGEST_ERROR)
            error = min(max(learned - score, -limit), limit)
            own.spread += max(young, 1 / SPREAD_MEMORY) * (error * error - own.spread)
            own.level += rate * (learned - own.level)
            own.mean += rate * (min(target, undone(link, score + limit, 0.0)) - own.mean)
            own.bias += rate * (error - own.bias)
            if link != SQRT:
                weight *= math.exp(min(max(score - own.level, -LEVERAGE), LEVERAGE))
            own.excess += rate * (weight * (error * error if link == SQRT else math.exp(error)) - own.excess)
            own.weight += rate * (weight - own.weight)
            own.correction = (
                own.excess / own.weight if link == SQRT else math.log(own.excess / own.weight) - own.bias
            )
            _hand_over(books, own, link, math.nan if has_horizon else others[r.NOISE])


@kernel(inline=True)
def _add_costs(
    books: Books, own: Record, turn: Turn, block: int, page: Floats, learned: float, target: float
) -> None:
    others, weight = page[r.OTHERS], page[r.OTHERS, r.WEIGHT]
    for fit in range(EXACT + (others[r.SOLVED] > 0)):
        error = _prediction(turn, page[r.FITS, fit], own.correction) - target
        costs.add(books.recent, block, fit, error, weight)
    costs.add(books.recent, block, MEAN, (own.mean if turn.link else page[r.FITS, MEAN]) - target, weight)
    costs.add(books.recent, block, LAST, (own.last if turn.link else page[r.FITS, LAST]) - target, weight)
    for kind in range(r.DELAYED + 1):
        if not np.isnan(others[kind]):
            correction = books.published[0] if kind == r.PUBLISHED else own.correction
            error = _prediction(turn, others[kind], correction) - target
            costs.add(books.recent, block, costs.SERVED + kind, error, weight)
            if kind == r.FRESH and own.samples and not others[r.OUTLIER]:
                own.block_cost += costs.weighted_square(error, weight)
                own.block_weight += weight
    for number in range(1, WIDTH):
        score = page[r.AGES, number]
        if not np.isnan(score):
            error = _prediction(turn, score, books.corrections[HELD, number]) - target
            costs.add(books.aged, block, number, error, weight)
            costs.add(books.scored, block, number, score - learned, weight)


@kernel(inline=True)
def _hand_over(books: Books, own: Record, link: int, noise: float) -> None:
    """`noise` is NaN where every message has the same correction, that of a --horizon."""
    for number in range(1, len(books.periods)):
        if int(own.samples) % books.periods[number] == 0:
            more = added_by_age(books.scored, link, costs.recent_cost(books.scored, number), noise)
            books.corrections[HELD, number] = books.corrections[WAITING, number]
            books.corrections[WAITING, number] = own.correction + more


@kernel()
def added_by_age(scored: Floats, link: int, cost: float, noise: float) -> float:
    """Older coefficients miss by more, up to the long fit's `noise`, and so need more correction."""
    more = min(2 * cost, noise) - 2 * costs.recent_cost(scored, 0)
    return (more if link == SQRT else more / 2) if more > 0 and not np.isnan(cost + noise) else 0.0


@kernel(inline=True)
def _prediction(turn: Turn, score: float, correction: float) -> float:
    return min(max(undone(turn.link, score, correction), turn.floor), turn.ceiling)


@kernel(inline=True)
def undone(link: int, score: float, correction: float) -> float:
    if link == PLAIN:
        return score
    if link == SQRT:
        return min(max(score, 0.0), 1e60) ** 2 + correction
    power = min(score + correction, LARGEST_LOG)
    return math.exp(power) if link == LOG else math.expm1(power)
