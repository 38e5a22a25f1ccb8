import csv
import io
import json
from pathlib import Path

import pandas as pd
import pytest

from stream_lr import Model


@pytest.fixture
def model(cli, write_csv, shops):
    Path("model.json").write_text(cli("fit", write_csv("train.csv", shops), "--json").out)
    return Model.from_json(Path("model.json").read_text())


@pytest.fixture
def score(cli):
    def run(content, *flags):
        Path("rows").write_bytes(content.encode())
        status, out, err = cli("predict", "model.json", "rows", *flags)
        assert status == 0, err
        return list(csv.DictReader(io.StringIO(out, newline=""))), err

    return run


@pytest.mark.parametrize(
    "content",
    [
        "id,zone,b,a\n007,south,0.50,1\n008,north,-1.25,2\n",
        "\ufeffOffers;;;\r\n\r\nid;zone;b;a\r\n007;south;0,50;1\r\n008;north;-1,25;2\r\n",
        '{"id": "007", "zone": "south", "b": 0.5, "a": 1}\n'
        '{"a": 2, "b": -1.25, "zone": "north", "id": "008"}\n',
    ],
)
def test_rows_keep_their_cells_and_gain_the_models_prediction(model, score, content):
    rows, err = score(content)
    expected = [model.predict({"a": 1, "b": 0.5, "zone": "south"}), model.predict({"a": 2, "b": -1.25})]
    assert [float(row["prediction"]) for row in rows] == pytest.approx(expected, rel=1e-14)
    assert [row["id"] for row in rows] == ["007", "008"]
    assert (list(rows[0]), err) == (["id", "zone", "b", "a", "prediction"], "")


def test_text_never_becomes_a_formula_and_numbers_stay_numbers(model, score):
    notes = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|x", "\t=1", "-1.5e-3", "+47 555 0100", 'a "b",\nc', "größe"]
    text = io.StringIO()
    csv.writer(text).writerows([["a", "b", "zone", "=note"], *([-1, 0, "north", note] for note in notes)])
    rows, _ = score(text.getvalue())
    assert [row["'=note"] for row in rows] == [f"'{note}" for note in notes[:5]] + notes[5:]
    assert {row["a"] for row in rows} == {"-1"}


def test_rows_that_cannot_be_scored_keep_their_place(model, score):
    rows, err = score("a,b,zone\n1,0,north\n1,2,3,4,5\n$5,0,north\nsoon,0,east\n2,0,north\n")
    assert [(row["a"], bool(row["prediction"])) for row in rows] == [
        ("1", True),
        ("", False),
        ("$5", False),
        ("soon", True),
        ("2", True),
    ]
    for complaint in ("malformed; row 3", "number_format; row 4", "'a' holds text", "'zone' holds a level"):
        assert complaint in err


def test_an_earlier_prediction_column_is_kept_apart(model, score):
    (row,), _ = score("a,b,zone,prediction\n0,0,north,99\n")
    assert (row["input_prediction"], float(row["prediction"])) == ("99", model.message.intercept)


def test_absent_fields_are_named(cli, model, score):
    assert "no field 'zone', so it was scored as missing in every row" in score("a,b\n1,2\n")[1]
    Path("other.csv").write_text("a,b,Zone\n1,2,\n1,2,x\n")
    assert "field 'zone', and has 'Zone'" in cli("predict", "model.json", "other.csv").error(1)
    Path("other.csv").write_text("p,q\n1,2\n")
    assert "none of the model's fields" in cli("predict", "model.json", "other.csv").error(1)


def test_each_row_is_scored_by_its_keys_model(cli, write_csv, shops, score):
    Path("model.json").write_text(
        cli("learn", write_csv("in.csv", shops), "--model-per", "zone", "--json").out
    )
    rows, err = score("zone,a,b\nsouth,1,0\neast,1,0\nnorth,1,0\n")
    assert [float(row["prediction"] or "nan") for row in rows] == pytest.approx(
        [13, float("nan"), 3], abs=0.2, nan_ok=True
    )
    assert "no model for the key 'east'" in err


def test_a_misnamed_row_among_good_ones_gets_no_prediction(model, score):
    rows, err = score('{"a": 1, "zone": "north"}\n{"a": 1, "zoen": "south"}\n{"p": 1}\n{"a": null, "p": 1}\n')
    assert [bool(row["prediction"]) for row in rows] == [True, False, False, True]
    assert "rows 2, 3): it lacks the model's field 'zone', and has 'zoen'" in err


@pytest.mark.parametrize("flag", ["--model-per", "--categorical"])
@pytest.mark.parametrize("as_json", [False, True])
def test_labels_that_look_like_numbers_stay_apart(cli, write_csv, score, flag, as_json):
    labels = ["3.1", "3.10", "7", "007", "1000", "1e3", str(2**70), str(2**70 + 1)]
    rows = [{"k": k, "x": n % 7, "y": n % 7 + 100 * at} for n in range(40) for at, k in enumerate(labels)]
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    flags = (flag, "k", "--features", "x", "--serve", "exact", "--json")
    Path("model.json").write_text(cli("learn", write_csv("in.csv", columns), *flags).out)
    for at, k in list(enumerate(labels))[1::2]:
        cell = int(k) if len(k) > 9 else k
        (row,), _ = score(json.dumps({"k": cell, "x": 5}) if as_json else f"k,x\n{k},5\n")
        assert (row["k"], float(row["prediction"])) == (k, pytest.approx(5 + 100 * at, abs=0.1))


def test_a_model_that_was_indented_and_saved_by_powershell(model, score):
    Path("model.json").write_text(json.dumps(json.loads(model.message.to_json()), indent=2), "utf-16")
    assert float(score("a,b,zone\n0,0,north\n")[0][0]["prediction"]) == model.message.intercept


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", b"{}", b"[1]", b"\xff\x00\x80abc"])
def test_what_is_no_model_is_refused(cli, content):
    Path("model.json").write_bytes(content)
    assert "--json" in cli("predict", "model.json", "rows.csv").error(1)


@pytest.mark.parametrize(
    "content", ["a,b,zone\n,,\n1,0,north\n,,\n2,0,north\n\n", 'a\n""\n1\n""\n2\n', "a\n\n1\n\n2\n"]
)
def test_rows_of_empty_cells_keep_their_place(model, score, content):
    rows, _ = score(content)
    assert [row["a"] for row in rows] == ["", "1", "", "2"]
    assert [bool(row["prediction"]) for row in rows] == [False, True, False, True]


def test_a_sheets_fractions_are_not_scored_as_percents(cli):
    Path("train.csv").write_text("rate,y\n" + "".join(f"{n}.5%,{2 * n + 1}\n" for n in range(5, 40)))
    Path("model.json").write_text(cli("fit", "train.csv", "--json").out)
    pd.DataFrame({"rate": [0.125, 0.2]}).to_excel("fractions.xlsx", index=False)
    assert "save the sheet as CSV" in cli("predict", "model.json", "fractions.xlsx").error(1)
    pd.DataFrame({"rate": [12.5, 20]}).to_excel("percents.xlsx", index=False)
    rows = csv.DictReader(io.StringIO(cli("predict", "model.json", "percents.xlsx").out))
    assert [float(row["prediction"]) for row in rows] == pytest.approx([25, 40])


def test_a_number_with_no_log_is_pointed_out(cli, write_csv):
    write_csv("in.csv", {"x": list(range(1, 41)), "y": [n % 7 for n in range(40)]})
    Path("model.json").write_text(cli("fit", "in.csv", "--formula", "y ~ log(x)", "--json").out)
    assert cli("predict", "model.json", "in.csv").err == ""
    result = cli("predict", "model.json", write_csv("new.csv", {"x": [2, 0, -1, "NA"]}))
    assert result.err == "warning: In 2 rows, 'x' has no log, and was scored as missing.\n"


def test_keys_that_the_pool_scored_are_named(cli, write_csv, shops):
    learned = cli("learn", write_csv("in.csv", shops), "--model-per", "zone", "--pool", "--json")
    Path("model.json").write_text(learned.out)
    assert "pool" not in cli("predict", "model.json", "in.csv").err
    shops["zone"] = ["North", "North", *shops["zone"][2:]]
    result = cli("predict", "model.json", write_csv("new.csv", shops))
    assert "The pool scored 2 rows whose 'zone' has no model: 'North'." in result.err
