"""Files as spreadsheets, R, pandas and numpy save them."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

from stream_lr.errors import StreamLRError
from stream_lr.settings.model import ModelSettings
from tests.support.files import frame, read, read_file

FLATS = frame()
NUMBERS = FLATS.drop(columns="city")
CSV = FLATS.to_csv(index=False)
NAMED = FLATS.set_axis([str(n + 1) for n in FLATS.index])
HEADER, *LINES = CSV.splitlines(keepends=True)


def as_r(flats=NAMED, **options):
    return flats.to_csv(quoting=csv.QUOTE_NONNUMERIC, **options)


def savetxt(**options):
    np.savetxt(text := io.StringIO(), NUMBERS, **options)
    return text.getvalue()


def two_levels(*names):
    return FLATS.set_axis(pd.MultiIndex.from_tuples(names), axis=1)


GROUPED = two_levels(("flat", "city"), ("flat", "area"), ("flat", "rooms"), ("sale", "price"))
FORMS = {
    "write.csv": as_r(),
    "write.csv2": as_r(sep=";").replace(".", ","),
    "write.table": as_r(sep=" ", index_label=False),
    "write.table with tabs": NAMED.to_csv(sep="\t", index_label=False),
    "write.table with commas": as_r(index_label=False),
    "write.table with words as row names": as_r(NAMED.rename("flat {}".format), sep=" ", index_label=False),
    "two indexes": FLATS.set_index([FLATS.index // 4, FLATS.index % 4]).to_csv(),
    "named indexes": FLATS.set_index(["city", "rooms"]).to_csv(),
    "two rows of names": GROUPED.to_csv(),
    "a name in the upper row": two_levels(
        ("a", "city"), ("a", "area"), ("a", "rooms"), ("price", "")
    ).to_csv(),
    "two rows of names and a named index": GROUPED.set_index(FLATS.city).iloc[:, 1:].to_csv(),
    "merged groups": "Flat,,,Sale\n" + CSV,
    "to_string": FLATS.to_string(),
    "to_string with no index": FLATS.to_string(index=False, col_space=10),
    "aligned with tabs": CSV.replace("Oslo,", "Oslo\t\t").replace("city,", "city\t\t").replace(",", "\t"),
    "markdown": "".join(
        f"| {line.strip().replace(',', ' | ')} |\n" for line in [HEADER, "---,--:,--:,--:", *LINES]
    ),
    "sep line": "\ufeffsep=~\r\n" + CSV.replace(",", "~"),
    "units": "".join([HEADER, ",m2,,EUR\n", *LINES]),
    "appended files": "".join([HEADER, *LINES[:9], "\ufeff" + HEADER, *LINES[9:], HEADER]),
    "ctrl-z": CSV + "\x1a",
    "ctrl-z with no line end": CSV.strip() + "\x1a",
    "doubled line ends": CSV.replace("\n", "\r\r\n"),
    "separators after the rows only": HEADER + "".join(LINES).replace("\n", ",\n"),
    "separators after the header only": HEADER.replace("\n", ",,\n") + "".join(LINES),
    "footnotes": CSV + "\nSource: city records, own sums\n* provisional,,,\n",
    "export details below": CSV + "\nRows exported:,40,,\nYear,2024,,\n",
    "code fence": f"```csv\n{CSV}```\n",
    **{f"to_json {it}": FLATS.to_json(orient=it) for it in ("columns", "index", "split", "table", "records")},
    "to_json indented": FLATS.to_json(indent=2),
    "to_json with names as index": FLATS.rename("f{}".format).to_json(orient="index"),
    "to_json in a code fence": f"```json\n{FLATS.to_json(orient='records', indent=1)}\n```\n",
    "an empty first column": "".join("," + line for line in [HEADER, *LINES[:-1], ",,,\n", LINES[-1]]),
    "lists": json.dumps(FLATS.to_dict("list")),
}
OF_NUMBERS = {
    "savetxt": savetxt(header="area rooms price"),
    "savetxt with commas": savetxt(header="area,rooms,price", delimiter=","),
    "commas in the header only": savetxt(header="area, rooms, price"),
    "commas in the rows only": savetxt(header="area rooms price", delimiter=","),
    "comments": savetxt(header="The price is net\narea rooms price", footer="all in EUR", fmt="%10.2f"),
}


@pytest.mark.parametrize("target", ["price", ""])
@pytest.mark.parametrize("form", FORMS | OF_NUMBERS)
def test_each_form_gives_the_rows_and_nothing_else(form, target, tmp_path):
    found = read(tmp_path, (FORMS | OF_NUMBERS)[form], target)
    assert found.rows == (FLATS if form in FORMS else NUMBERS).to_dict("records")
    assert found.rejected == []


def test_names_that_repeat_take_their_group(tmp_path):
    flats = two_levels(("city", ""), ("area", "mean"), ("area", "max"), ("price", "mean"))
    assert list(read(tmp_path, flats.to_csv(), "price.mean").rows[0]) == [
        "city",
        "area.mean",
        "area.max",
        "price.mean",
    ]


@pytest.mark.parametrize("first", ["#", "# of rooms", "Area\n(m2)"])
def test_odd_first_names_are_kept(first, tmp_path):
    quoted = f'"{first}"' if "\n" in first else first
    assert read(tmp_path, f"{quoted},price\n1,5\n2,7\n").rows[0] == {first: 1, "price": 5}


@pytest.mark.parametrize("target", ["price", "", "Oslo", "1", "46.1", "1053", "Flats"])
@pytest.mark.parametrize(
    "content",
    [
        "".join(LINES),
        "Flats\n\n" + "".join(LINES),
        "Flats,,,\n" + "".join(LINES),
        "".join(LINES).replace(",", ";").replace(".", ","),
        "".join(f"{line[0]},flat,yes,$10{n}\n" for n, line in enumerate(LINES)),
        "Oslo,NA,1,1053\n" + "".join(LINES),
        "unknown,1,1053\n" + NUMBERS.to_csv(index=False, header=False),
        "2024-01-01,Oslo,yes\n2024-01-02,Oslo,no\n",
        savetxt(),
        "1\n2\n3\n",
        FLATS.to_json(orient="values"),
    ],
    ids=range(11),
)
def test_a_file_with_no_header_is_refused_whatever_the_target(content, target, tmp_path):
    with pytest.raises(StreamLRError, match="has no header"):
        read(tmp_path, content, target)


@pytest.mark.parametrize(
    ("content", "target"),
    [(pd.DataFrame(NUMBERS.to_numpy()).to_csv(), "2"), ("city,2019,2020,2021\n" + "".join(LINES), "2021")],
    ids=["pandas", "years"],
)
def test_numbers_can_be_names(content, target, tmp_path):
    assert [row[target] for row in read(tmp_path, content, target).rows] == FLATS.price.tolist()


@pytest.mark.parametrize("below", ["area,city,rooms,price\n", "\nTown,Flats,Share,Cost\n"])
def test_a_second_table_is_not_read_as_more_of_the_first(below, tmp_path):
    with pytest.raises(StreamLRError, match=r"Line 4[23] of .* begins another table"):
        read(tmp_path, CSV + below + "a,1,2,3\nb,4,5,6\n")


def test_rows_above_a_late_header_are_not_passed_over_in_silence(tmp_path, caplog):
    assert len(read(tmp_path, "".join([*LINES[:5], HEADER, *LINES[5:]])).rows) == 35
    assert "on line 6; the numbers above it are left out" in caplog.text


def test_an_extra_cell_in_every_row_is_not_taken_for_row_names(tmp_path):
    found = read(tmp_path, "id,area,price\n" + "".join(f"{n},71,412,5\n" for n in range(9)))
    assert (found.rows, len(found.rejected)) == ([], 9)


@pytest.mark.parametrize("last", ["", "fine", "4"])
def test_empty_cells_at_the_end_may_be_left_off(last, tmp_path):
    lines = [f"{n};{2 * n}" + f";{last}" * (n < 3) for n in range(30)]
    found = read(tmp_path, "\n".join(["price;area;more", *lines]))
    assert [(row["price"], row["area"]) for row in found.rows] == [(n, 2 * n) for n in range(30)]
    assert found.rows[-1]["more"] is None


@pytest.mark.parametrize("line", ["412,3,fine", "412,71"])
def test_a_row_that_lost_a_cell_is_not_padded(line, tmp_path):
    found = read(tmp_path, "price,area,rooms,note\n" + "400,70,2,ok\n" * 9 + line)
    assert (len(found.rows), found.rejected) == (9, [11])


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        (["1.234,50 €", "-7,25 €", "980 €"], ["1234.50 €", "-7.25 €", "980 €"]),
        (["$1,234.50", "-$7.25", "($2,000.00)"], ["$1234.50", "-$7.25", "-$2000.00"]),
        ([" $1,234.50 ", " $ (7.25)", " $-   ", " $-   "], ["$1234.50", "-$7.25", "$0", "$0"]),
        ([" 1.234,50 € ", " -   € ", "(7,25 €)"], ["1234.50 €", "0 €", "-7.25 €"]),
        (["1 234,5 m²", "12,5 m²", ""], ["1234.5 m²", "12.5 m²", ""]),
        (["CHF 1'234.50", "CHF 7.25"], ["CHF 1234.50", "CHF 7.25"]),
        (["12,5%", "7,25%"], ["12.5%", "7.25%"]),
        (["1,6 TDI", "2,0 GTI", "1.200 GS"], ["1,6 TDI", "2,0 GTI", "1.200 GS"]),
    ],
)
def test_separators_are_settled_beside_a_unit(written, plain, tmp_path):
    (path := tmp_path / "rows.csv").write_text("x;y\n" + "".join(f"{cell};1\n" for cell in written))
    [batch] = read_file(str(path), ModelSettings())
    assert [batch.rows.label(row, 0) for row in range(len(written))] == plain


def test_an_ambiguous_amount_is_not_guessed(tmp_path):
    with pytest.raises(StreamLRError, match=r"'1.234' on line 2.*--decimal"):
        read(tmp_path, "x;price\n1.234 €;1\n")


def test_one_row_with_nested_fields_is_no_frame(tmp_path):
    row = {"inside": {"temp": 21, "damp": 4}, "outside": {"temp": 3, "damp": 8}}
    assert len(read(tmp_path, json.dumps(row), "inside.temp").rows) == 1


def test_a_json_document_may_be_longer_than_a_record(tmp_path):
    flats = pd.DataFrame({"note": ["x" * 150] * 60_000, "price": range(60_000)})
    found = read(tmp_path, flats.to_json())
    assert (found.lines[-1], found.rows[-1]["price"]) == (60_000, 59_999)


def test_cells_of_several_lines_may_straddle_what_is_read_at_a_time(tmp_path):
    note = '"' + "a line of the note\n" * 20 + '"'
    found = read(tmp_path, "note,price\n" + "".join(f"{note},{2 + 21 * n}\n" for n in range(12_000)))
    assert found.lines == [row["price"] for row in found.rows] == list(range(2, 21 * 12_000, 21))
