"""The records on `NAME.rejected`: the original key and value, with the reason and source in headers."""

import itertools
from collections.abc import Sequence
from operator import attrgetter

from stream_lr.pipeline.predictions.predicting import Dropped
from stream_lr.pipeline.records import OVERSIZED, Step
from stream_lr.pipeline.sources import Sources
from stream_lr.rows.batch import Reason, Rejection
from stream_lr.rows.framing import Record

MAX_VALUE_BYTES = 800_000  # With its headers, a record must fit a broker's default limit.
MAX_KEY_BYTES = 16_000
FULL_BYTES = 8 << 20  # Time to commit.
CROWDED_BYTES = 64 << 20  # Past this, which needs commits to be held back, only a value's start is kept.
_OVERHEAD_BYTES = 1000


class Rejected:
    """Collects them for the next transaction: one for each input record with any unusable row."""

    def __init__(self, sources: Sources) -> None:
        self.size = 0
        self._sources = sources
        self._records: dict[tuple[int, int] | int, tuple[Record, int]] = {}

    def add(self, step: Step, first: int, rejections: Sequence[Rejection]) -> None:
        """The rejections' origins count from the record `first` of the step."""
        for origin, group in itertools.groupby(rejections, attrgetter("origin")):
            rows = list(group)
            index = first + origin
            source = int(step.partitions[index]), int(step.records.offsets[index])
            original = step.records.keys[index], step.records.values[index]
            # The rows of a long record come in several batches.
            record, count = self._records.get(source) or (self._record(*source, *original, *rows[0][1:]), 0)
            self._records[source] = record, count + len(rows)

    def add_dropped(self, dropped: Sequence[Dropped]) -> None:
        """Their records are long gone, so each row gets one of its own."""
        for each in dropped:
            self._records[len(self._records)] = self._record(*each), 1

    def _record(
        self, source: int, offset: int, key: bytes | None, value: bytes | None, reason: Reason, detail: str
    ) -> Record:
        room = MAX_VALUE_BYTES if self.size < CROWDED_BYTES else _OVERHEAD_BYTES
        topic, partition = self._sources.place(source)
        headers = [
            ("reason", reason.encode()),
            ("detail", detail[:1000].encode(errors="backslashreplace")),
            ("topic", topic.encode()),
            ("partition", b"%d" % partition),
            ("offset", b"%d" % offset),
        ]
        if value is OVERSIZED or len(value or b"") > room or len(key or b"") > MAX_KEY_BYTES:
            headers.append(("truncated", b"true"))
            key, value = key and key[:MAX_KEY_BYTES], b"" if value is OVERSIZED else value and value[:room]
        self.size += len(key or b"") + len(value or b"") + _OVERHEAD_BYTES
        return key, value, headers

    def drain(self) -> list[Record]:
        records, self._records, self.size = self._records, {}, 0
        return [
            (key, value, [*headers, ("rows", b"%d" % rows)])
            for (key, value, headers), rows in records.values()
        ]
