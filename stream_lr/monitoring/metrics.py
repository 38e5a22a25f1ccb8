"""The catalogue of metrics, and the series that shards and models contribute to it."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice
from operator import itemgetter
from typing import get_args

from prometheus_client import Metric

from stream_lr.kernels.candidates.table import NAMES as CANDIDATES
from stream_lr.monitoring.summary import HOLDS, Series, ShardSummary
from stream_lr.rows.batch import Reason
from stream_lr.scoring.message import Message, Verdict

PREFIX = "stream_lr_"
MAX_TERMS = 50
MAX_KEYED_TERMS = 10
MAX_RANKED_KEYS = 10
FITS = ("blend", "sgd", "minibatch", "exact")

CATALOGUE = {
    # A shard's models together.
    "cost": (
        "gauge",
        "Half the mean squared error on recent rows: served at the horizon, fits on the next row.",
    ),
    "cost_by_age": ("gauge", "The cost of served coefficients that are so many rows old."),
    "horizon_rows": ("gauge", "The age, in rows, that the served coefficients are chosen and judged for."),
    "blend_share": ("gauge", "A candidate fit's share of the blend."),
    "reference_cost": ("gauge", "The cost of the running mean, the last target and the last published fit."),
    "excess_cost": ("gauge", "A gradient fit's cost above the exact fit's."),
    "interval_coverage": ("gauge", "The share of recent rows that fell inside their prediction interval."),
    "interval_level": ("gauge", "The share that the prediction interval is meant to cover."),
    "r_squared": ("gauge", "The share of the target's variance that the exact fit explains in its window."),
    "serving_models": ("gauge", "Models that serve this fit."),
    "worse_than_mean_models": ("gauge", "Models whose served cost is over 10% above the running mean's."),
    "stale_models": ("gauge", "Models whose published coefficients cost over 50% more than the served cost."),
    "held_models": ("gauge", "Models whose served coefficients are frozen, by a shock or by an order."),
    "drift_verdict": ("gauge", "Models with this verdict."),
    "drift_changes": ("counter", "Times that a model's relationship changed."),
    "cost_rises": ("counter", "Times that a model's cost rose, since this instance took the shard."),
    "rollbacks": ("counter", "Times that a gradient fit diverged and was rolled back."),
    "outliers": ("counter", "Learned rows that were flagged as outliers."),
    "filled_cells": ("counter", "Cells that were missing or unusable, and took their field's fill."),
    "overflowed_cells": ("counter", "Cells left out by the caps on fields, levels and terms."),
    # With --model-per.
    "keys": ("gauge", "Keys that have a published model."),
    "max_keys": ("gauge", "The setting --max-keys."),
    "retired_keys": ("counter", "Keys that were retired, under --key-ttl."),
    "pool_cost": ("gauge", "The cost of scoring an unknown key, under --pool."),
    "worst_key_cost": ("gauge", "The served cost of the keys for which it is highest."),
    "worst_key_cost_ratio": (
        "gauge",
        "Served cost over the running mean's, of the keys where it is highest.",
    ),
    "changed_key_rows": ("gauge", "Rows since the change, of the keys that changed last."),
    "held_key_rows": ("gauge", "Rows since the hold began, of the held keys that have had most."),
    # One model.
    "key_cost": ("gauge", "The cost of one keyed model."),
    "intercept": ("gauge", "A fit's intercept."),
    "intercept_std_error": ("gauge", "The standard error of the exact fit's intercept."),
    "coefficient": ("gauge", "A term's coefficient, in raw units."),
    "coefficient_std_error": ("gauge", "The standard error of the exact fit's coefficient."),
    "coefficient_gap": ("gauge", "A gradient fit's coefficient minus the exact fit's."),
    "term_changed": ("gauge", "1 if the model's last change named this term."),
    "terms": ("gauge", "Terms in the model, those beyond the cap on series included."),
    "learning_rate": ("gauge", "A gradient fit's learning rate."),
    # The pipeline.
    "samples": ("counter", "Rows learned."),
    "skipped": ("counter", "Tombstones and deletes skipped."),
    "rejected": ("counter", "Records and rows that could not be used."),
    "predictions": ("counter", "Predictions published since this instance took the shard."),
    "consumer_lag_records": ("gauge", "Records of an input partition that are still to be read."),
    "solve_duration_seconds": ("summary", "Time spent on exact solves."),
    "last_published_timestamp_seconds": ("gauge", "When coefficients were last published."),
    "split_keys": ("gauge", "Keys that have a model in more than one shard."),
    "healthy": ("gauge", "1 if /healthz answers 200."),
    "ready": ("gauge", "1 if /readyz answers 200."),
    # With --join-on.
    "waiting_rows": ("gauge", "Rows that wait for their labels."),
    "waiting_labels": ("gauge", "Labels that came early, and wait for their rows."),
    "joined_rows": ("counter", "Rows that got their labels."),
    "expired_rows": ("counter", "Rows that left without a label, at --label-timeout or past --max-waiting."),
    "unmatched_labels": ("counter", "Labels that were rejected: doubled, too late, or with no row."),
    "label_delay_seconds": ("gauge", "How long recent labels came after their rows, by the records' times."),
    "max_waiting_rows": ("gauge", "The setting --max-waiting."),
    "label_timeout_seconds": ("gauge", "The setting --label-timeout."),
}

# Counts that are 0, not unknown, while no model adds to them.
_ALWAYS: list[Series] = [
    *(("drift_verdict", "verdict", verdict) for verdict in get_args(Verdict)),
    *(("serving_models", "fit", fit) for fit in FITS),
    *(("held_models", "why", why) for why in HOLDS),
    *zip(("worse_than_mean_models", "stale_models", "drift_changes", "rollbacks")),
    *zip(("outliers", "filled_cells", "overflowed_cells")),
]


class Scrape:
    """The series of one scrape, gathered by family."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._families = {name: Metric(PREFIX + name, text, kind) for name, (kind, text) in CATALOGUE.items()}

    def add(self, name: str, value: float | None, suffix: str = "", /, **labels: str) -> None:
        """An unknown value gets no series: on a dashboard a zero would look like knowledge."""
        if value is not None:
            family = self._families[name]
            suffix = "_total" if family.type == "counter" else suffix
            family.add_sample(family.name + suffix, {"model": self._model, **labels}, value)

    def families(self) -> Iterator[Metric]:
        return (family for family in self._families.values() if family.samples)


def add_shard(scrape: Scrape, shard: str, summary: ShardSummary) -> None:
    totals = summary.totals
    scrape.add("samples", totals.samples, shard=shard)
    scrape.add("skipped", totals.skipped, shard=shard)
    for reason in Reason:
        scrape.add("rejected", totals.rejected.get(reason, 0), shard=shard, reason=reason.value)
    scrape.add("solve_duration_seconds", totals.solve_seconds, "_sum", shard=shard)
    scrape.add("solve_duration_seconds", totals.solves, "_count", shard=shard)
    scrape.add("last_published_timestamp_seconds", summary.published_at, shard=shard)
    scrape.add("cost_rises", summary.cost_rises, shard=shard)
    scrape.add("predictions", totals.predictions, shard=shard)
    if labels := totals.labels:
        scrape.add("waiting_rows", labels.waiting, shard=shard)
        scrape.add("waiting_labels", labels.early, shard=shard)
        scrape.add("joined_rows", labels.joined, shard=shard)
        scrape.add("expired_rows", labels.timed_out, shard=shard, cause="label_timeout")
        scrape.add("expired_rows", labels.evicted, shard=shard, cause="max_waiting")
        scrape.add("unmatched_labels", labels.unmatched, shard=shard)
        scrape.add("label_delay_seconds", labels.delay_seconds, shard=shard)
    counts = Counter(dict.fromkeys(_ALWAYS, 0))
    counts.update({it: count for it, count in summary.departed.items() if CATALOGUE[it[0]][0] == "counter"})
    known: defaultdict[Series, list[float]] = defaultdict(list)
    for model in summary.models.values():
        counts.update(model.counts)
        for series, value in model.means.items():
            if value is not None:
                known[series].append(value)
    means = {series: sum(values) / len(values) for series, values in known.items()}
    for (name, *label), value in {**means, **counts}.items():
        scrape.add(name, value, shard=shard, **({label[0]: label[1]} if label else {}))
    if blends := [model.shares for model in summary.models.values() if model.shares]:
        for name in (*CANDIDATES, *["pool"] * any("pool" in shares for shares in blends)):
            share = sum(shares.get(name, 0) for shares in blends) / len(blends)
            scrape.add("blend_share", share, shard=shard, candidate=name)


def add_keys(scrape: Scrape, shards: Mapping[int, ShardSummary]) -> None:
    """Each ranking has a few keys of the whole instance, however many shards it has."""
    keyed = [
        ({"shard": str(shard), "key": key}, model)
        for shard, summary in shards.items()
        for key, model in summary.models.items()
        if key is not None
    ]
    for shard, summary in shards.items():
        if summary.totals.retired or (summary.models and None not in summary.models):
            scrape.add("keys", len(summary.models), shard=str(shard))
            scrape.add("retired_keys", summary.totals.retired, shard=str(shard))
        scrape.add("pool_cost", summary.pool_cost, shard=str(shard))
    for name, figure in (("worst_key_cost", "cost"), ("worst_key_cost_ratio", "cost_ratio")):
        known = ((value, labels) for labels, model in keyed if (value := getattr(model, figure)) is not None)
        for value, labels in heapq.nlargest(MAX_RANKED_KEYS, known, key=itemgetter(0)):
            scrape.add(name, value, **labels)
    changed = ((model.last_change, labels) for labels, model in keyed if model.last_change)
    for change, labels in heapq.nlargest(MAX_RANKED_KEYS, changed, key=lambda it: (it[0][0], -it[0][1])):
        scrape.add("changed_key_rows", change.rows_since, terms=change.terms, **labels)
    held = ((model.held, labels) for labels, model in keyed if model.held)
    for (rows, why), labels in heapq.nlargest(MAX_RANKED_KEYS, held, key=itemgetter(0)):
        scrape.add("held_key_rows", rows, why=why, **labels)


def add_model(scrape: Scrape, shard: str, message: Message) -> None:
    labels = {"shard": shard} if message.key is None else {"shard": shard, "key": message.key}
    terms = list(islice(message.coefficients, MAX_TERMS if message.model_per is None else MAX_KEYED_TERMS))

    def add_terms(name: str, values: Mapping[str, float] | None, **more: str) -> None:
        for term in terms:
            scrape.add(name, (values or {}).get(term), term=term, **labels, **more)

    scrape.add("terms", len(message.coefficients), **labels)
    scrape.add("intercept", message.intercept, fit="served", **labels)
    add_terms("coefficient", message.coefficients, fit="served")
    if exact := message.fits.get("exact"):
        scrape.add("intercept", exact.intercept, fit="exact", **labels)
        scrape.add("intercept_std_error", exact.intercept_std_error, **labels)
        add_terms("coefficient", exact.coefficients, fit="exact")
        add_terms("coefficient_std_error", exact.std_errors)
    fits = {name: fit for name, fit in message.fits.items() if fit}
    for name, fit in fits.items():
        scrape.add("learning_rate", fit.learning_rate, fit=name, **labels)
        add_terms("coefficient_gap", fit.gap, fit=name)
    if message.key is not None:
        for name, cost in ({"served": message.cost} | {name: fit.cost for name, fit in fits.items()}).items():
            scrape.add("key_cost", cost, fit=name, **labels)
    moved = message.drift.last_change.terms if message.drift and message.drift.last_change else []
    add_terms("term_changed", {term: term in moved for term in terms})
