import datetime
import math
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from stream_lr.rows.cells import MISWRITTEN, TEXT, LimitError, ShapeError, flatten, read_label, read_number


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        (3, 3.0),
        (" 1.5\u00a0", 1.5),
        ("+.5e1", 5.0),
        ("007", 7.0),
        (True, 1.0),
        ("FALSE", 0.0),
        (np.float32(0.5), 0.5),
        (np.int8(-2), -2.0),
        (Decimal("0.1"), 0.1),
        (10**400, sys.float_info.max),
        ("-1e999", -sys.float_info.max),
    ],
    ids=lambda value: str(value)[:10],
)
def test_numbers(cell, number):
    assert read_number(cell) == number


@pytest.mark.parametrize("cell", [None, "", " ", "NA", "#N/A", "NaN", "-Infinity", math.inf, pd.NA, pd.NaT])
def test_missing(cell):
    assert math.isnan(read_number(cell))


@pytest.mark.parametrize(
    "cell", ["Oslo", "None", "1_000", "0x10", "１２", "1.2.3", "192.168.100.200", datetime.date(2024, 1, 2)]
)
def test_text(cell):
    assert read_number(cell) == TEXT


@pytest.mark.parametrize(
    "cell", ["1,5", "1,234.5", "1.234,5", "1 234", "1'234", "$12", "12 %", "−3", "BNI=", "Ag=="]
)
def test_numbers_that_could_be_misread(cell):
    assert read_number(cell) == MISWRITTEN


@pytest.mark.parametrize(
    ("cells", "label"),
    [
        ([7, 7.0, "7", " 7.00 ", np.int64(7)], "7"),
        (["007"], "007"),
        (["3.10"], "3.10"),
        ([True, "True", np.True_], "true"),
        ([2**60 + 1], "1152921504606846977"),
        (["Malmö", "Malmo\u0308"], "Malmö"),
        ([None, math.nan, " "], ""),
    ],
)
def test_labels(cells, label):
    assert {read_label(cell) for cell in cells} == {label}


def test_nested_cells_are_named_by_path():
    assert flatten({" a ": {"b": [1, {"c": 2}]}, 3: None}) == {"a.b.0": 1, "a.b.1.c": 2, "3": None}


def test_two_cells_cannot_share_a_path():
    with pytest.raises(ShapeError, match=r"two fields are named 'a\.b'"):
        flatten({"a.b": 1, "a": {"b": 2}})


def test_a_row_that_holds_itself_is_refused():
    row = {}
    row["a"] = row
    with pytest.raises(LimitError, match="nested"):
        flatten(row)
