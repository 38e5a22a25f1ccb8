"""Names the few terms that are worth a trial, and the bars that they must clear."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.features.products import Factors
from stream_lr.kernels.discovery import proposals as k
from stream_lr.kernels.discovery.axes import lines_of
from stream_lr.learning.discovery.axes import Fields

FIRST_BAR, LATER_BAR = 16.0, 6.0
BENDS, PRODUCTS = 12, 24  # In one trial.
MOST_PAIRS = 96
PROMISING = 0.7  # Of its bar: a term that promises less gets no trial.


class Proposals(NamedTuple):
    table: Floats
    first_bars: (
        Floats  # The square of t that a model's first term needs, to show that the stream is not linear.
    )
    bars: Floats  # Later terms need only be worth their noise.


class Proposer:
    """`pulls` are the weighted residuals, in deviations of the noise; `target` is weighted too."""

    def __init__(self, fields: Fields, pulls: Floats, target: Floats) -> None:
        self._fields, self._field_cost = fields, 2 * math.log(len(fields.usable) or 1)
        self._ones, self._others = (fields.usable[places] for places in _pairs(fields, pulls, target))

    def propose(self, pulls: Floats, present: list[Factors], price: float) -> Proposals | None:
        """None of them promises less than `price`."""
        fields = self._fields
        bends = k.propose_bends(fields.axes, fields.numbers, pulls, fields.knots(present))
        products = k.propose_products(fields.axes, self._ones, self._others, pulls)
        bends[:, k.COST] += self._field_cost
        products[:, k.COST] += 2 * self._field_cost
        table = np.concatenate([_best(bends, BENDS), _best(products, PRODUCTS)])
        promises, costs = table[:, k.PROMISE] / PROMISING, table[:, k.COST]
        if not (present or (promises > FIRST_BAR + costs).any()):
            return None
        # Near knots give much the same term, so cost less.
        knots = np.abs(table[:, k.ONE + k.SIDE]) + np.abs(table[:, k.OTHER + k.SIDE])
        bars = LATER_BAR + costs - knots * (k.KNOT_COST / 2)
        chosen = (promises > np.maximum(bars, price / PROMISING)).nonzero()[0]
        return Proposals(table[chosen], FIRST_BAR + costs[chosen], bars[chosen]) if len(chosen) else None


def _best(table: Floats, count: int) -> Floats:
    table = table[table[:, k.PROMISE] > 0]
    return table[(table[:, k.COST] / 2 - table[:, k.PROMISE]).argsort(kind="stable")[:count]]


@cache
def _all_pairs(count: int) -> tuple[Ints, ...]:
    return np.triu_indices(count, 1)


def _pairs(fields: Fields, pulls: Floats, target: Floats) -> tuple[Ints, ...]:
    """All pairs of a few fields. Of many, those that matter most alone or as a plain product."""
    if math.comb(count := len(fields.usable), 2) <= MOST_PAIRS:
        return _all_pairs(count)
    lines, (ones, others) = np.empty((count, len(pulls)), np.float32), np.triu_indices(count, 1)
    strengths = lines_of(fields.axes, fields.usable, target, lines)
    plain = np.abs((lines * pulls.astype(np.float32)) @ lines.T)[ones, others]
    orders = (np.argsort(-by, kind="stable") for by in (plain, strengths[ones] * strengths[others]))
    chosen = np.union1d(*(order[: MOST_PAIRS // 2] for order in orders))
    return ones[chosen], others[chosen]
