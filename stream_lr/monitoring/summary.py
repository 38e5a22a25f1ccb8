"""What the metrics remember of a shard: a few numbers for each model, however many terms it has."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import asdict

from stream_lr.pipeline.stages import Report
from stream_lr.scoring.message import BY_ORDER, BY_SHOCK, Message

# Costs on recent rows are noisy, so a model is worse than the mean only by a clear margin.
WORSE_THAN_MEAN = 1.1
STALE, NEGLIGIBLE = 1.5, 1e-3  # Times the served cost, and the mean's.

RANKED_ROWS = 10  # With fewer, a key's cost is mostly that of its first guesses.
NAMED_TERMS = 3
HOLDS = (BY_SHOCK, BY_ORDER)

Series = tuple[str, ...]  # A metric's name, and then its label and that label's value, if it has one.


class LastChange(NamedTuple):
    noticed_at: float  # By the message's timestamp; 0 if it was before this instance took the shard.
    rows_since: int
    terms: str


class ModelSummary(NamedTuple):
    means: Mapping[Series, float | None]  # A shard's series is the mean over the models that know it.
    # These are summed. Alerts rest on them: unlike a mean, a count moves when one model in thousands fails.
    counts: Mapping[Series, int]
    shares: Mapping[str, float]  # In its blend.
    rise_noticed_at: int  # The model's sample count when its latest rise in cost was first reported.
    # For the rankings of keys.
    cost: float | None
    cost_ratio: float | None  # To the running mean's.
    last_change: LastChange | None
    held: tuple[int, str] | None  # The rows since its hold began, and why.


class ShardSummary(NamedTuple):
    """Never changed once built, so a scrape can read it while the next one is made."""

    totals: Report  # Without its messages.
    models: Mapping[str | None, ModelSummary]
    cost_rises: int
    published_at: float | None
    departed: Counter[Series]  # The counts of models that are gone, so that counters never fall.
    pool_cost: float | None


def summarize(report: Report, before: ShardSummary | None) -> ShardSummary:
    models, cost_rises = (dict(before.models), before.cost_rises) if before else ({}, 0)
    departed, pool_cost = (before.departed.copy(), before.pool_cost) if before else (Counter(), None)
    for key in report.withdrawn:
        if gone := models.pop(key, None):
            departed.update(gone.counts)
    for message in report.messages:
        if message.is_pool:  # Its rows are the keys'.
            pool_cost = message.cost
            continue
        old = models.get(message.key)
        noticed_at = old.rise_noticed_at if old else 0
        rise = message.drift and message.drift.last_cost_rise
        # Where a rise began is estimated anew for each message. It is another rise only if it
        # began after the previous one was reported.
        if rise and rise.samples > noticed_at:
            noticed_at = message.samples
            cost_rises += before is not None  # A restored model's rise is old news.
        shares = blend.shares if (blend := message.fits.get("blend")) else None
        ranked = *_costs(message), _last_change(message, old), _held(message)
        models[message.key] = ModelSummary(
            _means(message), _counts(message), shares or {}, noticed_at, *ranked
        )
    times = [before.published_at if before else None, *(message.timestamp for message in report.messages)]
    published_at = max(filter(None, times), default=None)
    totals = report._replace(messages=(), withdrawn=())
    return ShardSummary(totals, models, cost_rises, published_at, departed, pool_cost)


def _costs(message: Message) -> tuple[float | None, float | None]:
    if message.cost is None or message.samples < RANKED_ROWS:
        return None, None
    mean = message.references and message.references.mean
    return message.cost, message.cost / mean if mean else None


def _last_change(message: Message, old: ModelSummary | None) -> LastChange | None:
    if not (message.drift and (change := message.drift.last_change)):
        return None
    noticed_at = old.last_change.noticed_at if old and old.last_change else 0.0
    if old and message.drift.changes > old.counts["drift_changes",]:
        noticed_at = message.timestamp or 0.0
    return LastChange(noticed_at, message.samples - change.samples, ", ".join(change.terms[:NAMED_TERMS]))


def _held(message: Message) -> tuple[int, str] | None:
    if not (held := message.held):
        return None
    return message.samples - held.samples, held.why if held.why in HOLDS else BY_ORDER


def _means(message: Message) -> dict[Series, float | None]:
    means: dict[Series, float | None] = {("cost", "fit", "served"): message.cost}
    for name, fit in message.fits.items():
        if fit:
            means["cost", "fit", name], means["excess_cost", "fit", name] = fit.cost, fit.excess_cost
    for name, cost in asdict(message.references).items() if message.references else ():
        means["reference_cost", "reference", name] = cost
    means |= {("cost_by_age", "age", age): cost for age, cost in (message.cost_by_age or {}).items()}
    means["horizon_rows",] = message.horizon
    if message.held:  # Its coverage is from before.
        means["reference_cost", "reference", "learning"] = message.held.learning_cost
    elif interval := message.interval:
        means["interval_coverage",], means["interval_level",] = interval.coverage, interval.level
    return means | {("r_squared",): exact.r2 if (exact := message.fits.get("exact")) else None}


def _counts(message: Message) -> dict[Series, int]:
    verdict = message.drift.verdict if message.drift else "warming_up"
    mean = message.references.mean if message.references and verdict != "warming_up" else None
    cost, published = message.cost or 0, (message.references and message.references.published) or 0
    return {
        ("drift_verdict", "verdict", verdict): 1,
        ("serving_models", "fit", message.served): 1,
        **({("held_models", "why", held[1]): 1} if (held := _held(message)) else {}),
        ("worse_than_mean_models",): mean is not None and cost > WORSE_THAN_MEAN * mean,
        ("stale_models",): mean is not None and published > STALE * cost + NEGLIGIBLE * mean,
        ("drift_changes",): message.drift.changes if message.drift else 0,
        ("rollbacks",): sum(fit.rollbacks or 0 for fit in message.fits.values() if fit),
        ("outliers",): message.outliers or 0,
        ("filled_cells",): message.filled or 0,
        ("overflowed_cells",): message.overflowed or 0,
    }
