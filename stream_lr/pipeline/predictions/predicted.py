"""The records on `NAME.predictions`: the input record's key, and a JSON object for each of its rows."""

from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

import msgspec
import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.pipeline.records import Lot, Step
from stream_lr.pipeline.sources import PARTITION_BITS, PARTITION_MASK, Sources

FULL_BYTES = 32 << 20  # Time to commit.


class Predictions(NamedTuple):
    """Columns, in the order of the rows. NaN is for what no model can say yet."""

    origins: Ints
    ids: Sequence[object] | None  # With --join-on.
    values: Floats
    lows: Floats
    highs: Floats
    versions: Ints
    keys: Sequence[str | None] | None  # With --model-per.


class _Value(msgspec.Struct, gc=False, omit_defaults=True):
    id: object
    prediction: float  # NaN is written as null.
    low: float
    high: float
    version: int
    key: str | None
    partition: int
    offset: int
    topic: str | None = None  # Only if there are several.


class Predicted:
    """Collects them for the next transaction."""

    def __init__(self, sources: Sources) -> None:
        self.size = self.drained = 0  # In bytes, and in records.
        self._topics = np.array(sources.inputs.split(","), object)
        self._lots: list[Lot] = []

    def add(self, step: Step, first: int, scored: Predictions) -> None:
        """The origins count from the record `first` of the step."""
        if not len(at := first + scored.origins):
            return
        sources = step.partitions[at]
        columns = [
            repeat(None) if scored.ids is None else scored.ids,
            *(column.tolist() for column in (scored.values, scored.lows, scored.highs, scored.versions)),
            repeat(None) if scored.keys is None else scored.keys,
            (sources & PARTITION_MASK).tolist(),
            step.records.offsets[at].tolist(),
            *([self._topics[sources >> PARTITION_BITS]] if len(self._topics) > 1 else []),
        ]
        lines = msgspec.json.Encoder().encode_lines(map(_Value, *columns))
        spans = np.empty((len(at), 4), np.int64)
        ends = np.flatnonzero(np.frombuffer(lines, np.uint8) == ord("\n"))
        spans[:, 3] = np.diff(ends, prepend=-1) - 1
        spans[:, 2] = ends - spans[:, 3]
        fresh = np.diff(at, prepend=-1) != 0  # A record's rows share its key, which is kept once.
        keys, owners = step.records.keys[at[fresh]], fresh.cumsum() - 1
        text, places = keys.joined()
        spans[:, 0], spans[:, 1] = places[owners], keys.sizes[owners]
        self._lots.append(Lot(text.tobytes(), lines, spans))
        self.size += len(lines) + int(spans[:, 1].clip(0).sum())

    def drain(self) -> list[Lot]:
        lots, self._lots, self.size = self._lots, [], 0
        self.drained += sum(len(lot.spans) for lot in lots)
        return lots
