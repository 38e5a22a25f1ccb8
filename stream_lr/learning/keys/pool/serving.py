"""Reads the pool as messages and predictions: its own, and those of the keys that it serves."""

import math
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.pool import sums as s
from stream_lr.kernels.pool.following import serves_own
from stream_lr.kernels.pool.posterior import read_fit
from stream_lr.learning.holds.frozen import Frozen
from stream_lr.learning.holds.hold import Hold
from stream_lr.learning.keys.pool.pool import Pool
from stream_lr.learning.keys.pool.sums import head_of, moments
from stream_lr.learning.learner import Learner, Learners
from stream_lr.learning.saving import State
from stream_lr.learning.serving.describing import about_origin, raw_linear
from stream_lr.learning.serving.outlet import add_output, output_of
from stream_lr.rows.columns import Rows, take_rows
from stream_lr.scoring.interval import bounds
from stream_lr.scoring.message import FORMAT, Fit, Message
from stream_lr.scoring.output import Output

# A quiet key is published again once the prior has moved it by this share of its squared error, or moved
# that error by this factor.
MOVED, RESIZED = 0.005, 1.2


class Served(NamedTuple):
    fit: Floats
    spread: float  # The squared error that is expected, before calibration; infinite for a key with no rows.
    sums: Floats | None = None


class PoolServer:
    def __init__(self, pool: Pool, name: str) -> None:
        self.pool, self._name = pool, name
        self.version = 0
        self._published = 0  # The rows that the last version counted.
        self._checked = 0  # The prior's generation when quiet keys were last looked at.
        self.held_at = 0.0
        self._last: Message | None = None

    def served(self, learner: Learner | None) -> Served | None:
        """None where a key's own model is served, or there is nothing to serve."""
        pool, prior = self.pool, self.pool.prior
        if pool.is_learning or not prior.generation:
            return None
        if not (learner and learner.regression.samples):
            return Served(prior.fit, math.inf)
        if not learner.pooled or head_of(learner.pooled)[s.MATURE]:
            return None
        state, fit = pool.layout.open(learner.pooled), np.empty(prior.table.shape[1])
        if serves_own(state) or not state[s.SEEN]:
            return None
        spread = read_fit(state, prior.table, prior.rules, fit)
        return Served(fit, spread, state) if math.isfinite(spread + fit.sum()) else None

    def predict(self, learner: Learner | None, rows: Rows, index: Ints) -> Floats | None:
        """A row each of predictions, lows and highs; or None, if that is for the key's own model."""
        if learner and learner.serves and learner.hold:
            return None
        if (hold := self.pool.hold) and not (learner and learner.serves):
            if not hold.frozen:
                return None
            scores = hold.frozen.scores(take_rows(rows, index))
            return np.vstack([hold.frozen.output.prediction(scores), hold.frozen.bounds(scores)])
        if not (served := self.served(learner)):
            return None
        scores = served.fit[0] + self.pool.encoder.peek(rows, index, self.pool.reach) @ served.fit[1:]
        interval, square = self.pool.errors.interval(served.spread)
        output = self._output(square)
        return np.vstack([output.prediction(scores), bounds(interval, scores, output)])

    def _output(self, square: float | None) -> Output:
        has_link = self.pool.settings.link and square
        return output_of(
            self.pool.settings, float(self.pool.correction(np.array(square))) if has_link else 0.0
        )

    def mark(self, learner: Learner, message: Message) -> None:
        """Make a key's message serve its pooled fit, unless its own model has taken over."""
        if served := self.served(learner):
            own, references = (set(message.terms), _references(message)), message.references
            cost = message.cost
            self._write(message, served)
            if own != (set(message.terms), _references(message)):  # They would mean something else here.
                message.fits = dict.fromkeys(message.fits) | {"blend": message.fits["blend"]}
            message.references = references and replace(references, published=None)
            message.cost = cost if self.pool.settings.join_on else message.cost

    def _write(self, message: Message, served: Served) -> None:
        encoder, (first, last) = self.pool.encoder, self.pool.reach
        message.intercept, message.coefficients = raw_linear(served.fit.item(0), served.fit[1:], encoder)
        message.fields, message.terms = encoder.fields, list(encoder.terms)
        if trend := encoder.trend:
            low, high = (end - trend.origin if math.isfinite(end) else 0.0 for end in (first, last))
            message.fields = [
                replace(it, low=low, high=high) if it.function == "trend" else it for it in encoder.fields
            ]
        message.about_origin, message.discovered = about_origin(encoder, served.fit), None
        message.interval, square = self.pool.errors.interval(served.spread)
        add_output(message, self._output(square))
        message.cost, message.cost_by_age = square and _cost(message, served, square, self.pool), None
        line = {"intercept": message.intercept, "coefficients": message.coefficients}
        message.fits["blend"] = Fit(**line, cost=message.cost, shares={"pool": 1.0})  # type: ignore[arg-type]

    def message(self) -> Message | None:
        """The pool's own, for unknown keys."""
        pool, settings, served = self.pool, self.pool.settings, self.served(None)
        if not served or (pool.hold and not pool.hold.frozen):
            return None
        message = Message(
            format=FORMAT,
            name=self._name,
            key=None,
            version=self.version,
            target=settings.target,
            model_per=settings.model_per,
            samples=pool.samples,
            rejected=0,
            skipped=0,
            served="blend",
            intercept=0.0,
            coefficients={},
            fits={},
            drift=None,
            fields=[],
            terms=[],
            filled=pool.encoder.filled,
            overflowed=pool.encoder.overflowed,
        )
        self._write(message, served)
        if pool.hold:
            pool.hold.mark(message, message.cost, has_own_cost=False)
        if message.held:
            message.held.timestamp = self.held_at or None
        return message

    def publish(self, first_version: int, published: list[Learner]) -> list[Message]:
        """Its own message, if that is due. These keys' have just been made."""
        for learner in published:
            served = None if learner.hold else self.served(learner)
            learner.shown = self._shown(served).tobytes() if served else b""
        if self._published == self.pool.samples or not (message := self.message()):
            return []
        message.version = self.version = max(self.version + 1, first_version)
        self._published, self._last = self.pool.samples, message
        return [message]

    def outdate(self) -> None:
        """Have its message published again."""
        self._published = 0

    def _shown(self, served: Served) -> Floats:
        return np.append(served.spread * self.pool.errors.calibration, served.fit)

    def outdated(self, learners: Learners) -> list[Learner]:
        """The keys whose readers would gain from what the pool has learned since their last messages."""
        if self._checked == (generation := self.pool.prior.generation):
            return []
        self._checked = generation
        quiet = (it for it in learners.values() if it.shown and not (it.hold or it.is_due(fresh=False)))
        return [learner for learner in quiet if self._has_moved(learner)]

    def _has_moved(self, learner: Learner) -> bool:
        old, table = np.frombuffer(learner.shown), self.pool.prior.table
        if not (served := self.served(learner)) or len(new := self._shown(served)) != len(old):
            return True
        moves = new[2:] - old[2:]
        with np.errstate(all="ignore"):
            moved = (new[1] - old[1] + moves @ table[s.CENTRE, 1:]) ** 2 + moves**2 @ table[s.SCALE, 1:]
        return not (moved <= MOVED * new[0] and old[0] / RESIZED <= new[0] <= old[0] * RESIZED)

    def begin_hold(self, why: str) -> None:
        if not self.pool.hold:
            last = self._last or self.message()
            self.pool.hold, self._published = Hold(why, self.pool.samples, Frozen(last) if last else None), 0

    def release(self) -> None:
        if self.pool.hold:
            self.pool.hold, self.held_at, self._published, self._checked = None, 0.0, 0, 0

    def parts(self) -> State:
        hold = self.pool.hold and self.pool.hold.state()
        own: State = {"version": self.version, "published": self._published, "held_at": self.held_at}
        own |= {"hold": hold | {"recent": None}} if hold else {}
        return self.pool.parts() | {"pool served": own}

    def restore(self, parts: State) -> None:
        self.pool.restore(parts)
        own = parts["pool served"]
        self.version, self._published, self.held_at = own["version"], own["published"], own["held_at"]
        self.pool.hold = Hold.restore(own["hold"] | {"recent": 0}) if "hold" in own else None


def _references(message: Message) -> dict[str, tuple[str, ...]]:
    return {field.name: field.levels[:1] for field in message.fields}


def _cost(message: Message, served: Served, square: float, pool: Pool) -> float:
    """Half the squared error of predictions, if that of scores is `square`."""
    if not message.link:
        return square / 2
    level, variance = pool.prior.rules[["level", "variance"]].item()
    if served.sums is not None and served.sums[s.WEIGHT]:
        _, means, variances = moments(served.sums, np.array([len(served.sums)]), len(served.fit) - 1)
        level, variance = means[0, -1], variances[0, -1]
    variance = max(variance - square, 0.0)  # Of the scores.
    if message.link.function == "sqrt":
        return float(2 * square * (level**2 + variance) + square**2)
    return math.exp(min(2 * level + 2 * variance + square, 600)) * math.expm1(min(square, 50)) / 2
