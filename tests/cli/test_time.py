"""--time on the files that programs really write."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd

OPTIONS = ("--time", "sold at", "--timezone", "America/New_York", "--formula", "y ~ `sold at` + x", "--json")


def debezium(frame, kind, counts):
    column = {"field": "sold at", "type": "int64", "name": f"io.debezium.time.{kind}"}
    schema = {"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": [column]}]}
    rows = frame.assign(**{"sold at": counts}).to_dict("records")
    events = ({"before": None, "after": row, "op": "c", "source": {"db": "shop"}} for row in rows)
    return "".join(json.dumps({"schema": schema, "payload": event}) + "\n" for event in events)


def test_each_form_of_a_date_gives_the_same_model(cli, tmp_path):
    days = pd.Series(pd.date_range("2026-02-20", periods=60))
    frame = pd.DataFrame({"sold at": days, "x": np.arange(60) % 9 / 4, "y": np.arange(60) ** 2 % 17})
    zoned = days.dt.tz_localize("America/New_York")
    frame.to_csv("dates.csv", index=False)
    frame.to_csv("german.csv", index=False, sep=";", decimal=",", date_format="%d.%m.%Y")
    frame.to_excel("dates.xlsx", index=False)
    frame.assign(**{"sold at": zoned}).to_parquet("zoned.parquet")
    frame.assign(**{"sold at": days.dt.date}).to_parquet("dates.parquet")
    (tmp_path / "days.jsonl").write_text(debezium(frame, "Date", (days - pd.Timestamp(0)).dt.days))
    (tmp_path / "ns.jsonl").write_text(debezium(frame, "NanoTimestamp", zoned.dt.as_unit("ns").astype(int)))
    first, *others = (cli("learn", path, *OPTIONS).message for path in sorted(tmp_path.iterdir()))
    assert [each | {"timestamp": 0} for each in others] == [first | {"timestamp": 0}] * 6
    assert first["samples"] == 60
    assert {it["name"]: it["levels"][:2] for it in first["fields"] if "levels" in it} == {
        "sold at.hour": ["0"],
        "sold at.month": ["Feb", "Mar"],
        "sold at.weekday": ["Fri", "Sat"],
    }

    (tmp_path / "model.json").write_text(json.dumps(first))
    (tmp_path / "asked.csv").write_text("sold at,x\n2026-05-01,1\n5/1/2026,1\n")
    result = cli("predict", "model.json", "asked.csv")
    assert [line.endswith(",") for line in result.out.splitlines()] == [False, False, True]
    assert "(bad_time; row 3)" in result.err


def test_only_a_formula_loads_formulaic_and_pandas(tmp_path):
    frame = pd.DataFrame(
        {"at": pd.date_range("2026-02-20", periods=60), "k": ["a", "b"] * 30, "y": range(60)}
    )
    frame.to_csv(tmp_path / "rows.csv", index=False)
    frame.to_parquet(tmp_path / "rows.parquet")
    script = """
import contextlib, sys, stream_lr, stream_lr.cli.commands.run
from stream_lr.__main__ import main
stream_lr.Follower, stream_lr.StreamRegressor(time="at").learn_one({"at": "2026-02-20"}, 1)
for words in sys.argv[1:]:
    sys.argv[1:] = words.split()
    with open("out" if "--json" not in words else "model.json", "w") as out, contextlib.redirect_stdout(out):
        try:
            assert not main()
        except SystemExit as end:
            assert not end.code
    print(words, *sorted({"formulaic", "pandas"} & set(sys.modules)), sep="|")
"""
    plain = [
        "learn --help",
        "learn rows.csv --time at --floor 0 --json",
        "fit rows.parquet --time at",
        "predict model.json rows.csv",
        "predict model.json rows.parquet",
    ]
    command = [sys.executable, "-c", script, *plain, "fit rows.csv --formula y~k"]
    lines = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    assert lines == [*plain, "fit rows.csv --formula y~k|formulaic|pandas"]
