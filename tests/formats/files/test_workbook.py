import datetime
import gzip
import io
import sys
import zipfile

import openpyxl
import pandas as pd
import pytest

from stream_lr.errors import StreamLRError
from stream_lr.settings.model import ModelSettings
from tests.support.files import frame, read, read_file

FLATS = frame()
ROWS = [list(FLATS), *FLATS.to_numpy().tolist()]


def workbook(change=lambda book: None, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(data := io.BytesIO())
    return data.getvalue()


def to_excel(flats, **options):
    flats.to_excel(data := io.BytesIO(), **options)
    return data.getvalue()


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


@pytest.mark.parametrize("target", ["price", ""])
@pytest.mark.parametrize(
    "make",
    [
        lambda: to_excel(FLATS),
        lambda: to_excel(FLATS, index=False, startrow=3, startcol=2),
        lambda: to_excel(pd.concat({"flat": FLATS.iloc[:, :3], "sale": FLATS[["price"]]}, axis=1)),
        lambda: gzip.compress(to_excel(FLATS)),
        lambda: workbook(Notes=[["About the price"], ["It is net."]], Flats=[["Flats", 2024], [], *ROWS]),
        lambda: workbook(Flats=[*ROWS, ["Total", *FLATS.iloc[:, 1:].sum()], [], ["Source: own records"]]),
        lambda: workbook(lambda book: setattr(book["Old"], "sheet_state", "hidden"), Old=ROWS[:9], New=ROWS),
    ],
    ids=["index", "offset", "two rows of names", "gzip", "notes and a title", "total", "hidden sheet"],
)
def test_the_table_is_found(make, target, tmp_path):
    assert read(tmp_path, make(), target).rows == FLATS.to_dict("records")


def test_a_merged_index_is_in_each_of_its_rows(tmp_path):
    flats = FLATS.sort_values(["city", "rooms"])
    found = read(tmp_path, to_excel(flats.set_index(["city", "rooms"]), startrow=2, startcol=1))
    assert (found.rows, found.lines) == (flats.to_dict("records"), list(range(4, 44)))


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(to_excel(FLATS))))
    [batch] = read_file("-", ModelSettings(target="price"))
    assert batch.rows.numbers[:, -1].tolist() == FLATS.price.tolist()


def test_several_sheets_that_would_do_are_not_guessed_among(tmp_path):
    content = workbook(North=ROWS[:11], South=ROWS)
    with pytest.raises(StreamLRError, match="'North' or 'South'; pass --sheet"):
        read(tmp_path, content)
    assert len(read(tmp_path, content, sheet="North").rows) == 10
    with pytest.raises(StreamLRError, match=r"no sheet 'East'.*'South'"):
        read(tmp_path, content, sheet="East")


def test_cells_give_their_values_whatever_their_format(tmp_path):
    def formatted(book):
        book["A"]["B2"].number_format, book["A"]["F2"].number_format = "0%", '#,##0" €"'

    cells = {"day": datetime.date(2024, 1, 31), "share": 0.125, "code": "A07", "lift": True, "bad": "#DIV/0!"}
    content = workbook(formatted, A=[[*cells, "price"], [*cells.values(), 1234.5]])
    assert read(tmp_path, content).rows == [cells | {"day": "2024-01-31", "bad": None, "price": 1234.5}]


def test_a_formula_gives_its_saved_value(tmp_path):
    with zipfile.ZipFile(io.BytesIO(workbook(A=[["x", "price"], [2, "=A2*3"]]))) as archive:
        members = {name: archive.read(name).replace(b"<v />", b"<v>6</v>") for name in archive.namelist()}
    assert read(tmp_path, zipped(members)).rows == [{"x": 2, "price": 6}]


@pytest.mark.parametrize("decimal", [None, ","])
def test_the_decimal_mark_is_for_text_alone(decimal, tmp_path):
    content = workbook(A=[["price"], [1.234], ["1.234"], ["2,5"], ["1.000,25"]])
    assert [row["price"] for row in read(tmp_path, content, decimal=decimal).rows] == [
        1.234,
        1234,
        2.5,
        1000.25,
    ]


def test_rows_keep_their_numbers_in_a_long_sheet(tmp_path):
    content = workbook(A=[["price", *[None] * 98, "z"], *([n] for n in range(2, 2500))])
    found = read(tmp_path, content)
    assert found.lines == [row["price"] for row in found.rows] == list(range(2, 2500))


def test_opendocument(tmp_path):
    text = '<table:table-cell office:value-type="string"><text:p>price</text:p></table:table-cell>'
    number = '<table:table-cell office:value-type="float" office:value="7.5"/>'
    rows = "".join(f"<table:table-row>{cell}</table:table-row>" for cell in (text, number))
    members = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f'<table:table table:name="A">{rows}</table:table>',
    }
    assert read(tmp_path, zipped(members)).rows == [{"price": 7.5}]


def bomb():
    archive = zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("xl/sharedStrings.xml", "w") as member:
        for _ in range(513):
            member.write(bytes(2**20))
    return data.getvalue()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (bomb, "unpacks to more than 512 MiB"),
        (lambda: workbook(lambda book: book["A"].cell(1_000_000, 16_000, 1), A=ROWS), "[Cc]ell"),
        (
            lambda: workbook(lambda book: book["A"].cell(1_000_000, 21, 1), A=ROWS),
            "more than 20,000,000 cells",
        ),
        (lambda: to_excel(FLATS)[:-300], "not a workbook"),
        (lambda: to_excel(FLATS)[:900] + bytes(600) + to_excel(FLATS)[1500:], "not a workbook"),
        (lambda: zipped({"rows.csv": "x,price\n1,2\n"}), "not a workbook.*unpack it"),
        (lambda: workbook(A=ROWS[1:]), "has no header"),
    ],
)
def test_refusals(make, cause, tmp_path):
    with pytest.raises(StreamLRError, match=cause):
        read(tmp_path, make())
