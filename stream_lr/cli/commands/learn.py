"""`stream-lr learn`: the service's learner over a file."""

import logging
import time
from contextlib import ExitStack
from dataclasses import replace

from stream_lr.cli.files.backtest import Backtest
from stream_lr.cli.files.outputs import check_outputs, replacing
from stream_lr.cli.files.reading import Reading, label, warn_all
from stream_lr.cli.files.sheet import number_cells
from stream_lr.cli.report.trace import Trace
from stream_lr.cli.terminal.screen import print_json
from stream_lr.cli.terminal.tables import print_models
from stream_lr.cli.text import count
from stream_lr.cli.warming import announcing_compiles
from stream_lr.errors import SettingsError, StreamLRError
from stream_lr.features.diagnosis import Survey
from stream_lr.learning.footprint import check_memory
from stream_lr.learning.models import Models
from stream_lr.learning.outcome import Outcome
from stream_lr.learning.serving.outlet import as_published
from stream_lr.learning.serving.reading import FROZEN
from stream_lr.learning.warming import warm_up_for
from stream_lr.pipeline.ages import TELLING_ROWS, rows_in_horizon
from stream_lr.pipeline.predictions.predicting import Lesson
from stream_lr.pipeline.stages import Pipeline, warm_up_join
from stream_lr.rows.batch import Batch
from stream_lr.scoring.message import Message
from stream_lr.settings.commands import FileSettings, LearnSettings
from stream_lr.settings.model import ModelSettings
from stream_lr.state.file import load_models, save_models

log = logging.getLogger(__name__)


def learn(path: str, model: ModelSettings, file: FileSettings, settings: LearnSettings) -> None:
    outputs = {f"--{name}": getattr(settings, name) for name in ("predictions", "history", "state", "report")}
    check_outputs({"the input": path, "--labels": settings.labels}, outputs)
    if settings.labels and not model.join_on:
        raise SettingsError("--labels needs --join-on, the field that ties a label to its row.")
    if settings.labels == path == "-":
        raise SettingsError("Only one of the input and --labels can be standard input.")
    model.check_untimed("a file")
    check_memory(model)
    with announcing_compiles():
        reading = Reading(path, model, file)
        if settings.predictions and model.horizon_seconds and not model.join_on:
            model = replace(model, horizon=rows_in_horizon(reading.first(TELLING_ROWS), model))
            reading.survey = Survey(model)
        backtest = Backtest(reading, settings.labels, model, file) if model.join_on else None
        warm_up_for(model)
        if backtest:
            warm_up_join()
    with ExitStack() as files:
        recorder = _Recorder(model, settings, files)
        models = _open_models(model, settings, recorder)
        models.keeps_bounds, retired_before = bool(settings.predictions and model.interval), models.retired
        pipeline, learned_before = Pipeline(models, FROZEN, survey := reading.survey), models.samples
        if backtest:
            for lesson in backtest.lessons(models):
                recorder.add_lesson(lesson)
            backtest.check(models, is_saved=bool(settings.state))
        else:
            for batch in reading.batches():
                recorder.add_outcome(batch, pipeline.learn(batch), models)
            # A file of deletes alone has done its job.
            if not models.samples or (not survey.used and (survey.rejected.counts or not survey.skipped)):
                raise StreamLRError(survey.nothing_learned())
        pipeline.publish(fresh=True)  # For the versions; it leaves out resumed models that got no row.
        messages = pipeline.messages(time.time(), fresh=True)
        warnings = reading.warn(messages) + (backtest.warn(messages) if backtest else [])
        if retired := models.retired - retired_before:
            warnings += warn_all([f"Retired {count(retired, 'key')} that had no row for {model.key_ttl}."])
        recorder.write_report(label(path), models, messages, warnings)
    # After the other files, so that a run that failed can be repeated without learning a row twice.
    if settings.state:
        save_models(settings.state, models)
        if learned_before:  # A command that is merely repeated would learn its rows twice, unnoticed.
            rows = count(learned_before, "row")
            log.info("Added to the %s that %s had learned; delete it to start afresh.", rows, settings.state)
    if settings.json:
        print_json(messages)
    elif messages:
        print_models(messages, _totals(models))


class _Recorder:
    """Writes --predictions, --history and --report."""

    def __init__(self, model: ModelSettings, settings: LearnSettings, files: ExitStack) -> None:
        self._predictions, self._history, self._report = (
            files.enter_context(replacing(path)) if path else None
            for path in (settings.predictions, settings.history, settings.report)
        )
        self._trace, self._model = Trace(model), model
        if self._predictions:
            self._predictions.write(b"row,actual,prediction" + b",low,high" * bool(model.interval) + b"\n")

    def add_solve(self, message: Message) -> None:
        if self._history:
            self._history.write(message.to_json() + b"\n")
        if self._report:
            self._trace.add(message)

    def add_outcome(self, batch: Batch, outcome: Outcome, models: Models) -> None:
        if self._predictions:
            columns = (batch.origins[outcome.learned], outcome.targets, outcome.predictions)
            cells = [map(repr, column.tolist()) for column in columns]
            bounds = () if outcome.bounds is None else outcome.bounds[outcome.learned].T
            lines = map(",".join, zip(*cells, *map(number_cells, bounds), strict=True))
            self._predictions.write("\n".join([*lines, ""]).encode())
        if self._report:
            self._trace.add_rows(batch.rows, outcome, models)

    def add_lesson(self, lesson: Lesson) -> None:
        """With a join, the predictions are those that were made when the rows came."""
        entries, targets = lesson.entries, lesson.outcome.targets
        published = as_published(self._model, entries)
        if self._predictions:
            columns = (entries["offset"], targets, *published[: 3 if self._model.interval else 1])
            lines = (
                ",".join(map(repr, line)) + "\n"
                for line in zip(*(it.tolist() for it in columns), strict=True)
            )
            self._predictions.write("".join(lines).replace("nan", "").encode())
        if self._report:
            self._trace.pairs.add(published[0], targets)

    def write_report(self, source: str, models: Models, messages: list[Message], warnings: list[str]) -> None:
        if self._report and messages:
            from stream_lr.cli.report.page import learn_report  # matplotlib takes a second to import.

            self._trace.finish(messages, models)
            self._report.write(learn_report(source, messages, self._trace, warnings, _totals(models)))


def _totals(models: Models) -> dict[str, int]:
    return {"rejected": models.rejected.total(), "skipped": models.skipped}


def _open_models(model: ModelSettings, settings: LearnSettings, recorder: _Recorder) -> Models:
    on_solve = recorder.add_solve if settings.history or settings.report else None
    if settings.state:
        return load_models(settings.state, model, settings.name, on_solve=on_solve)
    return Models(model, settings.name, on_solve=on_solve)
