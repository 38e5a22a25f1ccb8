import base64
import random
import uuid

import numpy as np
import pytest

from stream_lr.features.encoder import Encoder
from stream_lr.rows.batch import batch_from_dicts
from stream_lr.settings.model import ModelSettings
from tests.support.encoding import TRUTH, Encoded, flats


def with_field(cells, **options):
    return Encoded(**options).dicts([{"f": cell, "x": n, "y": 1} for n, cell in enumerate(cells)])


def test_a_category_covers_the_rows_from_before_it_was_sure():
    assert Encoded().dicts(flats(8)).coefficients() == pytest.approx(TRUTH)


@pytest.mark.parametrize(
    "cell",
    [
        lambda n: f"order-{n}",
        lambda n: f"order-{n // 3}",
        lambda n: str(uuid.UUID(int=random.Random(n).getrandbits(128))),
        lambda n: f"2024-05-01T10:{n // 50:02}:00Z",
        lambda n: f"{1 + n // 100}.5.2024",
        lambda n: f"March {1 + n // 100}, 2024",
        lambda n: f"user-{random.Random(n).randrange(5000)}",
        lambda n: "word " * 50 + str(n % 5),
    ],
    ids=["id", "id on three rows", "uuid", "repeated time", "date", "month name", "large pool", "long text"],
)
def test_identifiers_and_times_are_left_out_and_logged_once(cell, caplog):
    assert with_field(map(cell, range(2000))).names == ["x"]
    [line] = caplog.messages
    assert line.startswith("Field 'f' is left out")


@pytest.mark.parametrize(
    "cell",
    [lambda n: f"c{random.Random(n).randrange(100)}", lambda n: f"c{n % 100}", lambda n: f"c{n // 15}"],
    ids=["random", "in turn", "sorted"],
)
def test_a_hundred_levels_are_a_category(cell):
    cells = [cell(n) for n in range(1500)]
    encoded = with_field(cells)
    assert len(encoded.names) == 100
    assert encoded.column("f=c7") == [cell == "c7" for cell in cells]


@pytest.mark.parametrize(
    "first",
    [[None] * 5, ["oops"], [None] * 100, ["pending"] * 100, ["?", "?", "None", None] * 20, [1.0, "oops"]],
)
def test_a_number_stays_a_number_after_nulls_and_stray_words(first):
    encoded = with_field([*first, *(n + 0.5 for n in range(50))])
    assert sorted(encoded.names) == ["f", "f=(missing)", "x"]
    assert encoded.column("f")[-50:] == [n + 0.5 for n in range(50)]
    assert encoded.column("f=(missing)") == [not isinstance(cell, float) for cell in first] + [0] * 50


def test_stray_words_are_logged_once_and_counted(caplog):
    encoded = with_field([1, 2, 3, "oops", 4, "again"])
    assert encoded.encoder.filled == 2
    [line] = caplog.messages
    assert "'oops' counts as missing" in line


def test_a_word_that_is_there_or_not_is_a_flag():
    cells = ["sale", None] * 40
    assert with_field(cells).column("f=(missing)") == [cell is None for cell in cells]


def test_constant_text_makes_no_term():
    assert with_field(["reading"] * 100).names == ["x"]


def test_a_named_field_is_used_even_if_it_looks_like_times():
    days = [f"2024-05-{n:02}" for n in range(1, 6)]
    assert len(with_field(days, features=("f",)).names) == 4
    assert len(with_field(days, categorical=("f",)).names) == 5


@pytest.mark.parametrize("cell", ["1,5", "1,234.50", "1.234,50 €"])
def test_formatted_numbers_reject_their_rows_and_never_become_levels(cell):
    encoded = with_field([cell] * 50)
    assert encoded.names == []
    assert {reason for _, reason in encoded.reasons} == {"number_format"}
    assert f"'f' holds {cell!r}, a number with a decimal comma" in encoded.survey.nothing_learned()
    assert with_field([cell, "other"], categorical=("f",)).reasons == []


@pytest.mark.parametrize("size", [1, 2, 3, 7])
def test_base64_decimals_with_no_schema_never_become_levels(size, caplog):
    rng = random.Random(size)
    prices = [base64.b64encode(rng.randbytes(size)).decode() for _ in range(8)]
    encoded = with_field(prices * 50)
    assert not [name for name in encoded.names if name.startswith("f")]
    assert "base64" in caplog.text + encoded.survey.nothing_learned()


@pytest.mark.parametrize(
    "words",
    [
        "Oslo Rome NYSE blue iPad",
        "PartTime FullTime",
        "GasA GasW Grav OthW",
        "iPad iMac eBay WiFi PhDs mRNA",
        "LinkedIn FaceBook WhatsApp Gen2Plus",
        "1Fam 2Fam Km/h AB+x",
    ],
)
def test_words_are_not_taken_for_base64(words):
    assert len(with_field(words.split() * 5).names) == len(words.split())


def test_many_models_log_a_field_once(caplog):
    settings = ModelSettings(model_per="store")
    rows = batch_from_dicts([{"day": f"2024-05-{n + 1:02}", "y": 1} for n in range(9)]).rows
    for _ in range(3):
        Encoder(settings).encode(rows, np.arange(9))
    assert len(caplog.messages) == 1


def test_levels_that_differ_only_in_case_are_pointed_out(caplog):
    assert with_field(["Oslo", "Rome", "Oslo", "OSLO"]).names == ["x", "f=Rome", "f=OSLO"]
    assert "both 'Oslo' and 'OSLO'" in caplog.text


@pytest.mark.parametrize("number", [lambda n: n + 0.5, lambda n: n % 3], ids=["distinct", "repeating"])
@pytest.mark.parametrize(
    ("words", "features"),
    [(["unknown", "?", "-"], ()), (["unknown", "?", "-"], ("f", "x")), (["tbd", "ask", "soon", "later"], ())],
)
def test_a_field_that_begins_with_words_and_goes_on_in_numbers_is_a_number(words, features, number):
    numbers = [number(n) for n in range(200)]
    encoded = with_field(words + numbers, features=features)
    assert sorted(encoded.names) == ["f", "f=(missing)", "x"]
    assert encoded.column("f") == [number(1)] * len(words) + numbers
    assert encoded.column("f=(missing)") == [1] * len(words) + [0] * 200


def test_words_and_numbers_in_turn_are_a_category():
    assert len(with_field(["S", "M", "L", 38, 40, 42, 44] * 10).names) == 7


def test_a_number_too_large_for_a_term_is_not_recalled_into_one():
    assert with_field(["tbd", "ask", "soon", 1e200, *range(300)]).names == ["x"]


def test_a_panel_of_stores_in_turn_is_a_category(caplog):
    cells = [f"store{n % 200}" for n in range(2000)]
    encoded = with_field(cells)
    assert len(encoded.names) == 200
    assert encoded.column("f=store150") == [cell == "store150" for cell in cells]
    assert "used after all, as a category" in caplog.messages[-1]


@pytest.mark.parametrize(
    ("cell", "cause"), [("(42.7)", "parentheses"), ("42.7-", "after it"), ("−4", "typeset")]
)
def test_a_negative_number_in_another_form_is_named_as_such(cell, cause):
    assert cause in with_field([cell]).rejections[0].detail
