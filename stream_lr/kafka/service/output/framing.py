"""Many small records to record batches, with no object for each."""

from collections.abc import Iterator, Sequence

import numpy as np

from stream_lr.kafka.client.batches import HEADER, new_header
from stream_lr.kernels.wire.record_frame import MOST_FRAMING_BYTES, frame_records
from stream_lr.pipeline.records import Lot


def frame(lots: Sequence[Lot], timestamp: int, size: int) -> Iterator[bytearray]:
    """Batches of up to `size` bytes. A larger record goes alone."""
    keys, values, spans = _joined(lots)
    ends = np.r_[0, (spans[:, 1].clip(0) + spans[:, 3] + MOST_FRAMING_BYTES).cumsum()]
    data, first = (np.frombuffer(keys, np.uint8), np.frombuffer(values, np.uint8)), 0
    while first < len(spans):
        end = max(first + 1, int(ends.searchsorted(ends[first] + size - HEADER.size, "right")) - 1)
        batch = bytearray(HEADER.size + ends[end] - ends[first])
        length = frame_records(*data, spans[first:end], np.frombuffer(batch, np.uint8)[HEADER.size :])
        del batch[HEADER.size + length :]
        batch[: HEADER.size] = new_header(length, end - first, timestamp)
        yield batch
        first = end


def _joined(lots: Sequence[Lot]) -> Lot:
    """A batch costs a request, so the records of several steps go together."""
    keys, values, spans = zip(*lots, strict=True)
    starts = np.zeros((len(spans) + 1, 4), np.int64)
    starts[1:, 0], starts[1:, 2] = np.cumsum(list(map(len, keys))), np.cumsum(list(map(len, values)))
    return Lot(b"".join(keys), b"".join(values), np.concatenate(list(map(np.add, spans, starts))))


def warm_up() -> None:
    next(frame([Lot(b"k", b"v", np.array([[0, 1, 0, 1]]))], 0, 0))
