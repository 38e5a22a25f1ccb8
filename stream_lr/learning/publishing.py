"""Reads a learner as a message. Nothing here changes what it learns."""

from collections.abc import Sequence

import numpy as np

from stream_lr.features.encoder import Encoder
from stream_lr.learning import costs
from stream_lr.learning.exact.cost_rise import last_cost_rise
from stream_lr.learning.exact.describing import about_origin, describe
from stream_lr.learning.layout import EXACT, FITS, LAST, MEAN, MINIBATCH, PUBLISHED, SERVED, SGD
from stream_lr.learning.online import OnlineFits
from stream_lr.learning.regression import Regression
from stream_lr.model.message import FORMAT, Change, CostRise, Drift, Fit, Message, References, Verdict
from stream_lr.settings.model import ModelSettings


class Publisher:
    def __init__(self, settings: ModelSettings, name: str, key: str | None) -> None:
        self._settings, self._name, self._key = settings, name, key
        self._cost_rise: CostRise | None = None
        self._history_end = 0.0

    def message(self, encoder: Encoder, regression: Regression, *, fresh: bool) -> Message:
        online = regression.online
        inner, served = online.linear()
        names = [term.name for term in encoder.terms]
        to_raw = encoder.to_raw()
        raw = (inner if to_raw is None else inner @ to_raw.T).tolist()
        cost = costs.recent_costs(online.memory.recent)
        solution = regression.window.solve_all(regression.samples if fresh else regression.solved_at)
        exact = describe(solution, encoder, cost[EXACT]) if solution else None
        fits: dict[str, Fit | None] = {}
        for number in (SGD, MINIBATCH):
            fit = fits[FITS[number]] = Fit(
                intercept=raw[number][0],
                coefficients=dict(zip(names, raw[number][1:], strict=True)),
                cost=cost[number],
                learning_rate=online.rate(number),
                rollbacks=online.rollbacks(number),
            )
            if exact:
                _compare(fit, exact)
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
            served=FITS[served],
            intercept=raw[served][0],
            coefficients=dict(zip(names, raw[served][1:], strict=True)),
            fits=fits | {"exact": exact},
            drift=self._drift(encoder, regression, served),
            fields=encoder.fields,
            terms=list(encoder.terms),
            about_origin=None if to_raw is None else about_origin(encoder, inner[served]),
            references=References(cost[MEAN], cost[LAST], cost[PUBLISHED]),
            cost=cost[SERVED],
            outliers=online.outliers,
            filled=encoder.filled,
            overflowed=encoder.overflowed,
        )

    @staticmethod
    def term_names(encoder: Encoder, terms: Sequence[int]) -> list[str]:
        return ["intercept" if term < 0 else encoder.terms[term].name for term in terms]

    def _drift(self, encoder: Encoder, regression: Regression, served: int) -> Drift:
        monitor = regression.drift
        verdict: Verdict = "steady"
        if monitor.changed:
            verdict = "changed"
        elif not monitor.warm:
            verdict = "warming_up"
        elif regression.online.lags(served):
            verdict = "lagging"
        last = monitor.last_change
        return Drift(
            verdict=verdict,
            terms=self.term_names(encoder, monitor.terms) if monitor.changed else [],
            changes=monitor.changes,
            last_change=last and Change(last[0], self.term_names(encoder, last[1])),
            last_cost_rise=self._last_cost_rise(regression.online),
        )

    def _last_cost_rise(self, online: OnlineFits) -> CostRise | None:
        history = online.cost_history()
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
    fit.gap = {name: value - exact.coefficients[name] for name, value in fit.coefficients.items()}
    if fit.cost is not None and exact.cost is not None:
        fit.excess_cost = fit.cost - exact.cost
