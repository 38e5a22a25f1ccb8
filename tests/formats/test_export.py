import json

import numpy as np
import pytest

from stream_lr.formats.arrow import encode as arrow_records
from stream_lr.formats.decoder import Decoder
from stream_lr.formats.json.codec import encode
from stream_lr.rows.batch import batch_from_dicts
from tests.support.encoding import Encoded

COLUMNS = {
    "x": ["1.50", "2", "", "-3e2"],
    "stray": ["1", "oops", "NA", "true"],
    "zip": ["007", "7", "12345678901234567890123", "7"],
    "version": ["3.1", "3.10", "3.1", "4"],
    "y": ["1", "2", "3", "4"],
}
ROWS = [dict(zip(COLUMNS, cells, strict=True)) for cells in zip(*COLUMNS.values(), strict=True)]


def json_records(rows):
    return [value for _, value in encode(rows, np.arange(len(rows)), 1)]


def test_exported_rows_give_the_same_terms():
    rows, options = batch_from_dicts(ROWS).rows, {"categorical": ("zip", "version")}
    expected = Encoded(**options).dicts(ROWS).bits()
    assert Encoded(**options).records(json_records(rows)).bits() == expected
    assert (
        Encoded(**options).records([value for _, value in arrow_records(rows, np.arange(4), 9)]).bits()
        == expected
    )


def test_numbers_are_sent_as_numbers_where_that_keeps_their_spelling():
    first = json.loads(json_records(batch_from_dicts(ROWS).rows)[0])
    assert first == {"x": "1.50", "stray": 1, "zip": "007", "version": 3.1, "y": 1}


@pytest.mark.parametrize(
    "label",
    [
        "3.10",
        "3.1",
        "007",
        "1e3",
        "1E5",
        "+5",
        "-0",
        ".5",
        "5.",
        "1e+16",
        "NA",
        "9007199254740993",
        "9" * 19,
        "0" * 5000,
    ],
    ids=lambda label: label[:20],
)
@pytest.mark.parametrize("other", ["", "2", "2.5", "true"])
def test_a_label_keeps_its_spelling(label, other):
    rows = batch_from_dicts([{"k": label}, {"k": other}]).rows
    for values in (json_records(rows), [value for _, value in arrow_records(rows, np.arange(2), 9)]):
        [batch] = Decoder().decode(values)
        assert [batch.rows.label(row, 0) for row in range(2)] == [label, other]


def test_arrow_records_fit_a_brokers_default_limit():
    rows = batch_from_dicts([{"text": "a" * 1000, "y": n} for n in range(3000)]).rows
    counts, values = zip(*arrow_records(rows, np.arange(3000), 10_000), strict=True)
    assert sum(counts) == 3000
    assert max(map(len, values)) < 1_000_000
    assert Encoded().records(values).y == list(range(3000))
