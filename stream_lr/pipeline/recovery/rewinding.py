"""A checkpoint's models, and their way through the input since then. All else that comes of it is dropped."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from stream_lr.arrays import Flags
from stream_lr.learning.learner import Learner
from stream_lr.pipeline.records import Step
from stream_lr.pipeline.recovery.rolling_back import lift_orders
from stream_lr.pipeline.recovery.skips import covered
from stream_lr.pipeline.trainer import Trainer
from stream_lr.settings.kafka import ServiceSettings
from stream_lr.settings.model import ModelSettings
from stream_lr.state.catalogue import Checkpoint
from stream_lr.state.format import Ledger
from stream_lr.state.restoring import Saved, unheard
from stream_lr.state.standing import Skip


class Rewind:
    def __init__(
        self,
        model: ModelSettings,
        service: ServiceSettings,
        checkpoint: Checkpoint,
        parts: dict[str, list[bytes]],
        offsets: dict[int, int],
        skips: Sequence[Skip],
    ) -> None:
        """`offsets` are where the shard will go on, and so where a replay ends."""
        self.checkpoint, self.offsets, self.skips = checkpoint, offsets, skips
        self.replayed = self.skipped = 0  # Records.
        saved = Saved(replace(checkpoint.head), parts, Ledger({}))
        self._trainer = Trainer(model, service, 0, saved, lambda: True)
        self.models = self._trainer.models
        self.models.on_learn = None
        self._held: Sequence[str | None] = ()
        self._last_held: dict[str | None, Learner] = {}
        self._matches = Counter({skip.text: 0 for skip in skips})

    def begin_replay(self, start: Mapping[int, int], held: Sequence[str | None]) -> None:
        """`held` are the keys that an order holds now."""
        self._trainer.offsets, self._held = dict(start), held if self.models.settings.key_ttl else ()
        lift_orders(self.models)

    def bring_back_held(self) -> None:
        """Those that --key-ttl retired on the way. Readers must keep them until the release."""
        for key, learner in self._last_held.items():
            if key not in self.models.learners:
                self.models.install(learner)

    @property
    def is_replayed(self) -> bool:
        return all(self._trainer.offsets.get(source, 0) >= end for source, end in self.offsets.items())

    def beyond(self, step: Step) -> Flags:
        """The records that the shard has yet to read."""
        sources, places = np.unique(step.partitions, return_inverse=True)
        ends = np.array([self.offsets.get(source, 0) for source in sources.tolist()], np.int64)
        return np.asarray(step.records.offsets >= ends[places])

    def learn(self, step: Step) -> None:
        kept = np.ones(len(step.partitions), np.bool_)
        for skip in self.skips:
            own = covered(skip, step.partitions, step.records.offsets, step.records.timestamps)
            self._matches[skip.text] += int(own.sum())
            kept &= ~own
        self.replayed, self.skipped = self.replayed + int(kept.sum()), self.skipped + int((~kept).sum())
        learners = self.models.learners
        self._last_held |= {key: learners[key] for key in self._held if key in learners}
        with unheard():
            self._trainer.learn(step.where(kept))
        self._trainer.drop_outputs()

    def unmatched(self) -> set[str]:
        """The skips that covered no record. One for records that retention has taken does not count."""
        start = self.checkpoint.head.offsets
        spanning = {
            it.text
            for it in self.skips
            if it.is_by_offset and max(it.first, start.get(it.source or 0, 0)) <= it.last
        }
        return {text for text, count in self._matches.items() if not count} - spanning
