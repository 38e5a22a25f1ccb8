"""--valid, on a topic and in the estimator."""

import numpy as np
import pytest

from stream_lr.estimator import StreamRegressor
from stream_lr.settings.ranges import read_ranges
from tests.support.driver import Driver
from tests.support.joining import Joiner, label
from tests.support.streams import fitted, make_rows

VALID = read_ranges("a=0..100,c=..500,y=-1000..")
BAD = {20: {"a": 100.5}, 21: {"a": -1, "c": 900}, 90: {"c": "900"}, 150: {"y": -1e6}, 151: {"a": "200 kg"}}


def spoilt(rows):
    return [row | BAD.get(at, {}) for at, row in enumerate(rows)]


@pytest.mark.parametrize(
    "options", [{}, {"model_per": "store"}, {"predicts": True}, {"formula": "y ~ log(a) + c"}]
)
@pytest.mark.parametrize("step", [7, 200])
def test_rows_out_of_range_are_rejected_and_leave_no_trace(options, step):
    rows = make_rows(200, keys=2)
    checked, clean = Driver(valid=VALID, horizon=1, **options), Driver(horizon=1, **options)
    for start in range(0, len(rows), step):
        checked.send(spoilt(rows)[start : start + step])
    clean.send([row for at, row in enumerate(rows) if at not in BAD])
    checked.stop(), clean.stop()
    messages, expected = ({it["key"]: it for it in driver.published()} for driver in (checked, clean))
    assert {key: fitted(it) for key, it in messages.items()} == {k: fitted(it) for k, it in expected.items()}
    assert sum(message["rejected"] for message in messages.values()) == len(BAD)
    assert checked.rejected("reason") == [b"out_of_range"] * len(BAD)
    assert checked.rejected("detail") == [
        b"'a' is 100.5, outside --valid a=0..100",
        b"'a' is -1, outside --valid a=0..100",
        b"'c' is 900, outside --valid c=..500",
        b"'y' is -1000000, outside --valid y=-1000..",
        b"'a' is 200, outside --valid a=0..100",
    ]
    assert len(checked.predictions()) == 200 * ("predicts" in options)


def test_the_ends_and_missing_cells_are_valid():
    cells = [0, 100, None, "n/a", -999, "100.0"]
    driver = Driver(valid=VALID, missing=("-999",)).send([{"a": cell, "y": 1} for cell in cells] + [{"y": 2}])
    assert (driver.stop()["samples"], driver.read("rejected")) == (7, [])


def test_the_ends_are_valid_in_a_column_of_four_byte_floats():
    model = StreamRegressor(valid="x=0.7..1.1,n=16777217..")
    x = np.array([0.7, 1.1, 0.699999, 1.100001, 1], np.float32)
    assert float(x[0]) < 0.7 < 1.1 < float(x[1])
    with pytest.warns(UserWarning, match="3 row.*'x' is 0.69999"):
        model.learn_many({"x": x, "n": [16777217] * 4 + [16777216]}, [1, 2, 3, 4, 5])


def test_a_row_out_of_range_makes_no_model_for_its_key():
    driver = Driver(valid=VALID, model_per="k", max_keys=1)
    driver.send([{"k": "first", "a": 1, "y": 1}, {"k": "first", "a": -1, "y": 1}]).stop()
    driver.start(max_keys=2).send([{"k": "bad", "a": -1, "y": 1}, {"k": "good", "a": 1, "y": 1}]).stop()
    assert {message["key"] for message in driver.published()} == {"first", "good"}


def test_it_may_change_between_runs_with_rows_in_the_log():
    rows = make_rows(3060)
    driver = Driver(horizon=1).send(rows[:3000]).advance(2)
    for start, valid in ((3000, "a=..10"), (3020, "a=10.."), (3040, "")):
        driver.send(rows[start : start + 20]).advance(2)
        state = {key: value for key, value, _ in driver.read("state")}
        assert any(key.startswith(b"log/") and value for key, value in state.items())
        driver.start(valid=read_ranges(valid)).send([b"junk"]).advance(2)
    kept = (
        rows[:3020]
        + [it for it in rows[3020:3040] if it["a"] <= 10]
        + [it for it in rows[3040:] if it["a"] >= 10]
    )
    assert fitted(driver.stop()) == fitted(Driver(horizon=1).send(kept).stop())


def test_a_misspelt_field_is_noticed(caplog):
    Driver(valid=read_ranges("prize=0..9")).send([{"price": 1, "y": 1}]).stop()
    assert "No row has had the field 'prize' that --valid names (did you mean 'price'?)" in caplog.text


def test_with_a_join_neither_a_bad_row_nor_a_bad_label_uses_up_the_id():
    join = Joiner(valid=read_ranges("qty=0..9,y=0..100"), ignore=("qty",))
    join.send([{"id": 1, "x": 1, "qty": 900}, {"id": 1, "x": 1, "qty": 9}])
    join.send([label({"id": 1, "y": 5000}), label({"id": 1, "y": 50, "qty": 900})])
    join.send([{"id": 2, "x": 2, "qty": 10, "y": 7}])
    assert join.rejected == dict.fromkeys([0, 2, 4], "out_of_range")
    assert join.learned == [(1, 50)]
    assert [offset for offset, *_ in join.predictions] == [0, 1, 4]
    assert join.messages()[0]["rejected"] == 3


def test_a_row_that_waits_is_held_to_a_later_range():
    join = Joiner().send([{"id": 1, "x": 900}, {"id": 2, "x": 1}]).commit()
    join.restart(valid=read_ranges("x=0..9")).send([label({"id": 1, "y": 1}), label({"id": 2, "y": 2})])
    assert (join.rejected, join.learned) == ({0: "out_of_range"}, [(1, 2)])


@pytest.mark.parametrize(
    "valid", ["x=0..,price=..9", ["x=0..", "price=..9"], {"x": (0, None), "price": "..9"}]
)
def test_the_estimator_takes_text_or_a_dict(valid):
    model = StreamRegressor(target="price", valid=valid).clone()
    with pytest.warns(UserWarning, match="2 row.*'x' is -1, outside"):
        model.learn_many({"x": [1, -1, 2, 3]}, [1, 1, 2, 10])
    with pytest.warns(UserWarning, match="'price' is 10, outside"):
        model.learn_one({"x": 1.0}, 10.0)
    assert model.messages()[0].samples == 2
    with pytest.raises(ValueError, match="valid must be like"):
        StreamRegressor(valid={"x": 5})
