"""`learn --join-on`, with and without --labels."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support.joining import START, Joiner, late_stream

JOIN = ("--join-on", "id", "--json", "--predictions", "out.csv")


def write(name, records):
    frame = pd.DataFrame([each.value | {"at": START + each.time} for each in records])
    frame.to_csv(name, index=False)


def split(records):
    return [each for each in records if not each.source], [each for each in records if each.source]


def predictions():
    return pd.read_csv("out.csv", float_precision="round_trip").sort_values("row")


@pytest.mark.parametrize("in_one_file", [False, True])
def test_a_back_test_gives_what_the_service_would_have(cli, in_one_file):
    delays = np.random.default_rng(0).integers(-3, 60, 600)
    rows, labels = split(late_stream(600, delays, wander=0.1)[0])
    records = sorted(rows + labels, key=lambda each: each.time)
    write("rows.csv", records if in_one_file else rows)
    write("labels.csv", sorted(labels, key=lambda each: (each.value["id"] % 7, each.time)))
    labels.sort(key=lambda each: (each.time, each.value["id"] % 7))
    records = records if in_one_file else sorted(rows + labels, key=lambda each: each.time)
    flags = (
        "--time",
        "at",
        "--label-timeout",
        "50s",
        "--interval",
        0.9,
        *["--labels", "labels.csv"] * (not in_one_file),
    )
    message = cli("learn", "rows.csv", *JOIN, *flags).message

    service = Joiner(time="at", label_timeout="50s")
    service.send([each._replace(value=each.value | {"at": START + each.time}, time=None) for each in records])
    [expected], learned = service.messages(), {offset for offset, _ in service.learned}
    assert 50 < message["labels"]["expired"] < 120
    for part in ("samples", "rejected", "labels", "cost"):
        assert message[part] == expected[part]
    published = np.array([each[2:] for each in service.predictions if each[0] in learned], float)
    np.testing.assert_array_equal(predictions()[["prediction", "low", "high"]], published)


def test_without_times_labels_come_as_early_as_their_order_allows(cli):
    Path("rows.csv").write_text("id,a\n" + "".join(f"{at},{at}\n" for at in (1, 2, 3, 4, 5, 1)))
    Path("labels.csv").write_text("id;y\n99;0\n3;3,5\n1;1\n2;2\n2;7\n4;4\n1;6\n")
    result = cli("learn", "rows.csv", "--labels", "labels.csv", *JOIN)
    assert predictions().actual.tolist() == [1, 2, 3.5, 4, 6]
    assert predictions().prediction.isna().tolist() == [True, True, True, False, False]
    assert result.message["labels"] == {"waiting": 1, "expired": 0, "unmatched": 2, "early": 1}
    assert "There is no --time" in result.err
    assert "1 row of labels.csv (unmatched; row 6)" in result.err


def test_rows_wait_in_a_state_file_for_the_next_files_labels(cli):
    rows, labels = split(late_stream(100, 5)[0])
    write("monday.csv", rows)
    write("tuesday.csv", labels)
    flags = ("--join-on", "id", "--ignore", "at", "--state", "state", "--json")
    first = cli("learn", "monday.csv", *flags)
    assert (first.status, first.out) == (0, "")
    message = cli("learn", "tuesday.csv", *flags).message
    assert (message["samples"], message["labels"]["waiting"]) == (100, 0)


def test_history_and_report_go_with_a_join(cli):
    write("rows.csv", late_stream(300, 5)[0])
    flags = ("--ignore", "at", "--history", "history.jsonl", "--report", "report.html")
    assert cli("learn", "rows.csv", *JOIN, *flags).message == cli(
        "learn", "rows.csv", *JOIN, *flags[:2]
    ).message | {"timestamp": pytest.approx(pd.Timestamp.now("UTC").timestamp(), abs=1e4)}
    solves = [json.loads(line)["samples"] for line in Path("history.jsonl").read_text().splitlines()]
    assert solves == [2, 3, 4, 8, 16, 32, 64, 128, 256]
    assert "before the labels" in Path("report.html").read_text()


@pytest.mark.parametrize(
    ("labels", "flags", "status", "words"),
    [
        ("id,y\n1,2\n", (), 2, "--labels needs --join-on"),
        (
            "ID,y\n1,2\n",
            ("--join-on", "id"),
            1,
            "labels.csv: no row has the field 'id' that --join-on names (did",
        ),
        ("id,delay\n1,2\n", ("--join-on", "id"), 1, "no row has the field 'y' that --target names"),
        ("key,y\n1,2\n", ("--join-on", "key"), 1, "Nothing could be joined: no row has the field 'key'"),
        ("id,y\n001,2\n", ("--join-on", "id"), 1, "none of 1 label found its row"),
        ("id,y\n1,2\n", ("--join-on", "id", "--predictions", "labels.csv"), 2, "which is also --labels"),
        ("id,y\n1,2\n", ("--join-on", "id", "--label-timeout", "5"), 2, "a time such as 90s"),
    ],
)
def test_a_mistake_is_named(cli, labels, flags, status, words):
    Path("rows.csv").write_text("id,a\n1,5\n2,6\n")
    Path("labels.csv").write_text(labels)
    assert words in cli("learn", "rows.csv", "--labels", "labels.csv", *flags).error(status)


def test_one_table_with_both_times_is_its_own_labels(cli):
    records, y = late_stream(200, 20)
    rows, labels = split(records)
    write("rows.csv", rows)
    write("labels.csv", labels)
    pd.read_csv("rows.csv", dtype=str).assign(y=y, landed=START + np.arange(200) + 20).to_csv(
        "all.csv", index=False
    )
    cli("learn", "rows.csv", "--labels", "labels.csv", "--time", "at", *JOIN)
    expected = predictions()
    flags = ("--time", "at", "--label-time", "landed")
    assert cli("learn", "all.csv", "--labels", "all.csv", *flags, *JOIN).message["rejected"] == 0
    pd.testing.assert_frame_equal(predictions(), expected)


def test_labels_without_times_do_not_time_out(cli):
    rows, labels = split(late_stream(200, 0)[0])
    write("rows.csv", rows)
    pd.DataFrame([each.value for each in labels[::-1]]).to_csv("labels.csv", index=False)
    result = cli(
        "learn", "rows.csv", "--labels", "labels.csv", "--time", "at", "--label-timeout", "5s", *JOIN
    )
    assert result.message["samples"] == 200
    assert "labels.csv has no times in 'at'" in result.err


@pytest.mark.parametrize(
    ("written", "cause"), [("01/02/2026 10:00", "the month first"), (46023.5, "no epoch")]
)
def test_label_times_that_cannot_be_read_are_named_and_not_guessed(cli, written, cause):
    rows, labels = split(late_stream(100, 10)[0])
    write("rows.csv", rows)
    write("labels.csv", labels)
    frame = pd.read_csv("labels.csv").astype({"at": object})
    command = ("learn", "rows.csv", "--labels", "labels.csv", "--time", "at", *JOIN)
    frame.loc[98:, "at"] = written
    frame.to_csv("labels.csv", index=False)
    result = cli(*command)
    assert result.message["samples"] == 100
    assert "2 labels of labels.csv had no usable time" in result.err
    assert f"in row 100, the time 'at' is '{written}'" in result.err
    frame.assign(at=written).to_csv("labels.csv", index=False)
    result = cli(*command)
    assert result.status == 1
    assert f"has a usable time: in row 2, the time 'at' is '{written}'" in result.err
    assert cause in result.err


@pytest.mark.parametrize("text", ["", "id,y\n"])
def test_an_empty_file_of_labels_is_named(cli, text):
    write("rows.csv", split(late_stream(30, 0)[0])[0])
    Path("labels.csv").write_text(text)
    assert "labels.csv has no labels" in cli("learn", "rows.csv", "--labels", "labels.csv", *JOIN).err
