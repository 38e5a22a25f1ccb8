"""The driver of one shard, with checkpoints and orders, and rows that go bad."""

import itertools
import json

from stream_lr.pipeline.commits import ANSWER
from stream_lr.pipeline.recovery.orders import Directive, RefusedError, sources_in
from stream_lr.pipeline.recovery.rewinding import Rewind
from stream_lr.pipeline.recovery.skips import bounded, parse_skip
from stream_lr.pipeline.recovery.steward import Steward
from stream_lr.state.catalogue import CONTENTS_KEY, decode_contents
from stream_lr.state.format import chunk_key
from stream_lr.state.vault import Vault
from tests.support.driver import Driver

_IDS = map(str, itertools.count())


def in_cents(rows):
    return [row | {"y": 100 * row["y"]} for row in rows]


def steeper(rows, by=0.5):
    """A step in the slope of b, by one deviation of the noise."""
    return [row | {"y": row["y"] + by * row["b"]} for row in rows]


class Operated(Driver):
    def __init__(self, **options):
        self._steps = []
        super().__init__(**options)

    def stored(self):
        """What compaction would leave of the checkpoints."""
        table = {key: value for key, value, _ in self.read("checkpoints")}
        return {key: value for key, value in table.items() if value is not None}

    def vault(self):
        if not (stored := self.stored()):
            return Vault()
        counts = decode_contents(stored[CONTENTS_KEY])
        return Vault({part: [stored[chunk_key(part, at)] for at in range(counts[part])] for part in counts})

    def checkpoints(self, why=""):
        return [each for each in self.vault().catalogue.checkpoints if why in each.why]

    def start(self, **options):
        super().start(**options)
        self._steward = Steward(self.trainer, self.trainer.keep_checkpoints(self.vault(), 1), 0)
        return self

    def _learn(self, step):
        last = int(step.records.offsets[-1]), int(step.records.timestamps[-1])
        self._steps.append(step._replace(last_read={0: last}))
        super()._learn(self._steps[-1])

    def order(self, kind, **fields):
        return self.obey(self.directive(kind, **fields))

    def directive(self, kind, *, to=None, skip=(), **fields):
        order = Directive(id=next(_IDS), kind=kind, to={} if to is None else {0: to}, **fields)
        sources = sources_in(self.trainer.place())
        order.skips = [parse_skip(text, sources, [0], self.now) for text in skip]
        return order

    def obey(self, order):
        """Returns the outcome. The shard is then restored, as after a kill."""
        self.advance(10)
        try:
            if order.kind == "rollback":
                self._steward.roll_back(order, self._rewind(order))
            else:
                self._steward.obey(order, self.now)
        except RefusedError as error:
            (self.start() if self._steward.is_spent else self)._steward.refuse(order, error)
        self._commit(ANSWER)
        return self.start().vault().catalogue.outcomes[-1]

    def _rewind(self, order):
        (checkpoint, keys, offsets, held), stored = self._steward.plan(order), self.stored()
        parts = {part: [stored[key] for key in own] for part, own in keys.items()}
        self._steward.make_way(order, self.now)
        skips = bounded(order.skips, offsets)
        rewind = Rewind(self.trainer.models.settings, self.service, checkpoint, parts, offsets, skips)
        if order.replay:
            rewind.begin_replay(checkpoint.head.offsets, held)
            for step in self._steps:
                rewind.learn(step.where(step.records.offsets >= checkpoint.head.offsets[0]))
        return rewind

    def published(self):
        return [message for message in self._messages() if message]

    def _messages(self):
        return [value and json.loads(value) for _, value, _ in self.read("coefficients")]

    def served(self):
        """What a reader holds, by the models' keys."""
        keys = (key for key, _, _ in self.read("coefficients"))
        return {it["key"]: it for it in dict(zip(keys, self._messages(), strict=True)).values() if it}
