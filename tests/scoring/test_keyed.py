import math

import numpy as np
import pandas as pd
import pytest

from stream_lr import StreamRegressor
from stream_lr.scoring.interval import Interval
from stream_lr.scoring.keyed import NoModelError
from stream_lr.scoring.spelling import FieldError
from tests.support.published import message
from tests.support.shops import reader_of

INTERVAL = Interval(0.9, (-1, 1), (1, 1))
ROWS = [{"store": "a", "x": 1}, {"store": "new", "x": 1}, {"store": None, "x": 2}, {"x": 2}]
FORMS = pytest.mark.parametrize("form", [list, pd.DataFrame])


def reader(*more):
    return reader_of(each.to_json() for each in (message("a", interval=INTERVAL), *more))


@FORMS
def test_an_unknown_key_raises_or_gives_nan_for_its_row_alone(form):
    with pytest.raises(NoModelError, match="no model for the key 'new'"):
        reader().predict_many(form(ROWS))
    np.testing.assert_equal(reader().predict_many(form(ROWS), unknown="nan"), [3, *[math.nan] * 3])
    ends = reader().predict_interval_many(form(ROWS), unknown="nan")
    np.testing.assert_equal(ends, ([2, *[math.nan] * 3], [4, *[math.nan] * 3]))


@FORMS
@pytest.mark.parametrize("pool", [(), (message(model_per="store"),)])
def test_a_misspelt_field_is_no_unknown_key(form, pool):
    with pytest.raises(NoModelError, match="is it 'Store'"):
        reader(*pool).predict_many(form([{"Store": "a", "x": 1}]), unknown="nan")
    with pytest.raises(FieldError):
        reader(*pool).predict_many(form([{"store": "a", "X": 1}]), unknown="nan")
    with pytest.raises(ValueError, match="unknown must be"):
        reader(*pool).predict_many(form(ROWS), unknown="NaN")


@FORMS
def test_the_pool_with_most_rows_scores_the_keys_that_have_no_model(form):
    pools = [
        message(model_per="store", slope=10.0 * rows, samples=1000 * rows, shard=rows) for rows in (2, 1)
    ]
    assert reader(*pools).predict_many(form(ROWS)).tolist() == [3, 21, 41, 41]
    assert [reader(*pools).predict(row) for row in ROWS[:3]] == [3, 21, 41]
    with pytest.raises(NoModelError):
        reader(*pools).model("new")


def test_the_estimator_gives_0_or_nan_for_an_unknown_key():
    model, frame = StreamRegressor(model_per="store"), {"store": ["a", "new"], "x": [1, 1]}
    model.learn_one({"store": "a", "x": 1}, 3)
    assert model.predict_many(frame).tolist() == [3, 0]
    np.testing.assert_equal(model.predict_many(frame, unknown="nan"), [3, math.nan])
