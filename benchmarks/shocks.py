"""--on-shock hold: how often it holds a stream that has no incident, and what readers lose to one.

Run `python -m benchmarks.shocks [SEED]`. It prints a Markdown table.
"""

import logging
import os
import sys

import numpy as np

from benchmarks.accuracy_streams import (
    curved_streams,
    made_up_streams,
    noisy_streams,
    progressive_rmse,
    public_streams,
)
from stream_lr import Model
from stream_lr.learning.models import Models
from stream_lr.learning.serving.reading import FROZEN
from stream_lr.rows.batch import batch_from_columns
from stream_lr.settings.model import ModelSettings

STEP, PATIENCE = 100, 1000  # Rows between publications; and that a hold lasts before it is released.
INCIDENT = 500


class Holds(logging.Handler):
    count = 0

    def emit(self, record):
        self.count += record.name.endswith("sentry") and record.levelno == logging.WARNING


HOLDS = Holds()


def learn(stream, frame, on_shock):
    """Yields the models after each step, with its predictions."""
    settings = ModelSettings(target=stream.target, categorical=tuple(stream.categorical), on_shock=on_shock)
    models, columns = Models(settings, "m"), {name: frame[name].to_numpy() for name in frame}
    for start in range(0, len(frame), STEP):
        batch = batch_from_columns({name: column[start : start + STEP] for name, column in columns.items()})
        yield models, models.learn(batch).predictions


def undisturbed(stream):
    """Holds, those of them that needed a release, and the next row's error over that with follow."""
    errors, released, HOLDS.count = [], 0, 0
    for on_shock in ("hold", "follow"):
        predictions = []
        for models, made in learn(stream, stream.frame, on_shock):
            predictions += made.tolist()
            learner = models.learners[None]
            if learner.shocked and learner.sentry.rows_since > PATIENCE:
                released += len(models.release())
        errors.append(progressive_rmse(predictions, stream.frame[stream.target].to_numpy()))
    return HOLDS.count, released, errors[0] / errors[1]


def worst_error(stream, factor, on_shock):
    """Of the messages during and after an incident, on the clean rows of that time."""
    start = len(stream.frame) // (2 * STEP) * STEP
    frame = stream.frame[: start + 2 * INCIDENT].astype({stream.target: float})
    clean, errors = frame[start:].copy(), []
    frame.iloc[start : start + INCIDENT, frame.columns.get_loc(stream.target)] *= factor
    for models, _ in learn(stream, frame, on_shock):
        if models.samples > start:
            model = Model(models.messages(fresh=False, horizon=FROZEN)[0])
            errors.append(np.sqrt(np.mean((model.predict_many(clean) - clean[stream.target]) ** 2)))
    return max(errors)


def main(seed):
    logging.getLogger("stream_lr").addHandler(HOLDS)
    folder = os.environ.get("STREAM_LR_REFERENCE_DATA")
    streams = [*(public_streams(folder) if folder else ()), *made_up_streams(seed)]
    print("| stream | rows | holds | released | error | worst message, ×100 | ÷100 |\n" + "|---" * 7 + "|")
    for stream in [*streams, *noisy_streams(seed), *curved_streams(seed)]:
        holds, released, error = undisturbed(stream)
        worst = ["", ""]
        if any(stream is it for it in streams) and len(stream.frame) > 4 * INCIDENT:
            usual = worst_error(stream, 1, "follow")
            worst = [f"{worst_error(stream, factor, 'hold') / usual:.2f}" for factor in (100, 0.01)]
        cells = [stream.name, f"{len(stream.frame):,}", holds, released, f"{error:.3f}", *worst]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 0)
