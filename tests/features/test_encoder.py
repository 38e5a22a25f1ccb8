import math
import os
import random
import subprocess
import sys
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from stream_lr.features.encoder import Column, Encoder
from stream_lr.features.plan import Plan
from stream_lr.features.schema import Schema
from stream_lr.formats.decoder import Decoder
from stream_lr.rows.batch import batch_from_dicts
from stream_lr.rows.columns import Rows
from stream_lr.rows.keys import split_by_key
from stream_lr.settings.model import ModelSettings, Ordinal
from stream_lr.state.packing import pack, unpack
from tests.support.encoding import TRUTH, Encoded, as_arrow, as_json, flats
from tests.support.learning import feed, new_models

SIZES = (Ordinal("size", ("S", "M", "L")),)


def untidy_rows(seed, count=400):
    """Fields come and go, change their kind, and get their rows rejected."""
    rng = random.Random(seed)
    makers = {
        "a": lambda n: rng.choice([rng.gauss(0, 1)] * 20 + [None, "oops", 1e200, "1,5"]),
        "late": lambda n: rng.random() if n > 90 else None,
        "city": lambda n: rng.choice(["Oslo", "Bodø", "NA", 7, *"abcdef"[: n // 50]]),
        "sorted": lambda n: f"batch {n // 70}",
        "id": lambda n: f"id-{n}",
        "size": lambda n: rng.choice(["S", "M", "L", "XL"]),
        "zone": lambda n: rng.choice([1, "1.0", "01", True]),
        "y": lambda n: rng.gauss(0, 1),
    }
    return [{name: make(n) for name, make in makers.items() if rng.random() > 0.02} for n in range(count)]


def untidy_encoder(**options):
    return Encoded(degree=2, ordinal=SIZES, categorical=("zone",), **options)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("max_terms", [9, 2000])
def test_chunks_field_order_and_restarts_change_nothing(seed, max_terms):
    rows = untidy_rows(seed)
    whole = untidy_encoder(max_terms=max_terms).dicts(rows)
    assert np.isfinite(whole.x).all()
    for chunk in (1, 7, 64):
        rng, parts = random.Random(chunk), untidy_encoder(max_terms=max_terms)
        shuffled = [dict(rng.sample(list(row.items()), len(row))) for row in rows]
        for start in range(0, len(rows), chunk):
            parts.records(as_json(shuffled[start : start + chunk]))
            if rng.random() < 0.3:
                parts.encoder = Encoder.restore(parts.settings, unpack(pack(parts.encoder.state())))
        assert parts.bits() == whole.bits()
        assert parts.encoder.state() == whole.encoder.state()
        assert [r.detail for r in parts.rejections] == [r.detail for r in whole.rejections]


def test_the_hash_seed_changes_nothing():
    script = (
        "import sys; from tests.features.test_encoder import *;"
        "done = untidy_encoder().dicts(untidy_rows(0)); print(done.bits(), done.encoder.state())"
    )
    environment = os.environ | {"PYTHONHASHSEED": "12345", "PYTHONIOENCODING": "utf-8"}
    other = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, check=True)
    here = untidy_encoder().dicts(untidy_rows(0))
    assert other.stdout.decode().strip() == f"{here.bits()} {here.encoder.state()}"


@pytest.mark.parametrize("seed", range(3))
def test_earlier_rows_are_extended_to_what_the_final_terms_give(seed):
    rows = untidy_rows(seed)
    encoded = untidy_encoder().dicts(rows)
    before = encoded.encoder.state()
    again = encoded.encoder.peek(batch_from_dicts(rows).rows, np.array(encoded.origins))
    assert np.array_equal(again, encoded.x)
    assert encoded.encoder.state() == before


def test_a_rejected_row_leaves_no_trace():
    rows = untidy_rows(5)
    everything = untidy_encoder().dicts(rows)
    only_good = untidy_encoder().dicts([rows[origin] for origin in everything.origins])
    assert len(everything.rejections) > 20
    assert everything.encoder.state() == only_good.encoder.state()


@pytest.mark.parametrize("place", [0, 30])
@pytest.mark.parametrize("wild", [{"area": 1e200}, {"y": -1e200}, {"area": 10**400}, {"new": "1e999"}])
def test_a_huge_value_is_rejected(wild, place):
    rows = flats()
    rows.insert(place, rows[0] | wild)
    encoded = Encoded().records(as_json(rows))
    assert encoded.reasons == [(place, "value_too_large")]
    assert encoded.bits() == Encoded().dicts(flats()).bits()


def test_the_limit_applies_to_powers_and_not_to_unused_fields():
    rows = [{"x": 1e25, "y": 1}]
    assert Encoded(degree=2).dicts(rows).reasons == []
    assert Encoded(degree=3).dicts(rows).reasons == [(0, "value_too_large")]
    assert Encoded(degree=3, ignore=("x",)).dicts(rows).reasons == []


def test_targets_and_weights():
    cells = [
        (1, 2),
        ("3", "0.5"),
        (None, 1),
        (math.nan, 1),
        ("high", 1),
        (1, None),
        (1, 0),
        (1, -1),
        (1, "a"),
    ]
    encoded = Encoded(weight="w").dicts([{"y": y, "w": w} for y, w in cells])
    assert (encoded.y, encoded.weight, encoded.names) == ([1, 3], [2, 0.5], [])
    assert [reason for _, reason in encoded.reasons] == ["no_target"] * 2 + ["bad_target"] + [
        "bad_weight"
    ] * 4


def test_a_field_appears_late_and_another_goes_missing():
    encoded = Encoded().dicts([{"y": 0} | row for row in [{"a": 1}, {"a": 3}, {"a": 2, "b": 5}, {"b": 6}]])
    assert encoded.names == ["a", "b", "b=(missing)", "a=(missing)"]
    assert encoded.x.tolist() == [[1, 5, 1, 0], [3, 5, 1, 0], [2, 5, 0, 0], [2, 6, 0, 1]]
    assert encoded.encoder.filled == 1
    assert encoded.encoder.columns[:3] == (Column(False, 3, 2.0), Column(False, 2, 5.0), Column(True, -1))


@pytest.mark.parametrize("rows_before", [0, 100])
@pytest.mark.parametrize("place", range(3))
def test_one_wild_value_becomes_neither_fill_nor_origin(place, rows_before):
    values = [4.0, 5.0]
    values.insert(place, 1e12)
    rows = [{"y": 0}] * rows_before + [{"x": x, "y": 0} for x in [*values, None]]
    [field] = Encoded(degree=2).dicts(rows).encoder.fields
    assert (field.fill, field.origin) == (5, 5)


def test_a_category_appears_late():
    zones = ["north"] * 1000 + ["north", "south"] * 50
    rows = [
        {"x": n % 9, "zone": zone, "y": 2 * (n % 9) + 10 * (zone == "south")} for n, zone in enumerate(zones)
    ]
    expected = {"intercept": 0, "x": 2, "zone=south": 10}
    assert Encoded().dicts(rows).coefficients() == pytest.approx(expected, abs=1e-9)


def test_ordinal_levels_count_from_zero():
    encoded = Encoded(ordinal=SIZES).dicts([{"size": size, "y": 0} for size in ["L", "S", " M", "XL", None]])
    assert encoded.column("size") == [2, 0, 1, 1, 1]
    assert encoded.column("size=(missing)") == [0, 0, 0, 1, 1]


def test_an_ordinal_level_may_be_spelt_like_a_missing_cell():
    rows = [{"f": level, "y": 0} for level in ["NA", "low", "NA"]]
    assert Encoded(ordinal=(Ordinal("f", ("NA", "low")),)).dicts(rows).x.tolist() == [[0], [1], [0]]


def test_powers_and_products_come_out_raw():
    points = np.random.default_rng(0).uniform(5, 9, (60, 2))
    rows = [{"a": a, "b": b, "y": 1 + 2 * a - b**2 + 0.5 * a * a * b} for a, b in points]
    zeros = dict.fromkeys(["b", "a*b", "a^2", "a*b^2", "a^3", "b^3"], 0)
    expected = {"intercept": 1, "a": 2, "b^2": -1, "a^2*b": 0.5} | zeros
    assert Encoded(degree=3).dicts(rows).coefficients() == pytest.approx(expected, abs=1e-8)


def test_rounding_noise_makes_no_products():
    rows = [{"c": [0.3, 0.1 + 0.2][n % 2], "x": n, "y": 0} for n in range(9)]
    assert not any(Encoded(degree=2).dicts(rows).column("c*x"))


def test_a_degree_beyond_the_cap_keeps_the_lower_powers():
    rows = [{f"x{j}": n + j for j in range(30)} | {"y": 0} for n in range(5)]
    encoder = Encoded(degree=12, max_terms=600).dicts(rows).encoder
    degrees = [sum(factor.power for factor in term.factors) for term in encoder.terms]
    assert np.bincount(degrees).tolist() == [0, 30, 465, 105]
    assert encoder.to_raw().shape == (601, 601)


def test_fields_and_ignore():
    assert Encoded(features=("area",), categorical=("rooms",)).dicts(flats(3)).names == [
        "area",
        "rooms=2",
        "rooms=3",
    ]
    rows = [row | {"meta": {"n": n}} for n, row in enumerate(flats())]
    assert Encoded(ignore=("meta",)).dicts(rows).coefficients() == pytest.approx(TRUTH)


def test_users_text_does_not_collide_with_generated_names():
    levels = ["0", "1", "(missing)", "`(missing)`", None, "1=2"]
    numbers = ["a", "b", "a*b", "a^2", "x=1", "`a*b`", "intercept", ""]
    rows = [dict.fromkeys(numbers, n) | {"x": level, "y": 0} for n, level in enumerate(levels)]
    names = Encoded(degree=2, categorical=("x",)).dicts(rows).names
    assert len(set(names)) == len(names) == 8 + 36 + 5
    assert {"a*b", "`a*b`", "x=1", "`x=1`", "x=(missing)", "x=`(missing)`"} <= set(names)


@pytest.mark.parametrize(
    ("row", "options", "terms"),
    [
        (lambda n: {"c": f"level {n}"}, {"categorical": ("c",)}, 255),
        (lambda n: {f"field {n // 3}": n}, {"max_terms": 100}, 100),
        (lambda n: {f"field {n}": n}, {"max_terms": 100}, 64),
        (lambda n: {f"field {n}": "word"}, {}, 0),
    ],
    ids=["levels", "numeric fields", "numbers that come once", "text fields"],
)
def test_caps_bound_the_state(row, options, terms, caplog):
    encoded = Encoded(**options).records(as_json(row(n) | {"y": 0} for n in range(5000)))
    assert (len(encoded.y), len(encoded.names)) == (5000, terms)
    assert encoded.encoder.overflowed > 4500
    assert len(pack(encoded.encoder.state())) < 50_000
    assert caplog.text.count("counted as overflowed") == 1


@pytest.mark.parametrize("junk", [{"f{}": 1.5}, {"f{}": "a"}, {"f{}_ts": 1.8e9}], ids=str)
def test_a_flood_of_names_does_not_blind_a_model(junk):
    [(name, cell)] = junk.items()
    rows = [{"y": 0}] * 40 + [{name.format(n): cell, "y": 0} for n in range(600)]
    rows += [{"area": n % 7, "city": ["Oslo", "Rome"][n % 2], "y": 0} for n in range(500)]
    encoded = Encoded(max_terms=50).dicts(rows)
    assert encoded.column("area")[-200:] == [row["area"] for row in rows[-200:]]
    assert sum(name.startswith("city=") for name in encoded.names) == 2  # A level, and missing.
    assert encoded.bits() == Encoded(max_terms=50).dicts(rows, chunk=37).bits()
    models = new_models(max_terms=50, model_per="k")
    for start in range(0, len(rows), 100):
        feed(models, [row | {"k": key} for row in rows[start : start + 100] for key in range(3)])
    assert [learner.encoder.fields for learner in models.learners.values()] == [encoded.encoder.fields] * 3


def test_a_large_model_takes_no_field_that_was_only_in_adjacent_rows():
    rows = [{f"field {n // 3}": n, "y": 0} | ({"lasting": n} if n > 900 else {}) for n in range(1000)]
    encoded = Encoded().dicts(rows)
    assert len(encoded.names) < 140
    assert encoded.column("lasting")[901:] == list(range(901, 1000))


@pytest.mark.parametrize("row", [{"f{}": 1.5}, {"f{}": "a"}, {"f{}_id": 7}, {"f{}_ts": 1.8e9}], ids=str)
def test_new_names_call_for_few_plans_and_a_bounded_number_of_looks(row, monkeypatch):
    [(name, cell)], calls = row.items(), Counter()
    for owner, method in ((Plan, "__init__"), (Schema, "observe")):
        monkeypatch.setattr(owner, method, counted(getattr(owner, method), calls))
    Encoded(max_terms=100).dicts([{name.format(n): cell, "y": 0} for n in range(4000)])
    assert calls["__init__"] < 100
    assert calls["observe"] < 500


@pytest.mark.parametrize(
    "cell", [lambda n: -122 - n % 50 / 7, lambda n: -999, lambda n: 0, lambda n: n, "{} kg".format]
)
def test_a_settled_field_needs_no_more_looks(cell, monkeypatch):
    calls = Counter()
    monkeypatch.setattr(Schema, "observe", counted(Schema.observe, calls))
    Encoded().dicts([{"f": cell(n), "y": cell(n)} for n in range(2000)])
    assert calls["observe"] < 40


def counted(function, calls):
    return lambda *arguments: calls.update([function.__name__]) or function(*arguments)


def test_a_records_rejected_rows_are_explained_once():
    [batch] = Decoder().decode([as_arrow(pa.table({"y": [None, "a", "b", "1"] * 1000}))])
    rejections = Encoded().batches([batch]).rejections
    assert Counter(r.reason for r in rejections) == {"no_target": 1000, "bad_target": 2000}
    assert len(set(map(id, rejections))) <= 4


def test_only_the_newest_rows_need_extending():
    rows = batch_from_dicts([{"c": level, "y": 0} for level in "abcdabcd"]).rows
    last = Encoder(ModelSettings()).encode(rows, np.arange(8))[0][-1]
    assert last.index[0] == 5
    assert last.change.extend(np.zeros((2, 0))).tolist() == [[0, 0, 1], [0, 0, 0]]


def test_rows_are_split_by_key_in_order_of_appearance():
    keys = ["b", 7, None, "NA", "7.0", " b", "k" * 201, 2**60 + 1, 2**60]
    groups, keyless = split_by_key(batch_from_dicts([{"k": key} for key in keys]).rows, "k")
    expected = [("b", [0, 5]), ("7", [1, 4]), ("NA", [3]), (str(2**60 + 1), [7]), (str(2**60), [8])]
    assert [(key, index.tolist()) for key, index in groups.items()] == expected
    assert keyless.tolist() == [2, 6]


def test_numeric_columns_are_never_spelt_out():
    numbers = np.random.default_rng(0).normal(size=(200, 3))
    numbers[:100, 1] = numbers[150, 0] = np.nan
    rows = Rows(["a", "late", "y"], numbers, lambda column: pytest.fail(f"spelt column {column}"))
    segments, _ = Encoder(ModelSettings()).encode(rows, np.arange(200))
    assert segments[-1].x.shape == (50, 4)


def test_a_field_that_comes_without_a_term_is_saved_with_the_rest():
    encoded = Encoded(categorical=("city",)).dicts(
        [{"city": "Oslo", "y": 1}, {"x": 2, "city": "Oslo", "y": 2}]
    )
    state = encoded.encoder.state()
    assert Encoder.restore(encoded.settings, state).state() == state
