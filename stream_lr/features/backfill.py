"""Puts the rows that came before a change of the schema in the new terms."""

import math
from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from stream_lr.arrays import Floats, Ints
from stream_lr.features.classifier import Candidate
from stream_lr.features.known import Known, Used
from stream_lr.features.products import Layout, is_product
from stream_lr.features.register import Amendments
from stream_lr.scoring.terms import Term


def backfill(known: Known, kept: list[int], last: Amendments, learned: int) -> Callable[[Floats], Floats]:
    """A function of the newest of the `learned` earlier rows, oldest first, whose terms `kept` stay."""
    terms, added, width = list(known.terms), last.added, len(kept)
    if not (learned or width):
        return lambda earlier: np.zeros((len(earlier), len(terms)))
    moved = known.used.keys() & {*last.refilled, *last.unflagged, *last.codes}
    moved = {name for name in moved if not known.used[name].hidden}
    multiplies = any(map(is_product, terms if last.codes else added))
    needed = {name for name, it in known.used.items() if multiplies or it.function or name in last.admitted}
    # The schema goes on before the function is called.
    used = {name: replace(known.used[name]) for name in needed | moved}
    layout = Layout(Known(terms, used, raw=known.raw))

    def extend(earlier: Floats) -> Floats:
        x = np.zeros((len(earlier), len(terms)))
        if not len(earlier):
            return x
        x[:, :width] = earlier[:, kept] if last.retired else earlier
        layout.unlink(x)
        numbers = np.arange(learned - len(earlier), learned)
        for place, term in enumerate(added, width):
            name = term.factors[0].field if term.field is None else term.field
            if name in last.admitted and not is_product(term):
                x[:, place] = _recall(term, used[name], last.admitted[name], numbers)
        for name in moved:
            values = x[:, layout.own["number", name, None]]
            code = used[name].value(last.codes.get(name, math.nan))
            missing = values == (0 if name in last.unflagged else code)
            if used[name].has_indicator:
                indicator = x[:, layout.own["missing", name, None]]
                indicator[missing] = 1
                missing = indicator == 1
            values[missing] = used[name].origin
        if multiplies:
            layout.multiply(x, width, last.codes)
        layout.link(x)
        return x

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
        number = used.read(label)
    if term.kind == "missing":
        return float(not math.isfinite(number))
    return used.value(number) + 0.0 if math.isfinite(number) else used.origin
