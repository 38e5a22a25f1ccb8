"""Marks the last checkpoint before each shock or change, which makes it worth keeping."""

import logging

from stream_lr.learning.learner import Learner
from stream_lr.learning.models import Models
from stream_lr.learning.upsets import Upset, surely_before
from stream_lr.pipeline.listing import skips_of
from stream_lr.pipeline.recovery.stretches import Offsets, Recent, note_return, note_shock
from stream_lr.state.catalogue import Checkpoint, Incident
from stream_lr.state.restoring import model_part
from stream_lr.state.vault import Vault

log = logging.getLogger(__name__)

NAMED_KEYS = 3


class Marker:
    def __init__(self, vault: Vault, shards: int, model_per: str | None) -> None:
        self.recent = Recent(model_per)
        self._vault, self._shards = vault, shards

    def look(self, models: Models, now: float) -> None:
        """After some rows. The keys' upsets are taken in the order of the input."""
        found = []
        for key in models.unsaved:
            if (learner := models.learners.get(key)) and learner.upsets:
                found += [(self.recent.locate(learner, upset), learner, upset) for upset in learner.upsets]
                learner.upsets = ()
        for offsets, learner, upset in sorted(found, key=lambda each: sum(each[0].values())):
            if upset.kind == "return":
                self._mark_return(learner, upset, offsets)
            else:
                self._mark(learner, upset, offsets, models.samples, now)
        self.recent.trim()

    def _mark(self, learner: Learner, upset: Upset, since: Offsets, samples: int, now: float) -> None:
        catalogue = self._vault.catalogue
        if kept := self._last_before(learner.key, max(0, surely_before(learner.regression, upset))):
            calm, why = (samples - catalogue.upset_samples, now - catalogue.upset_time), kept.why
            incident = kept.incident = kept.incident or Incident(False, [], now, *calm)
            incident.is_shock |= upset.kind == "shock"
            if learner.key is not None:
                incident.keys = list(dict.fromkeys([*incident.keys, learner.key]))[:NAMED_KEYS]
            self._vault.changed |= kept.why != why or upset.opens
            if upset.opens and note_shock(incident.stretches, since or kept.head.offsets):
                log.info("%s had a shock; checkpoint %d is from before it.", learner.label, kept.version)
        catalogue.upset_samples, catalogue.upset_time = samples, now

    def _mark_return(self, learner: Learner, upset: Upset, until: Offsets) -> None:
        latest = self._last_before(learner.key, upset.samples)
        for kept in reversed(self._vault.catalogue.lineage()):
            if latest and kept.version <= latest.version and kept.stretches:
                self._vault.changed = True
                if stretch := note_return(kept.stretches, until):
                    log.info(
                        "The shock of %s has passed; it was at offsets %s. If those rows were wrong, "
                        "`stream-lr checkpoints` shows how to take them out.",
                        *(learner.label, ", ".join(skips_of(stretch, kept.head, self._shards))),
                    )
                return

    def _last_before(self, key: str | None, samples: int) -> Checkpoint | None:
        for checkpoint in reversed(self._vault.catalogue.lineage()):
            blob = self._vault.blob(model_part(key), checkpoint.version)
            if not blob or blob.samples <= samples:
                return checkpoint
        # The rows before a start from other state, or before a rollback, are not the upset's.
        return self._vault.catalogue.find(self._vault.catalogue.base)
