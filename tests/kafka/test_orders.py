"""Orders and checkpoints through a real broker, by the commands that an operator types."""

import asyncio
import re
import shlex
import time

import numpy as np
import pytest

from stream_lr.kafka.service.context import Context
from stream_lr.kafka.service.input.schemas import SchemaStore
from stream_lr.kafka.service.recovery import rollback
from stream_lr.kafka.service.service import Service
from stream_lr.pipeline.listing import shown_time
from tests.kafka.test_saved_state import delete_records, delete_topic
from tests.support.driver import Driver
from tests.support.operating import assert_versions_grow, served, serving
from tests.support.ordering import in_cents
from tests.support.streams import fitted, make_rows
from tests.support.waiting import wait_for

ROWS = make_rows(3000)
SPOILED = [*ROWS[:2000], *in_cents(ROWS[2000:2300]), *ROWS[2300:]]
SKIP = "--replay", "--skip", "2000..2299"


def alone(rows):
    return fitted(Driver(horizon="10").send(rows).stop())


@pytest.fixture
def spoiled(operate):
    """It has learned the whole incident from a backlog, and is down."""
    model = operate()
    model.send(SPOILED)
    model.catch_up()
    model.good = model.kept("shock")[0]
    return model


@pytest.mark.parametrize(
    ("partitions", "options"), [(1, {}), (3, {}), (2, {"model_per": "store", "shards": "partition"})]
)
def test_what_checkpoints_prints_takes_out_the_rows_of_a_shock(operate, partitions, options):
    model = operate(partitions, **options)
    rows = [row | {"store": f"s{at % 2}"} for at, row in enumerate(SPOILED)] if options else SPOILED
    start = int(time.time() * 1000) - len(rows)
    model.send(rows, place=lambda at, _: {"partition": at % partitions, "timestamp": start + at})
    with serving(model):
        wait_for(lambda: model.samples() == 3000)
        model.order("hold")
        (line,) = re.findall(r"^  (--to .*)", model.order("checkpoints").out, re.MULTILINE)
        assert model.order("rollback", *shlex.split(line)).status == 0
        assert "Released" in model.order("release").out
    assert (model.samples(), "held" in model.latest()) == (2700, False)
    if not options:
        assert fitted(model.latest()) == alone(ROWS[:2000] + ROWS[2300:])
    for message in served(model).values():
        assert message["fits"]["exact"]["coefficients"]["a"] == pytest.approx(3, rel=0.02)
    assert_versions_grow(model)


def test_an_order_given_while_it_is_down_acts_first_and_once(spoiled):
    assert {"version", "samples", "time", "cost", "why"} <= spoiled.good.keys()
    result = spoiled.order("rollback", "--to", spoiled.good["version"])
    assert (result.status, "is not running" in result.out) == (0, True)
    assert "wait for the service: roll back" in spoiled.order("checkpoints").out
    before, more = len(spoiled.published()), make_rows(50, seed=1)
    spoiled.send(more)
    spoiled.catch_up()
    assert fitted(spoiled.published()[before]) == alone(ROWS[: spoiled.good["samples"]])
    assert fitted(spoiled.catch_up()) == alone(ROWS[: spoiled.good["samples"]] + more)
    assert len(spoiled.kept("rollback")) == 1


def test_a_skip_also_covers_rows_that_are_still_unread(operate):
    model = operate()
    model.send(SPOILED[:2100])
    model.catch_up()
    model.send(SPOILED[2100:])
    model.order("rollback", "--to", model.kept("shock")[0]["version"], *SKIP)
    assert fitted(model.catch_up()) == alone(ROWS[:2000] + ROWS[2300:])


def test_a_skip_with_no_end_spares_the_rows_that_are_sent_while_its_order_waits(operate):
    model = operate()
    model.send(SPOILED[:2300])
    model.catch_up()
    (kept,) = model.kept("shock")
    assert kept["skip"] == ["2000.."]
    model.order("rollback", "--to", kept["version"], "--replay", "--skip", *kept["skip"])
    model.send(SPOILED[2300:])
    assert fitted(model.catch_up()) == alone(ROWS[:2000] + ROWS[2300:])


def test_mistakes_are_refused_at_once_and_leave_no_order(spoiled, cli, operate):
    versions = [each["version"] for each in spoiled.kept()]
    for words, status, cause in [
        (["rollback", "--to", 9999], 1, f"9999 is no checkpoint; the nearest is {versions[-1]} "),
        (["rollback", "--to", "last"], 2, "must be a version"),
        (["rollback", "--to", 0], 1, "has learned no row"),
        (["rollback", "--to", 0, "--skip", "1..2"], 2, "needs --replay"),
        (["rollback", "--to", 0, "--replay", "--skip", "3000..4000"], 1, "last offset, 2999"),
        (["rollback", "--to", versions[-1], *SKIP], 1, "has read into --skip 2000..2299"),
        (["hold", "--only", "s0"], 1, "without keys"),
    ]:
        assert cause in spoiled.order(*words).error(status)
    typo = cli("hold", "--name", spoiled.name[:-1], "--bootstrap-servers", spoiled.servers)
    assert f"did you mean {spoiled.name}?" in typo.error(1)
    assert spoiled.read("directives") == []

    (blank := operate()).catch_up()
    assert "has no checkpoint yet" in blank.order("hold").error(1)


def test_a_replay_is_refused_for_rows_that_retention_has_taken(spoiled):
    back, before = ("rollback", "--to", spoiled.good["version"]), spoiled.latest()
    assert spoiled.order(*back, *SKIP).status == 0
    delete_records(spoiled, spoiled.topic, 2100)
    assert spoiled.catch_up() == before
    assert "refused: Retention has deleted" in spoiled.order("checkpoints").out

    cause = spoiled.order(*back, *SKIP).error(1)
    assert f"offsets {spoiled.good['samples']}..2099 " in cause
    assert spoiled.order(*back, *SKIP, "--skip", cause.rpartition("--skip ")[2][:-1]).status == 0
    assert fitted(spoiled.catch_up()) == alone(ROWS[: spoiled.good["samples"]] + ROWS[2300:])


def test_a_refusal_after_a_replay_reaches_the_command_and_changes_nothing(spoiled):
    before, wrong_year = spoiled.latest(), "2001-01-01T00:00Z..2001-01-02T00:00Z"
    with serving(spoiled):
        assert (
            "covers no record" in spoiled.order("rollback", "--to", 0, "--replay", "--skip", wrong_year).err
        )
    assert (spoiled.latest(), spoiled.kept("rollback")) == (before, [])


def test_readers_see_nothing_of_a_replay_which_a_stop_puts_off(spoiled, monkeypatch):
    steps, services, needed_by = [], [], SchemaStore.needed_by

    async def stall(store, records):
        steps.append(time.monotonic())
        return await (needed_by(store, records) if len(steps) < 3 else asyncio.Future())

    with monkeypatch.context() as patch:
        patch.setattr(rollback, "STEP_RECORDS", 300)
        patch.setattr(SchemaStore, "needed_by", stall)
        patch.setattr(Context, "stuck_seconds", 2.5)
        patch.setattr(Service, "run", lambda self, run=Service.run: services.append(self) or run(self))
        before = spoiled.published()
        spoiled.order("rollback", "--to", spoiled.good["version"], *SKIP)
        with serving(spoiled):
            wait_for(lambda: len(steps) == 3 and time.monotonic() > steps[-1] + 3)
            assert services[0]._stuck() is None
            assert "has not carried it out within 0.2 s" in spoiled.order("release", "--wait", 0.2).error(1)
    assert spoiled.published() == before
    assert fitted(spoiled.catch_up()) == alone(ROWS[:2000] + ROWS[2300:])


def by_store(model, rows):
    model.send(rows, place=lambda _, row: {"partition": int(row["store"][1:]) % model.partitions})


def test_one_version_takes_every_shard_back_and_only_finds_its_shard(operate):
    model = operate(3, model_per="store", shards="partition")
    by_store(model, [row for row in make_rows(600, keys=6) if row["store"] not in ("s2", "s5")])
    with serving(model):
        wait_for(lambda: model.samples() == 400)
        assert model.order("hold").out.count("Holding") == 3
        assert model.order("release").status == 0
        good, held = served(model), model.kept("hold")
        by_store(model, in_cents(make_rows(120, keys=6)))
        wait_for(lambda: model.samples() == 520)

        assert model.order("rollback", "--to", held[0]["version"], "--only", "s1").out.count("Rolled") == 1
        assert {key for key, it in served(model).items() if it["samples"] == 100} == {"s1"}
        assert "no model for 's9'" in model.order("hold", "--only", "s9").error(1)
        assert model.order("rollback", "--to", held[1]["version"]).out.count("Rolled") == 3
    assert {key: fitted(it) for key, it in served(model).items()} == {k: fitted(it) for k, it in good.items()}
    versions = [each["version"] for each in model.kept()]
    assert len(set(versions)) == len(versions)
    assert_versions_grow(model)


def test_a_replay_by_times_over_partitions_predicts_and_rejects_nothing_twice(operate):
    model = operate(2, publish_predictions=True)
    start = int(time.time() - 3600) * 1000
    model.send([*SPOILED, b"junk"], place=lambda at, _: {"partition": at % 2, "timestamp": start + 1000 * at})
    model.catch_up()
    span = "..".join(shown_time(start / 1000 + at) for at in (2000, 2299))
    back = "rollback", "--to", model.kept("shock")[0]["version"], "--replay", "--skip"
    assert "could mean any of" in model.order(*back, "1000..1149").error(2)
    model.order(*back, span)
    assert fitted(model.catch_up()) == alone(ROWS[:2000] + ROWS[2300:])
    assert (len(model.read("predictions")), len(model.read("rejected"))) == (3000, 1)


def test_a_new_model_of_an_old_name_ignores_the_old_orders(spoiled):
    spoiled.order("rollback", "--to", spoiled.good["version"])
    for suffix in ("state", "coefficients"):
        delete_topic(spoiled, f"{spoiled.name}.{suffix}")
    assert spoiled.catch_up()["samples"] == 3000
    assert not spoiled.kept("rollback")


@pytest.mark.heavy
def test_orders_act_once_through_kills_and_failovers(operate):
    model, random = operate(), np.random.default_rng(0)
    long = SPOILED + make_rows(150_000, seed=1)
    model.send(long)
    model.catch_up()
    version, expected = model.kept("shock")[0]["version"], alone(long[:2000] + long[2300:])
    seen = len(model.published())
    instances = [model.start(), model.start()]
    orders = [
        ["hold"],
        ["rollback", "--to", version, *SKIP],
        ["release"],
        ["rollback", "--to", version, *SKIP],
    ]
    for words in orders:
        wait_for(lambda: model.members() == 2 and all(it.get("/readyz")[0] == 200 for it in instances))
        owner = next(it for it in instances if "Learning shard" in it.log)
        assert model.order(*words, "--wait", 0).status == 0
        if words is orders[1]:
            owner.wait_for_log("Replaying")
        else:
            time.sleep(random.uniform(0, 0.3))  # A moment at which to kill, not a wait.
        owner.kill()
        instances.remove(owner)
        instances[0].wait_for_log("Learning shard")
        instances.append(model.start())
    assert "was not held" in model.order("release").out
    assert (len(model.kept("hold")), len(model.kept("rollback"))) == (1, 2)
    assert {message["samples"] for message in model.published()[seen:]} == {len(long), len(long) - 300}
    assert (fitted(model.latest()), "held" in model.latest()) == (expected, False)
    assert_versions_grow(model)
