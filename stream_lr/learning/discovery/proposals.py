"""Names the few terms that are worth a trial, from tables of the residuals by the bins of two fields."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.features.products import Factors, in_order
from stream_lr.learning.discovery.axes import PRODUCT_KNOTS, Axis, Category, Number, least_support

FIRST_BAR, LATER_BAR = 16.0, 6.0
BENDS, PRODUCTS = 12, 24  # In one trial.
MOST_PAIRS = 96
MOST_NAMED = 12  # The levels in one factor.
# A product's mean square, over what it would be were its numbers independent. If they are seldom large
# together, its slope is fitted to small values and goes far astray when they are.
LEAST_OVERLAP = 0.15
KNOT_COST = 2 * math.log(PRODUCT_KNOTS)
_BINS, _SHAPES = PRODUCT_KNOTS + 1, 2 * PRODUCT_KNOTS + 1


class Proposal(NamedTuple):
    promise: float  # About what it would explain, in noise variances.
    cost: float  # What the best of so many choices would explain by chance: twice the log of their count.
    factors: Factors

    @property
    def first_bar(self) -> float:
        """The square of t that it needs as a model's first term, to show that the stream is not linear."""
        return FIRST_BAR + self.cost

    @property
    def bar(self) -> float:
        """Later terms need only be worth their noise. Near knots give much the same term, so cost less."""
        knots = sum(factor.above is not None or factor.below is not None for factor in self.factors)
        return LATER_BAR + self.cost - knots * KNOT_COST / 2


class Proposer:
    def __init__(self, axes: Sequence[Axis], weight: Floats, residuals: Floats, target: Floats) -> None:
        self._numbers = [axis for axis in axes if isinstance(axis, Number)]
        self._field_cost, self._rows = 2 * math.log(len(axes) or 1), len(weight)
        self._pairs = []
        for one, other in _pairs(axes, weight, residuals, target):
            if isinstance(other, Category) and isinstance(one, Number):
                one, other = other, one
            cells = one.bins * other.size + other.bins
            self._pairs.append((one, other, cells, _table(one, other, cells, weight)))
        numeric: list[Any] = [(*pair, mass) for *pair, _, mass in self._pairs if isinstance(pair[0], Number)]
        self._surfaces = _Surfaces(numeric, self._rows) if numeric else None

    def propose(self, pulls: Floats, present: Sequence[Factors]) -> list[Proposal]:
        """`pulls` are the weighted residuals, in deviations of the noise."""
        bends = []
        for axis in self._numbers:
            own = [factor for factor, *more in present if factor.field == axis.name and not more]
            if found := axis.best_bend(pulls, own):
                bends.append(Proposal(found[0], self._field_cost + KNOT_COST, (found[1],)))
        products: list[tuple[float, float, Axis, Any, Axis, Any]] = []  # Each axis with its choice.
        tables = []
        for one, other, cells, mass in self._pairs:
            table = _table(one, other, cells, pulls)
            if isinstance(one, Number):
                tables.append(table)
            elif isinstance(other, Number):
                products += _slopes(one, other, table, mass)
            else:
                products.append(_block(one, other, table, mass))
        if self._surfaces:
            products += self._surfaces.best(tables)
        products.sort(key=lambda product: product[1] / 2 - product[0])
        return sorted(bends, key=itemgetter(0), reverse=True)[:BENDS] + [
            Proposal(promise, cost + 2 * self._field_cost, in_order((one.factor(a), other.factor(b))))
            for promise, cost, one, a, other, b in products[:PRODUCTS]
            if promise > 0
        ]


def _table(one: Axis, other: Axis, cells: Ints, values: Floats) -> Floats:
    return np.asarray(np.bincount(cells, values, one.size * other.size), float).reshape(one.size, other.size)


def _pairs(
    axes: Sequence[Axis], weight: Floats, residuals: Floats, target: Floats
) -> list[tuple[Axis, Axis]]:
    """All pairs of a few fields. Of many, those that matter most alone or as a plain product."""
    if math.comb(len(axes), 2) <= MOST_PAIRS:
        return list(combinations(axes, 2))
    values, strengths = np.empty((len(axes), len(weight)), np.float32), np.empty(len(axes))
    for at, axis in enumerate(axes):
        effects = np.bincount(axis.bins, weight * target, axis.size) / np.maximum(axis.shares, 1e-300)
        strengths[at] = effects**2 @ axis.shares
        line = axis.shapes[0] if isinstance(axis, Number) else effects
        line = line - line @ axis.shares
        values[at] = (line / math.sqrt(line**2 @ axis.shares or 1))[axis.bins]
    ones, others = np.triu_indices(len(axes), 1)
    plain = np.abs((values * (weight * residuals).astype(np.float32)) @ values.T)[ones, others]
    orders = (np.argsort(-by, kind="stable") for by in (plain, strengths[ones] * strengths[others]))
    chosen = np.union1d(*(order[: MOST_PAIRS // 2] for order in orders))
    return [(axes[ones[at]], axes[others[at]]) for at in chosen]


class _Surfaces:
    """Every product of two numbers' shapes, for all pairs at once."""

    def __init__(self, pairs: Sequence[tuple[Number, Number, Floats]], rows: int) -> None:
        self._pairs = pairs
        shapes, shares = np.zeros((2, len(pairs), _SHAPES, _BINS)), np.zeros((2, len(pairs), _BINS, 1))
        for at, pair in enumerate(pairs):
            for side, axis in enumerate(pair[:2]):
                shapes[side, at, : len(axis.shapes), : axis.size] = axis.shapes
                shares[side, at, : axis.size, 0] = axis.shares
        shapes /= np.sqrt(shapes**2 @ shares) + 1e-300
        means = shapes @ shares
        spreads = np.maximum(1 - means**2, 1e-9)
        centred = shapes - means
        curved = np.maximum(spreads - ((centred * centred[:, :, :1]) @ shares) ** 2 / spreads[:, :, :1], 0)
        # The part of a product's square that the two lines leave, were the fields independent.
        left = np.concatenate([spreads, means**2, curved], 3)[0]
        right = np.concatenate([spreads, curved, means**2], 3)[1]
        self._left, self._right = shapes[0], shapes[1].mT.copy()
        mass = self._stacked([mass for *_, mass in pairs])
        overlaps = self._left**2 @ mass @ self._right**2
        support = (self._left != 0).astype(float) @ mass @ (self._right != 0).astype(float)
        is_sound = (support >= least_support(rows)) & (overlaps > LEAST_OVERLAP * rows)
        self._scales = is_sound / (overlaps * (left @ right.mT) + 1e-9)
        self._costs = KNOT_COST * np.add.outer(*[np.arange(_SHAPES) > 0] * 2, dtype=float).ravel()

    @staticmethod
    def _stacked(tables: Sequence[Floats]) -> Floats:
        stack = np.zeros((len(tables), _BINS, _BINS))
        for padded, table in zip(stack, tables, strict=True):
            padded[: len(table), : table.shape[1]] = table
        return stack

    def best(self, tables: Sequence[Floats]) -> Iterator[tuple[float, float, Number, int, Number, int]]:
        """Each pair's best product of bends, and its plain product."""
        gains = ((self._left @ self._stacked(tables) @ self._right) ** 2 * self._scales).reshape(
            len(tables), -1
        )
        for (one, other, _), own, best in zip(
            self._pairs, gains, (gains - self._costs).argmax(1), strict=True
        ):
            for at in {0, int(best)}:
                yield own.item(at), self._costs.item(at), one, at // _SHAPES, other, at % _SHAPES


def _best_set(sums: Floats, norms: Floats) -> tuple[float, Ints]:
    """The levels whose slope, sums over norms, most differs from the rest's. The last bin is never named."""
    whole = norms.sum() + 1e-300
    sums = sums - norms * (sums.sum() / whole)
    order = np.argsort(sums[:-1] / (norms[:-1] + 0.05 * whole / len(norms)), kind="stable")
    most = min(MOST_NAMED, max(1, (len(order) + (norms[-1] > 0)) // 2))
    ends = np.array([order[:most], order[: -most - 1 : -1]])
    inside = norms[ends].cumsum(1)
    gains = sums[ends].cumsum(1) ** 2 / (inside * (1 - inside / whole) + 1e-6 * whole)
    end, count = divmod(int(gains.argmax()), most)
    return gains.item(end, count), ends[end, : count + 1]


def _set_cost(axis: Category, bins: Ints) -> float:
    return 2 * math.log(math.comb(len(axis.levels), len(bins)))


def _slopes(
    category: Category, number: Number, table: Floats, mass: Floats
) -> Iterator[tuple[float, float, Category, Ints, Number, int]]:
    """Levels in which the number's line, or one of its bends, has another slope."""
    shapes = number.shapes.T
    totals = mass @ shapes
    means = totals / (mass.sum(1, keepdims=True) + 1e-300)
    sums, norms = (
        table @ shapes - table.sum(1, keepdims=True) * means,
        np.abs(mass @ shapes**2 - totals * means),
    )
    wholes = norms.sum(0) + 1e-300
    between = (sums**2 / (norms + 0.05 * wholes / len(norms))).sum(0) - sums.sum(0) ** 2 / wholes
    for shape in {0, int(between.argmax())}:
        gain, bins = _best_set(sums[:, shape], norms[:, shape])
        yield gain, _set_cost(category, bins) + KNOT_COST * bool(shape), category, bins, number, shape


def _block(
    one: Category, other: Category, table: Floats, mass: Floats
) -> tuple[float, float, Category, Ints, Category, Ints]:
    """Two sets of levels that stand out together: from the table's main axis, each for the other."""
    contrast = np.linalg.svd(table / np.sqrt(mass + 1), full_matrices=False)[2][0] / np.sqrt(
        other.shares + 1e-9
    )
    for _ in range(2):
        contrast = contrast - contrast @ other.shares
        rows = _best_set(table @ contrast, mass @ contrast**2)[1]
        contrast = np.bincount(rows, minlength=one.size) - one.shares[rows].sum()
        gain, columns = _best_set(contrast @ table, contrast**2 @ mass)
        contrast = np.bincount(columns, minlength=other.size)
    return gain, _set_cost(one, rows) + _set_cost(other, columns), one, rows, other, columns
