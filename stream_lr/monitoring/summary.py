"""What the metrics remember of a shard: a few numbers for each model, however many terms it has."""

from collections.abc import Mapping
from typing import NamedTuple

from stream_lr.pipeline.stages import Report
from stream_lr.scoring.message import Fit, Message, References

# Costs on recent rows are noisy, so a model is worse than the mean only by a clear margin.
WORSE_THAN_MEAN = 1.1

_NO_FIT = Fit(intercept=0.0, coefficients={}, cost=None)
_NO_REFERENCES = References(mean=None, last=None, published=None)


class ModelSummary(NamedTuple):
    served_cost: float | None
    sgd_cost: float | None
    minibatch_cost: float | None
    exact_cost: float | None
    mean_cost: float | None
    last_cost: float | None
    published_cost: float | None
    sgd_excess: float | None
    minibatch_excess: float | None
    r2: float | None
    served: str
    verdict: str
    changes: int
    rollbacks: int
    outliers: int
    filled: int
    overflowed: int
    rise_noticed_at: int  # The model's sample count when its latest rise in cost was first reported.

    @property
    def worse_than_mean(self) -> bool:
        if self.verdict == "warming_up" or self.served_cost is None or self.mean_cost is None:
            return False
        return self.served_cost > WORSE_THAN_MEAN * self.mean_cost


class ShardSummary(NamedTuple):
    """Never changed once built, so a scrape can read it while the next one is made."""

    totals: Report  # Without its messages.
    models: Mapping[str | None, ModelSummary]
    cost_rises: int
    published_at: float | None


def summarize(report: Report, before: ShardSummary | None) -> ShardSummary:
    models, cost_rises = (dict(before.models), before.cost_rises) if before else ({}, 0)
    for message in report.messages:
        noticed_at = models[message.key].rise_noticed_at if message.key in models else 0
        rise = message.drift and message.drift.last_cost_rise
        # Where a rise began is estimated anew for each message. It is another rise only if it
        # began after the previous one was reported.
        if rise and rise.samples > noticed_at:
            noticed_at = message.samples
            cost_rises += before is not None  # A restored model's rise is old news.
        models[message.key] = _summarize(message, noticed_at)
    times = [before.published_at if before else None, *(message.timestamp for message in report.messages)]
    published_at = max(filter(None, times), default=None)
    return ShardSummary(report._replace(messages=()), models, cost_rises, published_at)


def _summarize(message: Message, rise_noticed_at: int) -> ModelSummary:
    fits = message.fits
    sgd = fits.get("sgd") or _NO_FIT
    minibatch = fits.get("minibatch") or _NO_FIT
    exact = fits.get("exact") or _NO_FIT
    references = message.references or _NO_REFERENCES
    return ModelSummary(
        served_cost=message.cost,
        sgd_cost=sgd.cost,
        minibatch_cost=minibatch.cost,
        exact_cost=exact.cost,
        mean_cost=references.mean,
        last_cost=references.last,
        published_cost=references.published,
        sgd_excess=sgd.excess_cost,
        minibatch_excess=minibatch.excess_cost,
        r2=exact.r2,
        served=message.served,
        verdict=message.drift.verdict if message.drift else "warming_up",
        changes=message.drift.changes if message.drift else 0,
        rollbacks=(sgd.rollbacks or 0) + (minibatch.rollbacks or 0),
        outliers=message.outliers or 0,
        filled=message.filled or 0,
        overflowed=message.overflowed or 0,
        rise_noticed_at=rise_noticed_at,
    )
