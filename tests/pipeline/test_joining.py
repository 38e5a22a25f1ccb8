"""The join, from records to predictions, lessons and rejections."""

import json
import uuid

import numpy as np
import pytest

from stream_lr import Model
from stream_lr.formats.decoder import Decoder
from stream_lr.kernels.waiting import clock
from stream_lr.learning.models import Models
from stream_lr.pipeline.stages import Pipeline
from stream_lr.rows.batch import batch_from_dicts
from stream_lr.settings.model import ModelSettings
from tests.support.joining import Joiner, Sent, label, late_stream, plain_join
from tests.support.streams import encode

DAY = 86_400


def unruly_stream(seed, count=500):
    """Ids recur and are spelled in three ways; labels come on either topic, early, twice or never."""
    random, records, time = np.random.default_rng(seed), [], 0
    for at in range(count):
        time += int(random.choice([0, 1, 2, 70], p=[0.3, 0.5, 0.19, 0.01])) if at > 5 else 0
        number = at // 3 + int(random.integers(12))
        name = {"id": [number, str(number), float(number)][random.integers(3)]}
        features = {"a": random.normal(), "town": f"t{random.integers(4)}", "shop": f"s{number % 3}"}
        target = {"y": random.normal()}
        choices = [
            Sent(name | features),
            label(name | target),
            Sent(name | target),
            Sent(name | features | target),
        ]
        choices[2] = choices[2] if at > 5 else choices[0]
        records.append(choices[random.choice(4, p=[0.45, 0.35, 0.1, 0.1])]._replace(time=time))
    return records


def in_pieces(joiner, records, seed):
    random = np.random.default_rng(seed)
    while records:
        size = int(random.choice([1, 2, 7, 60]))
        joiner.send(records[:size]).commit()
        records = records[size:]
        if random.random() < 0.25:
            joiner.restart()
    return joiner


def outcome(joiner):
    return joiner.predictions, joiner.rejected, sorted(joiner.dropped), joiner.counts(), joiner.messages()


@pytest.mark.parametrize("seed", range(24))
def test_it_joins_as_a_plain_join_does(seed):
    records, timeout, most = unruly_stream(seed), [10, 30, 1000][seed % 3], [5, 1000][seed % 2]
    joiner = Joiner(label_timeout=f"{timeout}s", max_waiting=most).send(records)
    counts, [message] = joiner.counts(), joiner.messages()
    assert (joiner.learned, joiner.rejected, counts.waiting, counts.early) == plain_join(
        records, timeout, most
    )
    scored = [offset for offset, *_ in joiner.predictions]
    assert len(set(scored)) == len(scored)
    assert {at for at, each in enumerate(records) if "y" not in each.value} <= set(scored)
    reasons = list(joiner.rejected.values())
    assert len(scored) == message["samples"] + counts.waiting + len(reasons) - reasons.count("unmatched")
    assert message["rejected"] == len(reasons)
    assert message["labels"]["expired"] == reasons.count("expired")
    assert len(records) - len(scored) == counts.joined + message["labels"]["unmatched"]


@pytest.mark.parametrize("seed", range(6))
def test_batches_and_restarts_change_nothing(seed):
    random, records = np.random.default_rng(seed), unruly_stream(seed, 400)
    for at in random.integers(len(records), size=25):
        records[at] = records[at]._replace(time=[None, 1e9, -1e9, records[at - 9].time, 500][at % 5])
    options = {"label_timeout": "40s", "max_waiting": 20, "model_per": "shop" if seed % 2 else None}
    assert outcome(in_pieces(Joiner(**options), records, seed)) == outcome(Joiner(**options).send(records))


@pytest.mark.parametrize("options", [{"discover": True}, {"formula": "log(y) ~ a*b", "ceiling": 50}])
def test_batches_change_nothing_with_other_terms(options):
    records = late_stream(1200, 15)[0]
    for value, *_ in records:
        value.update({"y": abs(value["y"])} if "y" in value else {})
    joiner = Joiner(**options)
    for start in range(0, len(records), 173):
        joiner.send(records[start : start + 173]).commit().restart()
    assert outcome(joiner) == outcome(Joiner(**options).send(records))


@pytest.mark.parametrize("keys", [0, 3])
def test_a_row_is_scored_by_the_model_of_the_labels_before_it(keys):
    records = late_stream(300, np.random.default_rng(0).integers(0, 30, 300), keys=keys)[0]
    options = {"model_per": "shop" if keys else None, "horizon": 20}
    joiner = Joiner(**options).send(records)
    models, waiting, expected = Models(ModelSettings(ignore=("id",), **options), "model"), {}, []
    for value, *_ in records:
        if "y" in value:
            models.learn(batch_from_dicts([waiting.pop(value["id"]) | value]))
        else:
            waiting[value["id"]], known = value, value.get("shop") in models.learners
            expected.append(models.predict(batch_from_dicts([value]).rows)[0] if known else None)
    assert expected[0] is None
    assert [prediction for _, _, prediction, *_ in joiner.predictions] == pytest.approx(expected, abs=1e-9)


def test_a_waiting_row_is_learned_as_if_it_had_come_whole():
    random, rows = np.random.default_rng(1), []
    for at in range(600):
        cells = {"a": random.normal(), "gate": ["007", "A1", 7, "1.50", None, "Tromsø"][random.integers(6)]}
        cells |= {"late": bool(at % 3), "size": f"{at % 9} kg", "text": f"{random.normal():.2f}"}
        cells |= {"big": 2**60 + at % 2, "deep": {"b": at % 5}, "note": "x" * 300 + str(at), "w": 1 + at % 2}
        rows.append({name: cell for name, cell in cells.items() if name == "w" or random.random() < 0.9})
    targets, options = random.normal(size=600).tolist(), {"categorical": ("big", "gate"), "weight": "w"}
    joiner = Joiner(**options).send([row | {"id": at} for at, row in enumerate(rows)]).commit().restart()
    joiner.send([label({"id": at, "y": y, "a": y, "w": 5, "leak": y}) for at, y in enumerate(targets)])
    settings = ModelSettings(**options)
    direct = Pipeline(Models(settings, "model"))
    for batch in Decoder(settings).decode(
        [encode(row | {"y": y}) for row, y in zip(rows, targets, strict=True)]
    ):
        direct.learn(batch)
    [joined], expected = joiner.messages(), json.loads(direct.messages(fresh=True)[0].to_json())
    assert {"gate=007", "gate=7", "gate=1.50"} & set(joined["coefficients"])
    for part in ("samples", "fields", "terms", "filled"):
        assert joined[part] == expected[part]
    assert joined["fits"]["exact"] == expected["fits"]["exact"]


UUID = uuid.UUID(int=2**127 + 5)


@pytest.mark.parametrize(
    ("row", "its_label", "shown"),
    [
        (Sent({"id": 7}), label({"id": " 7.0"}), 7),
        (Sent({"id": "7"}), label({"id": 7.0}), "7"),
        (Sent({"id": 1.5}), label({"id": "1.5"}), 1.5),
        (Sent({"id": 2**70 + 1}), label({"id": str(2**70 + 1)}), 2**70 + 1),
        (Sent({"id": 'é"\n1'}), label({"id": 'e\u0301"\n1'}), 'é"\n1'),
        (Sent({}, key=b"SK1"), label({"id": "SK1"}), "SK1"),
        (Sent({"id": 7}, key=b"shop"), label({}, key=b'{"schema": {}, "payload": {"id": 7}}'), 7),
        (Sent({}, key=(7).to_bytes(8)), label({}, key=b"Struct{id=7}"), 7),
        (Sent({}, key=b'"x"'), label({}, key=b'{"flight": "x"}'), "x"),
        (Sent({}, key=UUID.bytes), label({}, key=UUID.bytes), UUID.hex),
    ],
)
def test_ids_match_as_they_are_sent(row, its_label, shown):
    records = [row._replace(value=row.value | {"a": 1}), its_label._replace(value=its_label.value | {"y": 2})]
    joiner = Joiner().send(records)
    assert (joiner.learned, joiner.predictions) == ([(0, 2)], [(0, shown, None, None, None)])
    assert type(joiner.predictions[0][1]) is type(shown)


@pytest.mark.parametrize(
    ("one", "other"), [("007", 7), (2**60, 2**60 + 1), ("a" * 300 + "b", "a" * 300 + "c")]
)
def test_ids_that_only_look_alike_do_not_match(one, other):
    counts = Joiner().send([{"id": one, "a": 1}, label({"id": other, "y": 2})]).counts()
    assert (counts.waiting, counts.early) == (1, 1)


def test_what_has_no_id_is_scored_or_learned_if_it_can_be():
    joiner = Joiner().send(
        [{"a": 1, "y": 2}, {"a": 2}, Sent({"id": None, "a": 3}, key=b"k"), label({"y": 1})]
    )
    assert joiner.learned == [(0, 2)]
    assert [each[:2] for each in joiner.predictions] == [(0, None), (1, None), (2, None)]
    assert joiner.rejected == dict.fromkeys([1, 2, 3], "no_id")


def test_an_unusable_label_leaves_its_row_waiting():
    labels = [label({"id": 1, "y": y}) for y in (None, "soon", -999, 1e200, "$12")]
    joiner = Joiner(missing=("-999",)).send([{"id": 1, "a": 1}, *labels])
    assert joiner.learned == [(0, 12)]
    assert sorted(joiner.rejected) == [1, 2, 3, 4]
    assert joiner.counts().unmatched == 4


def test_a_joined_row_that_the_model_refuses_is_rejected_with_its_target():
    records = [Sent({"id": "x", "a": 1, "w": -1}, key=b"k"), label({"id": "x", "y": 2})]
    [dropped] = Joiner(weight="w").send(records).dropped
    assert dropped[:5] == (0, 0, b"k", b'{"a":1,"id":"x","w":-1,"y":2}', "bad_weight")


def test_an_early_label_with_fields_of_its_own_is_no_row():
    rows = [{"id": at, "a": at, "b": 1, "at": 5} for at in (1, 2)]
    joiner = Joiner().send([rows[0], {"id": 2, "y": 9, "at": 6, "by": "x"}, rows[1]])
    assert joiner.learned == [(2, 9)]


def change(op, after, before=None):
    return Sent({"op": op, "before": before, "after": after, "source": {}}, key=b'{"id": %d}' % after["id"])


@pytest.mark.parametrize("with_before", [False, True])
def test_a_change_stream_gives_the_features_of_the_insert(with_before):
    random, records = np.random.default_rng(0), []
    for at in range(200):
        row = {"id": at, "a": random.normal(), "leak": random.normal(), "y": None}
        y = 2 * row["a"] + random.normal(0, 0.1)
        versions = [row, row | {"leak": y}, row | {"leak": y, "y": y}, row | {"leak": 0, "y": y}]
        records.append(change("c", row))
        records += [change("u", versions[n + 1], versions[n] if with_before else None) for n in range(3)]
    records.append(change("u", {"id": 900, "a": 0, "leak": 5, "y": 5}))  # Its insert was never read.
    joiner = in_pieces(Joiner(), records, 0)
    [message] = joiner.messages()
    assert [each[1] for each in joiner.predictions] == list(range(200))
    assert (message["samples"], message["skipped"], message["rejected"]) == (200, 400, 0)
    assert message["fits"]["exact"]["coefficients"] == pytest.approx({"a": 2, "leak": 0}, abs=0.03)


def test_a_time_that_only_a_schema_tells_makes_no_term():
    schema = {"type": "struct", "fields": [{"field": "at", "type": "int32", "name": "io.debezium.time.Date"}]}
    rows = [{"schema": schema, "payload": {"id": at, "a": at % 7, "at": 19_000 + at % 5}} for at in range(60)]
    joiner = Joiner().send(rows).commit().restart().send([label({"id": at, "y": at % 3}) for at in range(60)])
    assert list(joiner.messages()[0]["coefficients"]) == ["a"]


@pytest.mark.parametrize("time", [None, -1_699_999_999, -3 * DAY, 3 * DAY, 1e10])
@pytest.mark.parametrize("place", [0, 1, 2, 50, 51])
def test_a_wild_timestamp_costs_at_most_its_own_pair(time, place):
    records = late_stream(60, 10)[0]
    records[place] = records[place]._replace(time=time)
    records += [Sent({"id": f"n{at}", "a": 1}, 80 + at * DAY / 4) for at in range(12)]
    counts = Joiner().send(records).counts()
    assert counts.joined >= (59 if time in (3 * DAY, -3 * DAY) else 60)
    assert counts.waiting == 7  # It holds up nobody's expiry either.


def test_a_row_from_the_future_expires_with_its_neighbours():
    records = [Sent({"id": at, "a": 1}, 1e8 if at == 5 else at) for at in range(100)]
    assert list(Joiner(label_timeout="10s").send(records).rejected) == list(range(87))


def test_the_clock_recovers_from_a_run_of_wild_timestamps():
    times = [*range(10), *[30 * DAY] * 10, *range(20, 20 + 2 * clock.PATIENCE)]
    joiner = Joiner(label_timeout="100s")
    for start in range(0, len(times), 500):
        joiner.send([Sent({"id": at, "a": 1}, times[at]) for at in range(len(times))[start:][:500]])
        joiner.commit().restart()
    assert joiner.counts().waiting == 103


def test_rows_after_a_quiet_spell_wait_their_full_time():
    rows = [Sent({"id": at, "a": at}, at + 9 * DAY * (at >= 5)) for at in range(10)]
    joiner = Joiner().send([*rows, *(label({"id": at, "y": at}, 9.9 * DAY) for at in range(10))])
    assert [offset for offset, _ in joiner.learned] == [5, 6, 7, 8, 9]


def test_a_long_record_is_one_vote_on_the_time():
    rows = [Sent({"id": at, "a": at}, at) for at in range(10)]
    joiner = Joiner().send([*rows, Sent([{"id": 100 + at, "a": at} for at in range(10)], 9 * DAY)])
    assert joiner.counts().waiting == 20


@pytest.mark.parametrize("delay", [0, 300])
def test_cost_horizon_and_intervals_are_those_of_the_published_predictions(delay):
    records, y = late_stream(12_000, delay, wander=0.1)
    joiner = Joiner().send(records)
    [message], (predictions, lows, highs) = joiner.messages(), np.array(joiner.predictions, float).T[2:]
    recent = [np.mean((predictions - y)[-rows:] ** 2) / 2 for rows in range(1024, 1153)]
    assert min(abs(message["cost"] - cost) for cost in recent) < 1e-9
    assert message["horizon"] == pytest.approx(delay + 1, abs=2)
    assert joiner.counts().delay_seconds == pytest.approx(delay)
    covered = (lows <= y) & (y <= highs)
    assert covered[1000:].mean() == pytest.approx(0.9, abs=0.02)
    assert message["interval"]["coverage"] == pytest.approx(covered[-1500:].mean(), abs=0.03)
    assert np.isnan(lows).sum() < delay + 30


def test_intervals_hold_with_labels_so_late_that_few_errors_are_independent():
    shares = []
    for seed in range(20):
        records, y = late_stream(12_000, 1000, seed, wander=0.1)
        lows, highs = np.array(Joiner().send(records).predictions, float).T[3:]
        shares.append(((lows <= y) & (y <= highs))[~np.isnan(lows)].mean())
    assert np.mean(shares) == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("options", [{}, {"floor": 0}])
def test_a_reader_of_the_message_gets_the_bounds_whose_coverage_it_states(options):
    records, _ = late_stream(4000, 300, wander=0.1)
    joiner, row = Joiner(**options), {"a": 3.0, "b": -2.0}
    for start in range(0, 6000, 2000):
        [message] = joiner.send(records[start : start + 2000]).messages()
        joiner.send([Sent(row | {"id": f"asked{start}"}, records[start + 2000].time)])
        assert Model.from_json(message).predict_interval(row) == pytest.approx(
            joiner.predictions[-1][3:], abs=0.05
        )


def test_a_much_older_reader_gets_the_interval_and_the_coverage_of_its_own_age():
    joiner = Joiner(horizon=300).send(late_stream(4000, 0, wander=0.1)[0])
    [message], [learner] = joiner.pipeline.messages(fresh=True), joiner.models.learners.values()
    assert message.interval == learner.regression.blending.intervals.interval(300)
    low, high = joiner.predictions[-1][3:]
    assert message.interval.high[0] - message.interval.low[0] > high - low


@pytest.mark.parametrize("prefix", ["", "data."])
def test_rows_without_a_target_are_found_in_their_envelopes(prefix):
    events = [
        {"specversion": "1.0", "id": "e", "data": data} for data in ({"id": 1, "a": 2}, {"id": 1, "y": 3})
    ]
    assert Joiner(join_on=f"{prefix}id", target=f"{prefix}y").send(events).learned == [(0, 3)]


def test_rows_without_a_target_are_found_in_a_list():
    joiner = Joiner().send([{"sent": 5, "rows": [{"id": 1, "a": 2}, {"id": 2, "a": 3}]}])
    assert [each[1] for each in joiner.predictions] == [1, 2]


def test_whole_numbers_match_their_texts_whatever_the_batch():
    ids = [0, -1, 10, -1234567890123456, 2**53 - 1]
    joiner = Joiner().send([{"id": at, "a": 1} for at in ids])
    assert joiner.send([label({"id": str(at), "y": 1}) for at in ids]).counts().joined == len(ids)


def test_a_misspelt_id_field_is_named_when_keys_stand_in_for_it(caplog):
    Joiner().send([Sent({"Id": 1, "x": 1.0}, key=b"gate 7")])
    assert [record.levelname for record in caplog.records if "Did you mean 'Id'?" in record.message] == [
        "WARNING"
    ]
