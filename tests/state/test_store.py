"""The log and its snapshots, without a broker."""

import dataclasses
import json
import logging

import msgspec
import numpy as np
import pytest

from stream_lr.errors import StateError
from stream_lr.features.classifier import Candidate, Verdict
from stream_lr.formats.decoder import Decoder
from stream_lr.learning.learner import Learner
from stream_lr.learning.models import Models
from stream_lr.settings.model import ModelSettings
from stream_lr.state import store
from stream_lr.state.format import Head, check_settings, read_part, stored_settings
from stream_lr.state.log import Piece
from stream_lr.state.restoring import peek_head, read_saved
from stream_lr.state.store import all_records
from tests.support.learning import columns, feed, linear_stream, messy_rows, reopened
from tests.support.saving import Topic

SINGLE, KEYED = ModelSettings(window=100), ModelSettings(window=64, model_per="store")
SETTINGS = [
    SINGLE,
    KEYED,
    ModelSettings(
        window=200, degree=2, weight="w", ignore=("note",), missing=("t=3", "v1"), learning_rate=5.0
    ),
    ModelSettings(window=8, model_per="store", max_keys=2, categorical=("code",), features=("a", "b")),
]


def untidy_values(count, seed):
    """Also undecided fields, units, codes, labels that look like numbers, and records that are no rows."""
    values = []
    for n, row in enumerate(messy_rows(count, seed)):
        row |= {"id": f"r{n * 7919:x}", "note": "same", "code": ["007", 7, "7.50", 2**60 + n % 2][n % 4]}
        row |= {
            "mass": f"{n % 13} kg",
            "t": -999 if n % 9 == 0 else n % 17,
            "shop_no": 1000 + n % 5,
            "at": 1.7e9 + n,
        }
        row |= {"on": True} if n % 3 == 0 else {"y": -9999} if n % 31 == 0 else {}
        row |= {"late": f"v{n % 40}"} if n > count // 2 else {}
        value = json.dumps(dict(reversed(row.items())) if n % 5 == 0 else row).encode()
        values.append({3: None, 11: b"{", 17: b'{"y": 1}', 23: b"[" + value + b"]"}.get(n % 41, value))
    return values


def learn(models, values):
    return [p for batch in Decoder().decode(values) for p in models.learn(batch).predictions]


def fill_log(topic, models, rows, step=5):
    for start in range(0, len(rows), step):
        feed(models, rows[start : start + step])
        models.publish(fresh=False)
        topic.commit()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("settings", SETTINGS)
def test_a_restore_after_any_commit_gives_the_unbroken_models(settings, seed):
    values, random = untidy_values(900, seed), np.random.default_rng(seed)
    topic, unbroken, replays = Topic(), Models(settings, "test"), 0
    models = topic.open(settings)
    while values:
        for size in random.choice([1, 2, 5, 60], random.integers(4), p=[0.5, 0.3, 0.18, 0.02]):
            assert learn(models, values[:size]) == learn(unbroken, values[:size])
            del values[:size]
        if random.random() < 0.7:
            fresh = random.random() < 0.5
            versions = [{m.key: m.version for m in each.publish(fresh=fresh)} for each in (models, unbroken)]
            assert versions[0] == versions[1]
        topic.commit()
        if random.random() < 0.15:
            replays += topic.size(b"log/") > 0
            models = topic.open(settings)
            assert all_records(models) == all_records(unbroken)
    assert replays > 10


@pytest.mark.parametrize("old", [SINGLE, KEYED])
def test_the_log_is_replayed_under_the_settings_of_its_time(old):
    rows, topic = messy_rows(700, 0), Topic()
    models = topic.open(old)
    for start, change in [(0, {"window": 16}), (230, {"window": 300, "learning_rate": 0.01}), (460, {})]:
        fill_log(
            topic, models, [row for row in rows[start : start + 230] if start != 230 or row["store"] != "s0"]
        )
        assert topic.size(b"log/")
        settings = dataclasses.replace(old, **change)
        expected, models = reopened(models, settings), topic.open(settings)
        assert all_records(models) == all_records(expected)


def test_a_replay_says_nothing_again(caplog):
    caplog.set_level(logging.INFO)
    topic = Topic()
    models = topic.open(ModelSettings(learning_rate=50.0))
    fill_log(topic, models, messy_rows(1000, 0), 1000)
    fill_log(topic, models, messy_rows(1000, 0), 1000)
    caplog.clear()
    fill_log(topic, models, [row | {"a": "text"} for row in messy_rows(40, 1)])
    assert "counts as missing" in caplog.text
    assert topic.size(b"log/")
    caplog.clear()
    models = topic.open(ModelSettings(learning_rate=50.0))
    assert not caplog.text
    feed(models, [{"b": "text", "y": 1}])
    assert "counts as missing" in caplog.text


def test_a_release_with_other_rules_keeps_the_terms_window_and_counts(monkeypatch):
    topic = Topic()
    models = topic.open(ModelSettings())
    rows = [row | ({"lot": n % 7} if n > 590 else {}) for n, row in enumerate(messy_rows(620, 0))]
    fill_log(topic, models, rows)
    assert topic.size(b"log/")
    monkeypatch.setattr(Candidate, "judge", lambda *_, **__: (Verdict.LEAVE_OUT, "the rules have changed"))
    (before,), (after,) = models.messages(fresh=True), topic.open(ModelSettings()).messages(fresh=True)
    assert "lot" in after.coefficients
    for name in ("terms", "samples", "rejected", "version", "fits"):
        assert getattr(after, name) == getattr(before, name)


def test_what_saved_state_lacks_keeps_its_default():
    models = Models(SINGLE, "test")
    feed(models, messy_rows(300, 0))
    state = models.learners[None].state()
    regression = state["regression"]
    del state["skipped"], regression["drift"]["changes"], regression["online"]["recent"]["last"]
    message = Learner.restore(SINGLE, "test", state, None).message(fresh=True)
    assert (message.drift.changes, message.references.last) == (0, None)
    assert message.fits == models.messages(fresh=True)[0].fits


def test_a_fixed_setting_that_the_state_lacks_is_held_against_its_default():
    head = Head(settings=stored_settings(SINGLE, fixed=True))
    del head.settings["degree"]
    check_settings(head, SINGLE)
    with pytest.raises(StateError, match="--degree 1, not --degree 2"):
        check_settings(head, ModelSettings(degree=2))


@pytest.mark.parametrize("commit_between", [True, False])
def test_a_removed_key_stays_gone_and_may_begin_anew(commit_between):
    rows, topic = messy_rows(400, 0), Topic()
    models = topic.open(KEYED)
    fill_log(topic, models, rows[:300])
    feed(models, rows[300:310])
    models.remove("s0")
    models.remove("s1")
    if commit_between:
        topic.commit()
        assert list(Topic(topic.table).open(KEYED).learners) == ["s2"]
    fill_log(topic, models, [row for row in rows[310:] if row["store"] != "s0"])
    assert not topic.size(b"model/s0")
    assert all_records(topic.open(KEYED)) == all_records(models)
    for key, start in [("s1", 310), ("s2", 0)]:
        alone = Models(KEYED, "test")
        feed(alone, [row for row in rows[start:] if row["store"] == key])
        assert models.learners[key].message(fresh=True).fits == alone.messages(fresh=True)[0].fits


@pytest.mark.parametrize("restart_every", [40, 10_000])
def test_the_log_stays_bounded_though_keys_go_quiet(restart_every):
    topic, settings = Topic(), ModelSettings(window=16, model_per="store")
    models, (x, y, _) = topic.open(settings), linear_stream(6000, 2)
    keys = np.where(np.arange(6000) < 200, np.arange(6000) % 10, np.arange(6000) % 3)
    shares = []
    for start in range(0, 6000, 4):
        rows = slice(start, start + 4)
        feed(models, columns(x[rows], y[rows]) | {"store": keys[rows]})
        topic.commit()
        shares.append(topic.size(b"log/") / topic.size(b"model/"))
        if start // 4 % restart_every == restart_every - 1:
            models = topic.open(settings)
    assert 0.1 < max(shares) < 2.2
    active = sum(topic.size(b"model/%d" % key) for key in range(3)) / topic.size(b"model/")
    assert max(shares[-500:]) < 2.2 * active < 1.5  # Seven keys of ten are quiet by now.


def test_rows_that_compress_to_nothing_do_not_make_a_long_replay():
    topic = Topic()
    models, (x, y, _) = topic.open(ModelSettings(window=20_000)), linear_stream(50_000, 1)
    feed(models, columns(x, y))
    topic.commit()
    most_entries = 2 * topic.size(b"model/") / (store.LEAST_ROW_BYTES * 1000) + 1
    for _ in range(200):
        feed(models, columns(np.zeros((1000, 1)), np.zeros(1000)))
        topic.commit()
        assert sum(key.startswith(b"log/") for key in topic.table) <= most_entries


def test_rows_that_a_snapshot_makes_moot_are_not_logged(monkeypatch):
    topic, (x, y, _) = Topic(), linear_stream(6000)
    models = topic.open(KEYED)
    feed(models, columns(x, y) | {"store": np.arange(6000) % 50})
    topic.commit()
    logged, state = [], Piece.state
    monkeypatch.setattr(
        Piece, "state", lambda piece, how: logged.append(len(piece.numbers)) or state(piece, how)
    )
    for keys in (np.arange(2000).clip(max=10), np.arange(60_000) % 50):  # One key is busy, and then all.
        feed(models, columns(np.resize(x, (len(keys), 4)), np.resize(y, len(keys))) | {"store": keys})
        topic.commit()
        assert logged == [10]
        assert all_records(Topic(topic.table).open(KEYED)) == all_records(models)


def test_a_stop_leaves_no_log_and_no_ignored_field_is_ever_in_it():
    topic, settings = Topic(), ModelSettings(ignore=("secret",))
    models = topic.open(settings)
    fill_log(topic, models, [row | {"secret": 1234.5} for row in messy_rows(300, 0)])
    entries = [read_part(chunks) for name, chunks in read_saved(topic.table).parts.items() if "log/" in name]
    assert {name for entry in entries for rows in entry["rows"] for name in rows["names"]} == {
        *"abwy",
        "zone",
        "store",
    }
    topic.commit(last=True)
    assert not topic.size(b"log/")
    assert all_records(topic.open(settings)) == all_records(models)


def test_offsets_and_settings_are_found_among_the_last_commits():
    topic = Topic()
    models = topic.open(SINGLE)
    topic.head = Head(
        topic="in", offsets={0: 5, 1: 0}, last_read={0: (4, 99)}, start_offset="latest", first_version=3
    )
    commits = []
    for row in messy_rows(400, 0):
        feed(models, [row])
        topic.head.offsets[1] += 1
        commits.append(topic.commit())
    assert peek_head(dict(commits[-1][-1:])) is None
    recent = dict(record for records in commits[-250:] for record in records)
    assert peek_head(recent).settings["target"] == "y"
    assert (
        msgspec.structs.replace(read_saved(recent).head, records=0, digest=0, settings={}, tuning={})
        == topic.head
    )


def test_a_lost_or_altered_record_is_noticed():
    topic = Topic()
    fill_log(topic, topic.open(KEYED), messy_rows(200, 0))
    assert topic.size(b"log/")
    for key, value in topic.table.items():
        for damaged in (None, value[:-1] + bytes([value[-1] ^ 1])):
            with pytest.raises(StateError, match="is damaged"):
                read_saved(topic.table | {key: damaged})
