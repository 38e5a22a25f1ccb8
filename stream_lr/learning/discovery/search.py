"""One search of a sample: which bends and products a model should have, given those that it has."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from stream_lr.arrays import Floats
from stream_lr.features.encoder import Encoder
from stream_lr.features.products import Factors
from stream_lr.learning.discovery.axes import Category, Number, factor_values, least_support
from stream_lr.learning.discovery.bounds import clipped, clipped_bend, is_stale
from stream_lr.learning.discovery.proposals import BENDS, PRODUCTS, Proposal, Proposer
from stream_lr.learning.discovery.trial import Trial
from stream_lr.scoring.terms import Factor
from stream_lr.settings.model import MOST_DISCOVERED

LEAST_ROWS = 48
ROUNDS, MOST_STEPS = 3, 12  # Each round proposes terms for what the last has left, and takes up to so many.
SPARE = 6  # The terms beyond the cap that a search may try, in place of weaker ones.
PROMISING = 0.7  # Of its bar: a term that promises less gets no trial.

Wanted = dict[Factors, float | None]  # Each term, with its gain if it is new.


class Result(NamedTuple):
    terms: Wanted
    gain: float  # Over the terms that were present, as a share of the squared error.
    has_tried: bool  # Some candidate came near its bar.
    roaming: set[str]


def unclipped(term: Factors) -> Factors:
    """What stays of a term when its bounds are renewed, or its numbers centred elsewhere."""
    return tuple(replace(factor, low=None, high=None, minus=None) for factor in term)


class _Fields:
    """A sample's rows, field by field."""

    def __init__(self, encoder: Encoder, x: Floats, weight: Floats) -> None:
        self._fields = fields = {field.name: field for field in encoder.fields}
        self._inputs = inputs = {name: np.array(values) for name, values in encoder.inputs(x).items()}
        axes = [
            (Category if fields[name].kind == "category" else Number)(fields[name], inputs[name], weight)
            for name in encoder.settled
        ]
        self.axes = [axis for axis in axes if axis.is_usable]
        self.roaming = {axis.name for axis in axes if axis.roams}

    def values(self, term: Factors) -> Floats:
        return reduce(
            np.multiply, (factor_values(f, self._fields[f.field], self._inputs[f.field]) for f in term)
        )

    def bounded(self, term: Factors, *, renew: bool) -> Factors:
        """With bounds for the rows in which it is not 0. Without `renew`, they stay while they clip few."""
        rows = np.flatnonzero(self.values(term))

        def suited(factor: Factor) -> Factor:
            inputs = self._inputs[factor.field]
            if factor.levels or not len(rows) or not (renew or is_stale(factor, inputs[rows])):
                return factor
            return clipped(factor, inputs[rows]) if term[1:] else clipped_bend(factor, inputs)

        return tuple(map(suited, term))


def search(encoder: Encoder, x: Floats, y: Floats, weight: Floats, present: Sequence[str]) -> Result | None:
    """The terms to have in place of `present`; None if the rows are too few to tell."""
    if len(y) < max(LEAST_ROWS, 2 * len(encoder.names)):
        return None
    own = {name: place for place, name in enumerate(encoder.names)}
    old = [encoder.terms[own.pop(name)].factors for name in present]
    weight, most = weight / weight.mean(), min(MOST_DISCOVERED, len(old) + encoder.room)
    fields = _Fields(encoder, x, weight)
    steady = (term for term in old if fields.roaming.isdisjoint(factor.field for factor in term))
    terms: Wanted = dict.fromkeys(fields.bounded(term, renew=False) for term in steady)
    if not (fields.axes or terms):
        return Result({}, 0.0, False, fields.roaming)
    trial = Trial(x.T[list(own.values())], y, weight, most + SPARE + BENDS + PRODUCTS)
    trial.add(list(map(fields.values, terms)))
    residuals, noise = trial.residuals()
    before, has_tried = noise, False
    proposer = Proposer(fields.axes, weight, residuals, trial.target)
    for _ in range(ROUNDS):
        proposals = _promising(proposer.propose(weight * residuals / noise**0.5, list(terms)), terms)
        if not proposals:
            break
        values, has_tried = [fields.values(proposal.factors) for proposal in proposals], True
        is_rare = np.array([np.count_nonzero(each) < least_support(len(y)) for each in values])
        bars = np.where(is_rare, np.inf, np.array([(each.bar, each.first_bar) for each in proposals]).T)
        room = min(MOST_STEPS, most + SPARE - len(terms))
        taken = trial.admit(values, room, bars[0], None if terms else bars[1])
        terms |= {fields.bounded(proposals[at].factors, renew=True): gain for at, gain in taken.items()}
        if len(taken) < 2 or len(terms) >= most:
            break
        residuals, noise = trial.residuals()
    if not (found := list(terms.items())):
        return Result({}, 0.0, has_tried, fields.roaming)
    terms = dict(found[place] for place in trial.prune(most))
    return Result(terms, 1 - trial.residuals()[1] / before, has_tried, fields.roaming)


def _promising(proposals: list[Proposal], terms: Wanted) -> list[Proposal]:
    if not any(terms or each.promise > PROMISING * each.first_bar for each in proposals):
        return []
    known = set(map(unclipped, terms))
    return [it for it in proposals if it.promise > PROMISING * it.bar and unclipped(it.factors) not in known]
