"""Turns the values of Kafka records into batches of rows."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from stream_lr.arrays import Ints
from stream_lr.formats.codecs import Decoded, codec_of
from stream_lr.formats.json.codec import finder_for
from stream_lr.formats.json.objects import ObjectReader
from stream_lr.formats.schemas import Schemas
from stream_lr.rows.batch import BATCH_CELLS, Batch, BatchBuilder, Unusable
from stream_lr.rows.columns import Rows, merge_rows, take_rows
from stream_lr.rows.notes import Note
from stream_lr.settings.model import ModelSettings
from stream_lr.slices import Slices

Values = Sequence[bytes | None]


class Decoder:
    """Any bytes give rows or rejections; nothing raises. What a value means never depends on the others."""

    def __init__(self, settings: ModelSettings | None = None) -> None:
        self._settings = settings = settings or ModelSettings()
        self._objects = ObjectReader(finder_for(settings).anchors)

    def decode(
        self, values: Values, keys: Values | None = None, schemas: Schemas | None = None
    ) -> Iterator[Batch]:
        """Batches of bounded size, in order. Their origins are indexes into `values`."""
        first, values = 0, Slices.of(values)
        while first < len(values):
            if schemas is not None:
                rows, origins, end = self._scan(values, first, schemas)
            elif (value := values[first]) and codec_of(value).packs:  # Spares copying it for the scanner.
                rows, origins, end = _NO_ROWS, np.arange(0), first + 1
            else:
                rows, origins, end = self._objects.read(values, first)
            if len(rows) == end - first:
                yield Batch(rows, origins)
            else:
                left = np.ones(end - first, bool)
                left[origins - first] = False
                others = np.flatnonzero(left) + first
                mixer = _Mixer(rows, origins)
                for origin, before in zip(
                    others.tolist(), origins.searchsorted(others).tolist(), strict=True
                ):
                    key = None if keys is None else keys[origin]
                    yield from mixer.add(origin, key, self._parts(values[origin], schemas), before)
                yield from mixer.flush(len(rows))
            first = end

    def _scan(self, values: Slices, first: int, schemas: Schemas) -> tuple[Rows, Ints, int]:
        """As `ObjectReader.read`, with each schema's values read by its own scanner."""
        part = values[first : first + max(1, BATCH_CELLS // schemas.width)]
        (plain, groups), end = schemas.sort(part), len(part)
        scanned = []
        if len(plain):
            rows, origins, count = self._objects.read(part[plain], 0)
            scanned.append((rows, plain[origins]))
            end = int(plain[count]) if count < len(plain) else end
        for scan, start, index in groups:
            if len(index := index[: index.searchsorted(end)]):
                rows, origins = scan(part[index], start)
                scanned.append((rows, index[origins]))
        return *_merged([(rows, origins + first) for rows, origins in scanned]), first + end

    def _parts(self, value: bytes | None, schemas: Schemas | None) -> Iterable[Decoded]:
        try:
            if value is None:
                return [None]
            if schemas is not None and (found := schemas.rows(value, finder_for(self._settings))) is not None:
                return found
            return list(codec_of(value).load().decode(value, self._settings))
        except Unusable as error:
            return [error]


_NO_ROWS = BatchBuilder().build().rows


def _merged(parts: list[tuple[Rows, Ints]]) -> tuple[Rows, Ints]:
    """Rows with their origins, in the order of those."""
    parts = [part for part in parts if len(part[0])] or [(_NO_ROWS, np.arange(0))]
    if len(parts) == 1:
        return parts[0]
    origins = np.concatenate([origins for _, origins in parts])
    order = np.argsort(origins, kind="stable")
    return merge_rows([rows for rows, _ in parts], order), origins[order]


class _Mixer:
    """Puts the records that the scanner left back among those that it read, which so keep their speed."""

    def __init__(self, rows: Rows, origins: Ints) -> None:
        self._rows, self._origins = rows, origins
        self._taken = 0  # The scanned rows that are in a batch already.
        self._builder = BatchBuilder()

    def add(self, origin: int, key: bytes | None, parts: Iterable[Decoded], before: int) -> Iterator[Batch]:
        """Take in a record that follows `before` scanned rows."""
        for part in parts:
            builder = self._builder
            if isinstance(part, dict):
                builder.add(origin, part)
            elif isinstance(part, Note):
                builder.add_noted(origin, part, key)
            elif isinstance(part, Rows):
                yield from self.flush(before)
                yield Batch(part, np.full(len(part), origin))
                continue
            elif part is None:
                builder.skipped.append(origin)
            else:
                builder.rejections.append(part.at(origin))
            rows = len(builder.flat) + (before - self._taken if builder.flat else 0)
            # These cells are Python objects, each some ten times the size of a scanned one.
            if rows * len(builder.names) + len(builder.rejections) > BATCH_CELLS // 4:
                yield from self.flush(before)

    def flush(self, before: int) -> Iterator[Batch]:
        """The batch of all that has been read, with the scanned rows up to `before`."""
        builder, taken = self._builder, self._taken
        if before == taken and not (builder.flat or builder.rejections or builder.skipped):
            return
        self._builder, self._taken = BatchBuilder(), before
        batch = builder.build()
        if before > taken:
            scanned = take_rows(self._rows, np.arange(taken, before)), self._origins[taken:before]
            batch.rows, batch.origins = _merged([scanned, (batch.rows, batch.origins)])
        yield batch
