"""A trial's columns: standardized, times the root of their weight, and their sums of products by stretch."""

import math
from typing import NamedTuple

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.discovery import proposals as p
from stream_lr.kernels.discovery.axes import Axes, least_support
from stream_lr.kernels.vectors import WIDTH, at_least, at_most, load, size_of, splat, store, total, where

STRETCHES = WHOLE = WIDTH - 1  # A vector of sums has a lane for each stretch, and the last for all the rows.
TARGET, CONSTANT = range(2)


class Columns(NamedTuple):
    values: Floats  # The constant's are the roots of the weights, and 0 beyond the rows.
    sums: Floats
    places: Ints  # Where each column lies in the two, so that none need be moved.
    rows: int


@kernel()
def _standardize(columns: Columns, source: Floats, origin: int, place: int) -> None:
    values, first = columns.values, source[origin, 0]  # Less the first, a constant is exactly 0.
    sums = squares = splat(0.0)
    for row in range(0, values.shape[1], WIDTH):
        roots = load(values, CONSTANT, row)
        sums = sums + roots * roots * (load(source, origin, row) - first)
    mean = total(sums) / columns.rows
    for row in range(0, values.shape[1], WIDTH):
        centred = load(values, CONSTANT, row) * (load(source, origin, row) - first - mean)
        store(values, place, row, centred)
        squares = squares + centred * centred
    spread = math.sqrt(total(squares) / columns.rows)
    scale = 1 / spread if spread > 1e-150 else 0.0
    for row in range(0, values.shape[1], WIDTH):
        store(values, place, row, load(values, place, row) * scale)


@kernel()
def copy_in(columns: Columns, source: Floats, origins: Ints, first: int) -> None:
    for at in range(len(origins)):
        _standardize(columns, source, origins[at], columns.places[first + at])


@kernel()
def compute(columns: Columns, axes: Axes, proposals: Floats, first: int, bars: Floats) -> None:
    """Write the proposed terms from this column on. One that is nearly always 0 gets an infinite bar."""
    values = columns.values
    for number in range(len(proposals)):
        place, proposal, support = columns.places[first + number], proposals[number], splat(0.0)
        for row in range(0, values.shape[1], WIDTH):
            store(values, place, row, where(load(values, CONSTANT, row) > 0.0, 1.0, 0.0))
        for at in range(p.ONE, p.PROPOSAL, p.OTHER - p.ONE):
            axis = int(proposal[at + p.AXIS])
            members = int(proposal[at + p.MEMBERS])
            side = proposal[at + p.SIDE]
            if members:
                for row in range(columns.rows):
                    values[place, row] *= members >> axes.bin_of[axis, row] & 1
            elif axis >= 0:
                low, high, origin = proposal[at + p.LOW], proposal[at + p.HIGH], proposal[at + p.ORIGIN]
                for row in range(0, values.shape[1], WIDTH):
                    factor = at_most(at_least(load(axes.inputs, axis, row), low), high) - origin
                    factor = at_least(side * factor, 0.0) if side else factor
                    store(values, place, row, load(values, place, row) * factor)
        for row in range(0, values.shape[1], WIDTH):
            support = support + where(size_of(load(values, place, row)) > 0.0, 1.0, 0.0)
        if total(support) < least_support(columns.rows):
            bars[number] = math.inf
        _standardize(columns, values, place, place)


@kernel()
def sum_up(columns: Columns, first: int, width: int) -> None:
    """The products of the columns from `first` on with all up to them, four by two at a time."""
    values, places, vectors, last = columns.values, columns.places, -(-columns.rows // WIDTH), width - 1
    for stretch in range(STRETCHES):
        start, end = stretch * vectors // STRETCHES * WIDTH, (stretch + 1) * vectors // STRETCHES * WIDTH
        for i in range(first, width, 4):
            a = places[i]
            b = places[min(i + 1, last)]
            c = places[min(i + 2, last)]
            d = places[min(i + 3, last)]
            for j in range(0, min(i + 4, width), 2):
                u, v = places[j], places[min(j + 1, last)]
                au = bu = cu = du = av = bv = cv = dv = splat(0.0)
                for row in range(start, end, WIDTH):
                    us, vs = load(values, u, row), load(values, v, row)
                    au, av = au + load(values, a, row) * us, av + load(values, a, row) * vs
                    bu, bv = bu + load(values, b, row) * us, bv + load(values, b, row) * vs
                    cu, cv = cu + load(values, c, row) * us, cv + load(values, c, row) * vs
                    du, dv = du + load(values, d, row) * us, dv + load(values, d, row) * vs
                sums, u, v = columns.sums, u * WIDTH + stretch, v * WIDTH + stretch
                sums[a, u], sums[b, u], sums[c, u], sums[d, u] = total(au), total(bu), total(cu), total(du)
                sums[a, v], sums[b, v], sums[c, v], sums[d, v] = total(av), total(bv), total(cv), total(dv)
    for i in range(first, width):
        for j in range(i + 1):
            columns.sums[places[i], places[j] * WIDTH + WHOLE] = 0.0
            whole = total(load(columns.sums, places[i], places[j] * WIDTH))
            columns.sums[places[i], places[j] * WIDTH + WHOLE] = whole
            store(
                columns.sums, places[j], places[i] * WIDTH, load(columns.sums, places[i], places[j] * WIDTH)
            )
