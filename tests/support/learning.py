"""Short ways to drive the learner in tests."""

import numpy as np

from stream_lr import Model
from stream_lr.features.encoder import Column
from stream_lr.learning.models import Models
from stream_lr.rows.batch import batch_from_columns, batch_from_dicts
from stream_lr.settings.model import ModelSettings
from stream_lr.state.restoring import read_saved, restore
from stream_lr.state.store import all_records


def new_models(**options):
    return Models(ModelSettings(**options), "test")


def reopened(models, settings=None):
    """A copy, by way of the stored form."""
    return restore(read_saved(all_records(models)), settings or models.settings, "test").models


def feed(models, rows):
    """Learn a list of dicts, or a dict of columns."""
    return models.learn(batch_from_dicts(rows) if isinstance(rows, list) else batch_from_columns(rows))


def add_terms(regression, first_row, extend=None):
    """Give a bare regression a numeric term for each value of this row."""
    terms = len(first_row)
    regression.widen(extend or (lambda _: np.empty((0, terms))), [Column(False, -1)] * terms, first_row)


def learn_rows(regression, x, y, weight):
    start = 0
    while start < len(y):
        done, event = regression.learn(x[start:], y[start:], weight[start:], np.empty(len(y)))
        regression.attend(event)
        start += done


def latest(models):
    (message,) = models.messages(fresh=True)
    return message


def learned(rows, **options):
    models = new_models(**options)
    feed(models, rows)
    return latest(models)


def predictions_on(rows, **options):
    return feed(new_models(**options), rows).predictions


def score(message, row):
    return Model.from_json(message.to_json()).predict(row)


def columns(x, y):
    return {f"x{j}": column for j, column in enumerate(np.asarray(x).T)} | {"y": y}


def pairs(*rows):
    return [{"x": x, "y": y} for x, y in rows]


def linear_stream(rows, features=4, seed=0, noise=1.0):
    """x, y and the slopes of y = 5 + x·slopes + noise."""
    random = np.random.default_rng(seed)
    x, slopes = random.normal(size=(rows, features)), np.linspace(1, 2, features)
    return x, 5 + x @ slopes + noise * random.normal(size=rows), slopes


def messy_rows(count, seed):
    """Rows with gaps, a late field, a late level, outliers, bad targets and a change."""
    random = np.random.default_rng(seed)
    rows = []
    for n in range(count):
        a, b = 100 + random.normal(size=2)
        zone = str(random.choice(["north", "south", "east"][: 2 + (n > count // 3)]))
        y = (2 if n < count // 2 else -2) * (a - 100) + b + len(zone) + random.normal()
        row = {"a": a, "zone": zone, "w": random.uniform(0.5, 2), "store": f"s{random.integers(3)}", "y": y}
        if n > count // 5 and random.random() < 0.9:
            row["b"] = b
        if random.random() < 0.01:
            row["y"] = random.choice([1e9, np.nan])
        rows.append(row)
    return rows


def rmse(errors):
    return float(np.sqrt(np.mean(np.square(errors))))
