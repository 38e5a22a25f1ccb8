import pytest

from stream_lr.learning.models import Models
from stream_lr.rows.batch import Reason, batch_from_dicts
from stream_lr.settings.model import ModelSettings
from tests.support.learning import feed, messy_rows, new_models, pairs, reopened


def versions(models, **how):
    return [(message.key, message.version) for message in models.publish(**how)]


def test_a_version_is_published_only_when_it_says_something_new():
    models = new_models()
    feed(models, pairs((1, None)))
    assert versions(models, fresh=True) == []
    feed(models, pairs((1, 2), (2, 4), (3, 6), (4, 8), (5, 10)))
    assert versions(models, fresh=False, first_version=7) == [(None, 7)]
    assert versions(models, fresh=False) == []
    assert versions(models, fresh=True) == [(None, 8)]  # The exact fit now reaches the fifth row.
    assert versions(models, fresh=True) == []
    feed(models, pairs((1, None)))
    assert versions(models, fresh=False) == [(None, 9)]


def test_only_models_that_changed_are_published():
    models = new_models(model_per="store")
    feed(models, [{"store": store, "x": 1, "y": 1} for store in "abc"])
    models.publish(fresh=True)
    feed(models, [{"store": "b", "x": 2, "y": 2}])
    assert versions(reopened(models), fresh=True) == versions(models, fresh=True) == [("b", 2)]


def test_solves_come_at_doubling_counts_and_then_regularly():
    messages = []
    models = Models(ModelSettings(window=200), "test", on_solve=messages.append)
    models.learn(batch_from_dicts(messy_rows(240, seed=0)))
    assert [message.samples for message in messages] == [2, 3, 4, 8, 16, 32, 50, 100, 150, 200]
    assert "b" not in messages[3].coefficients
    assert "b" in messages[-1].coefficients


@pytest.mark.parametrize("chunk", [1, 3, 100])
def test_a_key_takes_a_place_only_with_a_usable_row(chunk):
    junk = [{"store": f"junk{n}"} for n in range(10)]
    rows = [{"store": "late"}, *junk, *({"store": store, "y": 1} for store in ("a", "b", "late", "a"))]
    models = new_models(model_per="store", max_keys=2)
    for start in range(0, len(rows), chunk):
        feed(models, rows[start : start + chunk])
    assert [(m.key, m.samples, m.rejected) for m in models.messages(fresh=True)] == [("a", 2, 0), ("b", 1, 0)]
    assert models.rejected == {Reason.NO_TARGET: 11, Reason.TOO_MANY_KEYS: 1}
