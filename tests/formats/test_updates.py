"""Change events: which of them are samples, and which of their cells are the row's."""

import base64
import json
import os
import random
from pathlib import Path

import numpy as np
import pytest

from stream_lr import Model
from stream_lr.formats import updates
from stream_lr.formats.decoder import Decoder
from stream_lr.formats.export import plain_rows
from stream_lr.formats.json.codec import encode
from stream_lr.learning.models import Models
from stream_lr.learning.offline.fitting import fit_batch
from stream_lr.settings.model import ModelSettings
from tests.support.encoding import as_json
from tests.support.saving import Topic

UNAVAILABLE = "__debezium_unavailable_value"
ROWS = [
    {"id": f"{n:024x}", "x": n * n % 11, "shop": "ab"[n % 2], "note": None, "y": n * n % 11 + n % 2}
    for n in range(40)
]


def event(op, row, before=None):
    return {"before": before, "after": row, "source": {}, "op": op}


def learn(records, keys=None, models=None, **options):
    models = models or Models(ModelSettings(**options), "test")
    for batch in Decoder(models.settings).decode(as_json(records), keys):
        models.learn(batch)
    return models


def counts(models):
    return models.samples, models.skipped


FORMS = {
    "with before": event,
    "without": lambda op, row, before=None: event(op, row),
    "with the key for before": lambda op, row, before=None: event(op, row, before and {"id": before["id"]}),
    "flattened": lambda op, row, before=None: row | {"__op": op},
    "rewritten": lambda op, row, before=None: row | {"__deleted": "false"},
    "flattened with a schema": lambda op, row, before=None: {
        "schema": {"name": "a.b.t.Value"},
        "payload": row,
    },
    "in a string": lambda op, row, before=None: event(op, json.dumps(row), before and json.dumps(before)),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize(
    ("change", "is_sample"),
    [
        ({}, False),
        ({"note": "paid", "at": "2026-01-01"}, False),
        ({"x": UNAVAILABLE}, False),
        ({"y": 60}, True),
        ({"x": 99}, True),
        ({"x": None}, True),
        ({"shop": "c"}, True),
    ],
    ids=str,
)
def test_an_update_is_a_sample_if_it_changes_a_field_in_use(form, change, is_sample):
    records = [form("c", row) for row in ROWS] + [form("u", row | change, row) for row in ROWS[:9]]
    expected = (49, 0) if is_sample else (40, 9)
    [message] = learn(records).messages(fresh=True)
    fitted = fit_batch(Decoder().decode(as_json(records)), ModelSettings()).message
    assert (message.samples, message.skipped) == (fitted.samples, fitted.skipped) == expected


def test_rows_are_known_by_the_records_key_or_else_by_their_ids():
    inserts = [event("c", {"x": n, "y": n}) for n in range(5)]
    records, keys = inserts + [insert | {"op": "u"} for insert in inserts], [b"%d" % n for n in range(5)]
    assert counts(learn(records, keys * 2)) == (5, 5)
    assert counts(learn(records, keys + keys[::-1])) == (9, 1)
    assert counts(learn(records)) == (10, 0)
    for record in records:
        record["after"]["orderId"] = f"order {record['after']['x']}"
    assert counts(learn(records)) == (5, 5)


def test_events_that_are_sent_on_are_still_events():
    records = [event("c", row) for row in ROWS] + [event("u", row | {"x": UNAVAILABLE}) for row in ROWS]
    [batch] = Decoder().decode(as_json(records))
    sent = [json.loads(value) for _, value in encode(batch.rows, np.arange(80), 1)]
    assert counts(learn(sent)) == (40, 40)


def test_inserts_and_plain_rows_that_repeat_are_samples():
    row = {"id": "a", "x": 1, "y": 2}
    assert counts(learn([event("c", row)] * 3 + [row] * 3, [b"key"] * 6)) == (6, 0)


def history(seed, count=400):
    rng, table = random.Random(seed), {}
    for _ in range(count):
        key = f"{rng.randrange(90):024x}"
        op = "u" if key in table else "c"
        row = table.get(key, {"id": key, "shop": rng.choice("abc"), "x": rng.random(), "y": rng.random()})
        name = rng.choice(["x", "y", "state", "state", "late", "late"])
        table[key] = row | {name: rng.choice("pqr") if name == "state" else rng.choice([None, rng.random()])}
        yield event(op, table[key])


@pytest.mark.parametrize("model_per", [None, "shop"])
@pytest.mark.parametrize("size", [1, 7, 150])
def test_batches_and_restarts_change_nothing(monkeypatch, model_per, size):
    monkeypatch.setattr(updates, "MAX_KEYS", 40)
    records, settings, topic = list(history(size)), ModelSettings(model_per=model_per), Topic()
    whole = learn(records, model_per=model_per)
    for start in range(0, len(records), size):
        learn(records[start : start + size], models=topic.open(settings))
        topic.commit()
    models = topic.open(settings)
    assert min(*counts(whole), whole.rejected.total()) > 10
    assert sum(counts(whole)) + whole.rejected.total() == len(records)
    assert models.messages(fresh=True) == whole.messages(fresh=True)
    assert models.parts() == whole.parts()


@pytest.mark.parametrize(("limit", "value"), [("MAX_KEYS", 100), ("MAX_BYTES", 10_000)])
def test_the_memory_is_bounded_and_stored_a_little_at_a_time(monkeypatch, limit, value):
    monkeypatch.setattr(updates, limit, value)
    rows = [{"id": f"{n:024x}", "x": n % 7, "y": n} for n in range(1000)]
    topic = Topic()
    models = topic.open(ModelSettings(features=("x",)))

    def pages_written(op, rows):
        learn([event(op, row) for row in rows], models=models)
        return sum(key.startswith(b"updates/") for key, value in topic.commit() if value)

    assert pages_written("c", rows) in range(6, 10)
    assert (pages_written("u", rows[-100:]), counts(models)) == (0, (1000, 100))
    assert (pages_written("u", rows[:1]), counts(models)) == (1, (1001, 100))
    assert sum(key.startswith(b"updates/") for key in topic.table) < 10


@pytest.mark.parametrize(
    "placeholder",
    [
        UNAVAILABLE,
        base64.b64encode(UNAVAILABLE.encode()).decode(),
        list(UNAVAILABLE.encode()),
        [float(byte) for byte in UNAVAILABLE.encode()],
        [UNAVAILABLE],
        {UNAVAILABLE: UNAVAILABLE},
    ],
    ids=["text", "bytes", "integers", "floats", "texts", "hstore"],
)
def test_an_unavailable_value_is_no_value_and_no_change(placeholder):
    rows = [row | {"v": [row["x"] % 3, 1]} for row in ROWS]
    models = learn([event("c", row) for row in rows] + [event("u", rows[0] | {"v": placeholder})] * 2)
    assert counts(models) == (40, 2)
    [batch] = Decoder().decode(as_json([{"y": 1, "v": placeholder}]))
    assert plain_rows(batch.rows) == [{"y": 1, "v": None}]


def timed(name, with_schema=True):
    schema = {"fields": [{"field": "stage", "name": name}]} if with_schema else None
    rows = [{"stage": 7000 + n * n % 13, "x": n % 5} for n in range(60)]
    return [{"schema": schema, "payload": row | {"y": 2 * row["stage"] + row["x"]}} for row in rows]


@pytest.mark.parametrize(
    "name",
    [
        *(f"org.apache.kafka.connect.data.{kind}" for kind in ("Date", "Time", "Timestamp")),
        *(f"io.debezium.time.{kind}" for kind in ("Date", "Time", "MicroTime", "NanoTimestamp")),
    ],
)
def test_a_time_makes_no_term_unless_it_is_asked_for(name):
    assert list(learn(timed(name)).messages(fresh=True)[0].coefficients) == ["x"]
    [named] = learn(timed(name), features=("stage", "x")).messages(fresh=True)
    assert named.fits["exact"].coefficients == pytest.approx({"stage": 2, "x": 1})


def test_a_model_that_has_a_term_of_a_time_keeps_learning_and_scoring_it():
    records = timed("io.debezium.time.Date")
    [message] = learn(records, models=learn(timed("", with_schema=False), serve="exact")).messages(fresh=True)
    assert message.fits["exact"].coefficients == pytest.approx({"stage": 2, "x": 1})
    [batch] = Decoder().decode(as_json(records))
    assert Model(message).predict_many(batch) == pytest.approx([r["payload"]["y"] for r in records])
    assert plain_rows(batch.rows)[0]["stage"] == "1989-03-02"


def test_a_time_that_comes_late_is_still_left_out_after_a_restart():
    topic, settings, records = Topic(), ModelSettings(), timed("io.debezium.time.Date")
    learn([{"x": n % 5, "y": n} for n in range(900)], models=topic.open(settings))
    topic.commit()
    for record in records[:9]:
        learn([record], models=topic.open(settings))
        topic.commit()
    assert list(topic.open(settings).messages(fresh=True)[0].coefficients) == ["x"]
    assert not topic.store.models.learners[None].encoder._schema.known.candidates


def test_a_year_is_a_number():
    assert "stage" in learn(timed("io.debezium.time.Year")).messages(fresh=True)[0].coefficients


def test_what_debezium_really_sent():
    path = Path(os.environ.get("STREAM_LR_REFERENCE_DATA", "")) / "debezium.jsonl"
    if not path.exists():
        pytest.skip("needs STREAM_LR_REFERENCE_DATA")
    [batch] = Decoder(ModelSettings(target="price")).decode(path.read_bytes().splitlines())
    assert (batch.rejections, [origin + 1 for origin in batch.skipped]) == ([], [4, 8, 9, 11])
    rows = {
        origin + 1: row for origin, row in zip(batch.origins.tolist(), plain_rows(batch.rows), strict=True)
    }
    own = "id area rooms balcony fee rate city sold_at listed built notes price v status y"
    assert set(batch.rows.names) == set(own.split())
    assert rows[2] == rows[7] == rows[12]
    assert rows[6] == rows[10] == rows[2] | {"listed": 1798759203652758, "built": 7532}
    assert [rows[2][name] for name in ("area", "rate", "price", "built")] == [
        83.7,
        0.671,
        287421.3,
        "1990-08-16",
    ]
    assert (rows[3]["notes"], rows[13]["v"], rows[5]["rate"]) == (None, None, 0.671)
