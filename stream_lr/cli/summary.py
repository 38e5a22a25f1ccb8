"""What a message says, in plain sentences, for the terminal and the report alike."""

import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from stream_lr.cli.text import count, listing, number, printable
from stream_lr.scoring.message import BY_ORDER, BY_SHOCK, Fit, Message, model_label

FITS = ("sgd", "minibatch", "exact")

_STOPS = {
    "tolerance": "converged: the cost fell by less than the tolerance",
    "iteration limit": "stopped at the iteration limit",
    "rate too large": "did not converge: rate too large",
    "rate too small": "did not converge: rate too small",
}


def title(message: Message) -> str:
    return printable(model_label(message.name, message.key))


def counts(messages: Sequence[Message], totals: Mapping[str, int] | None = None) -> str:
    """`totals` take the place of the messages' sums, which lack the rows that belong to no key."""
    keyed = [message for message in messages if not message.is_pool]  # The pool's rows are theirs.
    parts = [f"{count(sum(message.samples for message in keyed or messages), 'row')} learned"]
    for word in ("rejected", "skipped", "outliers"):
        if total := (totals or {}).get(word, sum(getattr(message, word) or 0 for message in messages)):
            parts.append(count(total, "outlier") if word == "outliers" else f"{total:,} {word}")
    # Each message has the counts of its whole shard.
    shards = {each.shard: each.labels for each in sorted(messages, key=lambda each: each.timestamp or 0)}
    if waiting := sum(labels.waiting for labels in shards.values() if labels):
        parts.append(f"{waiting:,} waiting for labels")
    if len(messages) > 1 and (held := sum(bool(message.held) for message in messages)):
        parts.append(f"{held:,} held")
    return ", ".join(parts)


def drift_detail(message: Message) -> str:
    """What follows the verdict's word."""
    if not (drift := message.drift):
        return ""
    now = {
        "warming_up": "too few rows to tell whether the relationship holds",
        "steady": "the relationship holds",
        "lagging": f"the relationship holds, but {message.served} trails the exact fit",
        "changed": f"{listing(drift.terms)} moved" if drift.terms else "the relationship moved",
    }[drift.verdict]
    if not (last := drift.last_change):
        return now
    if drift.verdict == "changed":
        return f"{now}, caught at row {last.samples:,}"
    return f"{now}; {count(drift.changes, 'change')}, last at row {last.samples:,} ({listing(last.terms)})"


def held_detail(message: Message) -> str:
    """What follows the word "held"."""
    if not (held := message.held):
        return ""
    why = {BY_SHOCK: "a shock", BY_ORDER: "an order"}.get(held.why) or printable(held.why)
    when = f" ({datetime.fromtimestamp(held.timestamp, UTC):%Y-%m-%d %H:%M:%S} UTC)" if held.timestamp else ""
    return f"by {why} since row {held.samples:,}{when}; a release would serve RMSE {rmse(held.learning_cost)}"


def facts(message: Message) -> list[tuple[str, str]]:
    """A label and a sentence for each thing worth knowing beside the coefficients."""
    found = _stream_facts(message) if message.drift else _batch_facts(message)
    if link := message.link:
        scale = f"the coefficients and the fit's R² are of {link.function}({printable(message.target)})"
        found.append(("Scale", f"{scale}; predictions are means, and errors are in the target's units"))
    ends = {"at least": message.floor, "at most": message.ceiling}
    if bounds := [f"{words} {end:g}" for words, end in ends.items() if end is not None]:
        found.append(("Bounds", f"predictions are {' and '.join(bounds)}"))
    for since in (field.since for field in message.fields if field.since is not None):
        found.append(("Trend", f"for each day since {datetime.fromtimestamp(since, UTC):%Y-%m-%d %H:%M} UTC"))
    shown = {(term.field, term.level) for term in message.terms}
    firsts = ((f.name, f.levels[0]) for f in message.fields if f.kind == "category" and f.levels)
    if references := [f"{name}={level}" for name, level in firsts if (name, level) not in shown]:
        found.append(("Levels", f"measured against {listing(references)}"))
    if message.discovered is not None:
        best = sorted(message.discovered, key=lambda each: -each.gain)
        names = listing([each.name for each in best], 2)
        found.append(
            ("Found", f"{count(len(best), 'term')}: {names}" if best else "no bend or product that helps")
        )
    if message.filled:
        found.append(("Missing", f"{count(message.filled, 'cell')} had no usable value"))
    if message.overflowed:
        found.append(("Left out", f"{count(message.overflowed, 'cell')} past --max-terms or --max-levels"))
    return found


def costs(message: Message) -> dict[str, float | None]:
    """Of what is served, at its horizon, and of the three fits on the next row."""
    fits = {name: fit.cost if (fit := message.fits.get(name)) else None for name in FITS}
    return {"served": message.cost} | fits


def cost_age(message: Message) -> int:
    """The age of the coefficients whose cost the message gives: its horizon, or the oldest yet judged."""
    horizon, by_age = message.horizon or 1, message.cost_by_age or {}
    oldest = max(by_age, key=int, default=None)
    return min(horizon, int(oldest)) if oldest and by_age[oldest] == message.cost else horizon


def served_error(message: Message) -> str:
    if message.held and not message.labels:
        return f"{message.served}, recent RMSE {rmse(message.cost)} with the held coefficients"
    if message.labels:
        return f"{message.served}, recent RMSE {rmse(message.cost)} of the predictions made before the labels"
    age = count(cost_age(message), "row")
    return f"{message.served}, recent RMSE {rmse(message.cost)} with coefficients {age} old"


def _stream_facts(message: Message) -> list[tuple[str, str]]:
    error = served_error(message)
    if cost_age(message) < (message.horizon or 1) and not (message.labels or message.held):
        error += f" (too few rows to judge its horizon of {message.horizon:,})"
    if message.references and message.references.mean is not None:
        error += f"; the mean gives {rmse(message.references.mean)}"
    found = [("Held", held_detail(message))] * bool(message.held) + [("Served", error)]
    if len(by_age := message.cost_by_age or {}) > 1:
        round_ages = [age for age in by_age if age.startswith("1")]
        errors = (f"{rmse(by_age[age], 3)} at {count(int(age), 'row')}" for age in round_ages)
        found.append(("By age", f"RMSE {', '.join(errors)}"))
    if (interval := message.interval) and interval.coverage is not None and not message.held:
        found.append(
            (
                "Interval",
                f"the {100 * interval.level:g}% interval held {interval.coverage:.1%} of recent rows",
            )
        )
    if (served := message.fits.get(message.served)) and (shares := served.shares):
        largest = sorted(shares, key=shares.__getitem__, reverse=True)
        parts = [f"{shares[name]:.0%} {name}" for name in largest if shares[name] >= 0.01]
        found.append(("Blend", listing(parts, 4)))
    if exact := message.fits.get("exact"):
        found.append(("Exact", f"{_quality(exact)}, on the last {count(exact.rows or 0, 'row')}"))
    if drift := message.drift:
        found.append(("Drift", f"{drift.verdict}: {drift_detail(message)}"))
        if rise := drift.last_cost_rise:
            change = f"from {number(rise.before)} to {number(rise.after)}"
            found.append(("Cost", f"last rose near row {rise.samples:,}, {change}"))
    return found


def _batch_facts(message: Message) -> list[tuple[str, str]]:
    fit = message.fits[message.served]
    assert fit
    if message.is_pool:
        return [("Pool", f"the keys' mean, for unknown keys; RMSE {rmse(message.cost)}")]
    found = [("Training", f"{_quality(fit)}, RMSE {rmse(fit.cost)}, cost {number(fit.cost)}")]
    if test := message.test:
        found.append(("Test", f"R² {number(test.r2, 5)}, RMSE {number(test.rmse)}, MAE {number(test.mae)}"))
    if fit.stopped:
        found.append(("Descent", f"{_STOPS[fit.stopped]}, after {count(fit.iterations or 0, 'step')}"))
    return found


def _quality(fit: Fit) -> str:
    return f"R² {number(fit.r2, 5)}" + ("" if fit.rank is None else f", rank {fit.rank}")


def rmse(cost: float | None, digits: int = 4) -> str:
    return number(None if cost is None else math.sqrt(2 * cost), digits)
