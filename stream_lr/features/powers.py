"""Powers and products of numeric fields, computed about an origin and published raw."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations_with_replacement, groupby, product

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.scoring.terms import Factor, Term


def monomials(fields: Sequence[str], degree: int) -> Iterator[tuple[Factor, ...]]:
    """Lowest degree first, so that wherever a cap cuts them off, each one's divisors are in."""
    for total in range(2, degree + 1):
        for names in combinations_with_replacement(sorted(fields), total):
            yield tuple(Factor(name, len(list(repeats))) for name, repeats in groupby(names))


def is_product(term: Term) -> bool:
    return bool(term.factors) and (len(term.factors) > 1 or term.factors[0].power > 1)


def raw_map(terms: Sequence[Term], origins: Mapping[str, float]) -> Floats:
    """The matrix that takes [intercept, inner coefficients] to raw ones, by the binomial theorem."""
    position = {term.factors: place for place, term in enumerate(terms, 1) if term.factors} | {(): 0}
    matrix = np.eye(1 + len(terms))
    for place, term in enumerate(terms, 1):
        if not is_product(term):
            continue
        for powers in product(*(range(factor.power + 1) for factor in term.factors)):
            pairs = list(zip(term.factors, powers, strict=True))
            divisor = tuple(Factor(factor.field, power) for factor, power in pairs if power)
            matrix[position[divisor], place] = math.prod(
                math.comb(factor.power, power) * (-origins[factor.field]) ** (factor.power - power)
                for factor, power in pairs
            )
    return matrix
