"""`stream-lr export`, from a file of rows to a query."""

import csv
import io
import json
import sqlite3
from pathlib import Path

import pytest

from tests.support.databases import Database
from tests.support.streams import make_rows


@pytest.mark.parametrize("flags", [[], ["--model-per", "store"]])
@pytest.mark.parametrize("dialect", [[], ["--dialect", "sqlite"]])
def test_the_query_gives_what_predict_does(cli, flags, dialect):
    rows = [row | {"store": row["store"] + "ø"} for row in make_rows(200, keys=2)]
    Path("sales.jsonl").write_text("\n".join(map(json.dumps, rows)))
    Path("model.json").write_text(cli("learn", "sales.jsonl", "--json", *flags).out)
    printed = csv.DictReader(io.StringIO(cli("predict", "model.json", "sales.jsonl").out))
    sql = cli("export", "model.json", "--to", "sql", *dialect).out
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    found = Database("sqlite", sqlite3.connect(":memory:")).select(sql, columns)
    assert found == pytest.approx([float(row["prediction"]) for row in printed], abs=1e-9)


def test_the_model_may_come_through_a_pipe(cli, monkeypatch):
    Path("sales.jsonl").write_text("\n".join(map(json.dumps, make_rows(50))))
    Path("model.json").write_text(message := cli("fit", "sales.jsonl", "--json").out)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(message.encode())))
    assert cli("export", "-").out == cli("export", "model.json").out != ""


def test_what_cannot_be_exported_is_named(cli):
    Path("model.json").write_text("x,y\n1,2\n")
    assert "is not a model in JSON" in cli("export", "model.json", "--to", "sql").error(1)
    assert "--to must be sql" in cli("export", "model.json", "--to", "onnx").error(2)
    assert "postgres, duckdb or sqlite" in cli("export", "model.json", "--dialect", "mysql").error(2)
