"""Which checkpoints are kept, and what they take."""

import numpy as np
import pytest

from stream_lr.formats.decoder import Decoder
from stream_lr.pipeline.listing import as_json, skips_of, ways_back
from stream_lr.pipeline.sources import LABELS, PARTITION_BITS
from stream_lr.state import thinning
from stream_lr.state.catalogue import Checkpoint, Stretch
from stream_lr.state.format import Head
from stream_lr.state.vault import Vault
from tests.support.driver import Driver
from tests.support.ordering import Operated, in_cents, steeper
from tests.support.streams import fitted, make_rows

HOUR, DAY = 3600, 86_400


def send_in(driver, rows, size):
    for start in range(0, len(rows), size):
        driver.send(rows[start : start + size]).advance(1)
    return driver


@pytest.mark.parametrize("step", [250, 100_000], ids=["live", "one backlog step"])
@pytest.mark.parametrize(("spoil", "why", "bad"), [(in_cents, "shock", 300), (steeper, "change", 3000)])
@pytest.mark.parametrize("good", [3000, 9000])
def test_one_is_kept_from_shortly_before_the_first_bad_row(step, spoil, why, bad, good):
    rows = make_rows(good + bad + 1000, seed=good)
    rows[good : good + bad] = spoil(rows[good : good + bad])
    first = send_in(Operated(), rows, step).checkpoints("before")[0]
    assert why in first.why
    assert good / 3 < first.samples <= good
    assert first.head.offsets == {0: first.samples}
    assert first.cost == pytest.approx(0.125, rel=0.3)


def test_a_kill_between_the_first_bad_row_and_its_notice_loses_no_checkpoint():
    rows = make_rows(9000)
    driver = send_in(Operated(), rows[:6000] + steeper(rows[6000:6500], 0.3), 500)
    assert not driver.checkpoints("before")
    driver.start().send(steeper(rows[6500:], 0.3)).advance(1)
    assert 3000 < driver.checkpoints("before change")[0].samples <= 6000


def test_bad_rows_among_good_ones_count_from_the_first():
    rows = make_rows(4000)
    for at in [*range(2000, 3000, 20), *range(3000, 3100)]:
        rows[at] = in_cents([rows[at]])[0]
    assert 1000 < send_in(Operated(), rows, 200).checkpoints("shock")[0].samples <= 2000


def test_a_shock_of_one_key_names_it():
    rows = make_rows(12_000, keys=6)
    rows[9000::6] = in_cents(rows[9000::6])
    (kept,) = Operated(model_per="store").send(rows).advance(1).checkpoints("before")
    assert (kept.why, kept.models) == ("before change (shock) in s0", 6)
    assert 4000 < kept.samples <= 9000


def skips(driver):
    return {it.version: own for it in driver.checkpoints() if (own := as_json(it, 0, 1)["skip"])}


@pytest.mark.parametrize("step", [7, 100_000], ids=["live", "one backlog step"])
@pytest.mark.parametrize(("good", "bad"), [(90, 20), (2000, 6), (2000, 15), (2000, 20), (2000, 300)])
def test_a_shock_of_any_length_has_one_before_it_and_its_offsets_are_told(step, good, bad, caplog):
    caplog.set_level("INFO")
    rows, driver = make_rows(good + bad + 200), Operated().send([{"y": "rejected"}] * 5)
    rows[good : good + bad] = in_cents(rows[good : good + bad])
    driver.send(rows[: good - 30])
    for start in range(good - 30, len(rows), step):
        driver.send(rows[start : start + step])
    (kept,), text = driver.advance(1).checkpoints("shock"), f"{5 + good}..{4 + good + bad}"
    assert good / 2 < kept.samples <= good
    assert skips(driver) == {kept.version: [text]}
    assert f"has passed; it was at offsets {text}." in caplog.text


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"on_shock": "hold"},
        {"predicts": True},
        {"model_per": "store"},
        {"model_per": "store", "pool": True},
    ],
    ids=str,
)
def test_two_shocks_are_told_apart_and_one_that_lasts_has_no_end(options):
    rows = make_rows(6000, keys=2)
    for part in (slice(4400, 4500), slice(5200, 5300), slice(5900, None)):
        rows[part] = in_cents(rows[part])
    found = skips(Operated(**options).send(rows).advance(1))
    assert [text for own in found.values() for text in own] == ["4400..4499", "5200..5299", "5900.."]


def test_the_way_back_from_a_shock_skips_later_ones_also_after_a_rollback():
    rows = make_rows(4000)
    for part in (slice(1000, 1020), slice(3000, 3020)):
        rows[part] = in_cents(rows[part])
    driver = Operated().send(rows).advance(1)
    first, second = skips(driver)
    both = f"--to {first} --replay --skip 1000..1019 --skip 3000..3019"
    assert ways_back({0: driver.vault().catalogue}, 1) == [both, f"--to {second} --replay --skip 3000..3019"]
    driver.order("rollback", to=first, replay=True, skip=["1000..1019", "3000..3019"])
    assert ways_back({0: driver.vault().catalogue}, 1) == [both]


def test_a_rollback_ends_the_range_of_a_shock_that_had_not_passed():
    rows = make_rows(2600)
    driver = Operated().send(rows[:2000] + in_cents(rows[2000:2100])).advance(1)
    driver.order("rollback", to=min(skips(driver)))
    driver.send(rows[2100:]).advance(1)
    assert list(skips(driver).values()) == [["2000..2099"]]


def test_the_offsets_of_a_shock_outlast_a_kill():
    rows = make_rows(2500)
    driver = Operated().send(rows[:2000] + in_cents(rows[2000:2100])).advance(1)
    driver.start().send(in_cents(rows[2100:2200]) + rows[2200:]).advance(1)
    assert list(skips(driver).values()) == [["2000..2199"]]


def test_the_offsets_of_a_shock_with_a_join_are_those_of_its_labels():
    rows = [row | {"id": number} for number, row in enumerate(make_rows(1300))]
    labels = [{"id": row["id"], "y": row.pop("y")} for row in rows]
    labels[1000:1050] = in_cents(labels[1000:1050])
    driver = Operated(join_on="id").send(rows + labels).advance(1)
    assert list(skips(driver).values()) == [["2300..2349"]]


def test_with_a_label_topic_only_labels_are_to_be_skipped():
    labels = LABELS << PARTITION_BITS
    stretch = Stretch({0: 70, labels: 50, labels + 1: 8}, {0: 90, labels: 61, labels + 1: 8}, 1, 1)
    assert skips_of(stretch, Head(topic="rows", label_topic="late"), 1) == ["late:0:50..60"]


def test_a_burst_of_changes_leaves_the_one_from_before_it():
    driver = Operated(window=256).send(make_rows(1000)).advance(1)
    for burst in range(1, 25):
        rows = make_rows(1200, seed=burst)
        driver.send([row | {"y": row["y"] + 50 * burst * row["b"]} for row in rows]).advance(60)
    kept = driver.checkpoints("before")
    assert 8 < len(kept) <= 16 < driver.latest()["drift"]["changes"]
    assert 500 < kept[0].samples <= 1000


def test_they_thin_out_over_a_week():
    driver, rows = Operated(), make_rows(2)
    for _ in range(10 * DAY // 1800):
        driver.send(rows).advance(1800)
    ages = np.array([driver.now - each.time for each in driver.checkpoints()])
    assert 7 * DAY <= ages.max() < 8 * DAY + HOUR
    assert len(ages) <= 25
    assert (-np.diff(ages) <= np.maximum(HOUR, np.minimum(DAY, 1.5 * ages[:-1]))).all()
    assert sum(map(len, driver.stored().values())) < sum(each.size for each in driver.checkpoints()) + 10_000


def test_they_change_no_fit_and_share_the_messages_versions():
    rows = make_rows(3000)
    driver = send_in(Operated(horizon="10"), rows, 400)
    assert fitted(driver.stop()) == fitted(Driver(horizon="10").send(rows).stop())
    assert len(driver.checkpoints()) > 3
    for kept in driver.checkpoints():
        for message in driver.published():
            earlier = message["version"] <= kept.version
            assert message["samples"] <= kept.samples if earlier else message["samples"] >= kept.samples


def test_an_incident_that_a_shocks_hold_has_undone_has_one_too():
    rows = make_rows(4000)
    rows[3000:3100] = in_cents(rows[3000:3100])
    driver = Operated(on_shock="hold").send(rows).advance(1)
    assert 2000 < driver.checkpoints("shock")[0].samples <= 3000


def test_records_that_teach_nothing_are_not_taken_a_few_at_a_time(monkeypatch):
    driver, pieces, decode = Operated(predicts=True).send(make_rows(63)), [], Decoder.decode
    monkeypatch.setattr(Decoder, "decode", lambda *given: pieces.append(len(given[1])) or decode(*given))
    driver.send([{"a": 1}] * 20_000)
    assert (sum(pieces), len(pieces) < 10) == (20_000, True)


def test_a_key_that_has_not_changed_is_not_stored_again():
    rows = make_rows(1000, keys=100)
    driver = Operated(model_per="store").send(rows)
    driver.order("hold")
    whole = sum(map(len, driver.stored().values()))
    driver.order("release")
    driver.send(rows[:2]).order("hold")
    first, second = driver.checkpoints("hold")
    assert second.size == pytest.approx(first.size, rel=0.01)
    assert sum(map(len, driver.stored().values())) < 1.05 * whole


def test_the_bytes_are_bounded_with_ten_thousand_keys_that_all_change(monkeypatch):
    """In the place of each model stands a hundredth of its bytes, and the bound's floor is scaled alike."""
    monkeypatch.setattr(thinning, "LEAST_BYTES", thinning.LEAST_BYTES // 100)
    vault, stored, random = Vault(), {}, np.random.default_rng(0)
    for version in range(12):
        reason, data = "reset" if version == 1 else "hold", random.bytes(300)
        kept = Checkpoint(
            version=version,
            reason=reason,
            time=version * HOUR,
            samples=version,
            models=1,
            cost=0,
            head=Head(),
        )
        vault.add(
            kept, [(f"model/{key}", version, lambda data=data: (data, 1, 0.5)) for key in range(10_000)]
        )
        vault.thin(kept.time, 1000)
        stored |= vault.records()
        assert sum(len(value or b"") for value in stored.values()) <= 8 * kept.size + 8 * 10_000 * 30
    versions = [each.version for each in vault.catalogue.checkpoints]
    assert (len(versions), {1, 11} <= set(versions)) == (8, True)
    for version in versions:
        assert sum(bool(stored[key]) for own in vault.keys(version).values() for key in own) == 10_000
