"""The fields of a sample of rows, cut into bins, and the factors that each of them offers."""

import re
from functools import cached_property

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.learning.discovery.bounds import rounded, usual_range, widened
from stream_lr.rows.cells import LARGEST
from stream_lr.rows.times import CYCLES
from stream_lr.scoring.terms import Factor, Field

KNOTS, PRODUCT_KNOTS = 47, 12
MOST_LEVELS = 32  # The commonest; the rest of a category is one bin, which no term names.
LEAST_ROWS, LEAST_SHARE = 16, 0.01  # On each side of a knot, and where a term is not 0.
PARTS, MOST_NOVELTY = 16, 0.1
WIDEST = LARGEST**0.5 / 2  # Of a number's range, so that a product is no larger than a cell may be.


def least_support(rows: int) -> int:
    return max(LEAST_ROWS, int(LEAST_SHARE * rows))


def factor_values(factor: Factor, field: Field, inputs: Floats) -> Floats:
    """`inputs` are numbers, or ranks of levels with -1 for a missing one."""
    if factor.levels:
        members = np.array([*(level in factor.levels for level in field.levels), False], float)
        return members[inputs.astype(np.int64)]
    return np.asarray(factor.of(inputs))


def in_natural_order(field: Field, levels: list[str]) -> list[str]:
    """The calendar's, or with digits read as numbers."""
    if cycle := CYCLES.get(field.function or ""):
        return sorted(levels, key=cycle.index)
    return sorted(levels, key=lambda level: (re.sub(r"\d+", lambda run: run[0].zfill(20), level), level))


def _roams(values: Floats) -> bool:
    """Whether a number keeps leaving its earlier range, as a time does: no bend in it could be trusted."""
    edges = np.arange(PARTS + 1) * len(values) // PARTS
    lows = np.minimum.accumulate(np.minimum.reduceat(values, edges[:-1]))
    highs = np.maximum.accumulate(np.maximum.reduceat(values, edges[:-1]))
    novel = 0
    for at in range(6, PARTS, 2):
        later = values[edges[at] : edges[at + 2]]
        novel += int(np.count_nonzero((later < lows[at - 1]) | (later > highs[at - 1])))
    return bool(novel > MOST_NOVELTY * (len(values) - edges[6]))


class Category:
    def __init__(self, field: Field, ranks: Floats, weight: Floats) -> None:
        self.name, self._field = field.name, field
        places = ranks.astype(np.int64) + 1
        counts = np.bincount(places, minlength=len(field.levels) + 1)
        named = np.array([False, *map(bool, field.levels)]) & (counts > 0)
        common = np.flatnonzero(named)[np.argsort(-counts[named], kind="stable")[:MOST_LEVELS]]
        self.levels, self.size = [field.levels[place - 1] for place in common], len(common) + 1
        bin_of = np.full(len(counts), len(common))
        bin_of[common] = range(len(common))
        self.bins: Ints = bin_of[places]
        self.shares = np.bincount(self.bins, weight, self.size) / len(weight)
        # One that keeps bringing new levels roams too: each level stands for the row that it first came in.
        firsts = np.full(len(counts), len(places))
        firsts[places[::-1]] = np.arange(len(places))[::-1]
        self.roams = np.count_nonzero(self.shares) > 2 and _roams(firsts[places])
        self.is_usable = np.count_nonzero(self.shares) > 1 and self.size > 1 and not self.roams

    def factor(self, bins: Ints) -> Factor:
        return Factor(
            self.name, levels=tuple(in_natural_order(self._field, [self.levels[at] for at in bins]))
        )


class Number:
    """Its shapes, for products, are itself and then a rising and a falling bend at each of a few knots."""

    def __init__(self, field: Field, values: Floats, weight: Floats) -> None:
        self.name, self._values, self._weight = field.name, values, weight
        ranked, rows = np.sort(values), len(values)
        low, high = usual_range(ranked)
        edge = max(LEAST_ROWS, int(2 * LEAST_SHARE * rows))
        knots = np.unique(ranked[edge + np.arange(KNOTS) * (rows - 1 - 2 * edge) // (KNOTS - 1)])
        self.is_usable = 1 / WIDEST < high - low < WIDEST
        has_two_values = ranked.searchsorted(ranked[0], "right") >= ranked.searchsorted(ranked[-1])
        self.roams = not has_two_values and _roams(values)
        self.is_usable &= not self.roams
        if not self.is_usable:
            return
        self.low, self.high = widened(low, high)
        # About a middle, a product is unlike its factors, and their own terms keep their meaning.
        middle, spread = ranked[rows // 2], (ranked[-1 - rows // 10] - ranked[rows // 10]) or high - low
        self._middle = 0.0 if has_two_values or abs(middle) < spread / 8 else rounded(middle, spread / 4)
        self._middle = float(ranked[0]) if has_two_values else self._middle
        self._fine, self._edges = knots.searchsorted(values), np.concatenate([ranked[:1], knots, ranked[-1:]])
        is_inner = (knots > ranked[0]) & (knots < ranked[-1])
        self._inner, self._median = np.flatnonzero(is_inner), middle
        stride = -(-len(knots) // PRODUCT_KNOTS)
        chosen = np.arange((len(knots) - 1) % stride // 2, len(knots), stride)
        self.bins: Ints = chosen.searchsorted(np.arange(len(knots) + 1))[self._fine]
        self.size, self._chosen = len(chosen) + 1, chosen[is_inner[chosen]]
        self.shares, centres = self._centres(self.bins, self.size, np.clip(values, self.low, self.high))
        beyond = centres - knots[self._chosen, None]
        self.shapes = np.vstack([centres - self._middle, np.maximum(beyond, 0), np.maximum(-beyond, 0)])

    def _centres(self, bins: Ints, size: int, values: Floats) -> tuple[Floats, Floats]:
        mass = np.bincount(bins, self._weight, size)
        centres = np.bincount(bins, self._weight * (values - self._median), size) / np.maximum(mass, 1e-300)
        return mass / len(bins), centres + self._median

    def _knot(self, place: int) -> float:
        before, knot, after = self._edges[place : place + 3]
        return rounded(knot, min(knot - before, after - knot))

    def factor(self, shape: int) -> Factor:
        if not shape:
            return Factor(self.name, low=self.low, high=self.high, minus=self._middle)
        is_falling, place = divmod(shape - 1, len(self._chosen))
        if is_falling:
            return Factor(self.name, low=self.low, below=self._knot(self._chosen[place]))
        return Factor(self.name, high=self.high, above=self._knot(self._chosen[place]))

    @cached_property
    def _fine_bins(self) -> tuple[Floats, Floats]:
        return self._centres(self._fine, len(self._edges) - 1, self._values)

    def best_bend(self, pulls: Floats, present: list[Factor]) -> tuple[float, Factor] | None:
        """The bend that would best add to the line and these bends, and about how much it would explain."""
        if not len(self._inner):
            return None
        shares, centres = self._fine_bins
        roots = np.sqrt(shares)
        known = np.array([np.ones(len(roots)), centres - self._median, *(f.of(centres) for f in present)])
        basis = np.linalg.qr((known * roots).T)[0]
        bends = np.maximum(centres - self._edges[1 + self._inner, None], 0) * roots
        new = bends - bends @ basis @ basis.T
        sums = np.bincount(self._fine, pulls, len(roots)) / np.maximum(roots, 1e-150)
        gains = (new @ sums) ** 2 / ((new**2).sum(1) + 1e-5 * (bends**2).sum(1) + 1e-300) / len(pulls)
        knot = self._knot(self._inner[gains.argmax()])
        # Either side gives the same fit. The smaller is less like the line.
        bend = Factor(self.name, below=knot) if knot < self._median else Factor(self.name, above=knot)
        return float(gains.max()), bend


Axis = Category | Number
