"""--horizon on files and the estimator, and the errors that are shown for it."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from stream_lr.cli import summary
from stream_lr.cli.report import page
from stream_lr.errors import SettingsError
from stream_lr.estimator import StreamRegressor
from stream_lr.settings.model import ModelSettings
from stream_lr.settings.sources import Sources
from tests.support.driver import Driver
from tests.support.published import message
from tests.support.streams import fitted


@pytest.fixture
def wandering(write_csv):
    """A level that moves, so that old coefficients cost far more than new ones."""
    x, steps = np.random.default_rng(0).normal(size=(2, 4000))
    columns = {"x": x, "y": 2 * x + steps.cumsum()}
    write_csv("in.csv", columns)
    return [{"x": x, "y": y} for x, y in np.column_stack(list(columns.values())).tolist()]


@pytest.mark.parametrize(
    ("typed", "rows", "seconds"),
    [
        ("AUTO", None, None),
        ("100", 100, None),
        ("1e3", 1000, None),
        ("500ms", None, 0.5),
        ("90 s", None, 90),
        ("10m", None, 600),
        ("10min", None, 600),
        ("1.5H", None, 5400),
        ("7d", None, 604_800),
    ],
)
def test_it_is_read_as_people_type_it(typed, rows, seconds):
    built = Sources({"horizon": typed}, {}).build(ModelSettings)
    assert (built.horizon_rows, built.horizon_seconds) == (rows, seconds)


@pytest.mark.parametrize("typed", ["0", "-5", "1.5", "0s", "10M", "1,000", "soon", "1e30", "inf", "nan", "²"])
def test_anything_else_is_refused(typed):
    with pytest.raises(SettingsError, match=r"--horizon must be auto.*rows.*90s"):
        Sources({"horizon": typed}, {}).build(ModelSettings)


def test_rows_without_times_refuse_a_duration(cli, wandering):
    assert "rows of a file have none" in cli("learn", "in.csv", "--horizon", "10m").error(2)
    with pytest.raises(SettingsError, match="give it in rows"):
        StreamRegressor(horizon="10m")


def rmse(predictions, targets):
    return np.sqrt(np.mean((predictions - targets)[-1100:] ** 2))


def test_saved_messages_are_for_the_longest_age_and_predictions_for_the_next_row(cli, wandering):
    final = cli("learn", "in.csv", "--json", "--history", "h.jsonl", "--predictions", "p.csv").message
    history = [json.loads(line) for line in Path("h.jsonl").read_text().splitlines()]
    assert (history[0]["horizon"], history[-1]["horizon"], final["horizon"]) == (1, 1600, 1600)
    _, actual, predicted = np.loadtxt("p.csv", delimiter=",", skiprows=1).T
    assert rmse(predicted, actual) == pytest.approx(np.sqrt(2 * final["cost_by_age"]["1"]), rel=0.05)
    assert final["cost"] > final["cost_by_age"]["1000"] > 50 * final["cost_by_age"]["1"]
    printed = re.search(r"RMSE ([\d.]+) with coefficients 1,600 rows old", cli("learn", "in.csv").out)
    assert float(printed[1]) == pytest.approx(np.sqrt(2 * final["cost"]), rel=1e-3)


@pytest.mark.parametrize("flags", [[], ["--horizon", 50]])
def test_the_reports_predictions_agree_with_its_rmse(cli, write_csv, monkeypatch, flags):
    """In a file that is sorted by its target, the error grows in step with the age."""
    drawn = []
    write_csv("in.csv", {"x": np.arange(8000) % 7, "y": np.arange(8000)})
    monkeypatch.setattr(page.plots, "predictions_and_residuals", lambda pairs, _: drawn.append(pairs) or "")
    final = cli("learn", "in.csv", "--json", "--report", "r.html", *flags).message
    rows, predicted, actual = drawn[0].columns()
    last = rows > 6900
    assert rmse(predicted[last], actual[last]) == pytest.approx(np.sqrt(2 * final["cost"]), rel=0.3)


def test_with_one_horizon_a_file_a_topic_and_the_estimator_agree(cli, wandering):
    from_file = cli("learn", "in.csv", "--json", "--horizon", 50).message
    topic, estimator = Driver(horizon=50), StreamRegressor(horizon=np.int64(50))
    for start in range(0, 4000, 700):
        topic.send(wandering[start : start + 700]).advance(3)
    assert fitted(topic.stop()) == fitted(from_file)
    estimator.learn_many({"x": [row["x"] for row in wandering]}, [row["y"] for row in wandering])
    (own,) = estimator.messages()
    assert (own.horizon, own.intercept, own.cost) == (50, from_file["intercept"], from_file["cost"])
    assert estimator.predict_one({"x": 0}) == pytest.approx(own.intercept)


def test_the_estimator_is_for_the_next_row():
    model = StreamRegressor()
    model.learn_many({"x": np.arange(500) % 7}, np.arange(500))
    assert model.messages()[0].horizon == 1


def test_an_error_is_not_claimed_for_an_age_that_was_not_judged():
    facts = dict(summary.facts(message(horizon=5000, cost=0.5, cost_by_age={"1": 0.1, "30": 0.5})))
    assert "RMSE 1.000 with coefficients 30 rows old (too few rows to judge" in facts["Served"]


@pytest.mark.parametrize("keyed", [(), ("--model-per", "zone")])
def test_predictions_go_by_a_horizon_in_the_rows_time(cli, write_csv, shops, keyed):
    hours = np.datetime64("2026-03-01T00") + np.arange(600) // 2
    hours[7] = "2099-01-01T00"
    file = write_csv("timed.csv", shops | {"at": hours.astype(str)})
    rows = 24 if keyed else 48
    for horizon in ("24h", rows):
        options = ("--time", "at", "--horizon", horizon, "--predictions", f"{horizon}.csv", "--json")
        assert {each["horizon"] for each in cli("learn", file, *keyed, *options).messages} == {rows}
    assert Path("24h.csv").read_text() == Path(f"{rows}.csv").read_text()
