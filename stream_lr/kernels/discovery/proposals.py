"""Finds the terms that promise most, from tables of the residuals by the bins of one field or two.

`pulls` are the weighted residuals, in deviations of the noise.
"""

import math

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.discovery.axes import (
    BINS,
    CENTRES,
    CURVED,
    EDGES,
    FINE_SHARES,
    PRODUCT_KNOTS,
    SHAPES,
    SHARES,
    SPREADS,
    SQUARED_MEANS,
    Axes,
    least_support,
    round_knot,
)
from stream_lr.kernels.vectors import WIDTH, any_of, at_least, lane, load, size_of, splat, store, where

MOST_NAMED = 12  # The levels in one factor.
# A product's mean square, over what it would be were its numbers independent. If they are seldom large
# together, its slope is fitted to small values and goes far astray when they are.
LEAST_OVERLAP = 0.15
KNOT_COST = 2 * math.log(PRODUCT_KNOTS)
POWER_STEPS = 12

# A proposal is a row of numbers. Its promise is about what it would explain, in noise variances. Its cost is
# what the best of so many choices would explain by chance: twice the log of their count.
PROMISE, COST, ONE, OTHER, PROPOSAL = 0, 1, 2, 8, 14
# A factor starts at ONE or OTHER. It is a category's bins, as bits; or a number, clipped, less an origin,
# and bent if it has a side, which is 1 to rise and -1 to fall. A lone bend's other axis is -1.
AXIS, MEMBERS, LOW, HIGH, ORIGIN, SIDE = range(6)


@kernel(allocates=True)
def propose_bends(axes: Axes, numbers: Ints, pulls: Floats, present: Floats) -> Floats:
    """For each number, the bend that best adds to its line and to those `present`: axes with knots."""
    proposals = np.zeros((len(numbers), PROPOSAL))
    for place in range(len(numbers)):
        axis, basis, known = numbers[place], np.zeros((len(present) + 3, BINS)), 0
        bins, median, size = axes.bins[axis], axes.about[axis].median, int(axes.about[axis].knots) + 1
        for number in range(-2, len(present)):
            if number < 0 or present[number, 0] == axis:
                for at in range(size):
                    value = bins[CENTRES, at] if number > -2 else 1.0
                    basis[known, at] = value if number < 0 else max(value + median - present[number, 1], 0.0)
                known += _set_apart(basis, known, bins[FINE_SHARES], True)
        for at in range(BINS):
            basis[known, at] = 0.0
        for row in range(len(axes.weight)):
            basis[known, axes.fine_of[axis, row]] += pulls[row]
        for at in range(size):
            basis[known, at] /= max(bins[FINE_SHARES, at], 1e-300)
        _set_apart(basis, known, bins[FINE_SHARES], False)
        best, most, lowest, highest = -1, 0.0, axes.ranked[axis, 0], axes.ranked[axis, -1]
        for first in range(0, size - 1, WIDTH):
            knots = load(bins, EDGES, first) - median
            explained = along = squares = splat(0.0)
            for number in range(known + 1):
                explained, along, squares = explained + along * along, splat(0.0), splat(0.0)
                for at in range(first, size):
                    bend = at_least(bins[CENTRES, at] - knots, 0.0)
                    along = along + bins[FINE_SHARES, at] * basis[number, at] * bend
                    squares = squares + bins[FINE_SHARES, at] * bend * bend
            gains = along * along / ((1 + 1e-5) * squares - explained + 1e-300)
            for at in range(first, min(first + WIDTH, size - 1)):
                if lane(gains, at - first) > most and lowest < bins[EDGES, at] < highest:
                    best, most = at, lane(gains, at - first)
        if best >= 0:
            bent, knot = proposals[place], round_knot(axes, axis, best)
            bent[PROMISE], bent[COST], bent[OTHER + AXIS] = most / len(axes.weight), KNOT_COST, -1
            bent[ONE + AXIS], bent[ONE + LOW], bent[ONE + HIGH] = axis, -math.inf, math.inf
            # Either side gives the same fit. The smaller is less like the line.
            bent[ONE + ORIGIN], bent[ONE + SIDE] = knot, -1 if knot < median else 1
    return proposals


@kernel()
def _set_apart(basis: Floats, last: int, shares: Floats, scale: bool) -> bool:
    """Take from a row what the earlier ones explain. Returns whether anything is left."""
    before = left = 0.0
    for at in range(BINS):
        before += shares[at] * basis[last, at] * basis[last, at]
    for earlier in range(last):
        along = 0.0
        for at in range(BINS):
            along += shares[at] * basis[earlier, at] * basis[last, at]
        for at in range(BINS):
            basis[last, at] -= along * basis[earlier, at]
    for at in range(BINS):
        left += shares[at] * basis[last, at] * basis[last, at]
    if scale and left > 1e-12 * before:
        for at in range(BINS):
            basis[last, at] /= math.sqrt(left)
    return left > 1e-12 * before


@kernel(allocates=True)
def propose_products(axes: Axes, ones: Ints, others: Ints, pulls: Floats) -> Floats:
    """For each pair, its best product and its plain one."""
    proposals, work = np.zeros((2 * len(ones), PROPOSAL)), np.empty((BINS, BINS))
    table, mass = np.empty((BINS, BINS)), np.empty((BINS, BINS))
    for pair in range(len(ones)):
        one, other, found = ones[pair], others[pair], proposals[2 * pair : 2 * pair + 2]
        if axes.about[other].levels and not axes.about[one].levels:
            one, other = other, one
        for at in range(int(axes.about[one].size)):
            for first in range(0, int(axes.about[other].size), WIDTH):
                store(table, at, first, splat(0.0))
                store(mass, at, first, splat(0.0))
        for row in range(len(axes.weight)):
            down, across = axes.bin_of[one, row], axes.bin_of[other, row]
            table[down, across] += pulls[row]
            mass[down, across] += axes.weight[row]
        if axes.about[other].levels:
            _block(axes, one, other, table, mass, work, found)
        elif axes.about[one].levels:
            _slopes(axes, one, other, table, mass, work, found)
        else:
            _surface(axes, one, other, table, mass, work, found)
    return proposals


@kernel()
def _name(axes: Axes, axis: int, choice: int, proposal: Floats, at: int) -> None:
    """Write a factor, of a category's bins or a number's shape, and add its cost."""
    about, named = axes.about[axis], 0
    proposal[at + AXIS] = axis
    if about.levels:
        proposal[at + MEMBERS] = choice
        for level in range(int(about.levels)):
            if choice >> level & 1:
                proposal[COST] += 2 * math.log((about.levels - named) / (named + 1))
                named += 1
        return
    proposal[at + LOW], proposal[at + HIGH], proposal[at + ORIGIN] = about.low, about.high, about.middle
    if choice:
        rises = choice <= about.bends
        proposal[at + ORIGIN] = round_knot(axes, axis, axes.chosen[axis, (choice - 1) % int(about.bends)])
        proposal[at + SIDE] = 1 if rises else -1
        proposal[COST] += KNOT_COST


@kernel()
def _surface(
    axes: Axes, one: int, other: int, table: Floats, mass: Floats, work: Floats, found: Floats
) -> None:
    """Tries every product of two numbers' shapes."""
    left = axes.shapes[one]
    right = axes.shapes[other]
    rows = len(axes.weight)
    size = int(axes.about[one].size)
    best, its_one, its_other = -math.inf, 0, 0
    for first in range(0, 1 + 2 * int(axes.about[other].bends), WIDTH):
        for down in range(size):
            sums = overlaps = support = splat(0.0)
            for across in range(int(axes.about[other].size)):
                values, weight = load(right, across, first), mass[down, across]
                sums, overlaps = sums + table[down, across] * values, overlaps + weight * values * values
                support = support + where(size_of(values) > 0.0, weight, 0.0)
            store(work, down, 0, sums)
            store(work, down, WIDTH, overlaps)
            store(work, down, 2 * WIDTH, support)
        for shape in range(1 + 2 * int(axes.about[one].bends)):
            sums = overlaps = support = splat(0.0)
            for down in range(size):
                value = left[down, shape]
                if value:
                    sums, support = sums + value * load(work, down, 0), support + load(work, down, 2 * WIDTH)
                    overlaps = overlaps + value * value * load(work, down, WIDTH)
            # The part of a product's square that the two lines leave, were the fields independent.
            news = left[SPREADS, shape] * load(right, SPREADS, first)
            news = news + left[SQUARED_MEANS, shape] * load(right, CURVED, first)
            news = news + left[CURVED, shape] * load(right, SQUARED_MEANS, first)
            is_sound = ~(support < float(least_support(rows))) & (overlaps > LEAST_OVERLAP * rows)
            gains = where(is_sound, sums * sums / (overlaps * news + 1e-9), 0.0)
            if not shape and not first:
                best = found[0, PROMISE] = lane(gains, 0)
            if any_of(gains > best + KNOT_COST * (shape > 0)):
                for at in range(WIDTH):
                    worth = lane(gains, at) - KNOT_COST * ((shape > 0) + (first + at > 0))
                    if worth > best:
                        best, its_one, its_other = worth, shape, first + at
                        found[1, PROMISE] = lane(gains, at)
    for place in range(2):
        _name(axes, one, its_one * place, found[place], ONE)
        _name(axes, other, its_other * place, found[place], OTHER)


@kernel()
def _best_set(work: Floats, size: int) -> tuple[float, int]:
    """The levels whose slope, row 0 over row 1, most differs from the rest's. The last bin is never named."""
    sums, norms, slopes, order = work[0], work[1], work[2], work[3]
    whole, overall = 1e-300, 0.0
    for at in range(size):
        whole, overall = whole + norms[at], overall + sums[at]
    for at in range(size - 1):
        sums[at] -= norms[at] * (overall / whole)
        slope, place = sums[at] / (norms[at] + 0.05 * whole / size), at
        while place and slopes[place - 1] > slope:
            slopes[place], order[place], place = slopes[place - 1], order[place - 1], place - 1
        slopes[place], order[place] = slope, at
    best, its_members = -1.0, 1
    for end in range(2):
        inside, pull, members = 0.0, 0.0, 0
        for count in range(min(MOST_NAMED, max(1, (size - 1 + (norms[size - 1] > 0)) // 2))):
            at = int(order[size - 2 - count if end else count])
            inside, pull, members = inside + norms[at], pull + sums[at], members | 1 << at
            gain = pull * pull / (inside * (1 - inside / whole) + 1e-6 * whole)
            if gain > best:
                best, its_members = gain, members
    return best, its_members


@kernel()
def _slopes(
    axes: Axes, one: int, other: int, table: Floats, mass: Floats, work: Floats, found: Floats
) -> None:
    """Levels in which the number's line, or one of its bends, has another slope."""
    size, shapes, best, its_shape = int(axes.about[one].size), axes.shapes[other], -math.inf, 0
    for first in range(0, min(SHAPES, 1 + 2 * int(axes.about[other].bends)), WIDTH):
        overall, whole, between = splat(0.0), splat(1e-300), splat(0.0)
        for down in range(size):
            sums = totals = squares = splat(0.0)
            weight, pull = 1e-300, 0.0
            for across in range(int(axes.about[other].size)):
                values = load(shapes, across, first)
                sums, totals = sums + table[down, across] * values, totals + mass[down, across] * values
                squares = squares + mass[down, across] * values * values
                weight, pull = weight + mass[down, across], pull + table[down, across]
            sums, squares = sums - totals / weight * pull, size_of(squares - totals / weight * totals)
            store(work, 4 + down, WIDTH, sums)
            store(work, 4 + down, 2 * WIDTH, squares)
            overall, whole = overall + sums, whole + squares
        for down in range(size):
            sums = load(work, 4 + down, WIDTH)
            between = between + sums * sums / (load(work, 4 + down, 2 * WIDTH) + 0.05 * whole / float(size))
        between = between - overall * overall / whole
        for at in range(min(WIDTH, 1 + 2 * int(axes.about[other].bends) - first)):
            if lane(between, at) > best:
                best, its_shape = lane(between, at), first + at
                for down in range(size):
                    place = 2 if its_shape else 0
                    work[4 + down, place] = work[4 + down, WIDTH + at]
                    work[4 + down, place + 1] = work[4 + down, 2 * WIDTH + at]
    for place in range(2 if its_shape else 1):
        for down in range(size):
            work[0, down], work[1, down] = work[4 + down, 2 * place], work[4 + down, 2 * place + 1]
        found[place, PROMISE], members = _best_set(work, size)
        _name(axes, one, members, found[place], ONE)
        _name(axes, other, its_shape * place, found[place], OTHER)


@kernel()
def _block(
    axes: Axes, one: int, other: int, table: Floats, mass: Floats, work: Floats, found: Floats
) -> None:
    """Two sets of levels that stand out together: from the table's main axis, each for the other."""
    height, width, contrast = int(axes.about[one].size), int(axes.about[other].size), work[4]
    _main_axis(table, mass, height, width, work)
    for at in range(width):
        contrast[at] /= math.sqrt(axes.bins[other, SHARES, at] + 1e-9)
    rows = members = 0
    for turn in range(4):
        given, count, size = (one, height, width) if turn % 2 else (other, width, height)
        mean, rows = 0.0, members
        for at in range(count):
            contrast[at] = members >> at & 1 if turn else contrast[at]
            mean += contrast[at] * axes.bins[given, SHARES, at]
        for level in range(size):
            pull = norm = 0.0
            for at in range(count):
                down, across = (at, level) if turn % 2 else (level, at)
                pull += table[down, across] * (contrast[at] - mean)
                norm += mass[down, across] * (contrast[at] - mean) * (contrast[at] - mean)
            work[0, level], work[1, level] = pull, norm
        found[0, PROMISE], members = _best_set(work, size)
    _name(axes, one, rows, found[0], ONE)
    _name(axes, other, members, found[0], OTHER)


@kernel(inline=True)
def _main_axis(table: Floats, mass: Floats, height: int, width: int, work: Floats) -> None:
    """Into row 4 of `work`, by the power method from the table's largest row."""
    scaled, largest, start = work[6:], -1.0, 0
    for down in range(height):
        square = 0.0
        for at in range(width):
            scaled[down, at] = table[down, at] / math.sqrt(mass[down, at] + 1)
            square += scaled[down, at] * scaled[down, at]
        if square > largest:
            largest, start = square, down
    for down in range(height):
        work[5, down] = down == start
    for _ in range(POWER_STEPS):
        square = 1e-300
        for at in range(width):
            along = 0.0
            for down in range(height):
                along += scaled[down, at] * work[5, down]
            work[4, at], square = along, square + along * along
        for down in range(height):
            along = 0.0
            for at in range(width):
                along += scaled[down, at] * work[4, at]
            work[5, down] = along / square
