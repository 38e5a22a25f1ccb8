"""Scores rows with a published message. It loads neither the compiler nor a Kafka client."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.errors import StreamLRError
from stream_lr.rows.amounts import read_in_unit
from stream_lr.rows.cells import flatten, read_label, read_number
from stream_lr.rows.columns import Cells, Rows, rows_from_flat, with_columns
from stream_lr.rows.frames import rows_of
from stream_lr.rows.missing import holds_code
from stream_lr.rows.times import CYCLES, calendar_cell, calendar_cells, read_time, read_times, stand_in
from stream_lr.scoring.interval import bounds
from stream_lr.scoring.message import FORMAT, Message
from stream_lr.scoring.output import Output
from stream_lr.scoring.quick import QuickSum
from stream_lr.scoring.spelling import Expected
from stream_lr.scoring.terms import Factor, Field


class _Format(msgspec.Struct):
    format: int


class Model:
    """The served fit of one message. A prediction is the one that the service itself would have made.

    >>> model = Model.from_json(record.value)  # doctest: +SKIP
    >>> model.predict({"area": 71.5, "city": "Oslo"})  # doctest: +SKIP
    """

    def __init__(self, message: Message) -> None:
        self.message = message
        fit = message.about_origin or message
        self._intercept, self._output = fit.intercept, message.output
        self._has_output = self._output != Output()
        self._origins = {
            field.name: (field.origin or 0.0) if message.about_origin else 0.0 for field in message.fields
        }
        self._products: list[tuple[float, tuple[Factor, ...]]] = []
        # For each field, what a level adds; under None, what a missing cell adds.
        self._effects: dict[str, dict[str | None, float]] = {field.name: {} for field in message.fields}
        for term in message.terms:
            if term.field is None:
                self._products.append((fit.coefficients[term.name], term.factors))
            else:
                self._effects[term.field][term.level] = fit.coefficients[term.name]

    @classmethod
    def from_json(cls, data: bytes | str | Mapping[str, Any]) -> Self:
        """From a message as it was published, or as `json.loads` returns it."""
        text = data if isinstance(data, bytes | str) else msgspec.json.encode(data)
        try:
            found = msgspec.json.decode(text, type=_Format).format
            if found > FORMAT:
                raise StreamLRError(
                    f"The model is in format {found}, newer than {FORMAT}; upgrade stream-lr."
                )
            return cls(msgspec.json.decode(text, type=Message))
        except (msgspec.DecodeError, UnicodeDecodeError, KeyError) as error:
            raise StreamLRError(
                f"This is not a model's message ({error}); `stream-lr learn --json` prints one."
            ) from None

    @cached_property
    def expected(self) -> Expected:
        message = self.message
        known = {message.target, message.model_per or "", *(message.lookalikes or ())}
        return Expected(message.fields, message.terms, known, (message.filled or 0) / max(1, message.samples))

    def predict(self, row: Mapping[Any, object]) -> float:
        """Score one row. Absent fields count as missing, and fields that the model lacks are ignored.

        Raises FieldError, a ValueError, if the row misspells one of the model's fields or has none of them.
        """
        score = self._linear_one(row)
        return float(self._output.prediction(score)) if self._has_output else score

    @cached_property
    def _quick(self) -> QuickSum | None:
        fields = self.message.fields
        return (
            QuickSum(fields, self._effects, self._products) if QuickSum.fits(fields, self._products) else None
        )

    def _linear_one(self, row: Mapping[Any, object]) -> float:
        if (
            type(row) is dict
            and (quick := self._quick)
            and (score := quick.add(self._intercept, row)) is not None
        ):
            return score
        cells = flatten(row)
        self.expected.check(cells)
        total, seconds = self._intercept, 0.0
        values: dict[str, Any] = {}
        for field in self.message.fields:
            cell, effects = cells.get(field.input), self._effects[field.name]
            if field.timezone:
                seconds = seconds or read_time(cell, field.timezone)
                cell = calendar_cell(seconds, field.function or "", field.timezone)
            value = _rank(field, read_label(cell)) if field.kind == "ordinal" else read_number(cell)
            if field.unit and math.isinf(value):
                value = read_in_unit(read_label(cell), field.unit, value)
            if field.missing and (read_label(cell) if math.isinf(value) else value) in field.missing:
                value = math.nan
            if field.kind == "category":
                values[field.name] = level_of(field, None if math.isnan(value) else read_label(cell))
                total += effects.get(values[field.name], 0.0)
                continue
            if field.function and math.isfinite(value):
                value = field.of(value)
            if not math.isfinite(value):
                value = field.fill or 0.0
                total += effects.get(None, 0.0)
            values[field.name] = value
        return float(self._add_products(total, values))

    def _add_products(self, total: Any, values: Mapping[str, Any]) -> Any:
        """For one row or for columns. A category's value is its level."""
        for coefficient, factors in self._products:
            product = 1.0
            for factor in factors:
                value = values[factor.field]
                if factor.levels:
                    value = value.among(factor.levels) if type(value) is _Levels else value in factor.levels
                else:
                    value = value - self._origins[factor.field] if factor.is_plain else factor.of(value)
                for _ in range(factor.power):
                    product = product * value
            total += coefficient * product
        return total

    def predict_many(self, frame: Any) -> Floats:
        """Score a pandas, Polars or Arrow frame, a dict of columns or a list of rows, each row as above."""
        return self.score(self._checked(frame))

    def predict_interval(self, row: Mapping[Any, object]) -> tuple[float, float]:
        """The bounds that hold the target at the message's `interval.level`; infinite if it has none yet."""
        low, high = bounds(self.message.interval, self._linear_one(row), self._output).tolist()
        return low, high

    def predict_interval_many(self, frame: Any) -> tuple[Floats, Floats]:
        """The lows and the highs, for what `predict_many` takes."""
        low, high = self.score_interval(self._checked(frame))
        return low, high

    def score_interval(self, rows: Rows) -> Floats:
        return bounds(self.message.interval, self._linear(rows), self._output)

    def _checked(self, frame: Any) -> Rows:
        if isinstance(frame, list | tuple):
            return rows_from_flat([self._own_cells(row) for row in frame])
        self.expected.insist(rows := rows_of(frame))
        return rows

    def _own_cells(self, row: Mapping[Any, object]) -> dict[str, object]:
        self.expected.check(cells := flatten(row))
        return {field.input: cells.get(field.input) for field in self.message.fields}

    def score(self, rows: Rows) -> Floats:
        """The predictions, whatever fields the rows have."""
        return np.asarray(self._output.prediction(self._linear(rows)))

    def _linear(self, rows: Rows) -> Floats:
        total = np.full(len(rows), self._intercept)
        values: dict[str, Any] = {}
        rows = with_columns(rows, {it.name: _calendar(it, rows) for it in self.message.fields if it.timezone})
        for field in self.message.fields:
            column = rows.position.get(field.name if field.timezone else field.input)
            effects = self._effects[field.name]
            numbers = np.full(len(rows), math.nan) if column is None else field_numbers(field, rows, column)
            if field.kind != "number":
                codes, texts = (np.zeros(len(rows), int), [""]) if column is None else rows.labels(column)
                if field.kind == "category":
                    levels = [level_of(field, text) for text in (*texts, None)]
                    codes = np.where(np.isnan(numbers), -1, codes)
                    total += np.array([effects.get(level, 0.0) for level in levels])[codes]
                    values[field.name] = _Levels(levels, codes)
                    continue
                numbers = np.array([_rank(field, text) for text in texts])[codes]
            if field.function:
                numbers = field.of(np.where(np.isinf(numbers), math.nan, numbers))
            missing = ~np.isfinite(numbers)
            total += effects.get(None, 0.0) * missing
            values[field.name] = np.where(missing, field.fill or 0.0, numbers)
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(self._add_products(total, values))


class _Levels(NamedTuple):
    """A category's column."""

    levels: list[str | None]
    codes: Ints

    def among(self, wanted: tuple[str, ...]) -> Floats:
        return np.array([level in wanted for level in self.levels], np.float64)[self.codes]


def _calendar(field: Field, rows: Rows) -> Cells:
    zone = field.timezone or ""
    return calendar_cells(read_times(rows, field.input, zone), field.function or "", zone)


def level_of(field: Field, label: str | None) -> str | None:
    """The level that a label scores as; None if it is missing."""
    if label in field.levels or (label is None and not field.flag):
        return label
    if field.function in CYCLES and label and field.levels:
        return stand_in(field.function, label, field.levels)
    return field.levels[0] if field.levels else None


def field_numbers(field: Field, rows: Rows, column: int) -> Floats:
    """A column as `read_number` gives it, but with the field's unit understood and its codes missing."""
    numbers = rows.amounts(column, field.unit) if field.unit else rows.numbers[:, column]
    if not field.missing:
        return numbers
    return np.where(holds_code(rows, column, numbers, field.missing), math.nan, numbers)


def _rank(field: Field, label: str) -> float:
    return float(field.levels.index(label)) if label in field.levels else math.nan
