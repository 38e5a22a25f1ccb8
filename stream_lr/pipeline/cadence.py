"""When a trainer commits and publishes, and how many records it takes at a time. None of it changes a fit."""

import math

from stream_lr.pipeline.commits import Commit, Intent
from stream_lr.pipeline.trainer import Trainer

COMMIT_SECONDS = 5.0  # At the longest, whatever the publish interval.
PREDICTION_SECONDS = 0.08  # At the shortest, for predictions. Each commit costs the state over 1 kB.
BACKLOG_PREDICTION_SECONDS = 1.0
BACKLOG_SNAPSHOT_SHARE = 0.5  # Of the time, at most, while the shard is behind.
QUIET_SECONDS = 0.2  # Without a record, after which the stream counts as idle.
STEP_SECONDS = 0.25  # A commit or a shutdown waits for the step in hand.
MAX_STEP_RECORDS = 100_000
SECONDS_PER_KEY, LONGEST_STEP_SECONDS = 5e-4, 2.0


class Cadence:
    """`now` is any steady clock's. It only reads the trainer, so it may live in another thread."""

    def __init__(self, trainer: Trainer, publish_interval: float) -> None:
        self.step_limit = 64
        self.offsets = trainer.offsets  # As last committed.
        self._trainer, self._interval = trainer, publish_interval
        # A restored model may have changed since its last publication.
        self._unpublished = self._stale = trainer.models.samples > 0
        self._published_at = self._committed_at = self._learned_at = -math.inf
        self._in_full = self.offsets, -math.inf  # The offsets and time of the last commit that was not hasty.
        self._hasty = False
        self._snapshot_seconds = 0.0

    def learned(self, now: float, records: int, seconds: float) -> None:
        """A record may be one short row or a million long ones, so steps are sized by their time."""
        self._unpublished = self._stale = True
        self._learned_at = now
        # Each model in a step has a fixed cost, so short steps over many keys would only be slower.
        models = len(self._trainer.models.learners)
        allowed = min(STEP_SECONDS + SECONDS_PER_KEY * models, LONGEST_STEP_SECONDS)
        if seconds > allowed:
            self.step_limit = max(1, self.step_limit // 4, int(records * allowed / seconds))
        elif records == self.step_limit and seconds < allowed / 2:
            self.step_limit = min((8 if seconds < allowed / 8 else 2) * records, MAX_STEP_RECORDS)

    def next(self, now: float, *, caught_up: bool, behind: bool) -> Intent | float:
        """A commit to make now; or else the seconds until one is due, if no more records come."""
        if self._trainer.on_trial:
            return math.inf
        publish_at = self._publish_at(caught_up, behind)
        offsets, moment = self._in_full
        commit_at = min(publish_at, math.inf if self._trainer.offsets == offsets else moment + COMMIT_SECONDS)
        pause = self._at_least(BACKLOG_PREDICTION_SECONDS if behind else PREDICTION_SECONDS, behind)
        due = min(commit_at, self._committed_at + pause if self._trainer.awaited else math.inf)
        if due > now and not self._trainer.full:
            return due - now
        self._committed_at, self._hasty = now, commit_at > now and not self._trainer.full
        fresh = caught_up and now >= self._learned_at + QUIET_SECONDS
        intent = Intent(publish_at <= now, fresh, hasty=self._hasty)
        if intent.publish:
            self._published_at, self._unpublished, self._stale = now, False, not intent.fresh
        return intent

    def _at_least(self, seconds: float, behind: bool) -> float:
        """With many thousands of models, commits on time would leave no time to catch up."""
        affordable = min(self._snapshot_seconds / BACKLOG_SNAPSHOT_SHARE, COMMIT_SECONDS)
        return max(seconds, affordable if behind else 0.0)

    def _publish_at(self, caught_up: bool, behind: bool) -> float:
        earliest = self._published_at + self._at_least(self._interval, behind)
        if self._unpublished:
            return earliest
        return max(earliest, self._learned_at + QUIET_SECONDS) if self._stale and caught_up else math.inf

    def committed(self, commit: Commit, seconds: float) -> None:
        """It is stored, and took the trainer so long to make."""
        self.offsets, self._snapshot_seconds = commit.offsets, seconds
        if not self._hasty:
            self._in_full = commit.offsets, self._committed_at
