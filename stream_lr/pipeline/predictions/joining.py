"""The stage that scores a row, keeps it until its label comes, and then has it learned."""

import logging
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.features.diagnosis import near_spellings
from stream_lr.formats.export import plain_rows
from stream_lr.kernels.layout import Records
from stream_lr.kernels.waiting import matching as k
from stream_lr.learning.forecasting import Tasks
from stream_lr.learning.keys.retirement import Moments
from stream_lr.learning.models import Models
from stream_lr.learning.waiting.parcels import KEY, Opened
from stream_lr.learning.waiting.room import WaitingRoom
from stream_lr.learning.waiting.shelves import Shelving
from stream_lr.pipeline.predictions.ids import Ids
from stream_lr.pipeline.predictions.predicting import (
    Dropped,
    Lesson,
    Passed,
    Places,
    clear_predictions,
    predictions_of,
    targets_of,
)
from stream_lr.pipeline.predictions.sorting import sort_rows
from stream_lr.rows.batch import BATCH_CELLS, Batch, Reason, Refusal, Rejection
from stream_lr.rows.columns import Rows
from stream_lr.rows.times import TIME, milliseconds, with_times
from stream_lr.settings.roles import is_read

log = logging.getLogger(__name__)

Why = tuple[Reason, str]


class Join:
    def __init__(self, models: Models, room: WaitingRoom) -> None:
        self._models, self._room, self._settings = models, room, models.settings
        self._field = field = models.settings.join_on or ""
        self._last_place: tuple[int, int] | None = None  # A long record comes in several batches.
        self._told_of_keys = False
        self._unread = [KEY] + [field] * (field not in (self._settings.model_per, self._settings.time))
        timeout = f"within {self._settings.label_timeout}, the --label-timeout"
        most = f"is the oldest of more than {self._settings.max_waiting:,}, the --max-waiting"
        second: Why = Reason.UNMATCHED, f"an earlier label or row had the target for this {field!r}"
        self._verdicts: dict[int, Why] = {
            k.DOUBLE_ROW: (Reason.DUPLICATE_ID, f"an earlier row with this {field!r} waits for its label"),
            k.DOUBLE_LABEL: second,
            k.LATE_LABEL: (Reason.UNMATCHED, f"the row with this {field!r} has expired"),
        }
        self._causes: dict[int, Why] = {
            k.ROW_TIMED_OUT: (Reason.EXPIRED, f"no label came {timeout}"),
            k.ROW_EVICTED: (Reason.EXPIRED, f"it has no label yet, and {most}"),
            k.LABEL_TIMED_OUT: (Reason.UNMATCHED, f"no row with this {field!r} came {timeout}"),
            k.LABEL_EVICTED: (Reason.UNMATCHED, f"the label has no row yet, and {most}"),
            k.LABEL_UNNEEDED: (
                Reason.UNMATCHED,
                f"the row with this {field!r} came with a target of its own",
            ),
        }

    def take(self, batch: Batch, places: Places) -> Passed:
        models, room, rows = self._models, self._room, with_times(batch.rows, self._settings)
        at = Places._make(column[batch.origins] for column in places)
        ids = Ids(rows, self._field, at.keys)
        if ids.from_keys and not self._told_of_keys:
            self._told_of_keys = True
            hint = "".join(
                f" Did you mean {near!r}?"
                for near in near_spellings(self._field, rows.names)[:1]
                if near != self._field
            )
            log.warning("Records that lack the field %r are joined by their keys.%s", self._field, hint)
        kinds, revises, refusals, skipped, refused_labels, room.usual = sort_rows(
            rows, targets_of(rows, models), ids.known, at.sources < 0, room.usual, self._settings
        )
        room.tally["unmatched"] += refused_labels
        arrivals = np.zeros(len(rows), k.ARRIVAL)
        arrivals["kind"], arrivals["revises"], arrivals["digest"] = kinds, revises, ids.digests
        self._time(rows, arrivals, at)
        self._shelve(rows, arrivals, at)
        tasks, drops = room.match(arrivals)

        verdicts = arrivals["verdict"]
        for verdict, (reason, detail) in self._verdicts.items():
            if len(refused := np.flatnonzero(verdicts == verdict)):
                refusals.append(Refusal(refused, reason, lambda _, detail=detail: detail))  # type: ignore[misc]
        rejections, dropped = batch.rejections_with(refusals), self._dropped(drops)
        reasons = [each.reason for each in rejections] + [each.reason for each in dropped]
        models.note_refused(reasons, len(batch.skipped) + int((skipped | (verdicts == k.SKIPPED)).sum()))
        times = arrivals["time"]
        lessons = [self._teach(it, batch, at, times, rejections, dropped) for it in self._in_parts(tasks)]
        scoring = tasks.take(np.flatnonzero(tasks["does"] & k.SCORE))
        models.seen.add(batch.rows, [scoring["arrival"]])
        models.taken += int(np.count_nonzero((kinds != k.NOTHING) & (kinds < k.LONE)))
        index, entries = scoring["arrival"], room.rows.entries.take(scoring["row"])
        predictions = predictions_of(models, batch, index, entries, ids.as_sent(index))
        return Passed(sorted(rejections), predictions, dropped, lessons)

    def _time(self, rows: Rows, arrivals: Records, at: Places) -> None:
        """A record's timestamp moves the clock once, however many rows it has."""
        are_labels = (at.sources < 0) | (arrivals["kind"] == k.LABEL)
        times = milliseconds(rows, self._settings, are_labels) if self._settings.time else at.times
        arrivals["time"], arrivals["ticks"] = np.where(times < 0, np.nan, times), times >= 0
        if len(arrivals) and not self._settings.time:
            starts = (at.sources[1:] != at.sources[:-1]) | (at.offsets[1:] != at.offsets[:-1])
            arrivals["ticks"] &= np.append(self._last_place != (at.sources[0], at.offsets[0]), starts)
            self._last_place = at.sources[-1], at.offsets[-1]

    def _shelve(self, rows: Rows, arrivals: Records, at: Places) -> None:
        """Of a label only the target is kept, so nothing else of it can reach a model."""
        room, kinds, settings = self._room, arrivals["kind"], self._settings
        room.parcels.prune([room.rows, room.labels])
        features = [
            name for name in rows.names if is_read(name, settings) or name in (self._field, settings.time)
        ]
        own = [name for name in rows.names if name in (self._field, settings.target)]
        for shelf, column, chosen, names in (
            (room.rows, "row", (kinds != k.NOTHING) & (kinds != k.LABEL), features),
            (room.labels, "label", (kinds == k.LABEL) | (kinds == k.WHOLE), own),
        ):
            if len(index := np.flatnonzero(chosen)):
                places = room.parcels.put(shelf, rows, index, names, at.keys[index])
                arrivals[column][index], entries = np.r_[places], shelf.entries[places]
                entries["number"], entries["digest"] = room.arrivals + index, arrivals["digest"][index]
                entries["source"], entries["offset"] = at.sources[index], at.offsets[index]
                clear_predictions(entries)

    def _in_parts(self, records: Records) -> Iterator[Records]:
        """The rows that wait may be far wider than those of this batch."""
        size = max(1, 2 * BATCH_CELLS // max(1, len(self._room.parcels.names)))
        return (records[start : start + size] for start in range(0, len(records), size))

    def _teach(
        self,
        tasks: Records,
        batch: Batch,
        at: Places,
        times: Floats,
        rejections: list[Rejection],
        dropped: list[Dropped],
    ) -> Lesson:
        """Score and learn, and add what the models reject."""
        room, tickets = self._room, np.array(tasks["row"])
        rows = self._open(room.rows, tickets, tasks["label"], self._unread)[1]
        work = Tasks(np.array(tasks["does"]), tickets, room.rows.entries)
        moments = None
        if self._settings.key_ttl:
            records = np.where(bool(self._settings.time), np.nan, at.offsets)
            moments = Moments(times, records).select(tasks["arrival"])
        outcome = self._models.learn(Batch(rows, np.arange(len(rows))), work, moments)
        pairs = [each for each in outcome.rejections if tasks["label"][each.origin] >= 0]
        for task, reason, detail in outcome.rejections:
            if tasks["label"][task] < 0:
                rejections.append(Rejection(int(batch.origins[tasks["arrival"][task]]), reason, detail))
        if pairs:
            failed, whys = tasks[[each.origin for each in pairs]], [each[1:] for each in pairs]
            dropped += self._describe(room.rows, np.array(failed["row"]), whys, failed["label"])
        entries, arrivals = room.rows.entries.take(tickets[outcome.learned]), tasks["arrival"]
        return Lesson(rows, outcome, at.times[arrivals], entries, batch.origins[arrivals])

    def _open(
        self, shelf: Shelving, places: Ints, labels: Ints | None = None, without: Sequence[str] = ()
    ) -> tuple[Opened, Rows]:
        """The rows at these places, with the targets of the labels at those that are not -1."""
        parcels, target = self._room.parcels, self._settings.target
        opened = parcels.get(shelf, places, without, [target])
        if labels is None or not len(at := np.flatnonzero(labels >= 0)):
            return opened, opened.rows()
        return opened, opened.rows(target, at, parcels.get(self._room.labels, labels[at], without).rows())

    def _dropped(self, drops: Records) -> list[Dropped]:
        of_rows, found = drops["cause"] <= k.ROW_EVICTED, []
        for shelf, own in ((self._room.rows, drops[of_rows]), (self._room.labels, drops[~of_rows])):
            for part in self._in_parts(own):
                whys = [self._causes[cause] for cause in part["cause"].tolist()]
                found += self._describe(shelf, np.array(part["place"]), whys)
        return found

    def _describe(
        self, shelf: Shelving, places: Ints, whys: Sequence[Why], labels: Ints | None = None
    ) -> list[Dropped]:
        opened, rows = self._open(shelf, places, labels)
        cells = (
            {name: cell for name, cell in row.items() if cell is not None and name != TIME}
            for row in plain_rows(rows)
        )
        values = (msgspec.json.encode(row, order="sorted") for row in cells)
        sources = shelf.entries[["source", "offset"]][places].tolist()
        return [
            Dropped(source, offset, key, value, *why)
            for (source, offset), key, value, why in zip(sources, opened.keys(), values, whys, strict=True)
        ]
