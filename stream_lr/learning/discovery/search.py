"""One search of a sample: which bends and products a model should have, given those that it has."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.features.encoder import Encoder
from stream_lr.features.products import Factors
from stream_lr.kernels.discovery.sample import new_columns, transpose
from stream_lr.kernels.window.ring import Samples
from stream_lr.learning.discovery.axes import Fields, Ranges
from stream_lr.learning.discovery.proposals import BENDS, PRODUCTS, Proposer
from stream_lr.learning.discovery.trial import Trial, unclipped
from stream_lr.settings.model import MOST_DISCOVERED

LEAST_ROWS = 48
ROUNDS, MOST_STEPS = 3, 12  # Each round proposes terms for what the last has left, and takes up to so many.
SPARE = 6  # The terms beyond the cap that a search may try, in place of weaker ones.
HARDLY = 0.05  # Of the rows, on one side of a knot or where a product is not 0.

Places = dict[Factors, int]
Wanted = dict[Factors, float | None]  # Each term, with its gain if it is new.


class Tenure(Enum):
    """Which of the present terms a search must leave alone."""

    NONE = 0
    UNSEEN = 1  # They may be from earlier rows, such as another season's: those that the sample hardly shows.
    ALL = 2  # The sample spans a change, which would make any of them look weak.


class Result(NamedTuple):
    terms: Wanted
    gain: float  # Over the terms that were present, as a share of the squared error.
    has_tried: bool  # Some candidate came near its bar.
    is_streaky: bool
    roaming: set[str]


def search(
    encoder: Encoder, sample: Samples, present: Sequence[str], tenure: Tenure, seen: Ranges
) -> Result | None:
    """The terms to have in place of `present`; None if the rows are too few to tell.

    `seen` has the fields' ranges in rows before the sample's.
    """
    x, y, weight, _ = sample
    if (rows := len(y)) < max(LEAST_ROWS, 2 * len(encoder.names)):
        return None
    own = {name: place for place, name in enumerate(encoder.names)}
    old = {encoder.terms[own[name]].factors: own.pop(name) for name in present}
    weight, most = weight * (rows / weight.sum()), min(MOST_DISCOVERED, len(old) + encoder.room)
    table = new_columns(x.shape[1] + 1, rows)
    transpose(np.ascontiguousarray(x), table)
    table[-1, :rows] = y
    fields = Fields(encoder, table[:-1, :rows].T, weight, seen)
    judged, unseen = _sort_out(old, fields, table[:, :rows], tenure)
    terms: Wanted = dict.fromkeys(judged)
    if not (terms or (len(fields.usable) and len(unseen) < most)):
        return Result(dict.fromkeys(unseen), 0.0, False, False, fields.roaming)
    given, most = [*own.values(), *unseen.values()], most - len(unseen)
    numbers = np.array([not encoder.columns[place].binary for place in given], np.bool_)
    trial = Trial(
        table, given, [*judged.values()], weight, max(most + SPARE, len(judged)) + BENDS + PRODUCTS, numbers
    )
    before, has_tried, pulls = trial.noise, False, trial.pulls()
    proposer = Proposer(fields, pulls, trial.target)
    price = trial.price_of_a_place() if len(terms) >= most else 0.0
    for _ in range(ROUNDS):
        if not (proposals := proposer.propose(pulls, [*terms, *unseen], price)):
            break
        room, has_tried = min(MOST_STEPS, most + SPARE - len(terms)), True
        taken = trial.admit(fields, proposals, room, set(map(unclipped, [*terms, *unseen])))
        terms |= taken
        if len(taken) < 2 or len(terms) >= most:
            break
        pulls = trial.pulls()
    if (found := list(terms.items())) and not (price and len(found) == len(judged)):
        kept = (found[place] for place in trial.prune(most))
        terms = {term if gain is None else fields.bounded(term): gain for term, gain in kept}
    terms |= dict.fromkeys(unseen)
    return Result(terms, 1 - trial.noise / before, has_tried, trial.is_streaky, fields.roaming)


def _sort_out(old: Places, fields: Fields, table: Floats, tenure: Tenure) -> tuple[Places, Places]:
    """The terms that the sample can judge, and those that it hardly shows. Stale bounds are renewed in it."""
    judged, unseen = {}, {}
    for term, place in old.items():
        if tenure is not Tenure.NONE:
            share = np.count_nonzero(table[place]) / table.shape[1]
            is_unseen = share < HARDLY or (share > 1 - HARDLY and not term[1:])
            if tenure is Tenure.ALL or (is_unseen and len(old) < MOST_DISCOVERED):
                unseen[term] = place
                continue
        if (bounded := fields.bounded(term, table[place])) != term:
            table[place] = fields.values(bounded)
        judged[bounded] = place
    return judged, unseen
