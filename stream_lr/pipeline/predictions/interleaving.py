"""A file of rows and a file of labels as the one stream that they would have been."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise

import numpy as np

from stream_lr.arrays import Ints
from stream_lr.pipeline.predictions.ids import Ids
from stream_lr.pipeline.predictions.predicting import Places
from stream_lr.pipeline.sources import LABELS
from stream_lr.rows.batch import BATCH_CELLS, Batch, batch_from_columns
from stream_lr.rows.columns import Rows, merge_rows, take_rows
from stream_lr.rows.times import milliseconds, why_no_time
from stream_lr.settings.model import ModelSettings
from stream_lr.slices import Slices

_NOTHING = batch_from_columns({})
_END = np.iinfo(np.int64).max


class Interleaved:
    """Origins are the files' own, as `offsets`. Each row and label has a turn; in one turn, rows go first."""

    def __init__(self, rows: Iterable[Batch], labels: Sequence[Batch], settings: ModelSettings) -> None:
        self._rows, self._settings, self._batches = rows, settings, [*labels, _NOTHING]
        self._origins = np.concatenate([batch.origins for batch in self._batches])
        self._labels = merge_rows([batch.rows for batch in self._batches], np.arange(len(self._origins)))
        self._times = milliseconds(self._labels, settings, True) if settings.time else np.full(1, -1)
        self.is_timed = bool(settings.time) and (not labels or self._times.max(initial=-1) >= 0)
        self.backward = 0  # Rows whose time is more than the timeout before an earlier row's.

    def untimed(self) -> tuple[int, str]:
        """Before it is read: the labels with no usable time, and why for the first with one written."""
        field = self._settings.label_time or self._settings.time or ""
        lacking = np.flatnonzero(self._times < 0)
        if not len(lacking) or (column := self._labels.position.get(field)) is None:
            return 0, ""
        codes, texts = self._labels.labels(column)
        at = next((at for at in lacking.tolist() if texts[codes[at]]), lacking[0])
        if not (self.is_timed or texts[codes[at]]):
            return 0, ""
        return len(lacking), f"in row {self._origins[at]}, {why_no_time(field, texts[codes[at]])}"

    def __iter__(self) -> Iterator[tuple[Batch, Places]]:
        turns, rows = self._by_time() if self.is_timed else self._by_order()
        order = np.argsort(turns, kind="stable")
        self._labels = merge_rows([self._labels], order)
        self._origins = self._origins[order]
        turns = turns[order]
        yield from (_placed(_without_rows(batch), LABELS) for batch in self._batches)
        sent = 0
        for batch, own in chain(rows, [(_NOTHING, np.arange(0))]):
            yield _placed(_without_rows(batch), 0)
            due = len(turns) if batch is _NOTHING else int(turns.searchsorted(own.max(initial=-_END)))
            due = max(sent, due)
            yield from self._mix(batch, sent, np.argsort(np.append(own, turns[sent:due]), kind="stable"))
            sent = due

    def _mix(self, batch: Batch, sent: int, order: Ints) -> Iterator[tuple[Batch, Places]]:
        """`order` counts the batch's rows, and then the labels from `sent` on."""
        size = max(1, 2 * BATCH_CELLS // (len(batch.rows.names) + len(self._labels.names) + 1))
        for part in (order[start : start + size] for start in range(0, len(order), size)):
            is_label = part >= len(batch.rows)
            rows, labels = part[~is_label], part[is_label] - len(batch.rows) + sent
            places = np.argsort(np.argsort(is_label, kind="stable"))
            mixed = merge_rows([take_rows(batch.rows, rows), take_rows(self._labels, labels)], places)
            origins = np.append(batch.origins[rows], self._origins[labels])[places]
            yield _placed(Batch(mixed, origins), LABELS * is_label)

    def _by_time(self) -> tuple[Ints, Iterator[tuple[Batch, Ints]]]:
        """Labels are sorted, and rows keep their order. A label with no time goes with the one before."""
        known = np.maximum.accumulate(np.where(self._times >= 0, np.arange(len(self._times)), 0))

        def rows() -> Iterator[tuple[Batch, Ints]]:
            timed, latest = ((batch, milliseconds(batch.rows, self._settings)) for batch in self._rows), -1
            for (batch, times), (_, later) in pairwise(chain(timed, [(_NOTHING, np.arange(0))])):
                # One row from the future must not let every label in.
                turns = np.minimum(times, np.r_[times[1:], later[:1], _END][: len(times)])
                turns = np.maximum.accumulate(np.maximum(turns, latest))
                latest = int(turns.max(initial=latest))
                self.backward += int(
                    ((times >= 0) & (turns - times > 1000 * self._settings.label_seconds)).sum()
                )
                yield batch, turns

        return self._times[known], rows()

    def _by_order(self) -> tuple[Ints, Iterator[tuple[Batch, Ints]]]:
        """Both files keep their order, and a label comes once its row and all the labels before it have."""
        batches = list(self._rows) if len(self._labels) else []
        ids = np.concatenate([np.arange(0), *(self._digests(batch.rows) for batch in batches)])
        by_id, own = np.argsort(ids, kind="stable"), self._digests(self._labels)
        first, end = (ids.searchsorted(own, side, by_id) for side in ("left", "right"))
        # Where ids recur, the second label is the second row's.
        order, rank = np.argsort(own, kind="stable"), np.empty(len(own), np.int64)
        rank[order] = np.arange(len(own)) - own[order].searchsorted(own[order])
        found, turns = (first + rank < end) & (own != 0), np.full(len(own), -1)
        turns[found] = by_id[(first + rank)[found]]

        def rows(start: int = 0) -> Iterator[tuple[Batch, Ints]]:
            for batch in batches or self._rows:
                yield batch, np.arange(start, start := start + len(batch.rows))

        return np.maximum.accumulate(turns), rows()

    def _digests(self, rows: Rows) -> Ints:
        """0 for no id."""
        ids = Ids(rows, self._settings.join_on or "", Slices.nothing(len(rows)))
        return ids.digests * ids.known


def _without_rows(batch: Batch) -> Batch:
    return Batch(_NOTHING.rows, _NOTHING.origins, batch.rejections, batch.skipped)


def _placed(batch: Batch, sources: Ints | int) -> tuple[Batch, Places]:
    """The batch with origins from 0, since those of two files would clash."""
    offsets = np.array([each.origin for each in batch.rejections]) if batch.rejections else batch.origins
    rejections, count = [each._replace(origin=at) for at, each in enumerate(batch.rejections)], len(offsets)
    places = Places(np.full(count, -1), np.broadcast_to(sources, count), offsets, Slices.nothing(count))
    return Batch(batch.rows, np.arange(len(batch.rows)), rejections, batch.skipped), places
