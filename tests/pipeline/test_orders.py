"""What holds and rollbacks do to one shard."""

import weakref
from datetime import UTC, datetime

import numpy as np
import pytest

from stream_lr.errors import SettingsError
from stream_lr.learning.learner import Learner
from stream_lr.pipeline.recovery.skips import parse_skip
from stream_lr.pipeline.sources import Sources
from stream_lr.state.standing import Skip
from tests.support.driver import START, Driver
from tests.support.ordering import Operated, in_cents
from tests.support.streams import TRUTH, fitted, make_rows

ROWS = make_rows(3000)
SPOILED = [*ROWS[:2000], *in_cents(ROWS[2000:2300]), *ROWS[2300:]]
WITHOUT = ROWS[:2000] + ROWS[2300:]
AGE = {"horizon": "10"}  # Else it follows the records' times.


def coefficients(message):
    return message["intercept"], message["coefficients"]


def assert_versions_grow(driver):
    for key in {message["key"] for message in driver.published()}:
        versions = [message["version"] for message in driver.published() if message["key"] == key]
        assert versions == sorted(set(versions))


def before_shock(driver):
    return driver.advance(1).checkpoints("shock")[0]


def test_a_rollback_goes_on_from_the_present_offsets_and_can_be_undone():
    driver = Operated(**AGE).send(SPOILED[:2300])
    bad, kept = driver.advance(5).latest(), before_shock(driver)
    outcome = driver.order("rollback", to=kept.version)
    assert fitted(driver.latest()) == fitted(Driver(**AGE).send(ROWS[: kept.samples]).stop())
    assert driver.latest()["offsets"] == {"0": 2300}

    (undo,) = driver.checkpoints("rollback")
    assert outcome.text.endswith(f"To undo this, roll back to {undo.version}.")
    driver.order("rollback", to=undo.version)
    assert fitted(driver.latest()) == fitted(bad)

    driver.order("rollback", to=kept.version)
    expected = Driver(**AGE).send(ROWS[: kept.samples] + ROWS[2300:]).stop()
    assert fitted(driver.send(ROWS[2300:]).stop()) == fitted(expected)
    assert_versions_grow(driver)


def moment(row):
    return datetime.fromtimestamp(START + row, UTC).isoformat()


@pytest.mark.parametrize(
    ("skip", "options"),
    [
        (["2000..2299"], {}),
        (["0:2000..0:2100", "input:0:2050..2299"], {"floor": 0.0}),
        ([f"{moment(2000)}..{moment(2299)}"], {"predicts": True}),
        (["2000..2299"], {"on_shock": "hold"}),
    ],
)
def test_a_replay_gives_the_model_of_a_run_without_the_skipped_rows(skip, options):
    driver = Operated(**AGE, **options).send([*SPOILED, b"junk"], times=np.arange(3001))
    outputs = driver.advance(1).predictions(), driver.rejected("offset")
    driver.order("rollback", to=before_shock(driver).version, replay=True, skip=skip)
    expected = Driver(**AGE, **options).send([*WITHOUT, b"junk"]).stop()
    assert fitted(driver.latest()) == fitted(expected)
    assert (driver.latest()["rejected"], driver.trainer.models.samples) == (1, 2700)
    assert (driver.advance(5).predictions(), driver.rejected("offset")) == outputs


def test_a_checkpoint_of_an_abandoned_past_is_not_offered_for_a_later_shock():
    driver = Operated().send(SPOILED[:2300])
    kept = before_shock(driver)
    driver.order("rollback", to=kept.version)
    driver.send(ROWS[:700]).advance(1).send(in_cents(ROWS[:50])).advance(1)
    for each in driver.checkpoints("before"):
        assert each.cost < 1


def sale(number, row):
    return {name: row[name] for name in "abc"} | {"id": number}


def late_labels(rows, delay=40):
    labels = [{"id": number, "y": row["y"]} for number, row in enumerate(rows)]
    pairs = zip(map(sale, range(len(rows)), rows), [None] * delay + labels, strict=False)
    return [record for pair in pairs for record in pair if record], labels[-delay:]


def test_a_replay_with_labels_learns_the_rows_that_waited_at_the_checkpoint():
    records, last = late_labels(SPOILED)
    first, end = (records.index({"id": at, "y": SPOILED[at]["y"]}) for at in (2000, 2300))
    driver = Operated(join_on="id", **AGE).send(records)
    predictions = driver.advance(1).predictions()
    driver.order("rollback", to=before_shock(driver).version, replay=True, skip=[f"{first}..{end - 1}"])
    expected = Driver(join_on="id", **AGE).send(records[:first] + records[end:] + last).stop()
    message = driver.send(last).stop()
    assert (fitted(message), message["labels"]) == (fitted(expected), expected["labels"])
    assert driver.predictions() == predictions


def test_rows_go_on_waiting_through_a_rollback():
    records, last = late_labels(SPOILED[:2300] + ROWS[:40])
    driver = Operated(join_on="id").send(records)
    kept = before_shock(driver)
    driver.order("rollback", to=kept.version)
    assert driver.latest()["labels"]["waiting"] == 40
    message = driver.send(last).stop()
    assert (message["samples"], message["labels"]["waiting"]) == (kept.samples + 40, 0)
    assert message["cost"] < 1
    assert message["horizon"] < 5000


@pytest.fixture
def keyed():
    """Rows of s0 and s1 at the hold. Since then, bad rows of those and of the new s2."""
    driver = Operated(model_per="store", **AGE).send(make_rows(400, keys=2))
    driver.order("hold")
    driver.order("release")
    driver.good = driver.served()
    return driver.send(in_cents(make_rows(300, keys=3))).advance(5)


def test_a_rollback_withdraws_the_keys_that_the_checkpoint_lacks(keyed):
    bad = keyed.served()
    assert "withdrew 1 key " in keyed.order("rollback", to=keyed.checkpoints("hold")[0].version).text
    assert {key: fitted(it) for key, it in keyed.served().items()} == {
        key: fitted(it) for key, it in keyed.good.items()
    }
    keyed.order("rollback", to=keyed.checkpoints("rollback")[0].version)
    assert fitted(keyed.served()["s2"]) == fitted(bad["s2"])
    assert_versions_grow(keyed)


def test_a_rollback_past_the_key_ttl_retires_no_key():
    rows = make_rows(200, keys=2)
    driver = Operated(model_per="store", key_ttl="1h").send(rows)
    driver.order("hold")
    driver.order("release")
    for _ in range(9):
        driver.advance(1200).send(rows)
    driver.order("rollback", to=driver.checkpoints("hold")[0].version)
    assert [it["samples"] for it in driver.send(rows[::2]).advance(5).served().values()] == [200, 100]


def test_a_replay_withdraws_no_quiet_key_that_is_held():
    rows = make_rows(300, keys=3)
    driver = Operated(model_per="store", key_ttl="1h").send(rows)
    driver.order("hold", only="s1")
    for _ in range(9):
        driver.advance(1200).send(rows[::3])
    driver.order("rollback", to=driver.checkpoints("hold")[0].version, replay=True)
    served = driver.send(rows[::3]).advance(5).served()
    assert {key: (it["samples"], "held" in it) for key, it in served.items()} == {
        "s0": (1100, False),
        "s1": (100, True),
    }


def test_a_key_that_was_released_alone_is_not_held_again_by_a_rollback(keyed):
    keyed.order("hold")
    keyed.order("release", only="s0")
    keyed.order("rollback", to=keyed.checkpoints("hold")[0].version)
    assert {key: "held" in it for key, it in keyed.served().items()} == {"s0": False, "s1": True}


def test_releasing_an_ordered_hold_serves_no_shock_that_came_meanwhile():
    rows = make_rows(1300)
    driver = Operated(on_shock="hold").send(rows[:1000])
    driver.order("hold")
    driver.send(in_cents(rows[1000:1200]))
    assert "A shock still holds it" in driver.order("release").text
    assert driver.send(in_cents(rows[1200:])).advance(5).latest()["held"]["why"] == "shock"
    assert all(it["coefficients"]["a"] == pytest.approx(3, rel=0.1) for it in driver.published())
    assert driver.order("release").text == "Released model."
    assert driver.latest()["coefficients"]["a"] == pytest.approx(300, rel=0.1)


def test_the_present_models_are_out_of_memory_before_the_checkpoints_come_in(keyed, monkeypatch):
    present, left, restore = weakref.ref(keyed.trainer.models.learners["s0"]), [], Learner.restore
    monkeypatch.setattr(Learner, "restore", lambda *given: left.append(present()) or restore(*given))
    keyed.order("rollback", to=keyed.checkpoints("hold")[0].version)
    assert set(left) == {None}


def by_key(driver):
    return {key: fitted(message) for key, message in driver.served().items()}


@pytest.mark.parametrize("held", [False, True])
def test_the_pool_goes_back_with_its_keys(held):
    rows, options = make_rows(900, keys=30), {"model_per": "store", "pool": True} | AGE
    driver = Operated(**options).send(rows[:300])
    driver.order("hold")
    driver.order("release")
    version, good = driver.checkpoints("hold")[0].version, driver.served()[None]
    driver.send(in_cents(rows[300:600]) + rows[600:])
    if held:
        driver.order("hold")
    assert "withdrew" not in driver.order("rollback", to=version).text
    pool = driver.served()[None]
    assert (coefficients(pool), "held" in pool) == (coefficients(good), held)

    driver.send(rows[:30]).order("rollback", to=version, replay=True, skip=["300..599"])
    expected = Operated(**options).send(rows[:300] + rows[600:] + rows[:30])
    expected.stop()
    if held:
        driver.order("release")
    assert by_key(driver) == by_key(expected)

    driver.order("rollback", to=version, only="s0")
    own = driver.served()["s0"]
    assert (own["samples"], own["fits"]["blend"]["shares"]) == (10, {"pool": 1.0})
    assert own["coefficients"] == pytest.approx(TRUTH, rel=0.05)
    assert_versions_grow(driver)


def test_only_one_key_goes_back(keyed):
    bad, version = keyed.served(), keyed.checkpoints("hold")[0].version
    keyed.order("rollback", to=version, only="s0")
    keyed.order("rollback", to=version, only="s2")
    assert keyed.advance(5).served().keys() == {"s0", "s1"}
    assert fitted(keyed.served()["s0"]) == fitted(keyed.good["s0"])
    assert keyed.served()["s1"] == bad["s1"]
    assert keyed.trainer.models.samples == 500

    keyed.order("rollback", to=version, only="s1", replay=True, skip=["400..549"])
    assert [message["samples"] for message in keyed.served().values()] == [200, 250]
    assert keyed.order("rollback", to=version, only="s9").verdict == "elsewhere"
    assert_versions_grow(keyed)


def test_a_hold_stays_in_force_through_a_rollback_with_the_earlier_coefficients():
    driver = Operated(**AGE).send(SPOILED[:2100])
    driver.order("hold")
    kept = before_shock(driver)
    assert "still held" in driver.order("rollback", to=kept.version).text
    good = coefficients(Driver(**AGE).send(ROWS[: kept.samples]).stop())
    message = driver.send(SPOILED[2100:2300]).advance(5).latest()
    assert (coefficients(message), message["samples"]) == (good, kept.samples + 200)
    assert message["held"]
    driver.order("release")
    assert "held" not in driver.latest()
    assert coefficients(driver.latest()) != good


def test_a_checkpoint_does_not_bring_its_hold_back():
    driver = Operated().send(ROWS[:100])
    driver.order("hold")
    driver.send(ROWS[100:200]).order("hold")
    driver.order("release")
    driver.order("rollback", to=driver.checkpoints("hold")[1].version)
    assert ("held" in driver.latest(), driver.latest()["samples"]) == (False, 200)


@pytest.mark.parametrize(
    ("order", "cause"),
    [
        ({"to": 10**6}, "Version 1000000 is no checkpoint; the nearest is"),
        ({"to": 0}, "would leave no row to serve"),
        ({"to": 0, "only": "s0"}, "without keys"),
        ({"to": 0, "replay": True, "skip": ["2001-01-01T00:00Z..2001-01-02T00:00Z"]}, "covers no record"),
        ({"replay": True, "skip": ["70..90"]}, "has read into --skip 70..90; use an earlier one"),
    ],
)
def test_a_refused_order_changes_nothing(order, cause):
    driver = Operated().send(ROWS[:300]).advance(5)
    before = driver.published(), driver.checkpoints()
    outcome = driver.order("rollback", **{"to": before[1][-1].version} | order)
    assert (outcome.verdict, cause in outcome.text) == ("refused", True), outcome
    assert (driver.advance(5).published(), driver.checkpoints()) == before


def test_a_refusal_on_trial_commits_no_offset():
    driver = Operated(target="typo").send(ROWS[:10])
    assert driver.order("hold").verdict == "refused"
    assert driver.start(target="y").trainer.offsets == {0: 0}


SOURCES = Sources({0: "eu", 1: "us.sales", -1: "labels"})
EU_0, EU_1, US_0, LABELS_0 = 0, 1, 1 << 20, -1 << 20


@pytest.mark.parametrize(
    ("text", "known", "fields"),
    [
        ("5..9", [EU_0, LABELS_0], {"source": EU_0, "first": 5, "last": 9}),
        (" 1:5 .. 1:5 ", [EU_0, EU_1], {"source": EU_1, "first": 5, "last": 5}),
        ("1:5_000..", [EU_0, EU_1, US_0], {"source": EU_1, "first": 5000}),
        ("..us.sales:0:9", [EU_0, US_0], {"source": US_0, "last": 9}),
        ("labels:0:5..9", [EU_0, LABELS_0], {"source": LABELS_0, "first": 5, "last": 9}),
        ("1970-01-01T01:00+01:00..1970-01-01 00:00:01.5z", [], {"since": 0, "until": 1500}),
        ("1970-01-01 00:00:02 UTC..", [], {"since": 2000, "until": 7000}),
    ],
)
def test_skips_as_they_are_typed(text, known, fields):
    assert parse_skip(text, SOURCES, known, now=7) == Skip(text, **fields)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("5-9", "takes FROM..TO"),
        ("..", "takes FROM..TO"),
        ("3", "write offsets without them"),
        ("01:00..01:30", "need a date and a zone"),
        ("10:45..11:15", "need a date and a zone"),
        ("0:9..5", "ends before it begins"),
        ("5..9", "could mean any of eu:0, eu:1"),
        ("0:5..1:9", "spans two partitions"),
        ("7:5..9", "names no partition"),
        ("-5..9", "two offsets or two times"),
        ("5..2025-03-01T09:00Z", "two offsets or two times"),
        ("2025-03-01T09:00..2025-03-01T10:00", "has no time zone; write 2025-03-01T09:00:00Z"),
        ("2025-13-01T09:00Z..", "is not a time"),
    ],
)
def test_an_unclear_skip_is_refused(text, cause):
    with pytest.raises(SettingsError, match=cause):
        parse_skip(text, SOURCES, [EU_0, EU_1], now=7)
