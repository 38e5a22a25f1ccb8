"""`stream-lr predict`: scores a file with saved messages, and prints its rows with a prediction column."""

import math
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from stream_lr.arrays import Floats
from stream_lr.cli.files.messages import read_models, scorer_of
from stream_lr.cli.files.reading import absent_fields, label, rejected_rows, warn_all
from stream_lr.cli.files.sheet import Sheet
from stream_lr.cli.terminal.screen import progress_bar
from stream_lr.cli.text import count, listing
from stream_lr.errors import SettingsError, StreamLRError
from stream_lr.features.diagnosis import Tally
from stream_lr.formats.files.reader import FileReader
from stream_lr.rows.amounts import miswritten
from stream_lr.rows.batch import Batch, Reason, Rejection
from stream_lr.rows.cells import MISWRITTEN, TEXT
from stream_lr.rows.keys import split_by_key
from stream_lr.scoring.model import Model, field_numbers
from stream_lr.scoring.spelling import FieldError
from stream_lr.scoring.terms import Field, apply
from stream_lr.settings.commands import FileSettings, PredictSettings
from stream_lr.settings.model import ModelSettings


def predict(model_path: str, path: str, file: FileSettings, settings: PredictSettings) -> None:
    models = read_models(Path(model_path))
    remarks = _check_level(models, settings.interval, model_path) if settings.interval else []
    scorer = _Account(models)
    reader = FileReader(path, scorer.reading_settings(), file)
    sheet, rows = Sheet(["prediction", "low", "high"] if settings.interval else ["prediction"]), 0
    # On one terminal, a bar would draw over the rows.
    with progress_bar(label(path), shown=not sys.stdout.isatty()) as advance:
        for chunk in reader.chunks():
            if reader.is_workbook:
                scorer.check_percents(chunk.batch, path)
            predictions = scorer.score(chunk.batch, path)
            bounds = scorer.bounds(chunk.batch, predictions) if settings.interval else ()
            sheet.write(chunk, [predictions, *bounds])
            rows += len(chunk.batch.rows)
            advance(rows, reader.progress())
    sentences = scorer.sentences(path)
    if not scorer.scored:
        raise StreamLRError(
            sentences[0] if rows or scorer.tally.counts else f"{label(path)} has no rows to score."
        )
    if sheet.left_out:
        sentences.append(
            f"Not copied to the output, as they came after its header: {listing(list(sheet.left_out))}."
        )
    warn_all(sentences + remarks)


def _check_level(models: list[Model], level: float, path: str) -> list[str]:
    """A message has the interval of one level, and no other follows from it."""
    levels = [model.message.interval.level for model in models if model.message.interval]
    if others := set(levels) - {level}:
        raise SettingsError(
            f"{path} has intervals at {min(others):g}, not {level:g}; pass --interval {min(others):g}, "
            f"or make the model again with --interval {level:g}."
        )
    lacking = len(models) - len(levels)
    why = "having too few rows or coming from an older release, so low and high are empty"
    return [f"{count(lacking, 'model')} in {path} had no interval, {why}."] * bool(lacking)


class _Account:
    """Predicts, and keeps an account of the rows and cells that were not as the model expects."""

    def __init__(self, models: list[Model]) -> None:
        self.scored = 0
        self.tally = Tally()
        self._scorer = scorer_of(models)
        fields = [field for model in models for field in model.message.fields]
        self._time = next((field.input for field in fields if field.timezone), None)
        self._functions = {
            (field.input, field.function, field.exponent) for field in fields if not field.timezone
        }
        fields = [replace(field, name=field.input) for field in fields if not field.timezone]
        self._fields = dict.fromkeys(field.name for field in fields)
        # Keyed models may differ; a cell is strange if it is so to all of them.
        self._readings = {
            Field(field.name, "number", unit=field.unit, missing=field.missing) for field in fields
        }
        self._percents = {field.name for field in fields if field.unit == "%" and abs(field.fill or 0) > 1}
        self._levels: dict[str, set[str]] = {}
        for field in fields:
            if field.kind != "number":
                self._levels.setdefault(field.name, set()).update(field.levels)
        self._seen: dict[str, None] = {}
        self._strange: Counter[str] = Counter()
        self._undefined: Counter[tuple[str, str]] = Counter()
        self._keys = {model.message.key for model in models}
        self._pooled: Counter[str] = Counter()

    def reading_settings(self) -> ModelSettings:
        fields, categories = tuple(self._fields), tuple(self._levels)
        per = self._scorer.model_per
        return ModelSettings(
            target="", features=fields, categorical=categories, model_per=per, time=self._time
        )

    def score(self, batch: Batch, path: str) -> Floats:
        """NaN for a row that cannot be scored."""
        self._seen |= dict.fromkeys(batch.rows.names)
        refused = self._inspect(batch)
        if self._scorer.model_per and None in self._keys:
            groups = split_by_key(batch.rows, self._scorer.model_per)[0]
            self._pooled.update({key: len(own) for key, own in groups.items() if key not in self._keys})
        predictions, faults = self._scorer.score(batch.rows)
        for row, fault in sorted(faults.items()):
            # If no row so far has had the field, it is the file that is wrong.
            if isinstance(fault, FieldError) and self._seen.keys().isdisjoint(fault.lacking):
                raise StreamLRError(f"Cannot score row {batch.origins[row]} of {label(path)}. {fault}")
            reason = Reason.MALFORMED if isinstance(fault, FieldError) else Reason.NO_KEY
            _, is_untimed, why = str(fault).replace("The row", "it", 1).rpartition("it cannot be scored: ")
            refused[row] = (Reason.BAD_TIME if is_untimed else reason, why.removesuffix("."))
        for row in np.flatnonzero(~np.isfinite(predictions)).tolist():
            refused.setdefault(row, (Reason.VALUE_TOO_LARGE, "its prediction overflows"))
        predictions[list(refused)] = math.nan
        self.scored += len(predictions) - len(refused)
        self.tally.add(batch.rejections)
        self.tally.add(Rejection(int(batch.origins[row]), *why) for row, why in sorted(refused.items()))
        return predictions

    def bounds(self, batch: Batch, predictions: Floats) -> Floats:
        return np.where(np.isnan(predictions), math.nan, self._scorer.score(batch.rows, interval=True)[0])

    def check_percents(self, batch: Batch, path: str) -> None:
        """A sheet holds 0.125 for 12.5%, and its CSV the text. The cell's format is not known here."""
        for name in sorted(self._percents & batch.rows.position.keys()):
            sizes = np.abs(batch.rows.numbers[:, batch.rows.position[name]])
            if len(sizes := sizes[np.isfinite(sizes) & (sizes > 0)]) and np.median(sizes) <= 1:
                raise StreamLRError(
                    f"The model learned {name!r} in percent, such as 12.5%, but {label(path)} holds "
                    "fractions, such as 0.125; save the sheet as CSV, or learn from a workbook too."
                )

    def _inspect(self, batch: Batch) -> dict[int, tuple[Reason, str]]:
        """Count words among numbers, and new levels; refuse rows with a number that could be misread."""
        rows, refused = batch.rows, {}
        for name in self._fields:
            if (column := rows.position.get(name)) is None:
                continue
            readings = [field for field in self._readings if field.name == name]
            numbers = rows.numbers[:, column]
            for field in readings:
                read = field_numbers(field, rows, column)
                numbers = np.where(np.isinf(read), numbers, read)
            if name in self._levels:
                codes, texts = rows.labels(column)
                unknown = np.array([text not in self._levels[name] for text in texts], bool)
                self._strange[name] += int((unknown[codes] & ~np.isnan(numbers)).sum())
                continue
            self._strange[name] += int((numbers == TEXT).sum())
            for source, function, exponent in self._functions:
                if source == name and function:
                    results = apply(function, exponent, numbers[np.isfinite(numbers)])
                    self._undefined[name, function] += int((~np.isfinite(results)).sum())
            for row in np.flatnonzero(numbers == MISWRITTEN).tolist():
                text, unit = rows.label(row, column), max(field.unit or "" for field in readings)
                refused[row] = (Reason.NUMBER_FORMAT, f"{name} is {text!r}, {miswritten(text, unit)}")
        return refused

    def sentences(self, path: str) -> list[str]:
        found = rejected_rows(self.tally, path, "No prediction for")
        found += absent_fields(self._fields, self._seen, path)
        for name, cells in (+self._strange).items():
            what = (
                "a level that the model has not seen" if name in self._levels else "text in place of a number"
            )
            found.append(f"In {count(cells, 'row')}, {name!r} holds {what}.")
        for (name, function), cells in sorted((+self._undefined).items()):
            found.append(f"In {count(cells, 'row')}, {name!r} has no {function}, and was scored as missing.")
        if self._pooled:
            rows, keys = count(self._pooled.total(), "row"), listing(list(map(repr, self._pooled)))
            found.append(f"The pool scored {rows} whose {self._scorer.model_per!r} has no model: {keys}.")
        return found
