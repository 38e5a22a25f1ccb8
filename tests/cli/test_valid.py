"""--valid, as it is typed."""

from pathlib import Path

import pytest

ROWS = "x;qty;y\n1;1,5;2\n2;2,5;4\n3;9,5;600\n-4;1;-8\n5;1;10\n6;1;-100\n"


@pytest.fixture(autouse=True)
def sales(cli):
    Path("sales.csv").write_text(ROWS)


@pytest.mark.parametrize("command", ["learn", "fit"])
def test_an_ignored_field_and_the_target_are_checked(cli, command):
    flags = ["--ignore", "qty", "--valid", "qty=..3", "--valid", " y = −8 .. 1e3"]
    result = cli(command, "sales.csv", "--json", *flags)
    assert (result.message["samples"], result.message["rejected"]) == (4, 2)
    assert result.message["fits"]["exact"]["coefficients"] == pytest.approx({"x": 2})
    assert "(out_of_range; rows 4, 7): 'qty' is 9.5, outside --valid qty=..3." in result.err


@pytest.mark.parametrize(
    "text",
    ['valid = "x=-4..-1,y=..0"', 'valid = ["x=-4..-1"]', 'valid.x = "..-0.5"', "[valid]\nx = [-inf, -0.5]"],
)
def test_toml(cli, text):
    Path("model.toml").write_text(text)
    assert cli("learn", "sales.csv", "--json", "--config", "model.toml").message["samples"] == 1


def test_the_variable(cli, monkeypatch):
    monkeypatch.setenv("STREAM_LR_VALID", "x=0.., y=0..")
    assert cli("fit", "sales.csv", "--json").message["samples"] == 4


@pytest.mark.parametrize(
    "text", ["x", "0..5", "x=5", "x=0-5", "x=..", "x=0...5", "x=0..5,000", "x=nan..1", "x=1..2..3"]
)
def test_a_range_that_is_not_clear_is_refused(cli, text):
    assert "as in price=0..5000" in cli("learn", "sales.csv", "--valid", text).error(2)


def test_ranges_with_no_comma_between_are_not_taken_for_a_name(cli):
    assert "as in price=0..5000" in cli("learn", "sales.csv", "--valid", "x=0..5 y=0..").error(2)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["x=5..0"], "write the lower end first"),
        (["x=0..1,x=3..4"], "given twice"),
        (["at.hour=6..22", "--time", "at"], "holds numbers"),
    ],
)
def test_a_range_that_cannot_be_meant_is_refused(cli, flags, cause):
    assert cause in cli("learn", "sales.csv", "--valid", *flags).error(2)


@pytest.mark.parametrize("command", ["learn", "fit"])
def test_a_misspelt_field_and_a_range_that_leaves_nothing_are_named(cli, command):
    assert (
        "'Qty' that --valid names (did you mean 'qty'?)"
        in cli(command, "sales.csv", "--valid", "Qty=0..").err
    )
    assert "outside --valid x=100.." in cli(command, "sales.csv", "--valid", "x=100..").error(1)
