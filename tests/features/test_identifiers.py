import datetime
import random

import pytest

from tests.support.encoding import Encoded, as_json
from tests.support.learning import feed, learned, new_models

NOW = 1_767_225_600


def rows_with(name, cell, count=400):
    """y = 50 + 3 area + noise, whatever the field holds."""
    rng = random.Random(1)
    areas = [round(rng.uniform(30, 150), 1) for _ in range(count)]
    return [{name: cell(n), "area": a, "y": 50 + 3 * a + rng.gauss(0, 1)} for n, a in enumerate(areas)]


def drawn(low, high):
    return lambda n: random.Random(n).randint(low, high)


def dated(form):
    return lambda n: f"{datetime.datetime(2026, 1, 20, 9) + datetime.timedelta(n // 20):{form}}"


DATES = (
    "%Y%m%d|%Y%m%d%H%M%S|%Y%m%dT%H%M%SZ|%d.%m.%Y|%d.%m.%y|%d-%m-%y|%m/%d/%y|%Y.%m.%d|%Y/%m/%d|%d %b %Y"
    "|%d-%b-%y"
    "|%d%b%Y|%b %d, %Y|%B %dth, %Y|%b-%y|%Y-%m|%m/%Y|%G-W%V|%Y年%m月%d日|%a %b %d %H:%M:%S %Y"
    "|%d. %m. %Y|%d %b"
)
LABELS = {
    **{
        name: lambda n: 70_000 + n
        for name in ("id", "ID", "orderId", "userid", "order.id", "seq", "whatever")
    },
    **{name: lambda n: n for name in ("Unnamed: 0", "index", "__index_level_0__", "...1", "X", "row_number")},
    **dict.fromkeys(("customer_id", "listingid", "store_nbr", "lot_no"), drawn(1, 10**6)),
    "update_time": drawn(NOW - 10**8, NOW),
    "Invoice No.": lambda n: f"{n // 2:06}",
    "account": drawn(10**9, 10**10),
    "tweet": drawn(10**17, 10**19),
    "trace_id": lambda n: ["12e456", "123456", "1,234", "0e1234"][n] if n < 4 else f"{n * 7919:06x}",
    "commit": lambda n: "12e456" if n % 50 == 0 else f"{n * 40_503:06x}",
    "tag": lambda n: ["482913", "771e99"][n] if n < 2 else f"{n * 40_503:06X}",
    "ts": lambda n: 1000 * NOW + 977 * n,
    "timestamp": lambda n: n / 10,
    "s": lambda n: NOW + 60 * n,
    "fractional": lambda n: NOW + 0.37 * n,
    "shuffled": drawn(NOW - 10**8, NOW),
    "us": drawn(10**6 * (NOW - 10**8), 10**6 * NOW),
    "ns": lambda n: 10**9 * NOW + 1_234_567 * n,
    "shipped_at": lambda n: 0 if n % 3 == 0 else NOW + n,
    "built": lambda n: 1800 if n == 0 else drawn(-5000, 20_000)(n),
    "sold_on": lambda n: 20_454 + n // 30,
    "OrderDate": drawn(45_000, 46_000),
    "month": lambda n: 202_601 + n // 100,
} | {f"f{place}": dated(form) for place, form in enumerate(DATES.split("|"))}


@pytest.mark.parametrize("name", LABELS)
def test_identifiers_and_times_make_no_terms_and_reject_no_rows(name, caplog):
    encoded = Encoded().records(as_json(rows_with(name, LABELS[name])))
    assert (encoded.names, encoded.reasons) == (["area"], [])
    assert encoded.coefficients()["area"] == pytest.approx(3, abs=0.01)
    assert repr(name) in caplog.text
    assert "--categorical" not in caplog.text


MEASUREMENTS = {
    "year": lambda n: 1950 + n // 6,
    "built": drawn(1900, 2025),
    "odometer": lambda n: 50_000 + n,
    "hours": lambda n: 50_000 + 37 * n,
    **dict.fromkeys(("bid", "paid", "humid", "uv_index", "number_of_rooms", "sensor", "epoch"), drawn(1, 99)),
    "price": lambda n: NOW + 1000 * n,
    "worth": drawn(10**9, 2 * 10**9),
    "mass": lambda n: float(f"{1 + n % 9}.5e17"),
    "sales_to_date": lambda n: 5000 + 20 * n,
    "response_time": drawn(3000, 90_000),
    "pipe_id": lambda n: 2 + n % 7 / 4,
    "x": lambda n: n,
    "day": lambda n: n,
    **dict.fromkeys(("update_time", "validateTime", "timestamp_diff", "id_mm"), drawn(1, 99)),
    **dict.fromkeys(("period", "lot", "house", "number", "date_diff", "valued_at"), drawn(4000, 90_000)),
    **dict.fromkeys(("assets", "shares_outstanding"), drawn(12 * 10**8, 14 * 10**8)),
}


@pytest.mark.parametrize("name", MEASUREMENTS)
def test_measurements_stay_numbers(name):
    encoded = Encoded().dicts(rows_with(name, MEASUREMENTS[name]))
    assert encoded.column(name) == [MEASUREMENTS[name](n) for n in range(400)]


def test_a_count_that_the_target_follows_is_a_number():
    rows = [row | {"y": 40 * row["X"] + row["y"]} for row in rows_with("X", lambda n: n)]
    assert Encoded().dicts(rows).coefficients()["X"] == pytest.approx(40, abs=0.01)


@pytest.mark.parametrize("name", ["id", "ts", "s", "f0"])
def test_features_always_wins(name):
    encoded = Encoded(features=(name,)).dicts(rows_with(name, LABELS[name]))
    assert encoded.column(name) == [float(LABELS[name](n)) for n in range(400)]


@pytest.mark.parametrize("store", [drawn(101, 112), lambda n: 101 + n % 12, lambda n: 101 + n // 34])
@pytest.mark.parametrize("options", [{}, {"model_per": "k", "window": 400}])
def test_an_id_that_repeats_is_a_category(store, options, caplog):
    rows = [
        row | {"k": 1, "y": row["y"] + 40 * (row["store_id"] == 107)} for row in rows_with("store_id", store)
    ]
    message = learned(rows, ignore=() if options else ("k",), **options)
    assert len(message.terms) == 12
    assert "used after all, as a category" in caplog.messages[-1]
    slopes = message.fits["exact"].coefficients
    assert slopes.get("store_id=107", 0) - slopes.get("store_id=105", 0) == pytest.approx(40, abs=1)


@pytest.mark.parametrize("degree", [1, 2])
def test_a_retired_term_leaves_no_trace_in_the_fits(degree):
    rows = rows_with("s", LABELS["s"], 2000)
    found = learned(rows, degree=degree)
    clean = learned(rows, degree=degree, ignore=("s",))
    assert found.fits["exact"].coefficients == pytest.approx(clean.fits["exact"].coefficients)
    assert found.fits["sgd"].coefficients["area"] == pytest.approx(3, abs=0.1)


def test_a_time_that_comes_late_never_has_a_term():
    models = new_models()
    for row in rows_with("s", lambda n: NOW + n if n > 100 else None, 130):
        feed(models, [row])
        assert models.learners[None].encoder.names == ["area"]


def test_each_key_soon_leaves_a_running_id_out():
    models = new_models(model_per="k")
    feed(models, [row | {"k": n % 30} for n, row in enumerate(rows_with("order_id", lambda n: n))])
    assert not any(learner.encoder._schema.known.candidates for learner in models.learners.values())
    assert {tuple(message.coefficients) for message in models.messages(fresh=True)} == {("area",)}
