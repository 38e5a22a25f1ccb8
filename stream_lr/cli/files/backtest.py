"""`learn --join-on`: takes files through the join, and accounts for each file's rows by themselves."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from stream_lr.cli.files.reading import Reading, label, rejected_rows, warn_all
from stream_lr.cli.text import count
from stream_lr.errors import StreamLRError
from stream_lr.features.diagnosis import Survey
from stream_lr.formats.files.reader import FileReader
from stream_lr.learning.models import Models
from stream_lr.learning.serving.reading import FROZEN
from stream_lr.pipeline.predictions.interleaving import Interleaved
from stream_lr.pipeline.predictions.predicting import Lesson
from stream_lr.pipeline.stages import Pipeline
from stream_lr.rows.batch import Batch, Rejection
from stream_lr.rows.columns import numeric_cells, with_columns
from stream_lr.scoring.message import Message
from stream_lr.settings.commands import FileSettings
from stream_lr.settings.model import ModelSettings


class Backtest:
    def __init__(self, reading: Reading, path: str | None, model: ModelSettings, file: FileSettings) -> None:
        """`path` is that of --labels."""
        self._reading, self._path, self._model = reading, path, model
        self._hides_targets = path is not None and Path(path).resolve() == Path(reading.path).resolve()
        self._surveys = reading.survey, Survey(model)  # Of the rows, and of the labels.
        labels = list(FileReader(path, model, replace(file, sheet=None))) if path else []
        for batch in labels:
            self._surveys[1].add(batch, [])
        if labels and (
            absent := self._surveys[1].lacking(
                {"--join-on": model.join_on, "--target": model.target, "--label-time": model.label_time}
            )
        ):
            raise StreamLRError(f"No label can be taken from {label(path or '')}: {absent}.")
        self._stream = Interleaved(self._surveyed(), labels, model)
        self._untimed, self._why_untimed = self._stream.untimed()
        if self._untimed and not self._stream.is_timed:
            raise StreamLRError(f"No label of {label(path or '')} has a usable time: {self._why_untimed}.")

    def _surveyed(self) -> Iterator[Batch]:
        for batch in self._reading.batches():
            self._surveys[0].add(batch, [])
            if self._hides_targets:
                nothing = numeric_cells(np.full(len(batch.rows), np.nan))
                batch = replace(batch, rows=with_columns(batch.rows, {self._model.target: nothing}))
            yield batch

    def lessons(self, models: Models) -> Iterator[Lesson]:
        pipeline = Pipeline(models, FROZEN)
        if models.waiting and not self._stream.is_timed:  # The delays are only a guess.
            models.waiting.stop_timeouts()
        for batch, places in self._stream:
            passed = pipeline.predict(batch, places)
            for at, reason, detail in passed.rejections:
                self._note(int(places.sources[at]), Rejection(int(places.offsets[at]), reason, detail))
            for source, offset, _, _, reason, detail in passed.dropped:
                self._note(source, Rejection(offset, reason, detail))
            yield from passed.lessons

    def _note(self, source: int, rejection: Rejection) -> None:
        self._surveys[source < 0].rejected.add([rejection])

    def check(self, models: Models, *, is_saved: bool) -> None:
        """With saved state, it is enough that rows wait for the next file."""
        rows, room = self._surveys[0], models.waiting
        if rows.rows and (absent := rows.lacking({"--join-on": self._model.join_on})):
            raise StreamLRError(f"Nothing could be joined: {absent}.")
        if models.samples or not room or (is_saved and len(room.rows) + len(room.labels)):
            return
        counts = room.counts().for_message()
        if not (counts.waiting or counts.expired):
            raise StreamLRError(rows.nothing_learned())
        if counts.unmatched:
            cause = f"none of {count(counts.unmatched, 'label')} found its row in time; compare the files' "
            cause += f"{self._model.join_on!r}, and see --label-timeout and --max-waiting"
        elif self._path:
            cause = f"{label(self._path)} has no labels"
        else:
            cause = "no label came; name their file with --labels, or check --target"
        raise StreamLRError(f"Nothing could be learned: {cause}.")

    def warn(self, messages: Sequence[Message]) -> list[str]:
        sentences, model = rejected_rows(self._surveys[1].rejected, self._path or ""), self._model
        if self._path and not self._stream.is_timed:
            why = (
                f"{label(self._path)} has no times in {model.label_time or model.time!r}"
                if model.time
                else "There is no --time"
            )
            sentences.append(
                f"{why}, so each label was taken to come as early as the order of the two files allows. "
                "For the true delays, name the rows' time with --time, and the labels' with --label-time."
            )
        elif not model.time and model.label_timeout != ModelSettings.label_timeout:
            sentences.append("--label-timeout had no effect, since the rows have no times; see --time.")
        if self._untimed:
            sentences.append(
                f"{count(self._untimed, 'label')} of {label(self._path or '')} had no usable time, and each "
                f"was taken to come with the one above it: {self._why_untimed}."
            )
        if not messages:
            sentences.append("No row has its label yet, so there is no model; they wait in the state file.")
        if backward := self._stream.backward:
            sentences.append(
                f"{count(backward, 'row')} came after rows that are over {model.label_timeout} later, and so "
                f"met labels from their future; sort the file by {model.time!r}."
            )
        return warn_all(sentences)
