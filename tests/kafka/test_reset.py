"""--reset: what it keeps, what readers have meanwhile, and how often it acts."""

import logging
from concurrent.futures import ThreadPoolExecutor

import pytest

from stream_lr.kafka.service.output.writer import Writer
from tests.kafka.test_saved_state import overwrite
from tests.support.operating import assert_versions_grow, served, serving
from tests.support.streams import fitted, make_rows
from tests.support.waiting import wait_for

ROWS = make_rows(500)
LATEST = {"reset": True, "start_offset": "latest"}


@pytest.fixture
def learned(operate):
    model = operate()
    model.send(ROWS)
    model.old = model.catch_up()
    return model


def test_readers_keep_the_old_model_until_the_new_one_has_enough_rows(learned):
    learned.catch_up(**LATEST)
    learned.send(ROWS[:99])
    assert learned.catch_up() == learned.old
    learned.send(ROWS[99:100])
    assert learned.catch_up()["samples"] == 100
    assert_versions_grow(learned)


def test_readers_keep_it_while_the_new_one_reads_the_history(operate):
    model = operate(publish_interval=0.001)
    model.send(make_rows(20_000))
    model.catch_up()
    before = len(model.published())
    model.catch_up(reset=True)
    assert {message["samples"] for message in model.published()[before:]} == {20_000}


def test_each_key_is_replaced_when_it_is_fit_and_none_stays_for_ever(operate):
    model, rows = operate(model_per="store"), make_rows(600, keys=3)
    model.send(rows)
    model.catch_up()
    model.catch_up(**LATEST)
    model.send([*rows[:300:3], rows[1], rows[0] | {"store": "new"}])
    model.catch_up()
    assert {key: it["samples"] for key, it in served(model).items()} == {
        "s0": 100,
        "s1": 200,
        "s2": 200,
        "new": 1,
    }
    model.send(rows[::3] * 3)
    model.catch_up()
    assert {key: it["samples"] for key, it in served(model).items()} == {"s0": 700, "s1": 1, "new": 1}
    assert_versions_grow(model)


def test_an_old_pool_stays_until_a_new_one_is_fit_or_there_is_to_be_none(operate):
    model, rows = operate(model_per="store"), make_rows(300, keys=30)
    model.send(rows)
    model.catch_up(pool=True)
    model.catch_up(**LATEST, pool=True)
    for lot, samples in [(rows[:99], 300), (rows[99:100], 100)]:
        model.send(lot)
        model.catch_up(pool=True)
        assert served(model)[None]["samples"] == samples
    model.catch_up(reset=True)
    assert (None in served(model), len(served(model))) == (False, 30)


def test_a_change_of_model_per_reaches_readers_all_at_once(learned):
    rows = make_rows(200, keys=2)
    learned.catch_up(**LATEST, model_per="store")
    learned.send(rows[:199])
    learned.catch_up(model_per="store")
    assert served(learned) == {None: learned.old}
    learned.send(rows[199:])
    learned.catch_up(model_per="store")
    assert served(learned).keys() == {"s0", "s1"}


def test_it_can_be_rolled_back_even_before_a_row_has_come(learned):
    learned.catch_up(**LATEST)
    (kept,) = learned.kept("reset")
    learned.order("rollback", "--to", kept["version"])
    message = learned.catch_up(**LATEST)
    assert (fitted(message), message["version"] > kept["version"]) == (fitted(learned.old), True)


def test_a_rollback_to_a_checkpoint_that_is_ahead_learns_no_row_twice(learned, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("stream_lr.kafka.service.session.Session._reached_goal", lambda _: True)
        learned.catch_up(reset=True)
    learned.order("rollback", "--to", learned.kept("reset")[0]["version"])
    learned.send(ROWS[:5])
    assert learned.catch_up()["samples"] == 505


def test_a_checkpoint_of_other_settings_is_refused_until_those_are_back(learned):
    assert learned.catch_up(reset=True, target="a")["target"] == "a"
    back = "rollback", "--to", learned.kept("reset")[0]["version"]
    assert "made with --target y, not --target a; go back" in learned.order(*back).error(1)
    learned.catch_up(**LATEST)
    learned.order(*back)
    assert fitted(learned.catch_up()) == fitted(learned.old)


def test_left_in_the_command_it_acts_once(learned, caplog):
    caplog.set_level(logging.INFO, "stream_lr")

    def resets_after(**options):
        learned.send(ROWS[:100])
        learned.serve(exit_when_caught_up=True, start_offset="500", **options)
        return len(learned.kept("reset"))

    assert [resets_after(reset=True), resets_after(reset=True)] == [1, 1]
    assert "already reset by this command. For another reset, give a new --reset-id" in caplog.text
    assert [resets_after(reset=True, reset_id="a"), resets_after(), resets_after(reset_id="a")] == [2, 2, 2]
    assert [resets_after(), resets_after(reset=True)] == [2, 3]


def test_instances_that_start_together_with_it_reset_once_and_one_stands_by(learned):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: learned.catch_up(reset=True), range(2)))
    with serving(learned, reset=True):
        learned.send(ROWS[:5])
        wait_for(lambda: learned.samples() == 505)
        learned.catch_up(reset=True)
    assert len(learned.kept("reset")) == 1


def test_no_earlier_order_acts_after_it(learned):
    version = learned.kept()[-2]["version"]
    learned.order("hold")
    assert learned.catch_up()["held"]
    learned.order("rollback", "--to", version)
    for options in ({"reset": True}, {}):
        message = learned.catch_up(**options)
        assert (message["samples"], "held" in message) == (500, False)
    assert "refused: It was given before --reset" in learned.order("checkpoints").out


def test_damaged_state_can_be_replaced_by_an_earlier_checkpoint(learned):
    overwrite(learned, b"head", b"junk")
    learned.catch_up(**LATEST)
    learned.order("rollback", "--to", learned.kept()[-1]["version"])
    assert fitted(message := learned.catch_up()) == fitted(learned.old)
    assert message["version"] > learned.old["version"]


def test_the_same_command_finishes_a_reset_that_was_cut_short(operate, monkeypatch):
    model, commit = operate(2, model_per="store", shards="partition"), Writer.commit
    model.send(make_rows(40, keys=2))
    model.catch_up()

    async def dying(writer, transaction):
        if writer.shard:
            raise RuntimeError("killed")
        await commit(writer, transaction)

    with monkeypatch.context() as patch:
        patch.setattr(Writer, "commit", dying)
        with pytest.raises(RuntimeError, match="killed"):
            model.catch_up(reset=True)
    model.catch_up(reset=True)
    assert [(kept["shard"], kept["samples"]) for kept in model.kept("reset")] == [(0, 20), (1, 20)]
    assert model.samples() == 40
    assert_versions_grow(model)
