import json
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm


def test_the_table_agrees_with_statsmodels(cli, write_csv, shops):
    design = sm.add_constant(np.column_stack([shops["a"], shops["b"], shops["zone"] == "south"]))
    expected = sm.OLS(shops["y"], design).fit()
    out = cli("fit", write_csv("in.csv", shops)).out
    lines = {line.split()[0]: line.split()[1:] for line in out.replace(",", "").splitlines() if line}
    shown = np.array([lines[term] for term in ("intercept", "a", "b", "zone=south")], float).T
    assert shown[0] == pytest.approx(expected.params, rel=1e-5)
    assert shown[1] == pytest.approx(expected.bse, rel=1e-3)
    assert shown[2] == pytest.approx(expected.tvalues, rel=1e-2)
    assert shown[3] == pytest.approx(expected.HC3_se, rel=0.3)
    assert f"R² {expected.rsquared:.5f}, rank 4" in out
    assert "against zone=north" in out


@pytest.mark.parametrize(("solver", "fit", "within"), [("normal", "exact", 1e-9), ("gd", "gd", 1e-4)])
def test_boston_from_both_solvers(cli, reference_data, solver, fit, within):
    folder = reference_data / "textbook"
    files = [folder / "boston_train.csv", "--test", folder / "boston_test.csv"]
    message = cli("fit", *files, "--target", "MEDV", "--solver", solver, "--json").message
    expected = json.loads((folder / "expected.json").read_text())["boston_ols_r2"]
    assert list(message["fits"]) == [fit]
    assert message["test"]["r2"] == pytest.approx(expected, abs=within)


@pytest.mark.parametrize(
    ("flags", "outcome"),
    [
        ("", "converged: the cost fell by less than the tolerance"),
        ("--learning-rate 0.1 --max-iterations 3", "iteration limit, after 3 steps"),
        ("--learning-rate 50", "rate too large"),
        ("--learning-rate 1e-7 --max-iterations 2000", "rate too small"),
    ],
)
def test_descent_says_why_it_stopped(cli, write_csv, shops, flags, outcome):
    result = cli("fit", write_csv("in.csv", shops), "--solver", "gd", *flags.split())
    assert outcome in result.out
    assert ("warning:" in result.err) == bool(flags)


def test_no_intercept(cli, write_csv):
    message = cli(
        "fit", write_csv("in.csv", {"x": [4, 5, 6], "y": [3, 4, 4]}), "--no-intercept", "--json"
    ).message
    assert (message["intercept"], message["coefficients"]["x"]) == (0, pytest.approx(56 / 77))


def test_faults_of_the_test_file_are_told_as_its_own(cli, write_csv, shops):
    Path("test.csv").write_text("a,B,zone,y\n1,1,north,0\n1,1,north,\n2,1,south,12\n")
    result = cli("fit", write_csv("in.csv", shops), "--test", "test.csv")
    assert "Rejected 1 row of test.csv (no_target; row 3)" in result.err
    assert "test.csv has no field 'b'" in result.err
    assert "Is it 'B'?" in result.err
    assert "none.csv" in cli("fit", "in.csv", "--test", "none.csv").error(1)
