import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support.learning import columns, linear_stream
from tests.support.schema import validate


@pytest.fixture(autouse=True)
def files(cli):
    frame = pd.DataFrame(columns(*linear_stream(6000)[:2]))
    frame[:3000].to_csv("train.csv", index=False)
    frame[3000:].to_csv("new.csv", index=False)


def save(cli, *words):
    done = cli(*words, "--json")
    validate(done.message)
    Path("model.json").write_text(done.out)
    return done.message


def test_learn_adds_bounds_to_its_predictions_only_when_asked(cli):
    cli("learn", "train.csv", "--predictions", "plain.csv")
    cli("learn", "train.csv", "--predictions", "bounded.csv", "--interval", 0.8)
    plain, bounded = pd.read_csv("plain.csv"), pd.read_csv("bounded.csv")
    assert plain.equals(bounded.drop(columns=["low", "high"]))
    assert Path("bounded.csv").read_text().splitlines()[20].endswith(",,")
    assert bounded.actual.between(bounded.low, bounded.high)[30:].mean() == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize("command", ["learn", "fit"])
def test_predict_adds_the_saved_models_bounds(cli, command):
    interval = save(cli, command, "train.csv", "--interval", 0.8)["interval"]
    scored = pd.read_csv(io.StringIO(cli("predict", "model.json", "new.csv", "--interval", 0.8).out))
    assert scored.y.between(scored.low, scored.high).mean() == pytest.approx(0.8, abs=0.035)
    assert np.allclose(scored.low, interval["low"][0] + interval["low"][1] * scored.prediction)
    assert cli("predict", "model.json", "new.csv").out.startswith("x0,x1,x2,x3,y,prediction\n")
    refusal = cli("predict", "model.json", "new.csv", "--interval", 0.9).error(2)
    assert "has intervals at 0.8, not 0.9" in refusal


def test_a_model_with_no_interval_leaves_them_empty_and_the_inputs_columns_are_kept(cli):
    Path("few.csv").write_text("low,y\n1,2\n2,4\n3,6\n")
    assert "interval" not in save(cli, "fit", "few.csv")
    done = cli("predict", "model.json", "few.csv", "--interval", 0.9)
    header, first, *_ = done.out.splitlines()
    assert (header, first[-2:]) == ("input_low,y,prediction,low,high", ",,")
    assert "had no interval" in done.err


@pytest.mark.parametrize("level", [0, 1, 90, "nan"])
def test_a_level_is_a_share(cli, level):
    assert "--interval" in cli("learn", "train.csv", "--interval", level).error(2)
    assert "--interval" in cli("predict", "model.json", "new.csv", "--interval", level).error(2)
