"""A sample's rows, field by field: their bins, and the factors and values of terms."""

import re
from collections.abc import Mapping
from functools import reduce

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.features.encoder import Encoder
from stream_lr.features.products import Factors, in_order
from stream_lr.kernels.discovery import axes as k
from stream_lr.kernels.discovery import proposals as p
from stream_lr.kernels.discovery.sample import new_columns
from stream_lr.learning.discovery.bounds import clipped, clipped_bend, is_stale, tidy
from stream_lr.rows.times import CYCLES
from stream_lr.scoring.terms import Factor, Field

Ranges = Mapping[str, tuple[float, float]]
NO_RANGE = (np.inf, -np.inf)


def with_ranges(seen: Ranges, encoder: Encoder, x: Floats) -> Ranges:
    """Of each field, over these rows too."""
    ranges = {}
    for name, values in encoder.inputs(x).items():
        low, high = seen.get(name, NO_RANGE)
        ranges[name] = float(values.min(initial=low)), float(values.max(initial=high))
    return ranges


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


class Fields:
    def __init__(self, encoder: Encoder, x: Floats, weight: Floats, seen: Ranges) -> None:
        self._fields = {field.name: field for field in encoder.fields}
        self._inputs, self._names = encoder.inputs(x), encoder.settled
        count, rows = len(self._names), len(weight)
        inputs = new_columns(count, rows)
        for values, name in zip(inputs, self._names, strict=True):
            values[:rows] = self._inputs[name]
        self.axes = k.Axes(
            about=np.zeros(count, k.AXIS),
            inputs=inputs,
            ranked=np.sort(inputs[:, :rows]),
            weight=weight,
            bin_of=np.empty((count, rows), np.uint8),
            fine_of=np.empty((count, rows), np.uint8),
            bins=np.zeros((count, k.EDGES + 1, k.BINS)),
            shapes=np.zeros((count, k.CURVED + 1, k.SHAPES)),
            chosen=np.zeros((count, k.MOST_LEVELS), np.int64),
        )
        is_number = np.array([self._fields[name].kind != "category" for name in self._names], np.bool_)
        ranges = np.array([seen.get(name, NO_RANGE) for name in self._names], float).reshape(-1, 2)
        k.cut_numbers(self.axes, is_number.nonzero()[0], ranges)
        for axis in (~is_number).nonzero()[0].tolist():
            levels = self._fields[self._names[axis]].levels
            k.cut_category(self.axes, axis, np.array([*map(bool, levels)], np.bool_))
        self.usable = self.axes.about["is_usable"].nonzero()[0]
        self.numbers = self.usable[is_number[self.usable]]
        self.roaming = {self._names[axis] for axis in self.axes.about["roams"].nonzero()[0].tolist()}

    def knots(self, terms: list[Factors]) -> Floats:
        """The axis and the knot of each lone bend."""
        bends = [factor for factor, *more in terms if not more and factor.field in self._names]
        pairs = [(self._names.index(it.field), it.below if it.above is None else it.above) for it in bends]
        return np.array(pairs, float).reshape(-1, 2)

    def factors(self, proposal: Floats) -> Factors:
        """Without bounds."""
        numbers = proposal.tolist()
        return in_order([self._factor(numbers[at:]) for at in (p.ONE, p.OTHER) if numbers[at + p.AXIS] >= 0])

    def _factor(self, numbers: list[float]) -> Factor:
        axis, members, origin = int(numbers[p.AXIS]), int(numbers[p.MEMBERS]), numbers[p.ORIGIN]
        field = self._fields[self._names[axis]]
        if members:
            ranks = [rank for at, rank in enumerate(self.axes.chosen[axis].tolist()) if members >> at & 1]
            return Factor(
                field.name, levels=tuple(in_natural_order(field, [field.levels[it] for it in ranks]))
            )
        if not numbers[p.SIDE]:
            return Factor(field.name, minus=tidy(origin))
        return (
            Factor(field.name, above=tidy(origin))
            if numbers[p.SIDE] > 0
            else Factor(field.name, below=tidy(origin))
        )

    def values(self, term: Factors) -> Floats:
        return reduce(
            np.multiply, (factor_values(f, self._fields[f.field], self._inputs[f.field]) for f in term)
        )

    def bounded(self, term: Factors, values: Floats | None = None) -> Factors:
        """With bounds for the rows in which it is not 0. Given its `values`, those that clip few stay."""
        due = [
            not factor.levels and (values is None or is_stale(factor, values, self._inputs[factor.field]))
            for factor in term
        ]
        if not any(due):
            return term
        rows = (self.values(term) if values is None else values) != 0

        def suited(factor: Factor) -> Factor:
            inputs = self._inputs[factor.field]
            return clipped(factor, inputs[rows]) if term[1:] else clipped_bend(factor, inputs)

        return tuple(suited(factor) if is_due else factor for factor, is_due in zip(term, due, strict=True))
