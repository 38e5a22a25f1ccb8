"""Reads a learner as a message. Nothing here changes what it learns."""

from collections.abc import Sequence
from functools import partial
from operator import sub

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.features.encoder import Encoder
from stream_lr.kernels import costs
from stream_lr.kernels.layout import AUTO, EXACT, FITS, LAST, MEAN, MINIBATCH, SGD
from stream_lr.learning.drift.cost_rise import last_cost_rise
from stream_lr.learning.gradient.fits import OnlineFits
from stream_lr.learning.regression import Regression
from stream_lr.learning.serving.describing import about_origin, describe, raw_linear
from stream_lr.learning.serving.reading import Reading
from stream_lr.learning.serving.trend import learned_times, with_reach
from stream_lr.scoring.message import FORMAT, Change, CostRise, Drift, Fit, Message, References, Verdict
from stream_lr.settings.model import ModelSettings


class Publisher:
    def __init__(self, settings: ModelSettings, name: str, key: str | None) -> None:
        self._settings, self._name, self._key = settings, name, key
        self._cost_rise: CostRise | None = None
        self._history_end = 0.0

    def message(self, encoder: Encoder, regression: Regression, reading: Reading, *, fresh: bool) -> Message:
        inner, served, cost, names = reading.fits, reading.served, reading.costs, encoder.names
        to_raw = encoder.to_raw()
        raw = (inner if to_raw is None else inner @ to_raw.T).tolist()
        solution = regression.window.solve_all(regression.samples if fresh else regression.solved_at)
        exact = (
            describe(solution, encoder, cost[EXACT], regression.window.runs(solution)) if solution else None
        )
        fits: dict[str, Fit | None] = {}
        for number in (SGD, MINIBATCH):
            fit = fits[FITS[number]] = Fit(
                intercept=raw[number][0],
                coefficients=dict(zip(names, raw[number][1:], strict=True)),
                cost=cost[number],
                learning_rate=reading.rates[number],
                rollbacks=reading.rollbacks[number],
            )
            if exact:
                _compare(fit, exact)
        fits[FITS[EXACT]] = exact
        fits["blend"] = Fit(
            intercept=raw[AUTO][0],
            coefficients=dict(zip(names, raw[AUTO][1:], strict=True)),
            cost=reading.cost if served == AUTO else None,
            shares=reading.shares,
        )
        return Message(
            format=FORMAT,
            name=self._name,
            key=self._key,
            version=0,
            target=self._settings.target,
            model_per=self._settings.model_per,
            samples=regression.samples,
            rejected=0,
            skipped=0,
            served="blend" if served == AUTO else FITS[served],
            intercept=raw[served][0],
            coefficients=dict(zip(names, raw[served][1:], strict=True)),
            fits=fits,
            drift=self._drift(encoder, regression, reading),
            fields=with_reach(encoder, partial(learned_times, regression)),
            terms=list(encoder.terms),
            about_origin=about_origin(encoder, inner[served]),
            references=References(cost[MEAN], cost[LAST], cost[costs.PUBLISHED]),
            cost=reading.cost,
            horizon=reading.horizon,
            cost_by_age=reading.cost_by_age,
            interval=regression.blending.intervals.interval(reading.horizon),
            outliers=reading.outliers,
            filled=encoder.filled,
            overflowed=encoder.overflowed,
        ).with_least_format()

    def bare(self, encoder: Encoder, regression: Regression, reading: Reading) -> Message:
        """No more than a linear score needs."""
        fit = reading.fits[reading.served]
        intercept, coefficients = raw_linear(fit.item(0), fit[1:], encoder)
        counts = dict.fromkeys(("version", "samples", "rejected", "skipped"), 0)
        return Message(
            format=FORMAT,
            name=self._name,
            key=self._key,
            target=self._settings.target,
            served="",
            intercept=intercept,
            coefficients=coefficients,
            fits={},
            drift=None,
            fields=with_reach(encoder, partial(learned_times, regression)),
            terms=list(encoder.terms),
            about_origin=about_origin(encoder, fit),
            **counts,  # type: ignore[arg-type]
        )

    @staticmethod
    def term_names(encoder: Encoder, terms: Sequence[int]) -> list[str]:
        return ["intercept" if term < 0 else encoder.names[term] for term in terms]

    def _drift(self, encoder: Encoder, regression: Regression, reading: Reading) -> Drift:
        monitor = regression.drift
        verdict: Verdict = "steady"
        if monitor.changed:
            verdict = "changed"
        elif not monitor.warm:
            verdict = "warming_up"
        elif reading.lags:
            verdict = "lagging"
        last = monitor.last_change
        return Drift(
            verdict=verdict,
            terms=self.term_names(encoder, monitor.terms),
            changes=monitor.changes,
            last_change=last and Change(last[0], self.term_names(encoder, last[1])),
            last_cost_rise=self._last_cost_rise(regression.online, reading.history),
        )

    def _last_cost_rise(self, online: OnlineFits, history: Floats) -> CostRise | None:
        if len(history) and history[-1, costs.END] != self._history_end:
            self._history_end = history[-1, costs.END]
            ends = history[:, costs.END].astype(np.int64)
            known = self._cost_rise
            rise = last_cost_rise(ends, np.maximum(history[:, costs.COST], online.rounding_cost))
            # Blocks merge as they age, which would move a known rise and make it look new.
            if rise and (not known or np.diff(np.searchsorted(ends, [known.samples, rise.samples]))[0] > 2):
                self._cost_rise = rise
        return self._cost_rise


def _compare(fit: Fit, exact: Fit) -> None:
    """Differences get seven digits. The rest would take a tenth of a message to repeat what it says."""
    gaps = map(sub, fit.coefficients.values(), exact.coefficients.values())
    fit.gap = dict(zip(fit.coefficients, [float(f"{gap:.7g}") for gap in gaps], strict=True))
    if fit.cost is not None and exact.cost is not None:
        fit.excess_cost = float(f"{fit.cost - exact.cost:.7g}")
