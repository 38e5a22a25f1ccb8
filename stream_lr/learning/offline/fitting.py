"""Fits a whole file at once, and scores the fit on another."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.errors import SettingsError, StreamLRError
from stream_lr.features.diagnosis import Survey
from stream_lr.features.encoder import Encoder
from stream_lr.kernels.window.ring import Samples
from stream_lr.learning.discovery.effects import Effects, effects
from stream_lr.learning.offline.design import Intake
from stream_lr.learning.offline.discovering import discover
from stream_lr.learning.offline.intervals import residual_interval
from stream_lr.learning.offline.solvers import by_descent, by_normal_equation
from stream_lr.learning.serving.describing import about_origin
from stream_lr.learning.serving.outlet import add_output, batch_correction, output_of
from stream_lr.learning.serving.trend import reach, with_reach
from stream_lr.learning.window.solution import r_squared
from stream_lr.rows.batch import Batch, Rejection
from stream_lr.scoring.message import FORMAT, Message, Scores
from stream_lr.scoring.output import Output
from stream_lr.settings.model import ModelSettings


@dataclass
class BatchFit:
    message: Message
    rejections: list[Rejection]
    costs: Floats  # Gradient descent's, at the start and after each step; empty for the normal equation.
    predictions: Floats  # On the training rows.
    targets: Floats
    advice: str | None  # What to do about a descent that did not arrive.
    _settings: ModelSettings
    _encoder: Encoder
    _inner: Floats
    _reach: tuple[float, float] | None
    _sample: Samples | None

    def effects(self) -> Effects | None:
        return effects(self.message, self._encoder, self._sample) if self._sample else None

    def score(self, batches: Iterable[Batch], survey: Survey | None = None) -> tuple[Floats, Floats]:
        """Set `message.test` from these rows, which count equally; return their predictions and targets."""
        unweighted = self._settings
        if unweighted.weight:
            unweighted = replace(unweighted, weight=None, ignore=(*unweighted.ignore, unweighted.weight))
        # A copy of the encoder rejects rows as in training; the terms that it admits are not the model's.
        intake = Intake(Encoder.restore(unweighted, self._encoder.state()), unweighted, survey)
        peek = partial(self._encoder.peek, reach=self._reach)
        pairs = [
            (self._inner[0] + peek(batch.rows, segment.index) @ self._inner[1:], segment.y)
            for batch, segment in intake.segments(batches)
        ]
        if not pairs:
            cause = intake.survey.nothing_learned().partition(": ")[2]
            raise StreamLRError(f"No row of the --test file could be scored: {cause}")
        predictions, targets = map(np.concatenate, zip(*pairs, strict=True))
        output = self.message.output
        predictions, targets = output.prediction(predictions), _undone(output, targets)
        errors = predictions - targets
        rmse = float(np.hypot.reduce(errors, initial=0.0)) / math.sqrt(len(errors))
        r2 = r_squared(rmse, float(targets.mean()), float(targets.std()))
        self.message.test = Scores(r2, rmse, float(np.abs(errors).mean()))
        return predictions, targets


def _undone(output: Output, learned: Floats) -> Floats:
    return output.link.inverse(learned) if output.link else learned


def fit_batch(
    batches: Iterable[Batch],
    settings: ModelSettings,
    *,
    name: str = "model",
    solver: Literal["normal", "gd"] = "normal",
    intercept: bool = True,
    max_iterations: int = 100_000,
    tolerance: float = 1e-12,
    survey: Survey | None = None,
) -> BatchFit:
    """Raises StreamLRError, with the cause, if no row can be used."""
    if settings.model_per:
        raise SettingsError("fit makes one model; leave out --model-per, or use learn.")
    encoder, intercept = Encoder(settings), intercept and settings.has_intercept
    intake = Intake(encoder, settings, survey)
    design = intake.design(batches)
    discovered = sample = None
    if settings.discover:
        design, discovered, sample = discover(encoder, design, settings)
    to_raw, times_in = encoder.to_raw(), design.x.T.__getitem__
    fields, ends = with_reach(encoder, times_in), reach(encoder, times_in)
    # Powers about an origin hide an intercept: their values where every field is 0.
    hidden = np.zeros(len(encoder.terms)) if intercept or to_raw is None else to_raw[0, 1:]
    design.x[...] -= hidden
    if solver == "normal":
        served, solved = "exact", by_normal_equation(design, encoder, settings, intercept)
    else:
        served, solved = "gd", by_descent(design, encoder, settings, intercept, max_iterations, tolerance)
    inner = np.append(solved.intercept - hidden @ solved.coefficients, solved.coefficients)
    message = Message(
        format=FORMAT,
        name=name,
        key=None,
        version=1,
        target=settings.target,
        samples=len(design.y),
        rejected=len(intake.rejections) + intake.voided,
        skipped=intake.skipped,
        served=served,
        intercept=solved.fit.intercept,
        coefficients=solved.fit.coefficients,
        fits={served: solved.fit},
        drift=None,
        fields=fields,
        terms=encoder.terms,
        about_origin=about_origin(encoder, inner),
        discovered=discovered,
        cost=solved.fit.cost,
        filled=encoder.filled,
        overflowed=encoder.overflowed,
    ).with_least_format()
    intake.seen.mark([message])
    predictions, targets = solved.intercept + design.x @ solved.coefficients, design.y
    rank = solved.fit.rank or len(inner)
    message.interval = residual_interval(settings.interval_level, predictions, targets, rank)
    if settings.has_output:
        output = output_of(settings, batch_correction(settings, predictions, design.y, design.weight))
        predictions, targets = output.prediction(predictions), _undone(output, targets)
        predicted = float(np.average((predictions - targets) ** 2, weights=design.weight))
        add_output(message, output)
        message.cost = solved.fit.cost = predicted / 2
    return BatchFit(
        message,
        intake.rejections,
        solved.costs,
        predictions,
        targets,
        solved.advice,
        settings,
        encoder,
        inner,
        ends,
        sample,
    )
