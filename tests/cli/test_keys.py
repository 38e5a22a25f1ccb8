"""--pool and --key-ttl with files."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support.learning import rmse
from tests.support.shops import Shops

LEARN = "learn shops.csv --model-per k --pool"


def test_the_saved_file_scores_known_and_unknown_keys(cli):
    shops = Shops()
    pd.DataFrame(shops.columns).to_csv("shops.csv", index=False)
    Path("model.json").write_text(cli(*f"{LEARN} --json".split()).out)
    fresh = pd.DataFrame(shops.fresh()[0])
    fresh.loc[6000:, "k"] = "new"
    fresh.to_csv("fresh.csv", index=False)
    scored = pd.read_csv(io.StringIO(cli(*["predict", "model.json", "fresh.csv", "--interval", "0.9"]).out))
    assert rmse((scored.prediction - scored.y)[:6000]) < 1.15 * shops.noise
    assert rmse((scored.prediction - scored.y)[6000:]) < 1.06 * np.hypot(shops.noise, 0.2 * 5**0.5)
    assert scored.y.between(scored.low, scored.high).mean() == pytest.approx(0.9, abs=0.02)


def test_a_file_in_two_parts_gives_the_same_predictions_and_every_view_works(cli):
    frame = pd.DataFrame(Shops(keys=30, levels=3).columns)
    frame.to_csv("shops.csv", index=False)
    table = cli(
        *f"{LEARN} --predictions whole.csv --interval 0.9 --report report.html --history h.json".split()
    )
    assert "600 rows learned" in table.out
    assert "(unknown keys)" in table.out
    assert "(unknown keys)" in Path("report.html").read_text()
    for part in (frame[:250], frame[250:]):
        part.to_csv("shops.csv", index=False)
        assert cli(*f"{LEARN} --predictions part.csv --interval 0.9 --state shops.state".split()).status == 0
    whole, part = (pd.read_csv(name).drop(columns="row") for name in ("whole.csv", "part.csv"))
    assert whole[250:].to_numpy().tolist() == part.to_numpy().tolist()
    assert rmse(part.prediction - part.actual) < 0.7
    alone = cli(*["learn", "shops.csv", "--model-per", "k", "--state", "shops.state", "--json"])
    assert None not in [message["key"] for message in alone.messages]


def test_a_horizon_keeps_a_keys_newest_rows_out_of_its_pooled_predictions(cli):
    frame = pd.DataFrame(Shops(keys=40, intercepts=10, in_turn=True).columns)
    frame.to_csv("shops.csv", index=False)
    assert cli(*f"{LEARN} --predictions aged.csv --horizon 5".split()).status == 0
    errors = pd.read_csv("aged.csv").eval("prediction - actual").to_numpy().reshape(40, 20)[10:]
    assert rmse(errors[:, 4]) > 7
    assert rmse(errors[:, 8]) < 1


@pytest.mark.parametrize("pool", ["", "--pool"])
def test_learn_leaves_out_the_keys_that_went_quiet_by_the_files_times(cli, pool):
    frame = pd.DataFrame(Shops(keys=5, in_turn=True).columns)
    frame.assign(day=pd.date_range("2026-01-01", periods=100)).to_csv("shops.csv", index=False)
    command = f"learn shops.csv --model-per k --key-ttl 30d {pool}"
    assert "--time" in cli(*command.split()).error(2)
    done = cli(*f"{command} --time day --json --report report.html".split())
    assert [message["key"] for message in done.messages] == [None] * bool(pool) + ["shop 3", "shop 4"]
    assert "3 keys" in done.err


@pytest.mark.parametrize("flags", ["--pool", "--key-ttl 1d"])
def test_fit_has_no_keys(cli, flags):
    Path("shops.csv").write_text("x,y\n1,2\n")
    assert flags.split()[0] in cli(*f"fit shops.csv {flags}".split()).error(2)
