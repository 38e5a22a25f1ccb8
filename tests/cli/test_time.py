"""--time on the files that programs really write."""

import json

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
