"""Carries out orders on a shard's trainer. Each takes effect, with its outcome, at the next commit."""

import logging
from typing import Literal, NamedTuple

from msgspec.structs import replace

from stream_lr.pipeline.recovery import rolling_back
from stream_lr.pipeline.recovery.checkpoints import Keeper
from stream_lr.pipeline.recovery.orders import Directive, RefusedError, check, find
from stream_lr.pipeline.recovery.rewinding import Rewind
from stream_lr.pipeline.recovery.rolling_back import Legacy
from stream_lr.pipeline.recovery.skips import still_ahead
from stream_lr.pipeline.recovery.stretches import end_all
from stream_lr.pipeline.trainer import Trainer
from stream_lr.scoring.message import BY_ORDER, model_label
from stream_lr.state.catalogue import Answer, Checkpoint
from stream_lr.state.restoring import MODEL, model_part
from stream_lr.state.waiting import WAITING

log = logging.getLogger(__name__)


class ElsewhereError(RefusedError):
    """The order is for a key that this shard does not have."""


class RollbackPlan(NamedTuple):
    checkpoint: Checkpoint
    keys: dict[str, list[bytes]]  # Of the records of each part that is needed.
    offsets: dict[int, int]  # The present ones.
    held: list[str | None]  # The keys that an order holds.


class Steward:
    """For the trainer's thread. Once it `is_spent`, the shard must be restored before any more rows."""

    def __init__(self, trainer: Trainer, keeper: Keeper, shard: int) -> None:
        self._trainer, self._keeper, self._shard = trainer, keeper, shard
        self.is_spent = False
        self._undo = 0
        self._legacies: dict[str | None, Legacy] = {}

    def obey(self, order: Directive, now: float) -> None:
        """Any order but a rollback."""
        models, only = self._trainer.models, order.only
        if order.kind not in ("hold", "release"):
            raise RefusedError(f"The service knows no order {order.kind!r}; upgrade it.")
        if self._trainer.on_trial:
            raise RefusedError(
                f"{models.name} has learned no row since its start or reset; send it some first."
            )
        self._check_key(only, is_kept=False)
        if order.kind == "hold":
            kept = self._keeper.take("hold", now, self._trainer.place(), order.id)
            held = models.hold(BY_ORDER, only)
            still = "" if held else " as before"
            text = f"Holding {self._subject(order)}{still}; kept checkpoint {kept.version}."
        elif released := models.release(only):
            text = f"Released {self._subject(order)}."
            if shocked := sum(models.learners[key].shocked for key in released):
                whom = "it" if order.only or not models.settings.model_per else f"{shocked:,} of its models"
                text += f" A shock still holds {whom}; release again only if the new rows are right."
        else:
            text = f"{self._subject(order)} was not held."
        self._answer(order, "done", text)

    def plan(self, order: Directive) -> RollbackPlan:
        catalogue, only = self._keeper.catalogue, order.only
        if self._shard not in order.to:
            raise ElsewhereError(f"Shard {self._shard} had no checkpoint when the order was given.")
        _, checkpoint = find({self._shard: catalogue}, order.to[self._shard])
        check(order, checkpoint, catalogue)
        keys, own = self._keeper.vault.keys(checkpoint.version), model_part(only)
        self._check_key(only, is_kept=own in keys)
        if not order.replay:
            keys = {
                part: records
                for part, records in keys.items()
                if not part.startswith(WAITING)
                and (only is None or part == own or not part.startswith(MODEL))
            }
        held = [key for key, learner in self._trainer.models.learners.items() if learner.hold]
        return RollbackPlan(checkpoint, keys, self._trainer.offsets, held)

    def _check_key(self, key: str | None, *, is_kept: bool) -> None:
        models = self._trainer.models
        if key is not None and not models.settings.model_per:
            raise RefusedError(f"{models.name} is one model, without keys; leave out --only.")
        if key is not None and key not in models.learners and not is_kept:
            raise ElsewhereError(f"{models.name} has no model for {key!r}; `stream-lr watch` shows its keys.")

    def make_way(self, order: Directive, now: float) -> None:
        """Before the checkpoint is opened. Were both sets of models in memory, no start might survive it."""
        self.is_spent, trainer = True, self._trainer
        self._undo = self._keeper.take("rollback", now, trainer.place(), order.id).version
        if order.only is None:
            self._legacies = {key: Legacy.of(learner) for key, learner in trainer.models.learners.items()}
            self.let_go()

    def let_go(self) -> None:
        """Of the learners, whose memory is needed for others."""
        trainer = self._trainer
        self._keeper.models = rolling_back.hollow(trainer.models)
        trainer.go_on_with(self._keeper.models, trainer.offsets, trainer.place())

    def roll_back(self, order: Directive, rewind: Rewind) -> None:
        """After `make_way`. If it refuses, nothing may be committed."""
        trainer, only, version = self._trainer, order.only, rewind.checkpoint.version
        present, earlier = trainer.models, rewind.models
        rewind.bring_back_held()
        if not (earlier.samples or earlier.settings.model_per):
            raise RefusedError(
                f"Checkpoint {version} would leave no row to serve; choose a later one, or --replay."
            )
        ahead = still_ahead(rewind.skips, rewind.offsets)
        # With several shards, the rows may all be another's.
        if len(order.to) == 1 and (idle := rewind.unmatched() - {skip.text for skip in ahead}):
            raise RefusedError(f"--skip {min(idle)} covers no record since checkpoint {version}; correct it.")
        keys = self._legacies.keys() | trainer.old.keys() if only is None else {only}
        gone = [key for key in keys if key not in earlier.learners]
        if only is None:
            rolling_back.take_over(earlier, present, self._legacies, replayed=order.replay)
            trainer.standing = replace(trainer.standing, skips=ahead)
            trainer.go_on_with(earlier, rewind.offsets, rewind.checkpoint.head)
            samples = earlier.samples
        else:
            rolling_back.transplant(earlier, present, only)
            trainer.go_on_with(present, trainer.offsets, rewind.checkpoint.head)
            samples = 0 if gone else earlier.learners[only].samples
        trainer.hand_over(keys, withdrawn=[*gone, *[None] * bool(earlier.pool and only is None)])
        gone = [key for key in gone if key is not None]
        self._keeper.models = trainer.models
        self._keeper.branch(version)
        if only is None and (order.skips or not order.replay):
            end_all(
                (it for kept in self._keeper.catalogue.checkpoints for it in kept.stretches), rewind.offsets
            )
        facts = [
            f"Rolled {self._subject(order)} back to checkpoint {version}",
            *[f"replayed {rewind.replayed:,} records and skipped {rewind.skipped:,}"] * order.replay,
            *[f"withdrew {len(gone):,} key{'s' * (len(gone) > 1)} that it lacks"] * bool(gone),
        ]
        notes = [
            f"{', '.join(facts)}; it now has {samples:,} samples.",
            *["The rest of --skip is left out as it is read."] * bool(ahead and only is None),
            *["Unread records in --skip will be learned, because of --only."] * bool(ahead and only),
            *["It is still held, until `stream-lr release`."] * bool(present.held_for),
            f"To undo this, roll back to {self._undo}.",
        ]
        self._answer(order, "done", " ".join(notes))

    def refuse(self, order: Directive, error: RefusedError) -> None:
        self._answer(order, "elsewhere" if isinstance(error, ElsewhereError) else "refused", str(error))

    def _answer(self, order: Directive, verdict: Literal["done", "refused", "elsewhere"], text: str) -> None:
        self._trainer.standing = replace(self._trainer.standing, order=order.id)
        self._keeper.vault.tell(Answer(order.id, verdict, text))
        if verdict == "refused":
            log.warning("Refused an order to %s. %s", order.verb, text)
        elif verdict == "done":
            log.info("%s", text)

    def _subject(self, order: Directive) -> str:
        return model_label(self._trainer.models.name, order.only)
