import gzip
import io
import json
import sys

import pandas as pd
import pytest

from stream_lr.errors import SettingsError, StreamLRError
from stream_lr.settings.model import ModelSettings
from tests.support.encoding import TRUTH, Encoded, as_json, flats
from tests.support.files import read, read_file


def table(delimiter=",", number=str, end="\n", count=60):
    rows = [
        [number(cell) if isinstance(cell, float) else str(cell) for cell in row.values()]
        for row in flats(count)
    ]
    return "".join(delimiter.join(row) + end for row in [["area", "rooms", "city", "y"], *rows])


def german(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


def with_line(line, place=5):
    lines = table().splitlines(keepends=True)
    return "".join([*lines[:place], line + "\n", *lines[place:]])


@pytest.fixture
def saved(tmp_path):
    def save(content, name="rows.dat"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


FORMS = {
    "csv": table,
    "tsv": lambda: table("\t"),
    "pipes": lambda: table("|"),
    "spaces": lambda: table("  "),
    "crlf and byte-order mark": lambda: "\ufeff" + table(end="\r\n"),
    "cr": lambda: table(end="\r"),
    "utf-16": lambda: table("\t").encode("utf-16"),
    "spaces around cells": lambda: table(" , "),
    "blank rows": lambda: "\n" + with_line("\n,,,\n  ") + "\n\n",
    "trailing separator": lambda: table(end=",\n"),
    "title": lambda: "Flats, by city; y\n\n" + table(),
    "padded title": lambda: "Flats in 2024;;;\n;;;\n" + table(";"),
    "notes that name the target": lambda: "Target,y\nRows,60\n" + table(),
    "excel's hint": lambda: "sep=;\n" + table(";"),
    "quoted": lambda: pd.DataFrame(flats()).to_csv(index=False, quoting=1),
    "unnamed index": lambda: pd.DataFrame(flats()).to_csv(),
    "decimal commas": lambda: table(";", lambda value: str(value).replace(".", ",")),
    "thousands points": lambda: table(";", german),
    "quoted decimal commas": lambda: table(",", lambda value: f'"{german(value)}"'),
    "thousands commas": lambda: table(",", lambda value: f'"{value:,}"'),
    "thousands spaces": lambda: table("\t", lambda value: german(value).replace(".", "\u202f")),
    "json lines": lambda: b"\n" + b"\r\n".join(as_json(flats())),
    "json array": lambda: json.dumps(flats(), indent=1),
    "parquet": lambda: pd.DataFrame(flats(), index=[n * n for n in range(60)]).to_parquet(),
    "gzip": lambda: gzip.compress(table().encode()),
    "gzipped json lines": lambda: gzip.compress(b"\n".join(as_json(flats()))),
    "gzipped parquet": lambda: gzip.compress(pd.DataFrame(flats()).to_parquet()),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_terms(form, saved):
    encoded = Encoded().file(saved(FORMS[form]()))
    assert encoded.rejections == []
    assert encoded.coefficients() == pytest.approx(TRUTH)
    assert encoded.bits() == Encoded().dicts(flats()).bits()


@pytest.mark.parametrize("form", FORMS)
def test_the_header_is_found_with_no_target(form, saved):
    options = {"delimiter": " "} if form == "spaces" else {}
    [batch] = read_file(str(saved(FORMS[form]())), ModelSettings(target=""), **options)
    assert (batch.rows.names, len(batch.rows)) == (("area", "rooms", "city", "y"), 60)


@pytest.mark.parametrize("form", ["csv", "gzip", "json lines", "parquet"])
def test_standard_input(form, saved, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(saved(FORMS[form]()).read_bytes())))
    assert Encoded().file("-").coefficients() == pytest.approx(TRUTH)


@pytest.mark.parametrize("target", ["y", ""])
@pytest.mark.parametrize(
    "line",
    ["1,2,Oslo", "1,2,Oslo,3,4", "a,b,c,d,e,f", '1,2,"Oslo,3', "1,2," + "a" * 200_000 + ",3"],
    ids=range(5),
)
def test_a_ragged_row_or_a_stray_quote_costs_only_its_line(line, target, saved):
    encoded = Encoded().batches(read_file(str(saved(with_line(line))), ModelSettings(target=target)))
    assert encoded.reasons == [(6, "malformed")]
    assert encoded.origins == [*range(2, 6), *range(7, 63)]
    assert encoded.coefficients() == pytest.approx(TRUTH)


def test_origins_are_line_numbers(saved):
    assert Encoded().file(saved('Title\n\nc,y\n"two\nlines",1\n\nb,2\n')).origins == [4, 7]
    assert Encoded().file(saved('{"y": 1}\n\n{"y"\n{"y": 2}\n')).reasons == [(3, "malformed")]


def test_missing_cells_and_non_ascii_names(saved):
    encoded = Encoded(target="價格").file(saved("größe ,價格\n1,1\nNA,2\n,3\n4,\n"))
    assert encoded.column("größe=(missing)") == [0, 1, 1]
    assert encoded.reasons == [(5, "no_target")]


def test_a_late_fraction_in_a_column_of_integers_is_kept_and_progress_grows(saved):
    reader = read_file(str(saved("x,y\n" + "1,1\n" * 1_500_000 + "1.5,1\n")), ModelSettings())
    shares, batches = zip(*((reader.progress(), batch) for batch in reader), strict=True)
    assert batches[-1].rows.numbers[-1, 0] == 1.5
    assert 0 < shares[0] < shares[-1] == 1
    assert sorted(shares) == list(shares)


@pytest.mark.parametrize(
    ("content", "point", "comma"), [('x,y\n"1,234",1\n', 1234, 1.234), ("x;y\n1.234;1\n", 1.234, 1234)]
)
def test_an_ambiguous_number_is_not_guessed(content, point, comma, saved):
    with pytest.raises(StreamLRError, match=r"'x' holds '1.234' on line 2.*--decimal"):
        Encoded().file(saved(content))
    assert Encoded().file(saved(content), decimal=".").column("x") == [point]
    assert Encoded().file(saved(content), decimal=",").column("x") == [comma]


def test_a_column_goes_by_its_own_decimal_mark_and_then_by_the_files(saved):
    assert Encoded().file(saved("x;y\n1.234;2,5\n")).column("x") == [1234]
    content = "x;y\n1.234;2,5\n" + "0.5;1,5\n" * 3
    assert Encoded().file(saved(content)).column("x") == [1.234, 0.5, 0.5, 0.5]
    assert Encoded().file(saved("x;y\n1,5;2,5\n0.5;1,5\n2,5;3,5\n")).column("x") == [1.5, 0.5, 2.5]


def test_categories_keep_their_spelling(saved):
    encoded = Encoded(categorical=("c",)).file(saved("c;y\n007;1,5\n7;1\n3.1;1\n3.10;1\n1,5;1\n"))
    assert encoded.encoder.fields[0].levels == ("007", "7", "3.1", "3.10", "1,5")


def test_delimiter_and_encoding_can_be_given(saved):
    path = saved(table("~").encode("cp1252"))
    assert Encoded().file(path, delimiter="~", encoding="cp1252").coefficients() == pytest.approx(TRUTH)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (table("~"), "begins 'area~rooms~city~y'; pass --delimiter"),
        (table().encode("cp1252"), "not UTF-8.*--encoding"),
        ("1,2\n3,4\n", "no header"),
        ("x,x,y\n1,2,3\n", "two columns named 'x'"),
        (b"PK\x03\x04....", "zip archive, but not a workbook"),
        (gzip.compress(table().encode())[:-20], "damaged gzip"),
        (b"PAR1\x15\x04 cut short", "damaged Parquet"),
        ("x" * 2**23, "longer than 8 MiB"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_an_unreadable_file_is_named_with_its_cause(content, cause, saved):
    with pytest.raises(StreamLRError, match=cause):
        Encoded().file(saved(content))


def test_an_absent_file(tmp_path):
    with pytest.raises(StreamLRError, match="No such file"):
        Encoded().file(tmp_path / "absent.csv")


@pytest.mark.parametrize("option", [{"delimiter": ";;"}, {"decimal": "comma"}, {"encoding": "klingon"}])
def test_wrong_options(option):
    with pytest.raises(SettingsError, match=f"--{next(iter(option))}"):
        read_file("rows.csv", ModelSettings(), **option)


@pytest.mark.parametrize("content", ["", "\n\n", "x,y\n", ",,\n"])
def test_a_file_with_no_rows_says_so(content, saved):
    assert "holds no rows" in Encoded().file(saved(content)).survey.nothing_learned()


def test_cells_come_back_as_they_were_written(saved):
    [chunk] = read_file(str(saved("id;x;y\n007;1,50;NA\n")), ModelSettings()).chunks()
    assert chunk.cells() == [{"id": "007", "x": "1,50", "y": "NA"}]


def test_json_lines_may_begin_with_a_broken_line(saved):
    encoded = Encoded().file(saved(b"\n".join(as_json(flats(61)))[9:]))
    assert (encoded.reasons, len(encoded.y)) == ([(1, "malformed")], 60)


def test_one_stray_comma_does_not_turn_points_into_thousands(saved):
    with pytest.raises(StreamLRError, match="--decimal"):
        Encoded().file(saved('a,y\n"1,5",1.234\n2,2.345\n'))


def test_line_numbers_hold_where_plain_and_odd_stretches_meet(tmp_path):
    lines = [f"{n},{2 * n}" for n in range(2, 160_000)]
    lines[60_000 - 2], lines[60_001 - 2], lines[110_000 - 2] = "1,2,3", "", '"110000",220000'
    path = tmp_path / "long.csv"
    path.write_text("\n".join(["x,y", *lines]))
    batches = list(read_file(str(path), ModelSettings()))
    assert [rejection.origin for batch in batches for rejection in batch.rejections] == [60_000]
    assert sum(len(batch.rows) for batch in batches) == len(lines) - 2
    assert all((batch.rows.numbers[:, 0] == batch.origins).all() for batch in batches)


@pytest.mark.parametrize(
    "content",
    [
        'x,y\n"1,000",2.5\n"2,000",4.5\n"3,000",6.5\n"5,00",1.5\n',
        'x,y\n"1,000",2.5\n"5,00",1.5\n',
        "x,y\n" + '"1,000",2\n' * 100 + '"5,00",1\n' * 3,
        "x;y\n" + "1.000;2,5\n" * 80 + "950.5;1,5\n",
        "x;y\n" + "1.000;2\n" * 80 + "950.5;1\n",
        "x;y\n" + "1.000;2\n" * 80 + "950;1,5\n",
        'x,y\n"5,00",1\n' + "7,1\n" * 50_000 + '"1,000",1\n' * 9,
        "x,y\n" + "1.234,1\n" * 50_000 + '"1,5",1\n' * 9 + "1.234,1\n",
    ],
    ids=range(8),
)
def test_weak_or_conflicting_signs_of_the_decimal_mark_are_not_followed(content, saved):
    with pytest.raises(StreamLRError, match=r"'x' holds '1.\d{3}'.*--decimal"):
        Encoded().file(saved(content))


@pytest.mark.parametrize(("cell", "value"), [('"1,000"', 1000), ("2.25", 2.25), ("7", 7)])
def test_a_late_slip_costs_its_row_and_does_not_change_the_mark(cell, value, saved):
    rows = f"{cell},2.5\n" * 50_010
    encoded = Encoded().file(saved(f'x,y\n{rows}"5,00",1.5\n{rows}'))
    assert encoded.reasons == [(50_012, "number_format")]
    assert set(encoded.column("x")) == {value}


def test_rows_between_two_stray_quotes_are_kept(saved):
    encoded = Encoded(features=("x",)).file(saved('x,note,y\n1,ok,2\n2,",4\n3,ok,6\n4,",8\n5,ok,10\n'))
    assert (encoded.y, encoded.reasons) == ([2, 6, 10], [(3, "malformed"), (5, "malformed")])
    encoded = Encoded(features=("x",)).file(saved('x,y,note\n1,2,"big\n2,4,ok\n\n?,6,ok\n4,8,27"\n'))
    assert (encoded.y, encoded.reasons) == ([4, 6, 8], [(2, "malformed")])


def test_an_address_whose_lines_have_the_headers_width_stays_one_cell(saved, caplog):
    encoded = Encoded(features=("x",)).file(saved("x,to,y\n" + '1,"Main St, Flat B\nOslo, Norway",2\n' * 2))
    assert (encoded.y, encoded.reasons) == ([2, 2], [])
    [line] = caplog.messages
    assert line.startswith("Lines 2 to 3 of")


@pytest.mark.parametrize("line", ["{'area': %d, 'price': 2}\n", "{area: %d, price: 2}\n"])
def test_json_lines_as_python_or_a_device_prints_them(line, tmp_path):
    assert read(tmp_path, line % 1 + line % 3).rows == [{"area": 1, "price": 2}, {"area": 3, "price": 2}]


def test_two_columns_of_whole_numbers_need_no_target_to_be_told_apart(tmp_path):
    assert read(tmp_path, "a,b\n1,2\n3,4\n", target="absent").rows == [{"a": 1, "b": 2}, {"a": 3, "b": 4}]
