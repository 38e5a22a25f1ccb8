"""Puts the rows that came before a change of the schema in the new terms."""

import math
from collections.abc import Callable, Set
from copy import copy
from functools import reduce

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.features.classifier import Candidate
from stream_lr.features.known import Used
from stream_lr.features.names import missing_term, number_term
from stream_lr.features.powers import is_product
from stream_lr.features.register import Amendments
from stream_lr.features.schema import Schema
from stream_lr.kernels.encoding import ROUNDING
from stream_lr.scoring.terms import Factor, Term


def backfill(schema: Schema, kept: list[int], last: Amendments, learned: int) -> Callable[[Floats], Floats]:
    """A function of the newest of the `learned` earlier rows, oldest first, whose terms `kept` stay."""
    terms, degree, added = list(schema.known.terms), schema.settings.degree, last.added
    # The schema goes on before the function is called.
    used = {name: copy(schema.known.used[name]) for name in _fields_needed(schema, last)}
    width = len(terms) - len(added)

    def extend(earlier: Floats) -> Floats:
        x = np.zeros((len(earlier), len(terms)))
        if not len(earlier):
            return x
        x[:, :width] = earlier[:, kept] if last.retired else earlier
        numbers = np.arange(learned - len(earlier), learned)
        for place, term in enumerate(added, width):
            name = term.factors[0].field if term.field is None else term.field
            if name in last.admitted and not is_product(term):
                x[:, place] = _recall(term, used[name], last.admitted[name], numbers)
        for name in used.keys() & {*last.refilled, *last.unflagged, *last.codes}:
            values = x[:, terms.index(number_term((Factor(name),), degree))]
            missing = values == (0 if name in last.unflagged else last.codes.get(name, math.nan))
            if used[name].has_indicator:
                indicator = x[:, terms.index(missing_term(name, degree))]
                indicator[missing] = 1
                missing = indicator == 1
            values[missing] = used[name].fill
        if degree > 1:
            _multiply(terms, used, x, 0 if last.codes else width)
        return x

    return extend


def _fields_needed(schema: Schema, last: Amendments) -> Set[str]:
    named = {*last.admitted, *last.refilled, *last.unflagged, *last.codes}
    return schema.known.used.keys() if schema.settings.degree > 1 else schema.known.used.keys() & named


def _recall(term: Term, used: Used, past: Candidate, numbers: Ints) -> Floats:
    values = np.array([_value(term, used, label) for label in ["", *past.runs]])
    return values[np.searchsorted(past.starts, numbers, side="right")]


def _value(term: Term, used: Used, label: str) -> float:
    if used.kind == "category":
        return float(label == (term.level or ""))
    if used.kind == "ordinal":
        number = float(used.levels.index(label)) if label in used.levels else math.nan
    else:
        number = used.read(label)
    if term.kind == "missing":
        return float(not math.isfinite(number))
    return number + 0.0 if math.isfinite(number) else used.fill


def _multiply(terms: list[Term], used: dict[str, Used], x: Floats, first: int) -> None:
    """Factors are multiplied in the kernel's order, so the values are the kernel's to the bit."""
    plain = {
        term.factors[0].field: x[:, place]
        for place, term in enumerate(terms)
        if term.factors and not is_product(term)
    }
    for place, term in enumerate(terms[first:], first):
        if is_product(term):
            shifted = [
                _shift(plain[f.field], used[f.field].fill) for f in term.factors for _ in range(f.power)
            ]
            x[:, place] = reduce(np.multiply, shifted)


def _shift(values: Floats, origin: float) -> Floats:
    shifted = values - origin
    return np.where(np.abs(shifted) <= ROUNDING * abs(origin), 0.0, shifted)
