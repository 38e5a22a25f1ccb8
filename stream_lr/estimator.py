"""The learner as a river estimator."""

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal

import narwhals
import numpy as np
from river import base

from stream_lr.arrays import Floats
from stream_lr.errors import SettingsError
from stream_lr.learning.models import Models
from stream_lr.learning.one_row import OneRow
from stream_lr.pipeline.stages import Pipeline
from stream_lr.rows.batch import Batch, batch_from_dicts
from stream_lr.rows.columns import Rows, take_rows
from stream_lr.rows.frames import in_parts, rows_of
from stream_lr.rows.keys import split_by_key
from stream_lr.scoring.message import BY_ORDER, Message
from stream_lr.scoring.spelling import Expected, untimed
from stream_lr.scoring.terms import Field
from stream_lr.settings.model import UNNAMED_TARGET, ModelSettings, OnShock, Ordinal, Scaling, Serve
from stream_lr.settings.ranges import Range, read_ranges

# river passes these beside the row, and a row may well have a field called y.
TARGET, WEIGHT = UNNAMED_TARGET, "(weight)"
_TELLING_ROWS = 10  # With fewer, a new name is as likely to be a new field as a misspelling.
_PATIENCE_ROWS = 100  # Single rows may be sparse, so a named field has this long to appear.


class StreamRegressor(base.MiniBatchRegressor):
    """Online linear regression that needs no scaler, one-hot encoder or learning rate.

    The parameters are the model settings of the `stream-lr` command; `ordinal` maps each field to its
    levels in order, and `valid` to its low and high.
    `learn_many` gives the same model, bit for bit, as `learn_one` on each row. A row that
    cannot be learned, such as one with no target, is counted and left out with a warning. So that a
    misspelling is noticed, a named field that the first frame or the first 100 rows lack gets one too.
    To score a row that misspells a field, or has only unknown ones, raises a ValueError.
    It predicts for the very next row, unless `horizon` says how many rows go by before labels come.

    >>> model = StreamRegressor()
    >>> for area in range(100):
    ...     model.learn_one({"area": area}, 3 * area + 4)
    >>> round(model.predict_one({"area": 200}))
    604
    """

    def __init__(
        self,
        *,
        target: str = TARGET,
        features: Sequence[str] | None = None,
        categorical: Sequence[str] | None = None,
        ordinal: Mapping[str, Sequence[str]] | None = None,
        ignore: Sequence[str] | None = None,
        missing: float | str | Sequence[float | str] | None = None,
        valid: str | Sequence[str] | Mapping[str, Any] | None = None,
        formula: str | None = None,
        floor: float | None = None,
        ceiling: float | None = None,
        time: str | None = None,
        timezone: str = ModelSettings.timezone,
        degree: int = ModelSettings.degree,
        discover: bool = False,
        weight: str | None = None,
        model_per: str | None = None,
        serve: Serve = ModelSettings.serve,
        horizon: int | str = "auto",
        interval: float | None = None,
        on_shock: OnShock = ModelSettings.on_shock,
        learning_rate: float | Literal["auto"] = ModelSettings.learning_rate,
        batch_size: int = ModelSettings.batch_size,
        l2: float = ModelSettings.l2,
        scaling: Scaling = ModelSettings.scaling,
        window: int | None = None,
        solve_every: int | None = None,
        min_change: float | None = None,
        max_terms: int = ModelSettings.max_terms,
        max_levels: int = ModelSettings.max_levels,
        max_keys: int = ModelSettings.max_keys,
        pool: bool = False,
        key_ttl: str | None = None,
    ) -> None:
        # river clones an estimator from the attributes that are named after its parameters.
        self.target, self.weight, self.model_per = target, weight, model_per
        self.features, self.categorical, self.ordinal, self.ignore = features, categorical, ordinal, ignore
        self.missing, self.degree, self.l2, self.scaling = missing, degree, l2, scaling
        self.serve, self.learning_rate, self.batch_size = serve, learning_rate, batch_size
        self.window, self.solve_every, self.horizon = window, solve_every, horizon
        self.min_change, self.on_shock, self.time, self.timezone = min_change, on_shock, time, timezone
        self.formula, self.floor, self.ceiling = formula, floor, ceiling
        self.interval, self.discover, self.valid = interval, discover, valid
        self.max_terms, self.max_levels, self.max_keys = max_terms, max_levels, max_keys
        self.pool, self.key_ttl = pool, key_ttl
        options: dict[str, Any] = self._get_params() | {
            "features": _names(features),
            "categorical": _names(categorical),
            "ignore": _names(ignore),
            "missing": _names([missing] if isinstance(missing, int | float) else missing),
            "ordinal": tuple(Ordinal(name, _names(levels)) for name, levels in (ordinal or {}).items()),
            "valid": _ranges(valid),
            "weight": weight or WEIGHT,
        }
        self._models = Models(ModelSettings(**options), "model")
        self._models.settings.check_untimed("an estimator")
        self._pipeline = Pipeline(self._models)
        self._short_cut = None if weight else OneRow(self._models, (self._models.settings.target, WEIGHT))
        self._is_patient = True

    def learn_one(self, x: dict[Hashable, Any], y: Any, w: float = 1.0) -> None:
        if not (self._short_cut and self._short_cut.learn(x, y, w)):
            row = {**x, self._models.settings.target: y}
            self._learn([batch_from_dicts([row | {WEIGHT: w} if self._takes(w) else row])])
        if self._is_patient and self._models.samples >= _PATIENCE_ROWS:
            self._is_patient = False
            self._report_absent_fields()

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        given = {self._models.settings.target: y} | (
            {WEIGHT: np.broadcast_to(w, len(y))} if self._takes(w) else {}
        )
        # Keyed models are the quicker, the more rows each gets at a time.
        parts = [rows_of(X, given)] if self.model_per else in_parts(X, given)
        self._learn(Batch(rows, np.arange(len(rows))) for rows in parts)
        self._report_absent_fields()

    def predict_one(self, x: dict[Hashable, Any]) -> float:
        if self._short_cut and (prediction := self._short_cut.predict(x)) is not None:
            return prediction
        return float(self._models.predict(self._checked(_one_row(x)), self._pipeline.horizon_of)[0])

    def predict_many(self, X: Any, *, unknown: Literal["zero", "nan"] = "zero") -> Any:
        """A series of the frame's own library, with its index if it has one; for a dict, an array.

        A row with no model to score it gets 0, as river expects, or NaN with `unknown="nan"`.
        """
        if unknown not in ("zero", "nan"):
            raise ValueError(f'unknown must be "zero" or "nan", not {unknown!r}.')
        rows, fill = self._checked(rows_of(X)), np.nan if unknown == "nan" else 0.0
        predictions = self._models.predict(rows, self._pipeline.horizon_of, fill)
        if isinstance(X, Mapping):
            return predictions
        frame = narwhals.from_native(X, eager_only=True)
        series = narwhals.new_series("prediction", predictions, backend=frame.implementation)
        return frame.with_columns(series)["prediction"].to_native()

    def predict_interval(self, x: dict[Hashable, Any]) -> tuple[float, float]:
        """The bounds that hold the target at the level `interval`, 0.9 by default; infinite at first."""
        (low,), (high,) = self._models.predict_interval(
            self._checked(_one_row(x)), self._pipeline.horizon_of
        ).tolist()
        return low, high

    def predict_interval_many(self, X: Any) -> tuple[Floats, Floats]:
        """An array of lows and one of highs."""
        low, high = self._models.predict_interval(self._checked(rows_of(X)), self._pipeline.horizon_of)
        return low, high

    def messages(self) -> list[Message]:
        """What the service would publish now, for each model: coefficients, costs and the drift verdict."""
        self._report_absent_fields()
        self._leave_short_cut()
        return self._pipeline.messages(fresh=True)

    def hold(self) -> None:
        """Freeze what it predicts with, until `release`. Learning goes on."""
        self._leave_short_cut()
        self._models.hold(BY_ORDER)

    def release(self) -> None:
        """End a hold, be it from `hold` or from `on_shock`. With both, the first call ends the former."""
        self._models.release()

    def _leave_short_cut(self) -> None:
        if self._short_cut:
            self._short_cut.forget()

    def _checked(self, rows: Rows) -> Rows:
        self._leave_short_cut()
        models, seen = self._models, self._models.seen.names
        # river's rows may keep any part of the fields that were learned, used or not.
        if models.samples >= _TELLING_ROWS and not rows.position.keys() <= seen.keys():
            groups, keyless = split_by_key(rows, self.model_per)
            if len(keyless):
                Expected([Field(str(self.model_per), "category")], [], seen, 0).insist(
                    take_rows(rows, keyless)
                )
            for key in groups.keys() & models.learners.keys():
                encoder, samples = models.learners[key].encoder, models.learners[key].regression.samples
                expected = Expected(encoder.fields, encoder.terms, seen, encoder.filled / max(1, samples))
                expected.insist(take_rows(rows, groups[key]))
        is_timed = any(part.source == self.time for part in models.settings.derived.values())
        if is_timed and (faults := untimed(rows, str(self.time), self.timezone)):
            raise faults[min(faults)]
        return rows

    def _takes(self, w: Any) -> bool:
        if self.weight and np.any(np.not_equal(w, 1)):
            raise ValueError(f"Rows already have their weight in {self.weight!r}; pass no w.")
        return not self.weight

    def _learn(self, batches: Iterable[Batch]) -> None:
        self._leave_short_cut()
        if rejections := [each for batch in batches for each in self._pipeline.learn(batch).rejections]:
            warnings.warn(f"{len(rejections)} row(s) not learned: {rejections[0].detail}", stacklevel=3)

    def _report_absent_fields(self) -> None:
        for sentence in self._pipeline.absent_fields():
            warnings.warn(sentence, stacklevel=3)


def _one_row(x: dict[Hashable, Any]) -> Rows:
    batch = batch_from_dicts([x])
    if batch.rejections:
        raise ValueError(f"The row cannot be scored: {batch.rejections[0].detail}.")
    return batch.rows


def _ranges(valid: object) -> tuple[Range, ...]:
    try:
        return read_ranges(valid or ())
    except ValueError:
        raise SettingsError(
            f'valid must be like "price=0..5000" or {{"price": (0, None)}}, not {valid!r}.'
        ) from None


def _names(names: Sequence[object] | None) -> tuple[str, ...]:
    return tuple(names.split(",") if isinstance(names, str) else map(str, names or ()))
