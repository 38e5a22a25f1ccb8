import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from stream_lr import Model
from stream_lr.errors import SettingsError, StreamLRError
from stream_lr.features.diagnosis import Survey
from stream_lr.learning.models import Models
from stream_lr.learning.offline.fitting import fit_batch
from stream_lr.rows.batch import Reason, batch_from_columns, batch_from_dicts
from stream_lr.settings.model import ModelSettings, Ordinal
from tests.support.nist import DEGREES, correct_digits, read_nist


def houses(rows=400, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "area": random.normal(80, 20, rows),
            "age": random.uniform(0, 60, rows),
            "city": ["Bergen", *random.choice(["Bergen", "Oslo", "Tromsø"], rows - 1)],
            "size": random.choice(["S", "M", "L"], rows),
            "w": random.uniform(0.5, 3, rows),
        }
    )
    frame["y"] = 3 * frame.area - 0.01 * frame.area * frame.age + 40 * (frame.city == "Oslo")
    frame["y"] += 5 * frame["size"].map({"S": 0, "M": 1, "L": 2}) + random.normal(0, 4, rows)
    return frame


def fit(frame, settings=None, **options):
    return fit_batch([batch_from_columns(frame)], ModelSettings(**settings or {}), **options)


@pytest.mark.parametrize("name", DEGREES)
def test_nist_certified_values(reference_data, name):
    certified, intercept = read_nist(reference_data, name), not name.startswith("NoInt")
    batch, settings = batch_from_dicts(certified.rows), ModelSettings(degree=DEGREES[name])
    fits = [fit_batch([batch], settings, intercept=intercept).message.fits["exact"]]
    if intercept:
        models = Models(settings, "nist")
        models.learn(batch)
        fits.append(models.messages(fresh=True)[0].fits["exact"])
    for exact in fits:
        terms = sorted(exact.coefficients, key=lambda term: (len(term), term))
        values = [exact.intercept] * intercept + [exact.coefficients[term] for term in terms]
        assert correct_digits(values, certified.values) >= (5.5 if name == "Wampler5" else 7)
        assert exact.r2 == pytest.approx(certified.r2, abs=1e-12)
    errors = [fits[0].intercept_std_error] * intercept + [fits[0].std_errors[term] for term in terms]
    perfect = not any(certified.std_errors)
    assert errors == pytest.approx(certified.std_errors, rel=1e-7, abs=1e-7 if perfect else 0)


@pytest.mark.parametrize(("solver", "within"), [("normal", 1e-10), ("gd", 1e-4)])
def test_textbook_answers(reference_data, solver, within):
    folder = reference_data / "textbook"
    expected = json.loads((folder / "expected.json").read_text())
    line = fit(pd.read_csv(folder / "seed666.csv"), solver=solver).message
    assert [line.intercept, line.coefficients["x"]] == pytest.approx(
        expected["seed666_intercept_slope"], within
    )
    train = pd.read_csv(folder / "boston_train.csv")
    boston = fit(train, {"target": "MEDV"}, solver=solver)
    boston.score([batch_from_columns(pd.read_csv(folder / "boston_test.csv"))])
    assert boston.message.test.r2 == pytest.approx(expected["boston_ols_r2"], abs=within)
    found = [boston.message.intercept, *map(boston.message.coefficients.get, train.columns[:-1])]
    assert found == pytest.approx(expected["boston_ols_intercept_coef"], rel=10 * within)


@pytest.mark.parametrize("intercept", [True, False])
def test_raw_powers_levels_and_weights_agree_with_statsmodels(intercept):
    frame = houses().drop(columns="size")
    exact = fit(frame, {"degree": 2, "weight": "w"}, intercept=intercept).message.fits["exact"]
    frame["oslo"], frame["tromso"] = 1.0 * (frame.city == "Oslo"), 1.0 * (frame.city == "Tromsø")
    names = {"age": "age", "area": "area", "age^2": "I(age ** 2)", "area^2": "I(area ** 2)"}
    names |= {"age*area": "age:area", "city=Oslo": "oslo", "city=Tromsø": "tromso"}
    peer = smf.wls(f"y ~ {int(intercept)} + {' + '.join(names.values())}", frame, weights=frame.w).fit()
    assert exact.coefficients == pytest.approx({ours: peer.params[its] for ours, its in names.items()})
    assert exact.std_errors == pytest.approx({ours: peer.bse[its] for ours, its in names.items()})
    assert exact.intercept == pytest.approx(peer.params.get("Intercept", 0))
    assert exact.intercept_std_error == pytest.approx(peer.bse.get("Intercept"))
    assert (exact.r2, exact.rank) == pytest.approx((peer.rsquared, len(peer.params)))
    assert exact.cost == pytest.approx(np.average(peer.resid**2, weights=frame.w) / 2)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("solver", ["normal", "gd"])
def test_the_message_scores_as_the_fit_does(solver, intercept):
    train, test = houses(), houses(50, seed=1).drop(columns="w")
    train.loc[200::7, "age"] = test.loc[::5, "area"] = np.nan
    test.loc[3, "city"] = "Bodø"
    settings = {"degree": 2, "weight": "w", "ordinal": (Ordinal("size", ("S", "M", "L")),)}
    result = fit(train, settings, solver=solver, intercept=intercept)
    predictions, targets = result.score([batch_from_columns(test)])
    model = Model.from_json(result.message.to_json())
    assert list(result.message.fits) == [result.message.served] == ["gd" if solver == "gd" else "exact"]
    assert model.predict_many(train) == pytest.approx(result.predictions)
    assert model.predict_many(test) == pytest.approx(predictions)
    errors, scores = predictions - test.y, result.message.test
    assert targets.tolist() == test.y.tolist()
    assert scores.rmse == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert scores.mae == pytest.approx(np.mean(np.abs(errors)))
    assert scores.r2 == pytest.approx(1 - np.mean(errors**2) / np.var(test.y))


def test_batches_of_any_size_give_the_same_message():
    frame = houses()
    frame.loc[300:, "city"] = frame.city[300:].replace("Oslo", "Bodø")
    batches = [batch_from_columns(frame[start : start + 7]) for start in range(0, len(frame), 7)]
    assert fit_batch(batches, ModelSettings(degree=2)).message == fit(frame, {"degree": 2}).message


def test_redundant_and_constant_terms_are_named_and_have_no_standard_error():
    a = np.arange(30.0)
    exact = fit({"a": a, "b": 2 * a, "c": np.resize([0.3, 0.1 + 0.2], 30), "y": 5 * a}).message.fits["exact"]
    assert (exact.redundant, exact.constant, list(exact.std_errors), exact.rank) == (["b"], ["c"], ["a"], 2)
    assert exact.coefficients == pytest.approx({"a": 5, "b": 0, "c": 0})


def test_a_fit_that_uses_up_its_rows_has_no_standard_errors():
    result = fit({"a": [1, 2], "b": [5, 3], "c": [0, 7], "y": [4, 9]})
    exact = result.message.fits["exact"]
    assert result.predictions == pytest.approx([4, 9])
    assert (exact.redundant, exact.std_errors, exact.intercept_std_error) == (["b", "c"], {}, None)


def test_rejected_rows_are_counted_and_leave_no_trace():
    good = [{"x": x, "y": 2 * x + x % 3} for x in range(20)]
    survey = Survey(ModelSettings())
    result = fit_batch(
        [batch_from_dicts([*good[:9], {"x": 1}, {"x": 1e200, "y": 1}, *good[9:]])],
        ModelSettings(),
        survey=survey,
    )
    assert [found[:2] for found in result.rejections] == [(9, Reason.NO_TARGET), (10, Reason.VALUE_TOO_LARGE)]
    assert ([first for (first,) in survey.rejected.first.values()], survey.used) == (result.rejections, 20)
    assert (result.message.samples, result.message.rejected) == (20, 2)
    assert result.message.fits == fit_batch([batch_from_dicts(good)], ModelSettings()).message.fits


def test_unusable_input_is_refused_with_the_cause():
    with pytest.raises(StreamLRError, match="no row has the field 'prise'"):
        fit({"x": [1, 2], "price": [3, 4]}, {"target": "prise"})
    with pytest.raises(StreamLRError, match=r"--test file.*no row has the field 'y'"):
        fit({"x": [1, 2], "y": [3, 4]}).score([batch_from_dicts([{"x": 1}])])
    with pytest.raises(SettingsError, match="--model-per"):
        fit(houses(), {"model_per": "city"})
