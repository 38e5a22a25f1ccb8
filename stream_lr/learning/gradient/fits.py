"""Owns the kernel's memory: makes it, widens it, saves it, and reads it as linear models."""

from collections.abc import Sequence

import numpy as np

from stream_lr.arrays import Flags, Floats, aligned, aligned_zeros
from stream_lr.features.encoder import Column
from stream_lr.kernels import costs
from stream_lr.kernels import terms as t
from stream_lr.kernels.candidates.gradient import set_fit
from stream_lr.kernels.candidates.ridge import BOLD
from stream_lr.kernels.candidates.table import COLUMNS, NAMES
from stream_lr.kernels.gradient import lanes, textbook
from stream_lr.kernels.guard import FIRST_ROWS
from stream_lr.kernels.layout import (
    AUTO,
    COLUMN,
    EXACT,
    FIT,
    FITS,
    LONG,
    MINIBATCH,
    PROGRESS,
    RULES,
    SCALINGS,
    SGD,
    Memory,
    Records,
)
from stream_lr.kernels.long.moments import Memories
from stream_lr.kernels.row_loop import Serving, learn_rows
from stream_lr.kernels.serving.blend import write_bank
from stream_lr.kernels.vectors import WIDTH
from stream_lr.learning.long.memory import Refill, widen_fits
from stream_lr.learning.saving import State, fill
from stream_lr.settings.model import ModelSettings

# The reach of a term that is far from its mean whenever it is not 0. The guard judges its fields instead.
UNJUDGED = np.inf
# Settings, scratch, what follows the clock, and the columns. Every other array is saved under its name.
_UNSAVED = ("rules", "published", "predictions", "target", "terms")
SAVED_COSTS = {name: fit for fit, name in enumerate(NAMES[:LONG])} | {
    "served": costs.SERVED,
    "delayed": costs.DELAYED,
}


def _spread_out(columns: Records) -> tuple[Records, Floats]:
    """The target and the terms, as the kernels have them."""
    count = len(columns) - 1
    terms = aligned_zeros((t.ROWS, count + -count % WIDTH))
    terms[t.INDICATOR] = -1
    terms[: len(t.FIELDS), :count] = columns[1:].view((np.float64, len(t.FIELDS))).T
    return columns[:1].copy(), terms


def _blank_memory(rules: Records, columns: Records) -> Memory:
    rate = rules["fixed_rate"][0]
    progress = np.zeros(1, PROGRESS)
    progress["surge"], progress["streaks"] = 1, 0.5
    fits = np.zeros(len(FITS), FIT)
    fits["rate"] = rate
    lane_table = aligned_zeros(lanes.LANES_SHAPE)
    lane_table[lanes.SHARE] = 1 / WIDTH
    return Memory(
        rules,
        progress,
        *_spread_out(columns),
        fits,
        lane_table,
        weights=aligned_zeros((len(columns), textbook.COLUMNS if rate else lanes.COLUMNS)),
        recent=aligned_zeros(costs.RECENT_SHAPE),
        history=np.zeros((costs.HISTORY, 2)),
        bank=aligned_zeros((len(columns), COLUMNS)),
        published=np.full(len(columns), np.nan),
        predictions=aligned_zeros((2, COLUMNS)),
    )


def _saved_views(memory: Memory) -> State:
    return {name: array for name, array in memory._asdict().items() if name not in _UNSAVED} | {
        "fits": {name: memory.fits[fit : fit + 1] for fit, name in enumerate(FITS)},
        "recent": {name: memory.recent[:, :, predictor] for name, predictor in SAVED_COSTS.items()},
        "lanes": memory.lanes[: lanes.PREDICTION],
    }


class OnlineFits:
    def __init__(self, settings: ModelSettings) -> None:
        rate = 0.0 if isinstance(settings.learning_rate, str) else float(settings.learning_rate)
        serve = AUTO if settings.serve == "auto" else FITS.index(settings.serve)
        self._stepping = {"rate": rate, "scaling": settings.scaling}
        rules = np.array(
            [(serve, rate, settings.batch_size, settings.l2, SCALINGS.index(settings.scaling))], RULES
        )
        self.memory = _blank_memory(rules, np.zeros(1, COLUMN))

    @property
    def terms(self) -> int:
        return len(self.memory.bank) - 1

    @property
    def columns(self) -> Records:
        """A copy of the target's record, and then one for each term."""
        table = np.empty((1 + self.terms, len(t.FIELDS)))
        table[0] = self.memory.target.view(np.float64)
        table[1:] = self.memory.terms[: len(t.FIELDS), : self.terms].T
        return table.view(COLUMN)[:, 0]

    @columns.setter
    def columns(self, columns: Records) -> None:
        target, terms = _spread_out(columns)
        self.memory = self.memory._replace(target=target, terms=terms)

    def widen(self, columns: Sequence[Column], earlier: Floats, first_row: Floats) -> list[Refill]:
        """Admit terms with weight 0, and return the fills that moved. `earlier` has them in recent rows."""
        memory, old, present = self.memory, self.terms, self.columns
        widened = np.zeros(1 + len(columns), COLUMN)
        widened[: 1 + old], added = present, widened[1 + old :]
        added["binary"] = binary = np.array([column.binary for column in columns[old:]], bool)
        added["origin"] = np.where(binary, 0, first_row[old:])
        added["reach"] = [UNJUDGED if column.sparse else 0 for column in columns[old:]]
        if memory.progress["samples"][0] >= FIRST_ROWS:
            # A late number starts as a constant at its fill, so that the guard judges its first value.
            fills = [column.fill for column in columns[old:]]
            added["mean"] = added["origin"] = added["low"] = added["high"] = fills
            added["weight"] = present["weight"][0] / memory.progress["accepted"][0]
        if len(earlier):
            share = earlier[:, binary].sum(axis=0) / len(earlier)
            added["weight"][binary], added["mean"][binary] = present["weight"][0], share
            added["variance"][binary] = share * (1 - share)
        refills = [
            (term, columns[term].indicator, move)
            for term in (memory.terms[t.INDICATOR] >= 0).nonzero()[0].tolist()
            if (move := columns[term].fill - memory.terms.item(t.FILL, term))
        ]
        widened["exact"] = widen_fits(present["exact"], len(added), refills)
        widened["indicator"][1:] = [column.indicator for column in columns]
        widened["fill"][1:] = [column.fill for column in columns]
        target, terms = _spread_out(widened)
        self.memory = memory._replace(
            target=target,
            terms=terms,
            weights=aligned(widen_fits(memory.weights, len(added), ())),
            bank=aligned(widen_fits(memory.bank, len(added), refills)),
            published=widen_fits(memory.published, len(added), refills),
        )
        return refills

    def revise(self, columns: Sequence[Column], kept: list[int], mapping: Floats, long: Memories) -> Floats:
        """Take on other terms, with the long memory's statistics. Returns FITS in them, for `go_on_from`."""
        old, present, fits = self.memory, self.columns, np.empty_like(self.memory.bank)
        write_bank(old, fits)
        new, weight = slice(len(kept), len(columns)), long.totals["weight"][0] or 1.0
        added = np.zeros(len(columns) - len(kept), COLUMN)
        added["binary"], added["weight"] = [each.binary for each in columns[new]], present["weight"][0]
        added["mean"], (added["low"], added["high"]) = long.moments[0, -1, new], long.ranges[:, new]
        added["variance"] = added["settled_variance"] = np.maximum(
            long.moments[0].diagonal()[new] / weight, 0
        )
        added["reach"] = UNJUDGED
        records = np.concatenate([present[:1], present[1:][kept], added], dtype=COLUMN)
        records["indicator"][1:] = [column.indicator for column in columns]
        weights = aligned_zeros((len(records), old.weights.shape[1]))
        self.memory = old._replace(
            weights=weights, bank=mapping @ old.bank, published=mapping @ old.published
        )
        self.columns = records
        return (mapping @ fits[:, : len(FITS)]).T

    def go_on_from(self, fits: Floats) -> None:
        """Set each of FITS from a row of intercept and coefficients."""
        columns, exact = self.columns, fits[EXACT]
        columns["exact"][1:] = exact[1:]
        self.columns = columns
        self.memory.progress["exact_intercept"] = exact[0] + exact[1:] @ columns["origin"][1:]
        self._set_gradient_fits([fits[SGD], fits[MINIBATCH]])

    def learn_again(self, serving: Serving, x: Floats, y: Floats, weight: Floats, outliers: Flags) -> None:
        """Forget everything, and learn the newest rows again without their outliers."""
        old = self.memory
        present = self.columns
        columns = np.zeros_like(present)
        for name in ("binary", "indicator", "fill"):
            columns[name] = present[name]
        columns["reach"][present["reach"] == UNJUDGED] = UNJUDGED
        columns["origin"][1:] = np.where(columns["binary"][1:], 0, np.median(x, axis=0))
        new = self.memory = _blank_memory(old.rules, columns)
        new.progress["samples"] = old.progress["samples"] - len(y)
        new.fits["rollbacks"] = old.fits["rollbacks"]
        learn_rows(new, serving, x, y, weight, outliers, np.empty(len(y)))

    def relearn(
        self,
        serving: Serving,
        columns: Sequence[Column],
        x: Floats,
        y: Floats,
        weight: Floats,
        outliers: Flags,
    ) -> None:
        """Start again in other terms from these rows. The counts and the costs go on."""
        old = self.memory
        self.memory = _blank_memory(old.rules, np.zeros(1, COLUMN))
        self.widen(columns, x[:0], np.zeros(len(columns)))
        if len(y):
            self.memory.progress["samples"] = len(y)
            self.learn_again(serving, x, y, weight, outliers)
        for name in ("samples", "outliers", "blocks", "history_length"):
            self.memory.progress[name] = old.progress[name]
        self.memory.fits["rollbacks"] = old.fits["rollbacks"]
        self.memory = self.memory._replace(recent=old.recent, history=old.history)

    def start_from(self, moments: Floats, weight: float, noise: float) -> None:
        """Take the statistics from the long memory, and let every fit go on from the long fit."""
        memory = self.memory
        columns, progress, fit = self.columns, memory.progress, memory.bank[:, LONG]
        means, variances = np.roll(moments[-1], 1), np.roll(moments.diagonal() / weight, 1)
        columns["mean"], columns["variance"], columns["settled_variance"] = means, variances, variances
        columns["low"], columns["high"] = means - 3 * np.sqrt(variances), means + 3 * np.sqrt(variances)
        columns["origin"] = np.where(columns["binary"], 0, means)
        columns["reach"][columns["reach"] < UNJUDGED] = 0
        progress["noise"] = progress["latest_noise"] = memory.fits["loss"] = noise
        progress["error_reach"], progress["surge"], memory.lanes[lanes.LOSS] = 0, 1, noise
        memory.bank[:, BOLD + 1 :], self.columns = 0, columns
        self.go_on_from(np.array([fit] * len(FITS)))

    def _set_gradient_fits(self, fits: Sequence[Floats]) -> None:
        self.memory.weights[:], self.memory.progress["batch_rows"] = 0, 0
        for number, fit in enumerate(fits):
            set_fit(self.memory, number, fit.copy())

    @property
    def rollbacks(self) -> list[int]:
        return [int(count) for count in self.memory.fits["rollbacks"][: MINIBATCH + 1].tolist()]

    @property
    def rounding_cost(self) -> float:
        """A cost that rounding alone could cause."""
        target = self.memory.target[0]
        return float(1e-12 * target["variance"] + (1e-13 * target["mean"]) ** 2)

    def state(self) -> State:
        return _saved_views(self.memory) | {"columns": self.columns} | self._stepping

    def restore(self, state: State) -> None:
        rules, old_rules = self.memory.rules, self.memory.rules.copy()
        old_rules["fixed_rate"], old_rules["scaling"] = state["rate"], SCALINGS.index(state["scaling"])
        columns = np.zeros(len(state["columns"]), COLUMN)
        fill(columns, state["columns"])
        self.memory = _blank_memory(old_rules, columns)
        fill(_saved_views(self.memory), state)
        if old_rules != rules:
            self._change_stepping(rules)

    def _change_stepping(self, rules: Records) -> None:
        """Go on from the same predictions under another rate or scaling."""
        old, fits = self.memory, np.empty_like(self.memory.bank)
        write_bank(old, fits)
        new = _blank_memory(rules, self.columns)
        blank = self.memory = old._replace(rules=rules, fits=new.fits, lanes=new.lanes, weights=new.weights)
        for name in ("rollbacks", "loss"):
            blank.fits[name] = old.fits[name]
        self._set_gradient_fits([fits[:, SGD], fits[:, MINIBATCH]])
