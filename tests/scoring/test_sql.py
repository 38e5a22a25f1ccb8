"""The SQL expression against `Model`, on real databases."""

import functools
import json
import math
import sqlite3
import unicodedata
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb
import msgspec
import numpy as np
import psycopg
import pytest
from msgspec.structs import replace

from stream_lr.errors import StreamLRError
from stream_lr.estimator import StreamRegressor
from stream_lr.rows.cells import flatten
from stream_lr.rows.times import CYCLES
from stream_lr.scoring.keyed import NoModelError, Scorer
from stream_lr.scoring.message import Message
from stream_lr.scoring.model import Model
from stream_lr.scoring.output import Link
from stream_lr.scoring.spelling import FieldError
from stream_lr.scoring.sql.expression import to_sql
from stream_lr.scoring.terms import Factor, Field, Term
from tests.support.databases import opened

VECTORS = json.loads((Path(__file__).parents[2] / "docs" / "message.vectors.json").read_text())


@pytest.fixture(
    scope="module", params=["sqlite", "duckdb", pytest.param("postgres", marks=pytest.mark.heavy)]
)
def database(request):
    with opened(request.param) as database:
        yield database


@pytest.fixture(params=["portable", "own"])
def agrees(request, database):
    """Asserts that these messages score these columns alike in Python and in SQL, and gives the scores."""

    def agrees(messages, columns):
        scorer, expected = Scorer("model"), []
        for message in messages:
            scorer.replace(None, Model(message))
        for cells in zip(*columns.values(), strict=True):
            try:
                expected.append(scorer.predict(dict(zip(columns, cells, strict=True))))
            except (FieldError, NoModelError):
                expected.append(None)
        dialect = database.dialect if request.param == "own" else "portable"
        found = database.select(to_sql({it.key: it for it in messages}, dialect), columns)
        assert {type(value) for value in found} <= {float, type(None)}
        wrong = [
            ([column[at] for column in columns.values()][:9], value, right)
            for at, (value, right) in enumerate(zip(found, expected, strict=True))
            if value != (None if right is None else pytest.approx(right, rel=1e-11, abs=1e-11))
        ]
        assert not wrong
        return found

    return agrees


def message_of(*fields, products=(), **extra):
    """Each field has its own terms, and no two coefficients are alike."""
    terms = [Term(f"product {at}", "number", factors) for at, factors in enumerate(products)]
    for field in fields:
        if field.kind == "category":
            terms += [Term(f"{field.name}={it}", "level", (), field.name, it) for it in field.levels[1:]]
        else:
            terms.append(Term(field.name, "number", (Factor(field.name),)))
        terms.append(Term(f"{field.name}=(missing)", "missing", (), field.name))
    coefficients = {term.name: math.sin(at + 1) for at, term in enumerate(terms)}
    message = msgspec.convert(VECTORS[3]["message"], Message)
    changes = {"intercept": 1 / 3, "link": None, "floor": None, "coefficients": coefficients}
    return replace(message, fields=list(fields), terms=terms, **changes | extra)


def category(*levels, name="c", **extra):
    return message_of(Field(name, "category", levels=levels, **extra))


@pytest.mark.parametrize("vector", VECTORS, ids=range(len(VECTORS)))
def test_the_published_vectors(agrees, vector):
    message, rows = Model.from_json(vector["message"]).message, [flatten(it["row"]) for it in vector["cases"]]
    columns = {field.input: [row.get(field.input) for row in rows] for field in message.fields}
    as_text = {
        name: [cell if cell is None else str(cell) for cell in cells] for name, cells in columns.items()
    }
    found, right = agrees([message], as_text), [it["prediction"] for it in vector["cases"]]
    assert np.array(found, float) == pytest.approx(np.array(right, float), abs=1e-9, nan_ok=True)


def sales(count, seed):
    random = np.random.default_rng(seed)
    start = datetime(2025, 9, 1, tzinfo=UTC)
    columns = {
        "at": [start + timedelta(hours=3.1 * at + 4000 * seed) for at in range(count)],
        "price": random.lognormal(size=count).tolist(),
        "year": random.integers(1990, 2020, count).tolist(),
        "shop.city": random.choice(["Oslo", "Bergen", "Tromsø", "Bodø"][: 3 + seed], count).tolist(),
        "floor": random.integers(0, 3 + seed, count).tolist(),
        "size": random.choice(["S", "M", "L", "XL"], count).tolist(),
        "lift": (random.random(count) < 0.4).tolist(),
        "promo": [True if it < 0.3 else None for it in random.random(count)],
        "level": np.where(random.random(count) < 0.1, -999, random.normal(20, 3, count)).tolist(),
    }
    price, year = np.array(columns["price"]), np.array(columns["year"])
    y = 30 + 9 * abs(price - 1) + (year - 2000) / 9 * np.array(columns["lift"]) + random.normal(size=count)
    for name in ("price", "shop.city", "lift"):
        columns[name] = [None if at % 17 == 16 else cell for at, cell in enumerate(columns[name])]
    return columns, y


OPTIONS = [
    {"degree": 3, "ignore": ["at"], "categorical": ["floor"], "ordinal": {"size": ["S", "M", "L"]}},
    {"time": "at", "timezone": "Europe/Oslo", "discover": True, "floor": 31, "ceiling": 45},
    {"formula": "log(y) ~ log(price)*shop.city + sqrt(floor) + log1p(level) + I(year/floor) + C(lift)"},
    {"formula": "sqrt(y) ~ I(price**1.5) + at.hour*at.weekday", "time": "at", "model_per": "lift"},
    {"formula": "log1p(y) ~ . - at - size", "model_per": "floor", "ceiling": 40},
    {"formula": "log(y) ~ . + I(price**2):shop.city", "time": "at", "model_per": "year", "floor": 31},
]


@functools.cache
def learned(case):
    model = StreamRegressor(**OPTIONS[case])
    columns, y = sales(1500, 0)
    with pytest.warns(UserWarning, match="not learned"):
        model.learn_many(columns, [*y[:-1], None])
    assert any(it.discovered for it in model.messages()) == ("discover" in OPTIONS[case])
    return model.messages()


@pytest.mark.parametrize("case", range(len(OPTIONS)))
def test_freshly_learned_models_on_typed_columns(agrees, case):
    assert len(set(agrees(learned(case), sales(120, 1)[0]))) > 30


NUMBERS = [
    [7, -3, 0, None, -999, 2**62],
    [0.1, 1 / 3, -2.5e-7, 1e22, 1e-200, math.nan, math.inf, -math.inf, None, -999.0],
    [Decimal("1.25"), Decimal("-999.00"), None],
    [True, False, None],
    ["7", " -1.5\r\n", "+.5", "5.", "1e3", "2.5E-2", "007", "\u00a08", "TRUE", "false", "-999.0"],
    ["", "n/a", "NaN", "inf", "-", ".", "e5", "1e", "1e+", "1,5", "1.2.3", "2026-01-01", "12abc", "0x1F"],
    ["--5", "1..2", "1 2", "1_000", "5-", "1e5.5", "٣"],
]


@pytest.mark.parametrize("cells", NUMBERS, ids=range(len(NUMBERS)))
@pytest.mark.parametrize("fill", [1.0, 2.5])
def test_numbers_of_every_type(agrees, cells, fill):
    field = Field("x", "number", 1.0 if cells[0] is True else fill, missing=(-999,))
    agrees([message_of(field, products=[(Factor("x", 2),), (Factor("x", minus=2),)])], {"x": cells})


def test_a_large_number_keeps_its_last_digits(agrees):
    message = message_of(Field("x", "number", 1e9), products=[(Factor("x", minus=1e9),)])
    message.coefficients["x"] = 0
    agrees([message], {"x": [1e9 + 1 / 3, 1e9 - 1 / 7]})


@pytest.mark.parametrize(
    ("unit", "cells"),
    [
        (
            "$",
            ["$2", "-$1,234.50", "($12.50)", "$ 1,234", "$-3", "5 $", "€5", "$1,5", "$", "12", "$1,23,456"],
        ),
        ("€", ["1.234 €", "1,234 €", "12.50 €", "€1 234.5", "0.125 €", "−4 €", "1.234,5 €", "1'234'000 €"]),
        ("%", ["12.5%", "-3 %", "%", "1.234%", "(5%)", "5%%"]),
        ("year", ["1 year", "2 years", "2 yrs", "1,200 years", "12,000,000 years"]),
        ("$/h", ["$25/h", "$25", "25/h"]),
        ("sqft", ["2 sq ft", "1,234.5 sq ft"]),
    ],
)
def test_amounts_in_a_unit(agrees, unit, cells):
    agrees([message_of(Field("x", "number", 2.0, unit=unit))], {"x": cells})


@pytest.mark.parametrize(
    "cells", [[-2, -1, 0, 1, 3], [-1.0, -0.5, -1e-9, 0.0, 1e-300, 1e-7, 0.7, 1e40, math.nan]]
)
def test_functions_outside_their_domains(agrees, cells):
    kinds = [
        ("log", None),
        ("log1p", None),
        ("sqrt", None),
        *(("power", it) for it in (-1, -2, 1.5, -0.5, 12)),
    ]
    for function, exponent in kinds:
        field = Field("f", "number", 2.0, source="x", function=function, exponent=exponent)
        agrees([message_of(field)], {"x": cells})


@pytest.mark.parametrize("function", ["log", "log1p", "sqrt"])
def test_a_link_neither_overflows_nor_underflows(agrees, function):
    message = message_of(Field("x", "number", 2.0), link=Link(function, 0.25))
    agrees([message], {"x": [0.0, 3.0, -3.0, 1e4, -1e4, 1e200, -1e200]})


@pytest.mark.parametrize(
    ("levels", "cells"),
    [
        (("a", "Oslo", "oslo"), [" Oslo\t", "oslo", "OSLO", "Oslo\r\n\u00a0", "", " ", "N/A", "-Inf", None]),
        (("a", "Tromsé", "à"), ["Tromsé", unicodedata.normalize("NFD", "Tromsé"), "à", "é"]),
        (
            ("1", "7", "-3", "007", "70", "0"),
            ["7", "7.0", "7.00", "7.", "-3.0", "007", "07", "70.0", "0.0", "7.5"],
        ),
        (("1", "7", "-3", "70"), [7, -3, 70, 8, None]),
        (("1", "7", "2.5", "1e-05", "1000000000000000"), [7.0, 2.5, 1e-5, 1e15, 7.5, math.nan, math.inf]),
        (("1", "0.30000000000000004", "0.1"), [0.1 + 0.2, 0.1]),
        (("1", "7"), [Decimal("7.00"), Decimal("7.50")]),
        (("a", "true", "false"), [True, False, None]),
        (("a", "true", "false"), ["TRUE", "False", "t"]),
        (("a", "2026-03-29"), [date(2026, 3, 29), date(2026, 3, 30)]),
        (("a", "c"), ["c", "a"]),
        (("a", "b\0c"), ["b"]),
    ],
)
def test_levels_are_read_as_labels(agrees, levels, cells):
    agrees([category(*levels)], {"c": cells})
    agrees([message_of(Field("c", "ordinal", 0.5, levels=levels))], {"c": cells})


def test_codes_and_flags_among_levels(agrees):
    agrees([category("1", "2", missing=(-9.0, "?"))], {"c": ["2", "-9", "-9.0", "?", "3"]})
    agrees([category("", "true", flag=True)], {"c": [True, False, None]})


@pytest.mark.parametrize("levels", [("no", "yes"), ("Yes", "No"), ("f", "t"), ("1", "0"), ("", "y")])
@pytest.mark.parametrize("role", ["category", "ordinal", "key"])
def test_yes_and_no_that_were_imported_as_booleans(database, levels, role):
    models = {None: message_of(Field("c", role, 0.5 if role == "ordinal" else None, levels=levels))}
    if role == "key":
        models = {it: message_of(key=it, model_per="c", intercept=at) for at, it in enumerate(levels) if it}
    words = [level for level in levels if level]
    kind = "TEXT" if database.dialect == "sqlite" else "BOOLEAN"  # It has none, and imports the words.
    truths = [database.connection.execute(f"SELECT CAST('{it}' AS {kind})").fetchone()[0] for it in words]
    right = [Model(models.get(it) or models[None]).predict({"c": it}) for it in words]
    assert database.select(to_sql(models, "portable"), {"c": truths}) == pytest.approx(right)


def test_true_is_an_unseen_level_beside_other_words(agrees):
    agrees([category("maybe", "yes", "no")], {"c": [True, False]})
    agrees([category("a", "b", missing=("n",))], {"c": ["false", "n"]})


def test_an_editor_may_strip_the_ends_of_lines(database):
    message = category("a", "b")
    pasted = "\n".join(line.rstrip() for line in to_sql({None: message}, "portable").splitlines())
    assert database.select(pasted, {"c": [" b\t"]}) == pytest.approx([Model(message).predict({"c": "b"})])


def test_a_generated_column_holds_it(database):
    many = [] if database.dialect == "duckdb" else list(map(str, range(24)))
    fields = Field("c", "category", levels=("a", "b\\c", *many)), Field("x", "number", 2.0, unit="$")
    message, run = message_of(*fields), database.connection.execute
    run("DROP TABLE IF EXISTS g")
    run(
        f"CREATE TABLE g (c TEXT, x TEXT, score DOUBLE PRECISION GENERATED ALWAYS AS "
        f"({to_sql({None: message}, database.dialect)}) {'STORED' * (database.dialect == 'postgres')})"
    )
    run("INSERT INTO g (c, x) VALUES ('b\\c', '$1,200.50')")
    right = Model(message).predict({"c": "b\\c", "x": 1200.5})
    assert run("SELECT score FROM g").fetchall() == [(pytest.approx(right),)]


def test_a_column_of_money(database):
    message = message_of(Field("x", "number", 2.0, unit="$"))
    kind = "MONEY" if database.dialect == "postgres" else "DECIMAL(9, 2)"
    if kind == "MONEY":
        database.connection.execute("SET lc_monetary = 'C'")
    query = f"SELECT {to_sql({None: message}, 'portable')} FROM (SELECT CAST(-1200.5 AS {kind}) AS x) AS t"
    right = Model(message).predict({"x": -1200.5})
    assert database.connection.execute(query).fetchall() == [(pytest.approx(right),)]


ODD = [
    "it's",
    'a "b"',
    "back\\",
    "\\'; --",
    "100%",
    "%s %(x)s",
    "a\nb",
    "a\r\nb",
    "/* x",
    "*/ --",
    "`",
    "?",
    "$1 :x",
    "$$",
    "😀",
]
ODD += ["'); DROP TABLE t; --", "select", "{0}"]


def test_names_and_levels_stay_text(agrees, database):
    message = message_of(*(Field(name, "category", levels=("a", *ODD)) for name in ODD))
    columns = {name: [*ODD[at:], *ODD[:at]] for at, name in enumerate(ODD)}
    assert len(set(agrees([message], columns))) == len(ODD)
    keyed = [
        replace(category("a", "b"), key=key, model_per=ODD[1], intercept=at) for at, key in enumerate(ODD)
    ]
    assert None not in agrees(keyed, {ODD[1]: ODD, "c": ODD})
    if database.dialect == "postgres":
        database.connection.execute("SET standard_conforming_strings = off")
        agrees([message], columns)
        database.connection.execute("RESET standard_conforming_strings")


def timed(zone):
    parts = [Field(f"at.{part}", "category", levels=CYCLES[part], function=part) for part in CYCLES]
    trend = Field("at.trend", "number", 0.0, function="trend", since=1.7e9, low=-2e4, high=2e4)
    return message_of(*(replace(field, source="at", timezone=zone) for field in (*parts, trend)))


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Australia/Lord_Howe"])
def test_the_calendar_across_summer_time(agrees, zone):
    days = [datetime(2026, 3, 8), datetime(2026, 11, 1), datetime(2026, 4, 4, 20), datetime(2026, 10, 3, 20)]
    local = [day + timedelta(minutes=30 * step) for day in days for step in range(-12, 20)]
    local += [datetime(1921, 1, 1) + timedelta(days=1699.37 * step) for step in range(60)]
    local += [datetime(year, 3, 1) - timedelta(days=back) for year in (2000, 2024, 2100) for back in (0, 1)]
    zoned = [moment.replace(tzinfo=UTC) for moment in local]
    texts = [*map(str, local), *(it.isoformat() for it in zoned)]
    assert None not in agrees([timed(zone)], {"at": texts})
    agrees([timed(zone)], {"at": local[::5]})
    agrees([timed(zone)], {"at": [it for it in zoned[::5] if it.year > 1950]})


@pytest.mark.parametrize(
    "cells",
    [
        [date(2026, 3, 29), date(2024, 2, 29), date(9999, 12, 31), None],
        [1774764000, 1774764000123, 1774764000123456, 1774764000123456789, 20260329, 46110, -5, 9 * 10**10],
        [1774764000.5, 1.774764e18, 20260329.0, math.nan],
        [
            "2026-03-29t8",
            "2026-03-29 0830",
            "2026-03-29T08:30:15,1234567z",
            "2026-3-9 08:30 +0530",
            "1.3.2026",
        ],
        [
            "2026-03-291",
            "2026-03/29",
            "2026-13-01",
            "2026-03-29Z",
            "2026-03-29 08:30.5",
            "2026-03-29 08:61",
            "x",
            "",
        ],
        ["2026-03-29 08:00+19:00", "2026-03-29 08:00 ", "2026-03-29 08:00 CET", "2025-02-29", "1900-01-01"],
    ],
    ids=range(6),
)
def test_times_of_every_type(agrees, cells):
    agrees([timed("Europe/Oslo")], {"at": cells})


@pytest.mark.heavy
def test_two_thousand_terms(agrees, database):
    random = np.random.default_rng(0)
    wide = [Field(f"x{at}", "number", 0.5) for at in range(1000)]
    pairs = [(Factor(f"x{a}"), Factor(f"x{b}")) for a in range(62) for b in range(a)]
    messages = [message_of(*wide[:62], products=pairs), message_of(*wide)]
    for message in messages[: 1 if database.dialect == "duckdb" else 2]:  # It plans that for 20 s.
        assert len(message.terms) >= 2000
        agrees([message], {field.name: [*random.normal(size=2).tolist(), None] for field in message.fields})


def stores(count):
    base = message_of(Field("x", "number", 0.5), Field("c", "category", levels=("a", "b")), model_per="store")
    return [replace(base, key=str(key), intercept=key / 7) for key in range(count)]


@pytest.mark.heavy
def test_thousands_of_keys(agrees):
    keys = [0, 1, 1500, 2999, 3000, None]
    found = agrees(stores(3000), {"store": keys, "x": [1.5] * 6, "c": ["b"] * 6})
    assert [value is None for value in found] == [False] * 4 + [True] * 2


@pytest.mark.parametrize("levels", [3, 200])
def test_keys_whose_models_have_different_terms(agrees, levels):
    def own(key):
        names = tuple(f"{key} {ODD[at % len(ODD)]} 1e{at}" for at in range(levels + key))
        fields = [Field(f"c{key % 4}", "category", levels=names), Field("x", "number", key, missing=(key,))]
        return message_of(*fields[: 1 + (key > 1)], key=ODD[key], model_per="k", intercept=key % 2)

    cells = [f"{key} {ODD[key % 3]} 1e{key % 3}" for key in range(13)]
    columns = {"k": ODD[:13], "x": [3] * 13} | {f"c{at}": cells for at in range(4)}
    assert agrees(list(map(own, range(12))), columns).count(None) == 1


@pytest.fixture(scope="module")
def pooled():
    model = StreamRegressor(model_per="year", pool=True, time="at", floor=31)
    model.learn_many(*sales(600, 0))
    return model.messages()


def test_the_pooled_model_scores_unknown_keys(agrees, pooled):
    later = sales(30, 1)[0]
    later["year"][:3] = [1066, None, 2500]
    assert any(message.is_pool for message in pooled)
    assert None not in agrees(pooled, later)


@pytest.mark.parametrize("message", [category("a", "b"), message_of(Field("c", "number", 2.0))])
def test_a_column_that_is_not_there_is_an_error(agrees, message):
    with pytest.raises((sqlite3.OperationalError, duckdb.BinderException, psycopg.errors.UndefinedColumn)):
        agrees([replace(message, lookalikes=["d"])], {"d": ["a"]})


def test_names_that_a_database_cannot_tell_apart_are_refused():
    cased = message_of(Field("area", "number", 1.0), Field("Area", "number", 1.0))
    with pytest.raises(StreamLRError, match=r"'area' and 'Area' would be one column; use --dialect postgres"):
        to_sql({None: cased}, "portable")
    assert '"Area"' in to_sql({None: cased}, "postgres")
    long = message_of(*(Field("x" * 63 + end, "number", 1.0) for end in "ab"))
    with pytest.raises(StreamLRError, match="use --dialect duckdb or sqlite"):
        to_sql({None: long}, "portable")
    assert 'xb"' in to_sql({None: long}, "duckdb")
