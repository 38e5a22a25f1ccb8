"""The fields of a sample, cut into bins, and the factors that each of them offers."""

import math
from typing import Any, NamedTuple

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import Records, record
from stream_lr.rows.cells import LARGEST

KNOTS, PRODUCT_KNOTS = 47, 12
MOST_LEVELS = 32  # The commonest; the rest of a category is one bin, which no term names.
BINS = KNOTS + 1  # The most of any kind.
SHAPES = 32  # Room for a number itself, and a rising and a falling bend at each of PRODUCT_KNOTS.
LEAST_ROWS, LEAST_SHARE = 16, 0.01  # On each side of a knot, and where a term is not 0.
PARTS, FIRST_PARTS, MOST_NOVELTY = 8, 3, 0.1  # Of the later parts' values; and half of it in the last part.
TRIMMED, MARGIN = 0.002, 0.2  # A product's number is clipped to its usual range, and this part of it more.
WIDEST = LARGEST**0.5 / 2  # Of a number's range, so that a product is no larger than a cell may be.

AXIS = record(
    "levels",  # Of a category, and 0 for a number.
    "is_usable",
    "roams",
    "size",  # Its bins in a pair's table. A number also has finer ones.
    "knots",
    "bends",  # The knots that products may use.
    "low",
    "high",
    "middle",
    "median",
)
# The rows of an axis's matrix in `bins`: each bin's share of the weight; then the fine bins' shares, centres
# less the median, and upper edges.
SHARES, FINE_SHARES, CENTRES, EDGES = range(4)
# The rows of its matrix in `shapes`, after the shapes' values in each bin, whose mean square is 1.
SPREADS, SQUARED_MEANS, CURVED = range(PRODUCT_KNOTS + 1, PRODUCT_KNOTS + 4)


class Axes(NamedTuple):
    about: Records
    inputs: Floats  # A row for each field: numbers, or ranks of levels with -1 for a missing one.
    ranked: Floats
    weight: Floats
    bin_of: Any  # Each row's bin, and its fine bin, in a byte.
    fine_of: Any
    bins: Floats
    shapes: Floats
    chosen: Ints  # A category's rank for each bin; a number's knot for each bend.


@kernel()
def rounded(value: float, slack: float) -> float:
    """With as few digits as keep it within about `slack`."""
    digits = -math.floor(math.log10(max(slack, 1e-300)))
    unit = math.pow(10.0, abs(digits))
    return float(np.rint(value * unit) / unit if digits > 0 else np.rint(value / unit) * unit) + 0.0


@kernel()
def bounds_of(ranked: Floats) -> tuple[float, float]:
    trimmed = int(TRIMMED * len(ranked))
    low, high = ranked[trimmed], ranked[-1 - trimmed]
    slack = MARGIN * (high - low)
    return (rounded(low - slack, slack / 2), rounded(high + slack, slack / 2)) if slack / 2 else (low, high)


@kernel(inline=True)
def least_support(rows: int) -> int:
    return max(LEAST_ROWS, int(LEAST_SHARE * rows))


@kernel()
def round_knot(axes: Axes, axis: int, place: int) -> float:
    knot, ranked = axes.bins[axis, EDGES, place], axes.ranked
    before = axes.bins[axis, EDGES, place - 1] if place else ranked[axis, 0]
    return rounded(knot, min(knot - before, min(axes.bins[axis, EDGES, place + 1], ranked[axis, -1]) - knot))


@kernel()
def _roams(values: Floats, rows: int, low: float, high: float) -> bool:
    """Whether a number keeps leaving its earlier range, as a time does: no bend in it could be trusted.

    One that has come back, as a temperature does in its first autumn, has shown where it will go.
    """
    novel = lately = 0
    for part in range(PARTS):
        earlier_low, earlier_high, lately = low, high, 0
        for row in range(part * rows // PARTS, (part + 1) * rows // PARTS):
            value = values[row]
            lately += (value < earlier_low) | (value > earlier_high)
            low, high = value if value < low else low, value if value > high else high
        novel += lately if part >= FIRST_PARTS else 0
    return min(novel / (PARTS - FIRST_PARTS), 2.0 * lately) > MOST_NOVELTY * rows / PARTS


@kernel(allocates=True)
def cut_category(axes: Axes, axis: int, is_named: Any) -> None:
    """`is_named` has a flag for each rank."""
    about, rows, places = axes.about[axis], len(axes.weight), len(is_named) + 1
    counts, firsts, bin_of, arrivals = np.zeros(places), np.empty(places), np.empty(places), np.empty(rows)
    for row in range(rows):
        place = int(axes.inputs[axis, row]) + 1
        if not counts[place]:
            firsts[place] = row
        # One that keeps bringing new levels roams too: each level stands for the row that it first came in.
        counts[place], arrivals[row] = counts[place] + 1, firsts[place]
    for place in range(places):
        counts[place], bin_of[place] = counts[place] if place and is_named[place - 1] else 0.0, MOST_LEVELS
    levels = 0
    while levels < MOST_LEVELS:
        commonest = 0
        for place in range(places):
            commonest = place if counts[place] > counts[commonest] else commonest
        if not commonest:
            break
        axes.chosen[axis, levels], bin_of[commonest], counts[commonest] = commonest - 1, levels, 0
        levels += 1
    for row in range(rows):
        at = axes.bin_of[axis, row] = min(int(bin_of[int(axes.inputs[axis, row]) + 1]), levels)
        axes.bins[axis, SHARES, at] += axes.weight[row] * (1 / rows)
    filled = levels + (axes.bins[axis, SHARES, levels] > 0)
    about.levels, about.size, about.roams = (
        levels,
        levels + 1,
        filled > 2 and _roams(arrivals, rows, math.inf, -math.inf),
    )
    about.is_usable = filled > 1 and not about.roams


@kernel(allocates=True)
def cut_numbers(axes: Axes, numbers: Ints, seen: Floats) -> None:
    """`seen` has each axis's range before the sample."""
    rows, coarse, clipped_sums = len(axes.weight), np.empty(BINS, np.uint8), np.empty(BINS)
    for axis in numbers:
        about, ranked, bins = axes.about[axis], axes.ranked[axis], axes.bins[axis]
        trimmed, edge = int(TRIMMED * rows), max(LEAST_ROWS, int(2 * LEAST_SHARE * rows))
        width, has_two_values = ranked[-1 - trimmed] - ranked[trimmed], True
        for row in range(rows):
            if ranked[0] < ranked[row] < ranked[-1]:
                has_two_values = False
                break
        about.roams = not has_two_values and _roams(axes.inputs[axis], rows, seen[axis, 0], seen[axis, 1])
        about.is_usable = 1 / WIDEST < width < WIDEST and not about.roams
        if not about.is_usable:
            continue
        about.low, about.high = bounds_of(ranked)
        # About a middle, a product is unlike its factors, and their own terms keep their meaning.
        median, spread = ranked[rows // 2], ranked[-1 - rows // 10] - ranked[rows // 10]
        spread, about.median = spread if spread else width, median
        about.middle = 0.0 if abs(median) < spread / 8 else rounded(median, spread / 4)
        about.middle = ranked[0] if has_two_values else about.middle
        knots = 0
        for at in range(KNOTS):
            knot = ranked[edge + at * (rows - 1 - 2 * edge) // (KNOTS - 1)]
            if not knots or knot > bins[EDGES, knots - 1]:
                bins[EDGES, knots], knots = knot, knots + 1
        stride, size, bends = -(-knots // PRODUCT_KNOTS), 0, 0
        for at in range(BINS):
            coarse[at], clipped_sums[at] = size, 0.0
            if at >= knots:
                bins[EDGES, at] = math.inf
            elif at % stride == (knots - 1) % stride // 2:
                size += 1
                if ranked[0] < bins[EDGES, at] < ranked[-1]:
                    axes.chosen[axis, bends], bends = at, bends + 1
        about.knots, about.size, about.bends = knots, size + 1, bends
        _fill_bins(axes, axis, coarse, clipped_sums)
        _shape(axes, axis, coarse, clipped_sums)


@kernel(inline=True)
def _fill_bins(axes: Axes, axis: int, coarse: Any, clipped_sums: Floats) -> None:
    about, bins, edges = axes.about[axis], axes.bins[axis], axes.bins[axis, EDGES]
    low, high, median = about.low, about.high, about.median
    for row in range(len(axes.weight)):
        value, weight = axes.inputs[axis, row], axes.weight[row]
        at = 16 * ((edges[15] < value) + (edges[31] < value))  # Counts the knots below, with no branch.
        at += 4 * ((edges[at + 3] < value) + (edges[at + 7] < value) + (edges[at + 11] < value))
        at += (edges[at] < value) + (edges[at + 1] < value) + (edges[at + 2] < value)
        axes.fine_of[axis, row], axes.bin_of[axis, row] = at, coarse[at]
        bins[FINE_SHARES, at] += weight
        bins[CENTRES, at] += weight * (value - median)
        value = value if value > low else low
        clipped_sums[at] += weight * ((value if value < high else high) - median)


@kernel(inline=True)
def _shape(axes: Axes, axis: int, coarse: Any, clipped_sums: Floats) -> None:
    about, bins, shapes, rows = axes.about[axis], axes.bins[axis], axes.shapes[axis], len(axes.weight)
    size, bends = int(about.size), int(about.bends)
    for at in range(BINS):
        bins[CENTRES, at] /= max(bins[FINE_SHARES, at], 1e-300)
        bins[FINE_SHARES, at] /= rows
        bins[SHARES, coarse[at]] += bins[FINE_SHARES, at]
        shapes[coarse[at], 0] += clipped_sums[at] / rows
    for at in range(size):
        centre = shapes[at, 0] / max(bins[SHARES, at], 1e-300) + about.median
        shapes[at, 0] = centre - about.middle
        for bend in range(bends):
            beyond = centre - bins[EDGES, axes.chosen[axis, bend]]
            shapes[at, 1 + bend], shapes[at, 1 + bends + bend] = max(beyond, 0.0), max(-beyond, 0.0)
    line_mean = 0.0
    for shape in range(1 + 2 * bends):
        square = mean = with_line = 0.0
        for at in range(size):
            square += bins[SHARES, at] * shapes[at, shape] * shapes[at, shape]
        for at in range(size):
            shapes[at, shape] /= math.sqrt(square) + 1e-300
            mean += bins[SHARES, at] * shapes[at, shape]
            with_line += bins[SHARES, at] * shapes[at, shape] * shapes[at, 0]
        line_mean = line_mean if shape else mean
        shapes[SPREADS, shape], shapes[SQUARED_MEANS, shape] = max(1 - mean * mean, 1e-9), mean * mean
        with_line -= mean * line_mean
        shapes[CURVED, shape] = max(shapes[SPREADS, shape] - with_line * with_line / shapes[SPREADS, 0], 0.0)


@kernel(allocates=True)
def lines_of(axes: Axes, usable: Ints, pulls: Floats, lines: Any) -> Floats:
    """Write each field as one standard number. Returns how much of the weighted target each explains."""
    strengths = np.zeros(len(usable))
    for place in range(len(usable)):
        axis, line, mean, square = usable[place], np.zeros(BINS), 0.0, 0.0
        shares, size = axes.bins[axis, SHARES], int(axes.about[axis].size)
        for row in range(len(axes.weight)):
            line[axes.bin_of[axis, row]] += pulls[row]
        for at in range(size):
            line[at] /= max(shares[at], 1e-300)
            strengths[place] += line[at] * line[at] * shares[at]
            line[at] = line[at] if axes.about[axis].levels else axes.shapes[axis, at, 0]
            mean += line[at] * shares[at]
        for at in range(size):
            square += (line[at] - mean) * (line[at] - mean) * shares[at]
        scale = 1 / math.sqrt(square) if square else 1.0
        for row in range(len(axes.weight)):
            lines[place, row] = (line[axes.bin_of[axis, row]] - mean) * scale
    return strengths
