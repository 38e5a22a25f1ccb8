"""Decides whether the relationship has changed, and names the terms that moved."""

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels.drift import screening as s
from stream_lr.kernels.drift.comparing import ALIAS, INTERCEPT, Threshold, keep_slopes
from stream_lr.kernels.drift.screening import EXAMINATION, NO_ESTIMATE, PATIENCE, Watch
from stream_lr.kernels.window.ring import Samples
from stream_lr.learning.drift.attribution import moved_alone, moved_slopes
from stream_lr.learning.drift.evidence import Evidence, robust_evidence
from stream_lr.learning.saving import State
from stream_lr.learning.window.window import Window, drift_lag, drift_stride
from stream_lr.settings.model import ModelSettings

_SAVED_STATUS = {
    "warm": s.WARM,
    "changed": s.CHANGED,
    "tested": s.TESTED,
    "since": s.SINCE,
    "patience": s.RESERVE,
    "anchor_rank": s.ANCHOR_RANK,
}


class DriftMonitor:
    """Examines the rows of a window that screening.py suspects, and keeps the verdict."""

    def __init__(self, settings: ModelSettings) -> None:
        self.changes = 0
        self.last_change: tuple[int, list[int]] | None = None  # Samples and terms; -1 is the intercept.
        self._size = settings.window_rows
        self._stride = drift_stride(settings)
        self._lag = drift_lag(settings)
        self._change = Threshold(errors=6.0, deviations=settings.least_change)
        # Once there is a change, less evidence is needed to say that a term takes part in it.
        self._part_of_change = Threshold(errors=4.5, deviations=0.8 * settings.least_change)
        self._status = np.zeros(s.STATUS_SIZE, np.int64)
        self._status[s.RESERVE] = PATIENCE * EXAMINATION
        self._anchor = NO_ESTIMATE
        self.forget_estimates(0)

    @property
    def warm(self) -> bool:
        return bool(self._status.item(s.WARM))

    @property
    def changed(self) -> bool:
        return bool(self._status.item(s.CHANGED))

    @property
    def steady_since(self) -> int:
        """The first sample that surely follows the last change."""
        return self._status.item(s.SINCE)

    @property
    def terms(self) -> list[int]:
        return self.last_change[1] if self.changed and self.last_change else []

    @property
    def watch(self) -> Watch:
        return Watch(
            self._size,
            self._stride,
            self._lag,
            self._change,
            self._status,
            self._anchor,
            self._estimates,
            self._ends,
        )

    def forget_estimates(self, terms: int) -> None:
        """Call when rows that the window holds have changed."""
        tests = self._lag // self._stride + 1
        self._estimates, self._ends = np.empty((tests, ALIAS + 1, terms + 1)), np.zeros(tests, np.int64)

    def start_afresh(self, terms: int) -> None:
        """Call when the rows so far have been misread, which spoils the anchor too."""
        self._set_anchor(NO_ESTIMATE, 0)
        self.forget_estimates(terms)
        if self.last_change and max(self.last_change[1], default=-1) >= terms:
            self.last_change = (self.last_change[0], [INTERCEPT])

    def revise(self, kept: list[int], terms: int, anchor: Evidence | None) -> None:
        """With other terms each coefficient means something else, so only an `anchor` in those will do."""
        if self.last_change:
            row, moved = self.last_change
            still = [term if term < 0 else kept.index(term) for term in moved if term < 0 or term in kept]
            self.last_change = (row, still or [INTERCEPT])
        self.start_afresh(terms)
        if anchor:
            self._set_anchor(anchor.estimate, anchor.solution.rank)

    def examine(self, window: Window) -> tuple[Samples, Samples] | None:
        """If there is a change, returns rows from before it and rows from after it."""
        change, suspicion, end = None, self._status.item(s.SUSPICION), window.samples
        rows = window.excerpt(end - self._size, end)
        if now := robust_evidence(rows):
            before = s.place_of(end - self._lag, self._stride, self._ends)
            latest = self._estimates[before] if self._ends[before] else self._anchor
            start = max(self._status.item(s.SINCE), end - self._lag - self._size)
            earlier = window.excerpt(start, end - self._lag)
            if found := self._find_change(now, rows, earlier, latest, step=bool(suspicion & s.STEP)):
                half = window.excerpt(end - self._size // 2, end)
                change = (earlier, half) if self._record(half, earlier, *found, end) else None
            elif suspicion & s.OUTDONE:
                self._set_anchor(now.estimate, self._status.item(s.TESTED_RANK))
        s.conclude(self._status, self._size, end, True)
        return change

    def examine_shock(self, window: Window, start: int, end: int) -> None:
        """Count a change as soon as the rows since a shock show one. Later calls name its terms better."""
        later = window.excerpt(start, end)
        later.outlier[:] = False
        surely_before = start - self._size // 16
        earlier = window.excerpt(surely_before - self._size // 2, surely_before)
        before, now = robust_evidence(earlier), robust_evidence(later)
        if before is None or now is None or not now.moved_since(before.estimate, self._change):
            return
        terms = now.moved_since(before.estimate, self._part_of_change)
        if terms == [INTERCEPT] and end == window.samples:
            return  # More rows may show that a slope has moved the level.
        if self.last_change and self.has_changed_since(start):
            self.last_change = (self.last_change[0], terms)
        else:
            self._count(terms, window.samples)
        self._watch_from(start, window.samples)

    def has_changed_since(self, start: int) -> bool:
        return self._status.item(s.CHANGED_AT) > start

    def note_return(self, start: int, end: int) -> None:
        """The rows are again as they were before sample `start`. That undoes any change since."""
        if self.last_change and self.has_changed_since(start):
            self._count(self.last_change[1], end)
        self._watch_from(end, end)

    def _watch_from(self, start: int, end: int) -> None:
        self._status[s.SINCE], self._ends[:] = start, 0
        self._set_anchor(NO_ESTIMATE, 0)
        s.conclude(self._status, self._size, end, self.last_change is not None)

    def state(self) -> State:
        status = {name: self._status.item(place) for name, place in _SAVED_STATUS.items()}
        return status | {"changes": self.changes, "last_change": self.last_change, "anchor": self._anchor}

    def restore(self, state: State, terms: int) -> None:
        state = self.state() | state
        for name, place in _SAVED_STATUS.items():
            self._status[place] = state[name]
        self.changes, self._anchor = state["changes"], state["anchor"]
        if state["last_change"]:
            self.last_change = tuple(state["last_change"])
            self._status[s.CHANGED_AT] = state["last_change"][0]
        self.forget_estimates(terms)

    def _find_change(
        self, now: Evidence, rows: Samples, earlier: Samples, latest: Floats, *, step: bool
    ) -> tuple[Floats, list[int]] | None:
        """An earlier estimate that the window surely differs from, and in which terms."""
        if self._anchor.size and (terms := now.moved_since(self._anchor, self._change)):
            return self._anchor, terms
        before = robust_evidence(earlier) if step else None
        if before is not None and (terms := now.moved_since(before.estimate, self._change)):
            return before.estimate, terms
        if latest.size and (terms := now.suspects_since(latest, self._change)):
            return (latest, sorted(terms)) if moved_alone(earlier, rows, terms[0], self._change) else None
        return None

    def _record(self, half: Samples, earlier: Samples, reference: Floats, terms: list[int], end: int) -> bool:
        """Count a change, if the newer half of the window bears it out.

        A step inside the window widens its clustered errors, so the step is not confirmed until about two
        thirds of the window follow it. The newer half is then free of it: that names the terms, and is
        the next anchor.
        """
        newer = robust_evidence(half)
        if newer is None:
            self._status[s.SINCE] = end
            self._set_anchor(NO_ESTIMATE, 0)
        else:
            slopes = moved_slopes(earlier, half, reference, self._part_of_change)
            if not slopes and [INTERCEPT] not in (terms, newer.moved_since(reference, self._part_of_change)):
                return False
            terms = slopes or [INTERCEPT]
            if not slopes and self._anchor.size:
                keep_slopes(newer.estimate, self._anchor)
            self._status[s.SINCE] = end - self._size // 2
            self._set_anchor(newer.estimate, newer.solution.rank)
        self._count(terms, end)
        return True

    def _count(self, terms: list[int], end: int) -> None:
        self._status[s.RESERVE] = PATIENCE * EXAMINATION
        # A huge step is confirmed early, leaves an anchor that is part old rows, and so shows again.
        if not (self.changed and set(terms) <= {*self.terms, INTERCEPT}):
            self.changes += 1
            self.last_change = (end, terms)
            self._status[s.CHANGED_AT] = end

    def _set_anchor(self, estimate: Floats, rank: int) -> None:
        self._anchor, self._status[s.ANCHOR_RANK] = estimate, rank
