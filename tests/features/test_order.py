"""Every guess is a function of the rows and their order."""

import random

import pytest

from stream_lr import Model
from stream_lr.formats.decoder import Decoder
from stream_lr.learning.models import Models
from stream_lr.rows.batch import batch_from_dicts
from stream_lr.settings.model import ModelSettings
from tests.support.encoding import as_json
from tests.support.saving import Topic


def doubtful_rows(seed, count=500):
    rng = random.Random(seed)
    makers = {
        "order_id": lambda n: 70_000 + 9 * n,
        "store_id": lambda n: rng.choice(["007", 8, 9]),
        "seen": lambda n: 1_767_225_600.5 + n,
        "X": lambda n: n,
        "commit": lambda n: rng.choice(["123456", "12e456", f"{rng.getrandbits(24):06x}"]),
        "area": lambda n: rng.choice([rng.uniform(30, 150)] * 12 + [-999, 9999, -1, "1,5"]),
        "mass": lambda n: rng.choice([f"{rng.randint(1, 90)} kg"] * 20 + [0, 5, "5 g", "1,5 kg", "-999 kg"]),
        "fee": lambda n: rng.choice([0, f"${rng.randint(1, 3000):,}"]) if n > 80 else None,
        "lift": lambda n: rng.choice([True, None, None if n < 300 else False]),
        "pool": lambda n: rng.choice(["yes", None]),
        "k": lambda n: rng.randint(1, 3),
        "y": lambda n: rng.choice([f"{rng.uniform(1, 9):.2f}%"] * 30 + [-999, "3 €"]),
    }
    return [{name: make(n) for name, make in makers.items() if rng.random() > 0.02} for n in range(count)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "options", [{"missing": ("-1",)}, {"model_per": "k"}, {"degree": 2, "window": 16}], ids=str
)
def test_batches_forms_and_restarts_change_no_guess(options, seed):
    rows, settings, rng = doubtful_rows(seed), ModelSettings(**options), random.Random(seed)
    whole = Models(settings, "test")
    whole.learn(batch_from_dicts(rows))
    topic = Topic()
    models, start = topic.open(settings), 0
    while start < len(rows):
        end = start + rng.choice([1, 1, 2, 5, 30])
        for batch in Decoder().decode(as_json(rows[start:end])):
            models.learn(batch)
        if rng.random() < 0.5:
            topic.commit()
            models = topic.open(settings)
        start = end
    assert models.rejected == whole.rejected
    for found, expected in zip(models.messages(fresh=True), whole.messages(fresh=True), strict=True):
        assert (found.fields, found.fits, found.filled) == (expected.fields, expected.fits, expected.filled)
        own = batch_from_dicts([row for row in rows if found.key in (None, str(row.get("k")))]).rows
        assert Model(found).score(own) == pytest.approx(models.predict(own), rel=1e-6, abs=1e-6)
