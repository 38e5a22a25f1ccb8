"""Owns the kernel's memory: makes it, widens it, saves it, and reads it as linear models."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Flags, Floats
from stream_lr.features.encoder import Column
from stream_lr.kernels import costs, readout
from stream_lr.kernels import row_loop as kernel
from stream_lr.kernels.gradient import lanes, textbook
from stream_lr.kernels.guard import FIRST_ROWS
from stream_lr.kernels.layout import (
    AUTO,
    COLUMN,
    FIT,
    FITS,
    LAST,
    MEAN,
    MINIBATCH,
    PREDICTORS,
    PROGRESS,
    RULES,
    SCALINGS,
    SERVED,
    SGD,
    Memory,
    Records,
)
from stream_lr.kernels.vectors import WIDTH
from stream_lr.learning.saving import State, fill
from stream_lr.settings.model import ModelSettings

# Settings, scratch, and what follows the clock. Every other array of Memory is saved under its name.
_UNSAVED = ("rules", "published", "predictions", "scratch")
_SAVED_COSTS = {name: fit for fit, name in enumerate(FITS)} | {"served": SERVED, "mean": MEAN, "last": LAST}


class Reading(NamedTuple):
    fits: Floats  # A row of intercept and coefficients for each of the three.
    served: int
    costs: list[float | None]  # Each predictor's; None before its first prediction.
    rates: list[float]  # Of the two gradient fits, like the next.
    rollbacks: list[int]
    lags: bool  # Whether the served fit has lately predicted clearly worse than the exact one.
    outliers: int
    history_end: float  # The samples at the end of the cost history.


def _blank_memory(rules: Records, columns: Records) -> Memory:
    rate = rules["fixed_rate"][0]
    progress = np.zeros(1, PROGRESS)
    progress["surge"] = 1
    fits = np.zeros(len(FITS), FIT)
    fits["rate"] = rate
    lane_table = np.zeros(lanes.LANES_SHAPE)
    lane_table[lanes.SHARE] = 1 / WIDTH
    return Memory(
        rules,
        progress,
        columns,
        fits,
        lane_table,
        weights=np.zeros((len(columns), textbook.COLUMNS if rate else lanes.COLUMNS)),
        recent=np.zeros(costs.RECENT_SHAPE),
        history=np.zeros((costs.HISTORY, 2)),
        published=np.full(len(columns), np.nan),
        predictions=np.zeros(PREDICTORS),
        scratch=np.zeros((2, len(columns) - 1)),
    )


def _saved_views(memory: Memory) -> State:
    return {name: array for name, array in memory._asdict().items() if name not in _UNSAVED} | {
        "fits": {name: memory.fits[fit : fit + 1] for fit, name in enumerate(FITS)},
        "recent": {name: memory.recent[:, :, predictor] for name, predictor in _SAVED_COSTS.items()},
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

    def widen(self, columns: Sequence[Column], earlier: Floats, first_row: Floats) -> None:
        """Admit terms with weight 0. `earlier` has recent rows in the new terms."""
        memory = self.memory
        old = len(memory.columns) - 1
        added = np.zeros(len(columns) - old, COLUMN)
        added["binary"] = binary = np.array([column.binary for column in columns[old:]], bool)
        added["origin"] = np.where(binary, 0, first_row[old:])
        if memory.progress["samples"][0] >= FIRST_ROWS:
            # A late number starts as a constant at its fill, so that the guard judges its first value.
            fills = [column.fill for column in columns[old:]]
            added["mean"] = added["origin"] = added["low"] = added["high"] = fills
            added["weight"] = memory.columns["weight"][0] / memory.progress["accepted"][0]
        if len(earlier):
            share = earlier[:, old:][:, binary].mean(axis=0)
            added["weight"][binary], added["mean"][binary] = memory.columns["weight"][0], share
            added["variance"][binary] = share * (1 - share)
        widened = np.concatenate([memory.columns, added], dtype=COLUMN)
        for term, column in zip(widened[1:], columns[:old], strict=False):
            if term["indicator"] >= 0:  # The exact fit must predict the same with a fill that has moved.
                widened["exact"][1 + column.indicator] += term["exact"] * (term["fill"] - column.fill)
        widened["indicator"][1:] = [column.indicator for column in columns]
        widened["fill"][1:] = [column.fill for column in columns]
        self.memory = memory._replace(
            columns=widened,
            weights=np.vstack([memory.weights, np.zeros((len(added), memory.weights.shape[1]))]),
            published=np.append(memory.published, np.zeros(len(added))),
            scratch=np.zeros((2, len(columns))),
        )

    def learn_again(self, x: Floats, y: Floats, weight: Floats, outliers: Flags) -> None:
        """Forget everything, and learn the newest rows again without their outliers."""
        old = self.memory
        columns = np.zeros_like(old.columns)
        for name in ("binary", "indicator", "fill"):
            columns[name] = old.columns[name]
        columns["origin"][1:] = np.where(columns["binary"][1:], 0, np.median(x, axis=0))
        new = self.memory = _blank_memory(old.rules, columns)
        new.progress["samples"] = old.progress["samples"] - len(y)
        new.fits["rollbacks"] = old.fits["rollbacks"]
        kernel.learn_rows(new, x, y, weight, outliers, np.empty(len(y)))

    def relearn(
        self, columns: Sequence[Column], x: Floats, y: Floats, weight: Floats, outliers: Flags
    ) -> None:
        """Start again in other terms from these rows. The counts and the costs go on."""
        old = self.memory
        self.memory = _blank_memory(old.rules, np.zeros(1, COLUMN))
        self.widen(columns, x[:0], np.zeros(len(columns)))
        if len(y):
            self.memory.progress["samples"] = len(y)
            self.learn_again(x, y, weight, outliers)
        for name in ("samples", "outliers", "blocks", "history_length"):
            self.memory.progress[name] = old.progress[name]
        self.memory.fits["rollbacks"] = old.fits["rollbacks"]
        self.memory = self.memory._replace(recent=old.recent, history=old.history)

    def read(self) -> Reading:
        fits, figures = np.zeros((len(FITS), len(self.memory.columns))), np.zeros(readout.FIGURES)
        served = readout.read_out(self.memory, fits, figures)
        values = figures.tolist()
        return Reading(
            fits,
            served,
            [None if math.isnan(cost) else cost for cost in values[:PREDICTORS]],
            values[readout.RATE : readout.ROLLBACKS],
            [int(values[readout.ROLLBACKS + SGD]), int(values[readout.ROLLBACKS + MINIBATCH])],
            bool(values[readout.LAGS]),
            int(values[readout.OUTLIERS]),
            values[readout.HISTORY_END],
        )

    def start_costing_as_published(self, reading: Reading) -> None:
        self.memory.published[:] = reading.fits[reading.served]

    @property
    def rounding_cost(self) -> float:
        """A cost that rounding alone could cause."""
        target = self.memory.columns[0]
        return float(1e-12 * target["variance"] + (1e-13 * target["mean"]) ** 2)

    def cost_history(self) -> Floats:
        return self.memory.history[: int(self.memory.progress["history_length"][0])]

    def state(self) -> State:
        return _saved_views(self.memory) | self._stepping

    def restore(self, state: State) -> None:
        rules, old_rules = self.memory.rules, self.memory.rules.copy()
        old_rules["fixed_rate"], old_rules["scaling"] = state["rate"], SCALINGS.index(state["scaling"])
        self.memory = _blank_memory(old_rules, np.zeros(len(state["columns"]), COLUMN))
        fill(_saved_views(self.memory), state)
        if old_rules != rules:
            self._change_stepping(rules)

    def _change_stepping(self, rules: Records) -> None:
        """Go on from the same predictions under another rate or scaling."""
        old, fits = self.memory, self.read().fits
        new = _blank_memory(rules, old.columns)
        blank = self.memory = old._replace(rules=rules, fits=new.fits, lanes=new.lanes, weights=new.weights)
        blank.progress["batch_rows"] = 0
        for name in ("rollbacks", "loss"):
            blank.fits[name] = old.fits[name]
        for fit in (SGD, MINIBATCH):
            readout.read_fit(blank, fit, fits[fit])
