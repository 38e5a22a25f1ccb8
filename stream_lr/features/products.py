"""Where a model's terms lie, and its products: computed about origins where they can be, published raw."""

import math
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import reduce
from itertools import combinations_with_replacement, groupby, product
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from stream_lr.arrays import Floats
from stream_lr.features.known import Known, Used
from stream_lr.kernels.encoding import ROUNDING
from stream_lr.rows.times import CYCLES, stand_in
from stream_lr.scoring.terms import Factor, Term

Factors = tuple[Factor, ...]


def monomials(fields: Sequence[str], degree: int) -> Iterator[Factors]:
    """Lowest degree first, so that wherever a cap cuts them off, each one's divisors are in."""
    for total in range(2, degree + 1):
        for names in combinations_with_replacement(sorted(fields), total):
            yield tuple(Factor(name, len(list(repeats))) for name, repeats in groupby(names))


def is_product(term: Term) -> bool:
    """Whether the term is computed from its fields' values, and is not one of them."""
    factors = term.factors
    return bool(factors) and (len(factors) > 1 or factors[0].power > 1 or not factors[0].is_plain)


def factors_of(term: Term) -> Factors:
    return term.factors if term.level is None else (Factor(term.field or "", levels=(term.level,)),)


def in_order(factors: Sequence[Factor]) -> Factors:
    """One spelling for each product: numbers and bends by field, and then levels."""
    return tuple(sorted(factors, key=lambda f: (bool(f.levels), f.field, not f.is_plain, repr(f))))


def _has_origin(factor: Factor, used: Mapping[str, Used]) -> bool:
    return factor.is_plain and used[factor.field].kind == "number" and used[factor.field].function != "trend"


def divisors(factors: Factors, used: Mapping[str, Used]) -> Iterator[tuple[Factors, float]]:
    """The raw products that this one about its origins is a sum of, with their binomial weights."""
    choices = (range(f.power + 1) if _has_origin(f, used) else [f.power] for f in factors)
    for powers in product(*choices):
        pairs = list(zip(factors, powers, strict=True))
        weights = (math.comb(f.power, n) * (-used[f.field].origin) ** (f.power - n) for f, n in pairs)
        yield tuple(replace(f, power=n) for f, n in pairs if n), math.prod(weights)


def can_centre(factors: Factors, used: Mapping[str, Used], present: Container[Factors]) -> bool:
    """Whether moving the origins leaves the model the same, as it does if it has each divisor."""
    return all(each in present or each in ((), factors) for each, _ in divisors(factors, used))


class Trend(NamedTuple):
    field: str
    column: int
    origin: float


class Layout:
    """The columns of a model's terms.

    A calendar's level is learned as a difference from the one that stood in for it, whose column is 1 in its
    rows too. So a new month starts where the last one ended. A trend's column has days since 1970, and the
    published trend days since its origin.
    """

    def __init__(self, known: Known) -> None:
        self._used, self._terms, raw = known.used, known.terms, set(known.raw)
        self.own: dict[tuple[str, str, str | None], int] = {}  # By kind, field and level.
        self.products: list[tuple[int, Factors, bool]] = []  # The column, and whether it is centred.
        for column, term in enumerate(known.terms):
            if is_product(term):
                self.products.append((column, term.factors, term.name not in raw))
            else:
                name = term.factors[0].field if term.field is None else term.field
                self.own[term.kind, name, term.level] = column
        self.links: list[tuple[int, int]] = []  # The columns of a stand-in and its level, oldest level first.
        self.trend: Trend | None = None
        for name, used in known.used.items():
            if used.function == "trend":
                self.trend = Trend(name, self.own.get(("number", name, None), -1), used.origin)
            elif used.function in CYCLES:
                for at, level in enumerate(used.levels[1:], 1):
                    before = stand_in(used.function, level, used.levels[:at])
                    if ("level", name, before) in self.own:
                        self.links.append((self.own["level", name, before], self.own["level", name, level]))

    def link(self, x: Floats) -> None:
        for before, level in reversed(self.links):
            x[:, before] += x[:, level]

    def unlink(self, x: Floats) -> None:
        for before, level in self.links:
            x[:, before] -= x[:, level]

    def origin(self, factor: Factor, *, centred: bool) -> float:
        used = self._used[factor.field]
        is_moved = used.function == "trend" or (centred and _has_origin(factor, self._used))
        return used.origin if is_moved else factor.minus or 0.0

    def members(self, factor: Factor) -> list[float]:
        """The factor's value for a missing cell, and for each of its field's levels."""
        return [0.0, *(float(level in factor.levels) for level in self._used[factor.field].levels)]

    def inputs(self, x: Floats) -> dict[str, Floats]:
        """Each field's number in these rows; for a category, its level's rank, or -1 where it is missing."""
        found = {}
        for name, used in self._used.items():
            if used.hidden:  # Only for a new product, whose new field or level the earlier rows lack.
                found[name] = np.full(len(x), -1.0 if used.kind == "category" else used.origin)
                continue
            if used.kind != "category":
                found[name] = x[:, self.own["number", name, None]]
                continue
            ranks = found[name] = np.zeros(len(x))
            for rank, level in enumerate(used.levels):  # A level comes after those that it is linked to.
                if (column := self.own.get(("level", name, level))) is not None:
                    ranks[x[:, column] != 0] = rank
            if used.has_indicator:
                ranks[x[:, self.own["missing", name, None]] != 0] = -1
        return found

    def multiply(self, x: Floats, first: int, moved: Container[str]) -> None:
        """Write the products from this column on, and those of these fields, to the kernel's bits."""
        inputs = self.inputs(x)
        for column, factors, centred in self.products:
            if column >= first or any(factor.field in moved for factor in factors):
                parts = [self._value(f, inputs[f.field], centred) for f in factors for _ in range(f.power)]
                x[:, column] = reduce(np.multiply, parts) + 0.0

    def _value(self, factor: Factor, values: Floats, centred: bool) -> Floats:
        if factor.levels:
            return np.array(self.members(factor))[values.astype(np.int64) + 1]
        origin = self.origin(factor, centred=centred)
        if factor.above is not None or factor.below is not None:
            return np.asarray(factor.of(values))
        shifted = replace(factor, minus=origin).of(values)
        return np.where(np.abs(shifted) <= ROUNDING * abs(origin), 0.0, shifted)

    def needed(self) -> set[Factors]:
        """The products that others are centred on."""
        centred = (factors for _, factors, is_centred in self.products if is_centred)
        return {each for factors in centred for each, _ in divisors(factors, self._used) if each != factors}

    @property
    def has_origins(self) -> bool:
        """Whether there are products of numbers, and all of them are centred."""
        kinds = {centred for _, fs, centred in self.products if any(_has_origin(f, self._used) for f in fs)}
        return kinds == {True}

    def unlinked(self, inner: Floats) -> Floats:
        """[intercept, coefficients] for levels that stand alone, and a trend that starts at its origin."""
        fit = inner.copy()
        for before, level in self.links:
            fit[1 + level] += fit[1 + before]
        if self.trend and self.trend.column >= 0:
            fit[0] += self.trend.origin * fit[1 + self.trend.column]
        return fit

    def raw_map(self) -> Floats | None:
        """The matrix that takes [intercept, inner coefficients] to raw ones; None if they are the same."""
        centred = [(at, fs) for at, fs, is_centred in self.products if is_centred]
        if not (self.links or self.trend or any(_has_origin(f, self._used) for _, fs in centred for f in fs)):
            return None
        position: dict[Factors, int] = {(): -1} | {
            factors_of(t): at for at, t in enumerate(self._terms) if t.kind != "missing"
        }
        matrix = self.unlinked(np.eye(1 + len(self._terms)))
        for column, factors in centred:
            for divisor, weight in divisors(factors, self._used):
                matrix[1 + position[divisor], 1 + column] = weight
        return matrix
