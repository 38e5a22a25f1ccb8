import os
import struct

import pytest

from stream_lr.errors import StateError, StreamLRError
from stream_lr.rows.batch import batch_from_dicts
from stream_lr.settings.model import ModelSettings, Ordinal
from stream_lr.state.file import load_models, save_models
from tests.support.streams import make_rows

SETTINGS = ModelSettings(window=64)


def learn(path, rows, settings=SETTINGS):
    models = load_models(path, settings, "test")
    models.learn(batch_from_dicts(rows))
    save_models(path, models)
    return models.messages(fresh=True)


@pytest.fixture
def saved(tmp_path):
    learn(tmp_path / "model.state", make_rows(20))
    return tmp_path / "model.state"


@pytest.mark.parametrize("settings", [SETTINGS, ModelSettings(model_per="store", window=32, degree=2)])
def test_resuming_gives_the_model_of_one_run(tmp_path, settings):
    rows = make_rows(700, keys=3)
    for piece in (rows[:5], rows[5:333], rows[333:334], rows[334:]):
        resumed = learn(tmp_path / "resumed", piece, settings)
    assert resumed == learn(tmp_path / "whole", rows, settings)


def test_a_cut_or_a_flipped_bit_anywhere_is_refused(saved):
    data = saved.read_bytes()
    for at in [*range(40), *range(40, len(data), 53), len(data) - 1]:
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            saved.write_bytes(damaged)
            with pytest.raises(StateError, match=r"model\.state .*--state"):
                load_models(saved, SETTINGS, "test")


def test_a_newer_format_is_named(saved):
    data = saved.read_bytes()
    saved.write_bytes(data[:16] + struct.pack(">H", 99) + data[18:])
    with pytest.raises(StateError, match=r"format 99.*upgrade"):
        load_models(saved, SETTINGS, "test")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"target": "a"}, "--target y, not --target a"),
        ({"features": ("b", "a")}, "no --features, not --features a,b"),
        ({"ordinal": (Ordinal("size", ("S", "L")),)}, "not --ordinal size=S,L"),
        ({"degree": 2}, "--degree 1, not --degree 2"),
    ],
)
def test_other_model_settings_are_named(saved, change, cause):
    with pytest.raises(StateError, match=cause):
        load_models(saved, ModelSettings(**change), "test")


def test_settings_that_were_left_out_are_named(tmp_path):
    learn(tmp_path / "state", make_rows(20, keys=2), ModelSettings(model_per="store"))
    with pytest.raises(StateError, match="made with --model-per store, but this run has no --model-per;"):
        load_models(tmp_path / "state", ModelSettings(), "test")


def test_the_order_of_listed_fields_and_harmless_settings_may_change(tmp_path):
    learn(tmp_path / "state", make_rows(200), ModelSettings(features=("a", "b"), window=64))
    (message,) = learn(tmp_path / "state", make_rows(50, 1), ModelSettings(features=("b", "a"), window=16))
    assert (message.samples, message.fits["exact"].rows) == (250, 16)


def test_a_failed_write_leaves_the_old_state(saved, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(StreamLRError, match="No space left"):
        learn(saved, make_rows(5))
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_missing_folder_is_named_before_learning(tmp_path):
    with pytest.raises(StreamLRError, match="does not exist"):
        load_models(tmp_path / "absent" / "state", SETTINGS, "test")
