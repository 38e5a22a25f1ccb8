import json

import numpy as np

from stream_lr.formats.export import arrow_records, json_records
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


def test_exported_rows_give_the_same_terms():
    rows, options = batch_from_dicts(ROWS).rows, {"categorical": ("zip", "version")}
    expected = Encoded(**options).dicts(ROWS).bits()
    assert Encoded(**options).records(json_records(rows)).bits() == expected
    assert (
        Encoded(**options).records([value for _, value in arrow_records(rows, np.arange(4), 9)]).bits()
        == expected
    )


def test_numbers_are_sent_as_numbers():
    first = json.loads(json_records(batch_from_dicts(ROWS).rows)[0])
    assert first == {"x": 1.5, "stray": 1, "zip": "007", "version": "3.1", "y": 1}


def test_arrow_records_fit_a_brokers_default_limit():
    rows = batch_from_dicts([{"text": "a" * 1000, "y": n} for n in range(3000)]).rows
    counts, values = zip(*arrow_records(rows, np.arange(3000), 10_000), strict=True)
    assert sum(counts) == 3000
    assert max(map(len, values)) < 1_000_000
    assert Encoded().records(values).y == list(range(3000))
