import random

import pandas as pd
import pytest

from tests.support.files import frame, read

FLATS = frame()
CSV = FLATS.to_csv(index=False)
NUMBERS = FLATS.drop(columns="city")


def summary(label, how, flats=NUMBERS):
    return ",".join([label, *(f"{value:.2f}" for value in flats.agg(how))]) + "\n"


@pytest.mark.parametrize(
    "foot",
    [
        *(
            summary(label, "sum")
            for label in ("Total", "GRAND TOTAL:", "Summe", "合計", "All", "", "40 flats")
        ),
        summary("Average", "mean"),
        "\n" + summary("Total", "sum") + "\nSource: own records\n",
        f"Total,,,{FLATS.price.sum():.0f}\n",
        f",,Total,{FLATS.price.sum():.0f}\n",
        f",,,{FLATS.price.sum():.2f}\n",
        summary("Total", "sum", NUMBERS[:30]),  # Rows were added since.
        summary("Total", "sum") + summary("", "mean"),
        "".join(summary(how.title(), how) for how in ("min", "max", "median", "std", "count")),
    ],
)
def test_a_summary_below_the_table_is_left_out_and_named(foot, tmp_path, caplog):
    assert read(tmp_path, CSV + foot).rows == FLATS.to_dict("records")
    assert "Left out as totals" in caplog.text


@pytest.mark.parametrize(
    ("label", "how"), [("{} Total", "sum"), ("Subtotal", "sum"), ("", "sum"), ("Average", "mean")]
)
def test_subtotals(label, how, tmp_path):
    groups = FLATS.groupby("city")
    parts = [
        rows.to_csv(index=False, header=False) + summary(label.format(city), how, rows.drop(columns="city"))
        for city, rows in groups
    ]
    found = read(tmp_path, "".join(["city,area,rooms,price\n", *parts, summary("Grand Total", "sum")]))
    assert found.rows == pd.concat(rows for _, rows in groups).to_dict("records")
    assert found.passed == [15, 29, 44, 45]


def test_a_total_above_the_rows(tmp_path):
    assert read(tmp_path, CSV.replace("\n", "\n" + summary("Total", "sum"), 1)).rows == FLATS.to_dict(
        "records"
    )


@pytest.mark.parametrize("index", [True, False])
def test_the_total_that_pandas_adds(index, tmp_path):
    flats = NUMBERS.copy()
    flats.loc["Total"] = flats.sum()
    assert read(tmp_path, flats.to_csv(index=index)).rows == NUMBERS.to_dict("records")


def test_a_total_of_amounts_in_a_long_file(tmp_path):
    lines = "".join(f"F{n};{n % 90},50 €\n" for n in range(180_000))
    found = read(tmp_path, f"flat;price\n{lines};8.100.000,00 €\n")
    assert (len(found.rows), found.passed) == (180_000, [180_002])


@pytest.mark.parametrize("name", ["Total", "Max", "Average", "Total Wine", ""])
def test_a_last_row_that_is_only_named_so_is_kept(name, tmp_path):
    assert read(tmp_path, f"{CSV}{name},120.5,4,1313.55\n").lines[-1] == 42


@pytest.mark.parametrize("seed", range(30))
def test_levels_named_like_totals_and_missing_cells_cost_no_row(seed, tmp_path):
    r = random.Random(seed)
    levels, count = (
        r.choice([["Good", "Average", "Poor"], ["Total", "Shell", ""], ["1", "2", ""]]),
        r.randint(4, 60),
    )
    lines = [
        f"{r.choice(levels)},{r.randint(0, 5)},{r.randint(1, r.choice([5, 900]))}\n" for _ in range(count)
    ]
    assert len(read(tmp_path, "".join(["grade,rooms,price\n", *lines])).rows) == count


def test_a_series_that_doubles_has_no_total(tmp_path):
    lines = "".join(f"{2**n},{3 * 2**n + 1}\n" for n in range(20))
    assert len(read(tmp_path, f"size,price\n{lines}").rows) == 20


@pytest.mark.parametrize(
    "rows",
    [
        "a,0.0125,0.002,0.01\nb,-0.0311,0.004,0.03\n" * 4 + "Total,-0.0744,0.024,0.16\n",
        "a,30,9,2\nb,6,8,8\nc,2,5,4\nd,1,3,7\nTotal,39,25,21\n",
    ],
)
def test_a_total_of_small_numbers(rows, tmp_path):
    assert len(read(tmp_path, f"name,a,b,price\n{rows}").rows) == rows.count("\n") - 1
