"""One search of a sample: which bends and products a model should have, given those that it has."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.features.encoder import Encoder
from stream_lr.features.products import Factors
from stream_lr.kernels.discovery.sample import new_columns, transpose
from stream_lr.learning.discovery.axes import Fields
from stream_lr.learning.discovery.proposals import BENDS, PRODUCTS, Proposer
from stream_lr.learning.discovery.trial import Trial, unclipped
from stream_lr.settings.model import MOST_DISCOVERED

LEAST_ROWS = 48
ROUNDS, MOST_STEPS = 3, 12  # Each round proposes terms for what the last has left, and takes up to so many.
SPARE = 6  # The terms beyond the cap that a search may try, in place of weaker ones.

Wanted = dict[Factors, float | None]  # Each term, with its gain if it is new.


class Result(NamedTuple):
    terms: Wanted
    gain: float  # Over the terms that were present, as a share of the squared error.
    has_tried: bool  # Some candidate came near its bar.
    roaming: set[str]


def search(encoder: Encoder, x: Floats, y: Floats, weight: Floats, present: Sequence[str]) -> Result | None:
    """The terms to have in place of `present`; None if the rows are too few to tell."""
    if (rows := len(y)) < max(LEAST_ROWS, 2 * len(encoder.names)):
        return None
    own = {name: place for place, name in enumerate(encoder.names)}
    old = {encoder.terms[own[name]].factors: own.pop(name) for name in present}
    weight, most = weight * (rows / weight.sum()), min(MOST_DISCOVERED, len(old) + encoder.room)
    table = new_columns(x.shape[1] + 1, rows)
    transpose(np.ascontiguousarray(x), table)
    table[-1, :rows] = y
    fields = Fields(encoder, table[:-1, :rows].T, weight)
    steady = _steady(old, fields, table[:, :rows])
    terms: Wanted = dict.fromkeys(steady)
    if not (len(fields.usable) or terms):
        return Result({}, 0.0, False, fields.roaming)
    trial = Trial(table, [*own.values()], [*steady.values()], weight, most + SPARE + BENDS + PRODUCTS)
    before, has_tried, pulls = trial.noise, False, trial.pulls()
    proposer = Proposer(fields, pulls, trial.target)
    price = trial.price_of_a_place() if len(terms) >= most else 0.0
    for _ in range(ROUNDS):
        if not (proposals := proposer.propose(pulls, list(terms), price)):
            break
        room, has_tried = min(MOST_STEPS, most + SPARE - len(terms)), True
        taken = trial.admit(fields, proposals, room, set(map(unclipped, terms)))
        terms |= taken
        if len(taken) < 2 or len(terms) >= most:
            break
        pulls = trial.pulls()
    if not (found := list(terms.items())) or (price and len(found) == len(steady)):
        return Result(terms, 0.0, has_tried, fields.roaming)
    kept = (found[place] for place in trial.prune(most))
    terms = {term if gain is None else fields.bounded(term): gain for term, gain in kept}
    return Result(terms, 1 - trial.noise / before, has_tried, fields.roaming)


def _steady(old: dict[Factors, int], fields: Fields, table: Floats) -> dict[Factors, int]:
    """The terms whose fields do not roam, with their places. Bounds that clip too much are renewed there."""
    steady = {}
    for term, place in old.items():
        if fields.roaming.isdisjoint(factor.field for factor in term):
            if (bounded := fields.bounded(term, table[place])) != term:
                table[place] = fields.values(bounded)
            steady[bounded] = place
    return steady
