"""Writes the frozen state files and Kafka records of this format: python -m tests.state.make_fixture

Run it when a format is first released. Older formats' files stay as they are. It uses the broker at
STREAM_LR_TEST_BOOTSTRAP_SERVERS, which `make kafka` can start.
"""

import json
import math
import os

from stream_lr import Model
from stream_lr.rows.batch import batch_from_dicts
from stream_lr.settings.model import ModelSettings, Ordinal
from stream_lr.state.file import load_models, save_models
from stream_lr.state.format import FORMAT
from tests.state.make_kafka_fixture import FOLDER, freeze_topics
from tests.state.make_orders_fixture import freeze_orders
from tests.support.joining import START, Joiner, label

SAVED_ROWS, LATER_ROWS = 701, 100
CASES = {
    "single": ModelSettings(window=128, degree=2, weight="w", ordinal=(Ordinal("size", ("S", "M", "L")),)),
    "keyed": ModelSettings(window=32, model_per="size", features=("a", "zone"), learning_rate=0.05),
}
SINCE_2 = {
    "pooled": ModelSettings(window=256, model_per="size", pool=True),
    "held": ModelSettings(window=128, on_shock="hold"),  # The slope's change at row 400 is a shock.
}
WAITING = 20
WAITING_CASES = {
    "discovered": {"time": "at", "discover": True, "floor": 0, "window": 128},
    "formula": {"time": "at", "formula": "log(y) ~ sqrt(a)", "window": 128},
}


def row(number):
    """Arithmetic alone, so that no library's random numbers have to stay the same."""
    a, noise = number * 37 % 101 / 10, number * number * 7 % 31 / 100
    y = (2 if number < 400 else -1) * a + number % 3 + 5 * (number % 2) + noise
    cells = {"a": a, "size": "SML"[number % 3], "zone": "ns"[number % 2], "w": 1 + number % 5, "y": y}
    return cells | {"a": None} if number % 50 == 49 else cells | {"y": math.nan} if number == 7 else cells


def learn(models, start, count):
    models.learn(batch_from_dicts([row(number) for number in range(start, start + count)]))


def summary(models):
    return {
        str(message.key): {
            "samples": message.samples,
            "version": message.version,
            "changes": message.drift.changes if message.drift else 0,
            "held": message.held.samples if message.held else 0,
        }
        | {f"served {term}": value for term, value in message.coefficients.items()}
        | {
            f"{name} {term}": value
            for name, fit in message.fits.items()
            if fit
            for term, value in fit.coefficients.items()
        }
        | {f"{name} intercept": fit.intercept for name, fit in message.fits.items() if fit}
        for message in models.messages(fresh=True)
    }


def timed_row(number):
    return {"id": f"r{number}", "at": START + 600 * number, "a": number * 37 % 101 / 10}


def timed_label(number):
    y = 1 + 3 * max(0, timed_row(number)["a"] - 5) + number * number * 7 % 31 / 100
    return label({"id": f"r{number}", "y": y})


def freeze_waiting():
    for case, options in WAITING_CASES.items():
        joiner, path = Joiner(**options), FOLDER / f"{case}-v{FORMAT}.state"
        labels = [[timed_label(number - WAITING)] * (number >= WAITING) for number in range(SAVED_ROWS)]
        joiner.send([each for number, own in enumerate(labels) for each in (timed_row(number), *own)])
        save_models(path, joiner.models)
        path.with_suffix(".json").write_text(json.dumps(summary(joiner.models), indent=1) + "\n")


def freeze_messages():
    """Of the newest message format, from the frozen states that need it, with their scores."""
    cases = {case: ModelSettings(join_on="id", **options) for case, options in WAITING_CASES.items()}
    probes, frozen = [timed_row(number) | row(number) for number in (3, 49, 800)], []
    for case, settings in (cases | {"pooled": SINCE_2["pooled"]}).items():
        message = load_models(FOLDER / f"{case}-v{FORMAT}.state", settings, case).messages(fresh=True)[0]
        text = message.to_json().decode()
        frozen.append({"message": text, "scores": [[it, Model.from_json(text).predict(it)] for it in probes]})
    (FOLDER / f"messages-v{message.format}.json").write_text(json.dumps(frozen, indent=1) + "\n")


def main():
    freeze_waiting()
    freeze_orders()
    freeze_topics(os.environ["STREAM_LR_TEST_BOOTSTRAP_SERVERS"])
    for case, settings in (CASES | SINCE_2).items():
        path = FOLDER / f"{case}-v{FORMAT}.state"
        path.unlink(missing_ok=True)
        models = load_models(path, settings, case)
        learn(models, 0, SAVED_ROWS)
        models.publish(fresh=False)
        save_models(path, models)
        saved = summary(models)
        learn(models, SAVED_ROWS, LATER_ROWS)
        path.with_suffix(".json").write_text(
            json.dumps({"saved": saved, "later": summary(models)}, indent=1) + "\n"
        )
    freeze_messages()


if __name__ == "__main__":
    main()
