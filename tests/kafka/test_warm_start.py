"""`run --init-state`: a model that goes on from a file's."""

import json
from pathlib import Path

import pandas as pd
import pytest

from stream_lr.cli.main import main
from stream_lr.errors import SettingsError, StateError, StreamLRError
from stream_lr.settings.kafka import ServiceSettings
from stream_lr.settings.model import ModelSettings, Ordinal
from tests.state.make_fixture import row
from tests.support.processes import as_flags
from tests.support.streams import fitted, make_rows

FROZEN = Path(__file__).parents[1] / "state" / "frozen"


@pytest.fixture
def learn(tmp_path, capfd, monkeypatch):
    """Learns rows from Parquet, and gives the messages by key."""
    monkeypatch.setattr("logging.root.handlers", [])

    def learn(rows, **options):
        pd.DataFrame(rows).to_parquet(tmp_path / "year.parquet")
        assert main(["learn", str(tmp_path / "year.parquet"), "--json", *as_flags(options)]) == 0
        return by_key(map(json.loads, capfd.readouterr().out.splitlines()))

    return learn


def by_key(messages):
    return {message["key"]: fitted(message) for message in messages}


@pytest.mark.parametrize("options", [{}, {"model_per": "store"}, {"model_per": "store", "pool": True}])
def test_it_publishes_at_once_and_goes_on_as_if_file_and_topic_were_one(deploy, learn, tmp_path, options):
    rows, state = make_rows(1500, keys=3), tmp_path / "year.state"
    printed = learn(rows[:1000], state=state, name="history", **options)
    model = deploy(init_state=state, **options)
    model.catch_up()
    assert by_key(model.published()) == printed
    assert [(it["name"], it["offsets"]) for it in model.published()] == [(model.name, {"0": 0})] * len(
        printed
    )

    model.send(rows[1000:1200])
    model.catch_up()
    state.unlink()
    model.send(rows[1200:])
    model.catch_up(horizon=1)
    assert by_key(model.published()) == learn(rows, horizon=1, **options)
    versions = [it["version"] for it in model.published() if it["key"] == ("s0" if options else None)]
    assert versions == sorted(set(versions))


def test_a_model_that_has_learned_is_left_alone(deploy, learn, tmp_path):
    learn(make_rows(300), state=tmp_path / "year.state")
    model = deploy()
    model.send(make_rows(20))
    model.catch_up()
    assert model.catch_up(init_state=tmp_path / "year.state")["samples"] == 20


def test_a_reset_starts_from_the_file_once(deploy, learn, tmp_path):
    state, rows = tmp_path / "year.state", make_rows(340, keys=2)
    printed = learn(rows[:300], state=state, model_per="store")
    model = deploy(model_per="store")
    model.send(make_rows(30, keys=3))
    model.catch_up()
    version = max(message["version"] for message in model.published())
    again = {"reset": True, "init_state": state, "start_offset": "latest"}
    model.catch_up(**again)
    assert readers_have(model) == printed
    assert model.latest()["version"] > version

    state.unlink()
    model.send(rows[300:])
    model.catch_up(**again)
    assert {key: it["samples"] for key, it in readers_have(model).items()} == {"s0": 170, "s1": 170}


def test_readers_never_have_a_single_old_model_beside_the_files_keys(deploy, learn, tmp_path):
    learn(make_rows(100, keys=2), state=tmp_path / "year.state", model_per="store")
    model = deploy()
    model.send(make_rows(30, keys=2))
    model.catch_up()
    before = len(model.read("coefficients"))
    model.catch_up(reset=True, init_state=tmp_path / "year.state", model_per="store")
    first = model.read("coefficients")[before]
    assert (first.key().decode(), first.value()) == (model.name, None)
    assert readers_have(model).keys() == {"s0", "s1"}


def readers_have(model):
    values = {record.key(): record.value() for record in model.read("coefficients")}.values()
    return by_key(json.loads(value) for value in values if value)


def test_the_files_keys_get_a_whole_ttl_on_the_topic(deploy, learn, tmp_path):
    learn(make_rows(100, keys=2), state=tmp_path / "year.state", model_per="store")
    model = deploy(init_state=tmp_path / "year.state", model_per="store", key_ttl="1h")
    for minutes, keys in ((0, {"s0", "s1"}), (40, {"s0", "s1"}), (80, {"s0"})):
        stamp = {"timestamp": 1_790_000_000_000 + 60_000 * minutes}
        model.send(make_rows(30, keys=1), place=lambda *_, stamp=stamp: stamp)
        model.catch_up()
        assert readers_have(model).keys() == keys


def test_it_starts_at_the_start_offset(deploy, learn, tmp_path):
    learn(make_rows(300), state=tmp_path / "year.state")
    model = deploy(init_state=tmp_path / "year.state", start_offset="latest")
    model.send(make_rows(20))
    model.catch_up()
    model.send(make_rows(7))
    assert model.catch_up()["samples"] == 307


def test_a_file_of_format_1_opens(deploy):
    settings = {"window": 128, "degree": 2, "weight": "w", "ordinal": (Ordinal("size", ("S", "M", "L")),)}
    model = deploy(init_state=FROZEN / "single-v1.state", **settings)
    before = model.catch_up()
    model.send([row(number) for number in range(701, 740)])
    assert (before["samples"], model.catch_up()["samples"]) == (700, 739)


def test_a_wrong_file_or_setting_is_named_and_commits_nothing(deploy, learn, tmp_path):
    state = tmp_path / "year.state"
    model = deploy(init_state=state)
    with pytest.raises(StreamLRError, match=r"Cannot read .*year.state.*learn --state"):
        model.catch_up()
    learn(make_rows(100), state=state, degree=2)
    with pytest.raises(StateError, match=r"year.state was made with --degree 2, not --degree 1"):
        model.catch_up()
    with pytest.raises(StateError, match="is not stream-lr state"):
        model.catch_up(init_state=tmp_path / "year.parquet")
    with pytest.raises(StateError, match="has made a term of 'a', the --join-on field"):
        model.catch_up(degree=2, join_on="a")
    assert model.published() == []
    assert model.catch_up(degree=2)["samples"] == 100


def test_shards_by_partition_are_refused():
    service = ServiceSettings(topic=("in",), name="m", shards="partition", init_state=Path("year.state"))
    with pytest.raises(SettingsError, match="use --shards single"):
        service.fitted_to(ModelSettings(model_per="store"))


def with_ids(rows):
    return [cells | {"id": f"trip-{number}"} for number, cells in enumerate(rows)]


def unlabelled(cells):
    return {name: cell for name, cell in cells.items() if name != "y"}


@pytest.mark.parametrize("options", [{}, {"ignore": "id"}])
def test_a_join_goes_on_from_history_that_needed_none(deploy, learn, tmp_path, options):
    rows = with_ids(make_rows(340))
    learn(rows[:300], state=tmp_path / "year.state", **options)
    model = deploy(init_state=tmp_path / "year.state", join_on="id")
    model.send([*map(unlabelled, rows[300:]), *({"id": it["id"], "y": it["y"]} for it in rows[300:])])
    message = model.catch_up()
    assert message["fits"]["exact"]["coefficients"] == learn(rows)[None]["fits"]["exact"]["coefficients"]
    first = json.loads(model.read("predictions")[0].value())
    assert first["prediction"] == pytest.approx(rows[300]["y"], abs=2)


def test_rows_that_wait_in_the_file_get_their_labels_from_the_topic_or_expire(deploy, learn, tmp_path):
    rows = with_ids(make_rows(110))
    pd.DataFrame([*rows[:100], {"id": "stray", "y": 1}])[["id", "y"]].to_csv(tmp_path / "y.csv", index=False)
    learn(list(map(unlabelled, rows)), state=tmp_path / "year.state", join_on="id", labels=tmp_path / "y.csv")
    model = deploy(init_state=tmp_path / "year.state", join_on="id", label_timeout="10s")
    assert model.catch_up()["labels"]["waiting"] == 10
    labels = [{"id": it["id"], "y": it["y"]} for it in rows[100:109]]
    model.send(labels[:5], place=lambda *_: {"timestamp": 1_790_000_000_000})
    model.send(labels[5:] * 2, place=lambda at, _: {"timestamp": 1_790_000_000_000 + 60_000 * (at >= 4)})
    message = model.catch_up()
    assert (message["samples"], message["labels"]["waiting"], message["labels"]["expired"]) == (109, 0, 1)
    headers = [dict(record.headers()) for record in model.read("rejected")]
    assert {it["reason"] for it in headers if it["offset"] == b"-1"} == {b"expired", b"unmatched"}
