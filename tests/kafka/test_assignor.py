from hypothesis import given, settings
from hypothesis import strategies as st

from stream_lr.kafka.service.assignor import Claim, spread

CLAIMS = st.builds(Claim, st.integers(0, 3), st.lists(st.integers(0, 12), unique=True))


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 10), st.dictionaries(st.text("abc"), CLAIMS, min_size=1, max_size=5))
def test_each_shard_has_one_owner_and_shares_are_even(shards, claims):
    given = spread(range(shards), claims)
    assert sorted(shard for own in given.values() for shard in own) == list(range(shards))
    assert max(map(len, given.values())) - min(map(len, given.values())) <= 1


def test_a_newcomer_takes_only_its_share():
    assert spread([0], {"a": Claim(0, []), "b": Claim(1, [0])}) == {"a": [], "b": [0]}
    assert spread(range(3), {"a": Claim(0, []), "b": Claim(1, [0, 1, 2])}) == {"a": [2], "b": [0, 1]}


def test_one_that_wakes_from_a_freeze_takes_nothing_back():
    assert spread([0], {"a": Claim(4, [0]), "b": Claim(5, [0])}) == {"a": [], "b": [0]}
