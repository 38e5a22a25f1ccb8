"""What readers score with, as it stood at some row."""

from functools import cached_property

import msgspec
import numpy as np
from msgspec.structs import replace

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.layout import Records
from stream_lr.rows.columns import Rows
from stream_lr.scoring.interval import bounds
from stream_lr.scoring.message import Message
from stream_lr.scoring.model import Model
from stream_lr.scoring.output import Output

_SERVED = (
    *("format", "served", "intercept", "coefficients", "fields", "terms", "about_origin"),
    *("link", "floor", "ceiling", "interval", "horizon", "discovered"),
)


class Frozen:
    def __init__(self, message: Message) -> None:
        self.message = message

    def __reduce__(self) -> tuple[type, tuple[Message]]:
        return Frozen, (self.message,)

    @classmethod
    def restore(cls, saved: bytes) -> "Frozen":
        return cls(msgspec.json.decode(saved, type=Message))

    @property
    def output(self) -> Output:
        return self.message.output

    @cached_property
    def _linear(self) -> Model:
        fields = [replace(it, source=None, timezone=None) if it.source else it for it in self.message.fields]
        return Model(replace(self.message, fields=fields, link=None, floor=None, ceiling=None))

    def scores(self, rows: Rows) -> Floats:
        """Before any link or bound. The rows are prepared, so each derived field has its own column."""
        return self._linear.score(rows)

    def bounds(self, scores: Floats) -> Floats:
        return bounds(self.message.interval, scores, self.output)

    def enter(self, entries: Records, tickets: Ints, scores: Floats) -> None:
        """Write these scores and their bounds as the kernel would: before any link, and NaN for none."""
        entries["prediction"][tickets] = scores = np.where(np.isfinite(scores), scores, np.nan)
        found = bounds(self.message.interval, scores, Output())
        entries["low"][tickets], entries["high"][tickets] = np.where(np.isfinite(found), found, np.nan)
        entries["correction"][tickets] = link.correction if (link := self.message.link) else 0.0

    def mark(self, message: Message) -> None:
        """Make a later message serve this."""
        for name in _SERVED:
            setattr(message, name, getattr(self.message, name))
        message.fits = message.fits | self.message.fits


def served_part(message: Message) -> Message:
    """A copy without the fits that are not served, which are most of its size."""
    return replace(message, fits={message.served: message.fits[message.served]}, drift=None, cost_by_age=None)
