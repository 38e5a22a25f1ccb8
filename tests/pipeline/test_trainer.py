"""What becomes of records, good and bad, and of a stream that cannot be used."""

import json

import pytest

from stream_lr.pipeline.trainer import NothingLearnedError
from tests.support.driver import Driver
from tests.support.streams import make_rows


def test_poison_pills_cost_only_themselves():
    model = Driver().send([{"x": 1, "y": 2}, b"\xff\xfe", b'{"x":', b"[]", {"x": 2, "y": 4}])
    message = model.stop()
    assert (message["samples"], message["rejected"], message["offsets"]) == (2, 3, {"0": 5})
    assert model.rejected("offset") == [b"1", b"2", b"3"]


def test_a_record_with_bad_rows_is_set_aside_once():
    mixed = [*make_rows(50), {"a": 1}, *make_rows(50, 1), {"a": 2}]
    model = Driver().send([mixed])
    message = model.stop()
    assert (message["samples"], message["rejected"]) == (100, 2)
    assert [json.loads(value) for _, value, _ in model.read("rejected")] == [mixed]
    assert model.rejected("rows") == [b"2"]


def test_the_cause_is_logged_at_the_first_record_and_nothing_is_committed(caplog):
    model = Driver(target="z").send(make_rows(1))
    assert "no row has the field 'z'" in caplog.text
    model.advance(3600).stop()
    assert model.commits == []


def test_the_trial_is_exactly_1000_records():
    values = [b"junk"] * 1000 + make_rows(10) + [b"junk"] * 2000
    with pytest.raises(NothingLearnedError, match="Nothing could be learned"):
        Driver().send(values)
    model = Driver().send(values[1:])
    message = model.stop()
    assert (message["samples"], message["rejected"]) == (10, 2999)
    assert len(model.read("rejected")) == 2999


def test_half_a_step_is_never_committed():
    model = Driver()
    with pytest.raises(NothingLearnedError):
        model.send([b"junk"] * 1001)
    with pytest.raises(NothingLearnedError):
        model.stop()


@pytest.mark.parametrize(("rows", "before_the_stop"), [(50, 0), (1000, 1)])
def test_a_named_field_that_never_appears_is_reported(caplog, rows, before_the_stop):
    model, sentence = (
        Driver(features=("area", "romos")),
        "'romos' that --features names (did you mean 'rooms'?)",
    )
    model.send([{"area": index % 7, "rooms": index % 3, "y": index % 5} for index in range(rows)])
    assert caplog.text.count(sentence) == before_the_stop
    model.stop()
    assert caplog.text.count(sentence) == 1


def test_an_update_is_known_by_its_records_key_through_a_restart():
    model, rows = Driver(ignore=("at",)), make_rows(60)
    changed = [row | {"y": 0} if n < 10 else row for n, row in enumerate(rows)]
    for op, versions in (("c", rows), ("u", changed)):
        events = [{"before": None, "after": row | {"at": op}, "op": op} for row in versions]
        message = model.start().send(events, keys=[b"%d" % index for index in range(60)]).stop()
    assert (message["samples"], message["skipped"]) == (70, 50)


def test_harmless_changes_of_settings_just_work():
    rows = make_rows(60)
    model = (
        Driver().send(rows[:40]).start(window=16, serve="exact", batch_size=5, l2=0.01, learning_rate=0.05)
    )
    message = model.send(rows[40:]).stop()
    assert (message["samples"], message["served"], message["fits"]["exact"]["rows"]) == (60, "exact", 16)


@pytest.mark.heavy
def test_ten_thousand_models_survive_a_restart():
    model, rows = Driver(model_per="store", max_keys=10_000), make_rows(20_000, keys=10_000)
    model.send([rows[start : start + 2000] for start in range(0, len(rows), 2000)])
    model.start().send([rows[7], rows[7] | {"store": "one too many"}]).stop()

    samples = {key.decode(): json.loads(value)["samples"] for key, value, _ in model.read("coefficients")}
    assert samples == {f"model/s{key}": 2 + (key == 7) for key in range(10_000)}
    assert model.rejected("reason") == [b"too_many_keys"]
