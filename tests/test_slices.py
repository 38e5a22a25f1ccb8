import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_lr.slices import Slices


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.lists(st.none() | st.binary(max_size=20), max_size=6), min_size=1, max_size=4), st.randoms()
)
def test_values_from_several_buffers_are_those_of_a_list(pieces, random):
    values = [value for piece in pieces for value in piece]
    picks = random.sample(range(len(values)), len(values) * 2 // 3)
    chosen = Slices.concatenate([Slices.of(piece) for piece in pieces])[np.array(picks, np.int64)]
    expected = [values[pick] for pick in picks]
    assert list(chosen) == expected
    text, starts = chosen.joined()
    assert text.tobytes() == b"".join((value or b"") + b"\0" for value in expected) + bytes(8)
    assert np.diff(starts).tolist() == [len(value or b"") + 1 for value in expected]


def test_a_selection_lets_go_of_the_buffers_that_it_does_not_use():
    whole = Slices.concatenate([Slices.of([b"a"]), Slices.of([b"b", b"c"])])
    assert whole[1:].buffers == [b"bc"]
