import random

import pandas as pd
import pyarrow as pa
import pytest

from stream_lr import Model
from stream_lr.rows.amounts import read_amount
from stream_lr.rows.batch import batch_from_columns, batch_from_dicts
from stream_lr.rows.cells import MISWRITTEN
from tests.support.encoding import Encoded, as_arrow, as_json
from tests.support.learning import feed, latest, learned, new_models

VALUES = [round(random.Random(n).uniform(-500, 3000), 2) for n in range(60)]
FORMS = [
    "{} sqm",
    "{}kg",
    "{} m²",
    "{} m2",
    "{} km/h",
    "{}°C",
    "{} sq. ft.",
    "{}%",
    "{} %",
    "{}V",
    "{:.2f} €",
]
FORMS += ["${:,.2f}", "£{:.2f}", "USD {:,.2f}", "{:,.2f} EUR", "R$ {:.2f}", "${:.2f}/hr", "CHF {:_.2f}"]


def written(form, value):
    return form.format(value).replace("_", "'")


@pytest.mark.parametrize("form", FORMS)
def test_a_column_in_one_notation_is_a_number_whatever_form_the_rows_come_in(form):
    rows = [{"x": written(form, x), "y": written(form, y)} for x, y in zip(VALUES, VALUES[::-1], strict=True)]
    for encoded in (
        Encoded().dicts(rows, chunk=1),
        Encoded().records(as_json(rows)),
        Encoded().records([as_arrow(pa.Table.from_pylist(rows))]),
        Encoded().batches([batch_from_columns(pd.DataFrame(rows))]),
    ):
        assert (encoded.names, encoded.column("x"), encoded.y) == (["x"], VALUES, VALUES[::-1])


@pytest.mark.parametrize(
    ("text", "amount"),
    [
        ("-$1,234", (-1234, "$")),
        ("($5.50)", (-5.5, "$")),
        ("−4 °C", (-4, "°C")),
        ("₹12,34,567", (1234567, "₹")),
        ("1 234.5 kr", (1234.5, "kr")),
        ("2 years", (2, "year")),
        ("5 ms", (5, "ms")),
        ("1.234 kg", (1.234, "kg")),
        *((text, (MISWRITTEN, "€")) for text in ("1.234 €", "€1,234", "1.234,50 €", "1,5 €")),
        *(
            (text, None)
            for text in ("12", "1,5", "2nd", "10 am", "3 May", "5k", "Zone 3", "2026Q2", "1/2", "18+")
        ),
    ],
)
def test_amounts(text, amount):
    assert read_amount(text) == amount


def encode(cells, field="x"):
    return Encoded().dicts([{"x": 1, "y": 1} | {field: cell} for cell in cells])


def test_another_unit_is_never_merged(caplog):
    encoded = encode(["1 kg", "2 kg", "3 kg", "500 g", "4 kg"])
    assert encoded.column("x=(missing)") == [0, 0, 0, 1, 0]
    assert "is in 'kg', so '500 g' and other units count as missing" in caplog.text


@pytest.mark.parametrize(("field", "cells"), [("x", ["$1", "€2", "$3"]), ("y", ["1 kg", "2 g", "3 kg"])])
def test_another_currency_or_another_unit_in_the_target_rejects_its_row(field, cells):
    encoded = encode(cells, field)
    assert encoded.reasons == [(1, "number_format")]
    assert "its other numbers are in" in encoded.rejections[0].detail


@pytest.mark.parametrize(
    ("cell", "cause"),
    [(lambda n: f"{n} {'kg' if n % 2 else 'g'}", "different units"), ("{},5 kg".format, "misread")],
)
def test_a_column_that_cannot_be_read_is_named_with_the_cause(cell, cause, caplog):
    assert encode(map(cell, range(300))).names == []
    assert cause in caplog.text


@pytest.mark.parametrize(
    "levels", [["1A", "2A", "3A", "1B"], ["1 kg", "500 g", "2 kg"], ["1st", "2nd", "4th"]]
)
def test_labels_that_begin_with_digits_are_levels(levels):
    assert len(encode(levels * 20).names) == len(levels) - 1


@pytest.mark.parametrize("field", ["x", "y"])
@pytest.mark.parametrize("first", [[0, 0, 0, 0], [-999]])
def test_zeros_and_codes_need_no_unit(first, field):
    encoded = encode([*first, "$5", 0, "$7"], field)
    assert (encoded.y if field == "y" else encoded.column("x")) == [*first, 5, 0, 7]


def test_a_late_column_after_placeholders():
    encoded = encode([None] * 50 + ["unknown", "-", "1 year", "2 years", "?", "5 years", 7])
    assert encoded.column("x")[52:] == [1, 2, 2, 5, 7]


def test_readers_get_the_learners_prediction():
    areas = [-999 if n % 9 == 4 else abs(x) for n, x in enumerate(VALUES)]
    rows = [{"x": f"{x} m²", "fee": f"${n}", "y": f"{3 * abs(x) + n}%"} for n, x in enumerate(areas)]
    models = new_models(missing=("-7",))
    feed(models, [row | {"lift": True} if n % 3 else row for n, row in enumerate(rows)])
    cells = ["12 m²", "12m²", 12, "12 ft²", "1,5 m²", "-999 m²", -999, "-7 m²", None, "12e456x"]
    asked = [
        {"x": x, "fee": fee, "lift": lift} for x in cells for fee, lift in (("$1,200", None), ("€3", True))
    ]
    model = Model.from_json(latest(models).to_json())
    expected = pytest.approx(models.predict(batch_from_dicts(asked).rows))
    assert {field.name: field.missing for field in model.message.fields}["x"] == (-7, -999)
    assert [model.predict(row) for row in asked] == expected
    assert model.predict_many(asked) == expected
    assert model.predict_many(pd.DataFrame(asked)) == expected


@pytest.mark.parametrize(("yes", "no"), [(True, False), ("TRUE", "FALSE"), ("yes", "no"), ("x", "")])
@pytest.mark.parametrize("start", [0, 1, 100])
def test_a_flag_that_is_only_ever_true_is_false_when_absent(yes, no, start):
    flags = [n >= start and (n - start) % 3 == 0 for n in range(600)]
    rows = [{"a": n % 7, "y": n % 7 + 25 * on} | ({"lift": yes} if on else {}) for n, on in enumerate(flags)]
    message = learned(rows)
    assert (len(message.terms), message.filled) == (2, 0)
    asked = [{"a": 1, "lift": no}, {"a": 1, "lift": yes}, {"a": 1}]
    assert Model(message).predict_many(asked) == pytest.approx([1, 26, 1], abs=0.1)


def test_once_a_flag_has_been_false_its_absence_is_missing():
    encoded = encode([True, None, True, False, None])
    assert encoded.column("x=(missing)") == [0, 1, 0, 0, 1]


def test_a_row_may_lack_all_of_a_models_flags():
    message = learned([{"a": True, "y": 3} if n % 2 else {"y": 1} for n in range(200)])
    assert Model(message).predict({"other": 1}) == pytest.approx(1, abs=0.1)


def test_a_sorted_category_whose_first_level_looks_like_an_amount_keeps_its_levels():
    levels = ["3 beds"] * 30 + ["1-2 beds"] * 30 + ["4+ beds"] * 30
    assert Encoded().dicts([{"x": level, "y": 0} for level in levels]).names == ["x=1-2 beds", "x=4+ beds"]


def test_an_amount_that_is_slow_to_change_is_a_number_from_its_first_row():
    values = [20 + n // 50 for n in range(200)]
    assert Encoded().dicts([{"x": f"{value} °C", "y": 0} for value in values]).column("x") == values
