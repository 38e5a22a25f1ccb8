import doctest
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from river import checks, compose, datasets, evaluate, metrics, preprocessing

import stream_lr.estimator
from stream_lr import Model, StreamRegressor
from tests.support.learning import messy_rows


@pytest.mark.parametrize("options", [{}, {"learning_rate": 0.01, "l2": 0.1, "window": 50}], ids=str)
def test_passes_all_of_rivers_checks(options):
    model = StreamRegressor(**options)
    assert not model._unit_test_skips()
    assert "check_learn_many_matches_learn_one" in {check.__name__ for check in checks.yield_checks(model)}
    checks.check_estimator(model)


def test_works_in_a_pipeline_and_in_progressive_validation():
    model = compose.Discard("ordinal_date") | preprocessing.StandardScaler() | StreamRegressor()
    assert evaluate.progressive_val_score(datasets.TrumpApproval(), model, metrics.MAE()).get() < 0.3


def test_frames_keep_their_index_and_may_have_a_column_called_y():
    frame = pd.DataFrame({"y": np.arange(200.0) % 7, "size": ["S", "L"] * 100}, index=np.arange(200) * 2)
    target = 3 * frame["y"] + 10 * (frame["size"] == "L")
    model = StreamRegressor(ordinal={"size": ["S", "M", "L"]})
    model.learn_many(frame, target)
    pd.testing.assert_series_equal(model.predict_many(frame), target, check_names=False, atol=1e-6)
    assert model.messages()[0].coefficients == pytest.approx({"y": 3, "size": 5})


def test_weights_count_alike_as_w_and_as_a_field():
    by_argument, by_field = StreamRegressor(ignore="w"), StreamRegressor(weight="w")
    frame = pd.DataFrame(messy_rows(100, seed=0)).dropna(subset="y")
    target = frame.pop("y")
    by_argument.learn_many(frame, target, w=frame["w"])
    by_field.learn_many(frame, target)
    assert by_argument.messages()[0].fits == by_field.messages()[0].fits
    with pytest.raises(ValueError, match="already have their weight"):
        by_field.learn_one({"w": 1}, 1, w=2)


def test_a_row_without_a_target_is_left_out_with_a_warning():
    model = StreamRegressor()
    model.learn_one({"x": 1}, 5)
    with pytest.warns(UserWarning, match="not learned"):
        model.learn_one({"x": 1}, float("nan"))
    assert model.predict_one({"x": 1}) == 5


def test_a_users_pickle_goes_on_alike_in_another_process():
    model = StreamRegressor()
    for n in range(100):
        model.learn_one({"x": n % 7, "zone": "ab"[n % 2]}, n % 7 + n % 2)
    steps = "model.learn_one({'x': 1, 'zone': 'b'}, 2.5); print(model.predict_one({'x': 1, 'zone': 'b'}))"
    program = f"import pickle, sys; model = pickle.load(sys.stdin.buffer); {steps}"
    done = subprocess.run(
        [sys.executable, "-c", program], input=pickle.dumps(model), capture_output=True, check=True
    )
    model.learn_one({"x": 1, "zone": "b"}, 2.5)
    assert float(done.stdout) == model.predict_one({"x": 1, "zone": "b"})


def test_the_example_in_the_docstring():
    assert doctest.testmod(stream_lr.estimator) == (0, 3)


@pytest.mark.parametrize(
    "use",
    [
        lambda model: model.learn_many(pd.DataFrame({"area": [1], "b": [2]}), [3]),
        lambda model: [model.learn_one({"area": n, "b": 2}, n) for n in range(200)],
        lambda model: (model.learn_one({"area": 1, "b": 2}, 3), model.messages()),
    ],
    ids=["frame", "rows", "messages"],
)
def test_a_named_field_that_never_appears_is_reported_once(use):
    with pytest.warns(UserWarning, match="'aera'.*did you mean 'area'") as caught:
        use(StreamRegressor(features=["aera", "b"]))
    assert len(caught) == 1


def test_a_frames_row_is_scored_like_a_dict():
    frame = pd.DataFrame({"x": np.arange(200) % 7, "zone": ["a", "b"] * 100})
    model = StreamRegressor()
    model.learn_many(frame, 3 * frame["x"] + 10 * (frame["zone"] == "b"))
    assert Model(model.messages()[0]).predict(frame.iloc[1]) == pytest.approx(13)
    assert model.predict_one(frame.iloc[1]) == pytest.approx(13)


def test_river_finds_a_small_model_small():
    model = StreamRegressor()
    for row in range(300):
        model.learn_one({"a": row % 7, "b": row % 3}, row % 5)
    assert model._raw_memory_usage < 1_000_000
