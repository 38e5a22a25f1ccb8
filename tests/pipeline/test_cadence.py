"""When a shard commits and publishes, and how large its steps are."""

import pytest

from stream_lr.pipeline.cadence import MAX_STEP_RECORDS
from tests.support.driver import START, Driver
from tests.support.streams import make_rows


@pytest.mark.parametrize(
    ("interval", "snapshot_seconds", "behind", "expected"),
    [
        (1, 1.5, False, 1),
        (1, 1.5, True, 3),
        (1, 0.4, True, 1),
        (1, 4.0, True, 5),
        (60, 2.0, True, 60),
    ],
)
def test_only_costly_snapshots_behind_a_backlog_are_spread_out(interval, snapshot_seconds, behind, expected):
    model = Driver(publish_interval=interval)
    model.snapshot_seconds, model.behind = snapshot_seconds, behind
    model.send(make_rows(5)).send(make_rows(5)).advance(100)
    assert [message["timestamp"] - START for message in model.published()] == pytest.approx([0, expected])


def test_commits_between_rare_publications_and_publishes_at_a_stop():
    model, rows = Driver(publish_interval=3600), make_rows(200)
    model.send(rows[:10]).send(rows[10:]).advance(4.9)
    assert model.commits[-1].offsets == {0: 10}
    model.advance(0.2)
    assert (model.commits[-1].offsets, model.latest()["samples"]) == ({0: 200}, 10)
    model.stop()
    assert [message["samples"] for message in model.published()] == [10, 200]


def test_an_idle_stream_gets_a_fresh_exact_fit_and_then_silence():
    model = Driver().send(make_rows(777))
    assert model.latest()["fits"]["exact"]["samples"] < 777
    message = model.advance(1).latest()
    assert message["fits"]["exact"]["samples"] == 777
    assert len(model.advance(3600).commits) == 2
    assert model.start().advance(10).stop() == message


def test_what_was_committed_and_not_published_is_published_after_a_kill():
    model = Driver(publish_interval=3600).send(make_rows(10)).send(make_rows(10)).advance(10)
    assert model.latest()["samples"] == 10
    assert model.start().advance(0).latest()["samples"] == 20


def test_predictions_are_committed_at_once_and_coefficients_no_sooner_for_it():
    model = Driver(join_on="id")
    for number, row in enumerate(make_rows(300)):
        model.send([row | {"id": number}])
        assert len(model.predictions()) > number - 9
        model.advance(0.01)
    assert len(model.commits) < 45
    assert [message["timestamp"] - START for message in model.published()] == pytest.approx(
        [0, 1, 2], abs=0.02
    )
    assert len(model.advance(10).send([{"id": -1, "a": 1}]).predictions()) == 301


def test_lag_tools_learn_of_hasty_commits_within_five_seconds():
    model = Driver(join_on="id", publish_interval=3600).send([{"id": 0, "a": 1}]).advance(1)
    model.send([{"id": 1, "a": 1}]).advance(3.9)
    assert [order.hasty for order in model.orders] == [False, True]
    assert [order.hasty for order in model.advance(0.2).advance(100).orders] == [False, True, False]


def test_a_flood_of_rejected_records_is_committed_at_once():
    model = Driver(publish_interval=3600).send(make_rows(1)).send([b"?" * 700_000] * 11)
    assert model.rejected("offset") == []
    assert len(model.send([b"?" * 700_000]).rejected("offset")) == 12


def test_steps_grow_while_they_are_quick_and_shrink_when_slow():
    cadence = Driver().cadence
    for _ in range(4):
        cadence.learned(START, cadence.step_limit, 0.001)
    assert cadence.step_limit == MAX_STEP_RECORDS
    cadence.learned(START, MAX_STEP_RECORDS, 0.5)
    assert cadence.step_limit == MAX_STEP_RECORDS / 2
