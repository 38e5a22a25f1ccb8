import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_lr.learning.saving import fill
from stream_lr.state.format import CHUNK_BYTES, Head, Ledger, chunks_by_part, read_part
from stream_lr.state.packing import pack, unpack

SIZES = st.sampled_from([0, 1, CHUNK_BYTES - 5, CHUNK_BYTES - 4, 11 * CHUNK_BYTES])  # Packing adds 5 bytes.
PARTS = st.none() | st.builds(lambda size, byte: bytes([byte]) * size, SIZES, st.integers(0, 2))


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.sampled_from(["a", "a#0", "head", "é/1"]), PARTS), max_size=8))
def test_the_records_always_hold_exactly_the_latest_parts(changes):
    ledger, records, parts = Ledger({}), {}, {}
    for name, data in changes:
        written = dict(ledger.update(name, None if data is None else pack(data)))
        records = {key: value for key, value in (records | written).items() if value is not None}
        parts = {name: data for name, data in (parts | {name: data}).items() if data is not None}
        assert {name: read_part(chunks) for name, chunks in chunks_by_part(records).items()} == parts
        Ledger(records).check(Head(records=len(ledger), digest=ledger.digest))


def test_arrays_and_record_fields_are_restored_by_name():
    old = {
        "records": np.array([(1, 2, 3)], [("a", float), ("gone", float), ("b", float)]),
        "table": np.ones((1, 2)),
    }
    new = {
        "records": np.array([(7, 7, 7)], [("b", float), ("new", float), ("a", float)]),
        "table": np.full((2, 2), 7.0),
        "more": np.array([7.0]),
    }
    fill(new, unpack(pack(old | {"gone": np.ones(1)})))
    assert {name: array.tolist() for name, array in new.items()} == {
        "records": [(3, 7, 1)],
        "table": [[1, 1], [7, 7]],
        "more": [7],
    }
