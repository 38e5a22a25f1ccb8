"""Scores each row with the model of its key."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.errors import StreamLRError
from stream_lr.rows.cells import flatten, read_label
from stream_lr.rows.columns import Rows, rows_of, take_rows
from stream_lr.rows.keys import split_by_key
from stream_lr.scoring.model import Model
from stream_lr.scoring.spelling import lookalikes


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
        """Score a row; with --model-per, by the model of the row's own key."""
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
        return self.model(cells[field])

    def predict_many(self, frame: Any) -> Floats:
        """Score a pandas, Polars or Arrow frame, a dict of columns or a list of rows, each row as above."""
        if self.model_per is None:
            return self.model().predict_many(frame)
        if isinstance(frame, list | tuple):
            return np.array([self.predict(row) for row in frame])
        return _faultless(*self.score(rows_of(frame)))

    def predict_interval_many(self, frame: Any) -> tuple[Floats, Floats]:
        """The lows and the highs, for what `predict_many` takes."""
        if self.model_per is None:
            return self.model().predict_interval_many(frame)
        if isinstance(frame, list | tuple):
            low, high = np.reshape([self.predict_interval(row) for row in frame], (-1, 2)).T
        else:
            low, high = _faultless(*self.score(rows_of(frame), interval=True))
        return low, high

    def score(self, rows: Rows, *, interval: bool = False) -> tuple[Floats, dict[int, StreamLRError]]:
        """The predictions, or a row of lows and one of highs; and why not, for each row that has NaN."""
        predictions = np.full((2, len(rows)) if interval else len(rows), math.nan)
        groups, keyless = split_by_key(rows, self.model_per)
        faults: dict[int, StreamLRError] = {}
        if len(keyless):
            faults = dict.fromkeys(keyless.tolist(), self._no_model(None, None, rows.names))
        for key, index in groups.items():
            try:
                model = self.model(key)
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


def _faultless(scores: Floats, faults: dict[int, StreamLRError]) -> Floats:
    if faults:
        raise faults[min(faults)]
    return scores
