"""What a message must still count of the incidents that a model has undone."""

from msgspec import Struct
from msgspec.structs import replace

from stream_lr.scoring.message import Change, Message

MOST_GAPS = 32


class Undone(Struct):
    """The fits go on as if those rows had never come, so their own counts fall behind."""

    gaps: list[tuple[int, int]] = []  # A count of the fits' samples, and the rows undone up to there.
    changes: int = 0
    last_change: Change | None = None
    filled: int = 0
    overflowed: int = 0

    @property
    def rows(self) -> int:
        return self.gaps[-1][1] if self.gaps else 0

    def add(self, kept: Message, dropped: Message) -> None:
        """Of two messages that it has marked: that of the fits that go on, and that of the others."""
        gap = kept.samples - self.rows, self.rows + dropped.samples - kept.samples
        self.gaps = [*self.gaps[1 - MOST_GAPS :], gap]
        self.filled += (dropped.filled or 0) - (kept.filled or 0)
        self.overflowed += (dropped.overflowed or 0) - (kept.overflowed or 0)
        if kept.drift and dropped.drift:
            self.changes += dropped.drift.changes - kept.drift.changes
            self.last_change = dropped.drift.last_change

    def _number(self, sample: int) -> int:
        return sample + next((rows for start, rows in reversed(self.gaps) if start < sample), 0)

    def mark(self, message: Message) -> None:
        if not (self.gaps and (drift := message.drift)):
            return
        if (exact := message.fits["exact"]) and exact.samples:
            is_fresh = exact.samples == message.samples
            exact.samples = exact.samples + self.rows if is_fresh else self._number(exact.samples)
        message.samples += self.rows
        message.outliers = (message.outliers or 0) + self.rows
        message.filled = (message.filled or 0) + self.filled
        message.overflowed = (message.overflowed or 0) + self.overflowed
        message.discovered = message.discovered and [
            replace(it, row=self._number(it.row)) for it in message.discovered
        ]
        drift.changes += self.changes
        if rise := drift.last_cost_rise:
            drift.last_cost_rise = replace(rise, samples=self._number(rise.samples))
        own = drift.last_change and replace(
            drift.last_change, samples=self._number(drift.last_change.samples)
        )
        drift.last_change = max(
            filter(None, (own, self.last_change)), key=lambda it: it.samples, default=None
        )
