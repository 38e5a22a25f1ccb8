import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support.waiting import wait_for

TRUTH = {"a": 2, "b": -3, "zone=south": 10}


def test_json_has_all_three_fits_near_the_truth(cli, write_csv, shops):
    message = cli("learn", write_csv("in.csv", shops), "--json").message
    assert (message["samples"], message["rejected"], message["version"]) == (600, 0, 1)
    assert message["fits"]["exact"]["coefficients"] == pytest.approx(TRUTH, abs=0.03)
    assert message["fits"]["sgd"]["coefficients"] == pytest.approx(TRUTH, abs=0.2)
    assert set(message["fits"]["minibatch"]["coefficients"]) == set(TRUTH)


def test_the_summary_of_keyed_models_counts_the_rejected_rows_that_have_no_key(cli, write_csv, shops):
    write_csv("in.csv", shops | {"zone": [""] * 40 + list(shops["zone"][40:])})
    shown = cli("learn", "in.csv", "--model-per", "zone", "--report", "out.html").out
    for text in (shown, Path("out.html").read_text()):
        assert "2 models: 560 rows learned, 40 rejected" in text


def test_the_table_shows_the_message_and_names_useless_terms(cli, write_csv, shops):
    write_csv("in.csv", shops | {"twice": 2 * shops["a"], "one": np.ones(600)})
    message = cli("learn", "in.csv", "--json").message
    lines = {line.split()[0]: line.split()[1:] for line in cli("learn", "in.csv").out.splitlines() if line}
    fits = [message, *(message["fits"][name] for name in lines["term"][1:4])]
    assert [float(cell) for cell in lines["b"][:4]] == pytest.approx(
        [fit["coefficients"]["b"] for fit in fits], rel=1e-3
    )
    assert lines["one"][-1] == "constant"
    assert "redundant" in (lines["a"][-1], lines["twice"][-1])


def test_predictions_are_made_before_learning_and_point_to_their_rows(cli, write_csv, shops):
    y = shops["y"].astype(object)
    y[[10, 20]], y[500] = "", 1000.0
    result = cli("learn", write_csv("in.csv", shops | {"y": y}), "--predictions", "out.csv")
    rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    source = Path("in.csv").read_text().splitlines()
    assert len(rows) == 598
    assert all(source[int(row["row"]) - 1].endswith("," + row["actual"]) for row in rows)
    assert float(rows[498]["prediction"]) == pytest.approx(shops["y"][500], abs=0.5)
    assert "Rejected 2 rows of in.csv (no_target; rows 12, 22)" in result.err


def test_history_has_a_message_at_every_solve(cli, write_csv, shops):
    cli("learn", write_csv("in.csv", shops), "--window", 400, "--history", "out.jsonl")
    samples = [json.loads(line)["samples"] for line in Path("out.jsonl").read_text().splitlines()]
    assert samples == [2, 3, 4, 8, 16, 32, 64, 100, 200, 300, 400, 500, 600]


def test_two_halves_through_a_state_file_equal_the_whole(cli, write_csv, shops):
    whole = cli("learn", write_csv("all.csv", shops), "--json").message
    for half in (slice(0, 333), slice(333, None)):
        write_csv("half.csv", {name: cells[half] for name, cells in shops.items()})
        resumed = cli("learn", "half.csv", "--json", "--state", "model.state").message
    assert (resumed["samples"], resumed["version"]) == (600, 2)
    assert (resumed["coefficients"], resumed["fits"]) == (whole["coefficients"], whole["fits"])


def test_a_line_for_each_key(cli, write_csv, shops):
    write_csv("in.csv", shops)
    messages = cli("learn", "in.csv", "--model-per", "zone", "--json").messages
    intercepts = {message["key"]: message["fits"]["exact"]["intercept"] for message in messages}
    assert intercepts == pytest.approx({"north": 1, "south": 11}, abs=0.05)
    shown = cli("learn", "in.csv", "--model-per", "zone").out
    assert "2 models: 600 rows learned" in shown
    header, *lines = map(str.split, shown.split("\n\n")[2].splitlines())
    assert {key: dict(zip(header[1:], map(float, cells), strict=True)) for key, *cells in lines} == {
        message["key"]: pytest.approx(message["coefficients"], rel=1e-3) for message in messages
    }


def test_a_misspelt_target_names_the_cure_and_touches_no_file(cli, write_csv, shops, tmp_path):
    write_csv("in.csv", {"a": shops["a"], "price": shops["y"]})
    Path("out.csv").write_text("yesterday's")
    line = cli("learn", "in.csv", "--target", "prise", "--predictions", "out.csv", "--state", "s").error(1)
    assert "prise" in line
    assert "price" in line
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "out.csv"]
    assert Path("out.csv").read_text() == "yesterday's"


def test_a_misspelt_feature_is_reported(cli, write_csv, shops):
    result = cli("learn", write_csv("in.csv", shops), "--features", "a,zones")
    assert "'zones'" in result.err
    assert "'zone'" in result.err


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--predictions in.csv", "would overwrite in.csv"),
        ("--report link.csv", "would overwrite link.csv"),
        ("--history out --state ./out", "would overwrite out"),
        ("--report nowhere/r.html", "cannot write in nowhere"),
        ("--report .", "needs the name of a file"),
    ],
)
def test_outputs_that_would_fail_or_destroy_are_refused_first(cli, write_csv, shops, flags, complaint):
    Path("link.csv").symlink_to(write_csv("in.csv", shops))
    assert complaint in cli("learn", "in.csv", *flags.split()).error(2)


@pytest.mark.parametrize("content", ["", "a,y\n"])
def test_a_file_without_rows_is_a_failure(cli, content):
    Path("in.csv").write_text(content)
    assert "no rows" in cli("learn", "in.csv").error(1)


def test_a_european_spreadsheet_with_the_file_flags(cli):
    Path("in.csv").write_text("größe\ty\n" + "".join(f"{k},5\t{2 * k + 2},0\n" for k in range(50)), "cp1252")
    message = cli(
        "learn", "in.csv", "--json", "--delimiter", "tab", "--decimal", ",", "--encoding", "cp1252"
    ).message
    assert message["fits"]["exact"]["coefficients"] == pytest.approx({"größe": 2})


def test_standard_input_equals_the_file(cli, write_csv, shops):
    expected = cli("learn", write_csv("in.csv", shops), "--json").message
    call = [sys.executable, "-m", "stream_lr", "learn", "-", "--json"]
    done = subprocess.run(call, input=Path("in.csv").read_bytes(), capture_output=True, check=True)
    assert json.loads(done.stdout)["fits"] == expected["fits"]
    assert done.stderr == b""  # No progress bar, and nothing compiled again.


def test_names_are_not_taken_for_markup_or_escapes(cli, write_csv, shops):
    columns = {"[bold]a[/red]": shops["a"], ":smile:\x1b[2J": shops["b"], "y": shops["y"]}
    out = cli("learn", write_csv("in.csv", columns)).out
    assert "[bold]a[/red]" in out
    assert ":smile:\\x1b[2J" in out
    assert "\x1b" not in out


def test_a_run_that_is_terminated_leaves_no_file(tmp_path):
    call = [sys.executable, "-m", "stream_lr", "learn", "-", "--predictions", "out.csv", "--state", "state"]
    with subprocess.Popen(call, stdin=subprocess.PIPE, cwd=tmp_path) as process:
        process.stdin.write(b"x,y\n" + b"1,2\n2,5\n" * 50_000)
        process.stdin.flush()
        wait_for(lambda: list(tmp_path.iterdir()))
        process.terminate()
        assert process.wait() == 143
    assert list(tmp_path.iterdir()) == []


def test_a_next_file_whose_rows_are_all_rejected_fails_and_keeps_the_state(cli, write_csv, shops):
    assert cli("learn", write_csv("in.csv", shops), "--state", "s").status == 0
    before = Path("s").read_bytes()
    shops["Y"] = shops.pop("y")
    assert "did you mean 'Y'" in cli("learn", write_csv("next.csv", shops), "--state", "s").error(1)
    assert Path("s").read_bytes() == before


def test_a_next_file_that_lacks_a_field_of_the_model_is_pointed_out(cli, write_csv, shops):
    assert "no field" not in cli("learn", write_csv("in.csv", shops), "--state", "s").err
    shops["Zone"] = shops.pop("zone")
    result = cli("learn", write_csv("next.csv", shops), "--state", "s")
    assert "no field 'zone', so it was learned as missing in every row. Is it 'Zone'?" in result.err


@pytest.mark.parametrize(("command", "key"), [("learn", "history"), ("fit", "report"), ("demo", "save")])
def test_no_output_overwrites_the_config_file(cli, write_csv, shops, command, key):
    Path("c.toml").write_text(f'{key} = "c.toml"')
    file = [] if command == "demo" else [write_csv("in.csv", shops)]
    assert "also --config" in cli(command, *file, "--config", "c.toml").error(2)
    assert Path("c.toml").read_text() == f'{key} = "c.toml"'


def test_a_next_file_without_rows_fails_but_one_of_idle_updates_does_not(cli):
    rows = [{"id": f"{n:024x}", "x": n % 7, "price": n} for n in range(50)]
    for op in "cu":
        events = [{"before": None, "after": row, "op": op} for row in rows]
        Path("in.jsonl").write_text(json.dumps({"events": events}))
        message = cli("learn", "in.jsonl", "--target", "price", "--state", "s", "--json").message
    assert (message["samples"], message["skipped"]) == (50, 50)
    Path("in.csv").write_text("x,price\n")
    assert "no rows" in cli("learn", "in.csv", "--target", "price", "--state", "s").error(1)


def test_rows_are_found_by_the_target_and_by_the_models_fields(cli):
    rows = [{"x": n, "price": 3 * n} for n in range(50)]
    Path("in.jsonl").write_text(json.dumps({"count": 50, "rows": rows}))
    Path("model.json").write_text(cli("fit", "in.jsonl", "--target", "price", "--json").out)
    lines = cli("predict", "model.json", "in.jsonl").out.splitlines()
    assert [float(line.split(",")[-1]) for line in lines[1:]] == pytest.approx(range(0, 150, 3), abs=1e-9)


def test_a_repeated_command_says_that_it_adds_to_its_state(cli, write_csv, shops):
    assert "Added" not in cli("learn", write_csv("in.csv", shops), "--state", "s").err
    assert "Added to the 600 rows that s had learned" in cli("learn", "in.csv", "--state", "s").err
