"""Turns the values of Kafka records into batches of rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from stream_lr.arrays import Ints
from stream_lr.formats.envelopes import unwrap
from stream_lr.formats.json.objects import ObjectReader
from stream_lr.formats.json.values import json_values
from stream_lr.rows.batch import BATCH_CELLS, Batch, BatchBuilder, Unusable
from stream_lr.rows.columns import Rows, merge_rows, take_rows

ARROW_STARTS = (b"\xff\xff\xff\xff", b"ARROW1")


class Decoder:
    """Any bytes give rows or rejections; nothing raises. What a value means never depends on the others."""

    def __init__(self) -> None:
        self._objects = ObjectReader()

    def decode(self, values: Sequence[bytes | None]) -> Iterator[Batch]:
        """Batches of bounded size, in order. Their origins are indexes into `values`."""
        first = 0
        while first < len(values):
            if (values[first] or b"").startswith(
                ARROW_STARTS
            ):  # Spares copying a topic of Arrow for the scanner.
                yield from _arrow_batches(first, values[first] or b"")
                first += 1
                continue
            rows, origins, end = self._objects.read(values, first)
            if len(rows) == end - first:
                yield Batch(rows, origins)
            else:
                others = np.ones(end - first, bool)
                others[origins - first] = False
                yield from _Mixer(rows, origins).mix(values, (np.flatnonzero(others) + first).tolist())
            first = end


def _arrow_batches(origin: int, value: bytes) -> list[Batch]:
    from stream_lr.formats.arrow import arrow_rows

    try:
        return [Batch(rows, np.full(len(rows), origin)) for rows in arrow_rows(value)]
    except Unusable as error:
        return [BatchBuilder(rejections=[error.at(origin)]).build()]


class _Mixer:
    """Puts the records that the scanner left back among those that it read, which so keep their speed."""

    def __init__(self, rows: Rows, origins: Ints) -> None:
        self._rows, self._origins = rows, origins
        self._taken = 0  # The scanned rows that are in a batch already.
        self._builder = BatchBuilder()

    def mix(self, values: Sequence[bytes | None], others: list[int]) -> Iterator[Batch]:
        for origin, before in zip(others, np.searchsorted(self._origins, others).tolist(), strict=True):
            value = values[origin]
            if value is None:
                self._builder.skipped.append(origin)
            elif value.startswith(ARROW_STARTS):
                yield from self._flush(before)
                yield from _arrow_batches(origin, value)
            else:
                yield from self._read_json(origin, value, before)
        yield from self._flush(len(self._rows))

    def _read_json(self, origin: int, value: bytes, before: int) -> Iterator[Batch]:
        for record in json_values(value):
            builder = self._builder
            try:
                row = record if isinstance(record, Unusable) else unwrap(record)
            except Unusable as error:
                row = error
            if row is None:
                builder.skipped.append(origin)
            elif isinstance(row, Unusable):
                builder.rejections.append(row.at(origin))
            else:
                builder.add(origin, row)
            rows = len(builder.flat) + (before - self._taken if builder.flat else 0)
            # These cells are Python objects, each some ten times the size of a scanned one.
            if rows * len(builder.names) + len(builder.rejections) > BATCH_CELLS // 4:
                yield from self._flush(before)

    def _flush(self, before: int) -> Iterator[Batch]:
        """The batch of all that has been read, with the scanned rows up to `before`."""
        builder, taken = self._builder, self._taken
        if before == taken and not (builder.flat or builder.rejections or builder.skipped):
            return
        self._builder, self._taken = BatchBuilder(), before
        batch = builder.build()
        if before > taken:
            scanned, origins = take_rows(self._rows, np.arange(taken, before)), self._origins[taken:before]
            if len(batch.rows):
                origins = np.concatenate([origins, batch.origins])
                order = np.argsort(origins, kind="stable")
                scanned, origins = merge_rows([scanned, batch.rows], order), origins[order]
            batch.rows, batch.origins = scanned, origins
        yield batch
