"""Scores each row with the model of its key."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.errors import StreamLRError
from stream_lr.rows.cells import flatten, read_label
from stream_lr.rows.columns import Rows, take_rows
from stream_lr.rows.frames import rows_of
from stream_lr.rows.keys import split_by_key
from stream_lr.scoring.model import Model
from stream_lr.scoring.spelling import lookalikes

Unknown = Literal["raise", "nan"]  # What a key with no model gives.


class NoModelError(StreamLRError, LookupError):
    """Nothing has been published for this key, or for this name."""


class Scorer:
    """The model that goes by a name, or one for each key. Threads may score while another replaces one."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.model_per: str | None = None
        self._by_key: dict[str | None, tuple[Model, ...]] = {}  # More than one if the key is in two shards.

    def replace(self, old: Model | None, new: Model | None) -> int:
        """Either may be None, to add or to remove a model. Returns how many models the key has now."""
        if (either := new or old) is None:
            return 0
        key = either.message.key
        models = tuple(model for model in (*self._by_key.get(key, ()), new) if model and model is not old)
        if new:
            self.model_per = new.message.model_per
        self._by_key[key] = models
        if not models:
            del self._by_key[key]
        return len(models)

    def model(self, key: object = None, *, shard: int | None = None) -> Model:
        """The model of a --model-per value. Of a key's models in two shards, the one with more rows."""
        label = None if key is None else read_label(key)
        models = [model for model in self._by_key.get(label, ()) if shard in (None, model.message.shard)]
        if not models:
            raise self._no_model(label, shard)
        return max(models, key=lambda model: (model.message.samples, model.message.shard or 0))

    def predict(self, row: Mapping[Any, object]) -> float:
        """Score a row; with --model-per, by the model of the row's own key, or else by the --pool."""
        return self._model_of(row).predict(row)

    def predict_interval(self, row: Mapping[Any, object]) -> tuple[float, float]:
        """The row's low and high, as `Model.predict_interval` gives them."""
        return self._model_of(row).predict_interval(row)

    def _model_of(self, row: Mapping[Any, object]) -> Model:
        if (field := self.model_per) is None:
            return self.model()
        cells = flatten(row)
        if field not in cells:
            raise self._no_model(None, None, tuple(cells))
        return self._model_for(read_label(cells[field]))

    def _model_for(self, key: str | None) -> Model:
        try:
            return self.model(key)
        except NoModelError:
            if None not in self._by_key:
                raise
            return self.model()

    def predict_many(self, frame: Any, *, unknown: Unknown = "raise") -> Floats:
        """Score a pandas, Polars or Arrow frame, a dict of columns or a list of rows, each row as above.

        With `unknown="nan"`, a row whose key has no model gets NaN, and does not raise NoModelError.
        """
        lenient = is_lenient(unknown)
        if self.model_per is None:
            return self.model().predict_many(frame)
        if isinstance(frame, list | tuple):
            models = self._models_of(frame, lenient)
            return np.array(
                [it.predict(row) if it else math.nan for it, row in zip(models, frame, strict=True)]
            )
        return self._faultless(rows_of(frame), lenient, interval=False)

    def predict_interval_many(self, frame: Any, *, unknown: Unknown = "raise") -> tuple[Floats, Floats]:
        """The lows and the highs, for what `predict_many` takes."""
        lenient = is_lenient(unknown)
        if self.model_per is None:
            return self.model().predict_interval_many(frame)
        if isinstance(frame, list | tuple):
            pairs = zip(self._models_of(frame, lenient), frame, strict=True)
            ends = [model.predict_interval(row) if model else (math.nan, math.nan) for model, row in pairs]
            low, high = np.reshape(ends, (-1, 2)).T
        else:
            low, high = self._faultless(rows_of(frame), lenient, interval=True)
        return low, high

    def _models_of(self, rows: Sequence[Mapping[Any, object]], lenient: bool) -> Iterator[Model | None]:
        """If no row has the keys' field, it is misspelt or forgotten, and that is never passed over."""
        field = self.model_per or ""
        has_field = any(field in flatten(row) for row in rows)
        for row in rows:
            try:
                yield (
                    self._model_for(read_label(flatten(row).get(field))) if has_field else self._model_of(row)
                )
            except NoModelError:
                if not (lenient and has_field):
                    raise
                yield None

    def _faultless(self, rows: Rows, lenient: bool, *, interval: bool) -> Floats:
        scores, faults = self.score(rows, interval=interval)
        if lenient and self.model_per in rows.position:
            faults = {row: fault for row, fault in faults.items() if not isinstance(fault, NoModelError)}
        if faults:
            raise faults[min(faults)]
        return scores

    def score(self, rows: Rows, *, interval: bool = False) -> tuple[Floats, dict[int, StreamLRError]]:
        """The predictions, or a row of lows and one of highs; and why not, for each row that has NaN."""
        predictions = np.full((2, len(rows)) if interval else len(rows), math.nan)
        groups, keyless = split_by_key(rows, self.model_per)
        faults: dict[int, StreamLRError] = {}
        if len(keyless) and None in self._by_key and self.model_per in rows.position:
            groups[None] = keyless
        elif len(keyless):
            faults = dict.fromkeys(keyless.tolist(), self._no_model(None, None, rows.names))
        for key, index in groups.items():
            try:
                model = self._model_for(key)
            except NoModelError as error:
                faults |= dict.fromkeys(index.tolist(), error)
            else:
                own = take_rows(rows, index)
                predictions[..., index] = model.score_interval(own) if interval else model.score(own)
                faults |= {int(index[row]): error for row, error in model.expected.faults(own).items()}
        predictions[..., list(faults)] = math.nan
        return predictions, faults

    def _no_model(self, key: str | None, shard: int | None, names: tuple[str, ...] = ()) -> NoModelError:
        if not self._by_key:
            why = "has published nothing yet; wait for its first message with `async for`"
        elif self.model_per and not key:
            near = "".join(f" (is it {name!r}?)" for name, _ in lookalikes(names, (self.model_per,))[:1])
            why = f"has a model for each {self.model_per}; give that field's value{near}"
        else:
            why = f"has no model for the key {key!r}" + ("" if shard is None else f" in shard {shard}")
        return NoModelError(f"{self.name} {why}.")


def is_lenient(unknown: Unknown) -> bool:
    if unknown not in ("raise", "nan"):
        raise ValueError(f'unknown must be "raise" or "nan", not {unknown!r}.')
    return unknown == "nan"
