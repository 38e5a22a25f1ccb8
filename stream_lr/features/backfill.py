"""The values of newly admitted terms on the rows that came before them."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.features.classifier import Candidate
from stream_lr.features.known import Used
from stream_lr.features.names import missing_term, number_term
from stream_lr.features.powers import is_product
from stream_lr.features.schema import Schema
from stream_lr.kernels.encoding import ROUNDING
from stream_lr.rows.cells import read_number
from stream_lr.scoring.terms import Factor, Term


def backfill(schema: Schema, added: list[Term], learned: int) -> Callable[[Floats], Floats]:
    """A function that puts the newest of the `learned` earlier rows, oldest first, in the new terms."""
    terms, admitted, degree = list(schema.known.terms), schema.admitted, schema.settings.degree
    used = schema.known.used
    refills = [
        (
            terms.index(number_term((Factor(name),), degree)),
            terms.index(missing_term(name, degree)),
            used[name].fill,
        )
        for name in schema.refilled
    ]

    def extend(earlier: Floats) -> Floats:
        if not len(earlier):
            return np.empty((0, len(terms)))
        earlier = earlier.copy()
        for place, indicator, fill in refills:
            earlier[earlier[:, indicator] == 1, place] = fill
        numbers = np.arange(learned - len(earlier), learned)
        columns = np.zeros((len(earlier), len(added)))
        for place, term in enumerate(added):
            name = term.factors[0].field if term.field is None else term.field
            if name in admitted and not is_product(term):
                columns[:, place] = _recall(term, used[name], admitted[name], numbers)
        if any(map(is_product, added)):
            _multiply(terms, used, earlier, columns)
        return np.hstack([earlier, columns])

    return extend


def _recall(term: Term, used: Used, past: Candidate, numbers: Ints) -> Floats:
    values = np.array([_value(term, used, label) for label in ["", *past.runs]])
    return values[np.searchsorted(past.starts, numbers, side="right")]


def _value(term: Term, used: Used, label: str) -> float:
    if used.kind == "category":
        return float(label == (term.level or ""))
    if used.kind == "ordinal":
        number = float(used.levels.index(label)) if label in used.levels else math.nan
    else:
        number = read_number(label)
    if term.kind == "missing":
        return float(not math.isfinite(number))
    return number + 0.0 if math.isfinite(number) else used.fill


def _multiply(terms: list[Term], used: dict[str, Used], earlier: Floats, columns: Floats) -> None:
    """Factors are multiplied in the kernel's order, so the values are the kernel's to the bit."""
    width = earlier.shape[1]
    plain = {
        term.factors[0].field: earlier[:, place] if place < width else columns[:, place - width]
        for place, term in enumerate(terms)
        if term.factors and not is_product(term)
    }
    for place, term in enumerate(terms[width:]):
        if is_product(term):
            shifted = [
                _shift(plain[f.field], used[f.field].fill) for f in term.factors for _ in range(f.power)
            ]
            columns[:, place] = reduce(np.multiply, shifted)


def _shift(values: Floats, origin: float) -> Floats:
    shifted = values - origin
    return np.where(np.abs(shifted) <= ROUNDING * abs(origin), 0.0, shifted)
