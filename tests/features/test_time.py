"""--time, from rows to forecasts."""

import json
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from stream_lr import Model, StreamRegressor
from stream_lr.errors import SettingsError
from stream_lr.learning.offline.fitting import fit_batch
from stream_lr.pipeline.stages import Pipeline
from stream_lr.rows.batch import batch_from_dicts
from stream_lr.settings.model import ModelSettings
from tests.support.learning import feed, latest, learned, new_models, rmse
from tests.support.saving import Topic
from tests.support.schema import validate

OSLO = {"time": "at", "timezone": "Europe/Oslo"}
START = 1_768_003_200  # 10 January 2026.


def hours(count, first=0, step=3600):
    """A morning rush by Oslo's clocks, quiet weekends, and a level that rises with each month."""
    random, rows = np.random.default_rng(first), []
    for at in range(START + first * step, START + (first + count) * step, step):
        local, x = datetime.fromtimestamp(at, ZoneInfo("Europe/Oslo")), random.normal()
        y = 50 * (local.hour == 8) - 20 * (local.weekday() > 4) + 10 * local.month + 2 * x + random.normal()
        rows.append({"at": local.isoformat(), "x": x, "y": y})
    return rows


def errors(message, rows):
    return Model.from_json(message.to_json()).predict_many(rows) - [row["y"] for row in rows]


def test_a_fit_is_statsmodels_on_the_zones_calendar():
    rows = hours(2400)
    message = fit_batch([batch_from_dicts(rows)], ModelSettings(**OSLO, missing=("0",))).message
    validate(json.loads(message.to_json()))
    frame = pd.DataFrame(rows)
    at = pd.to_datetime(frame["at"], utc=True).dt.tz_convert("Europe/Oslo")
    frame = frame.assign(h=at.dt.hour, w=at.dt.day_of_week, m=at.dt.month, t=np.arange(2400) / 24 - 1 / 24)
    theirs = smf.ols("y ~ x + C(h, Treatment(1)) + C(w, Treatment(5)) + C(m) + t", frame).fit()
    assert errors(message, rows) == pytest.approx(-theirs.resid.to_numpy(), abs=1e-8)
    names = {"at.hour=8": "C(h, Treatment(1))[T.8]", "at.month=Apr": "C(m)[T.4]", "at.trend": "t"}
    for ours, name in names.items():
        assert message.coefficients[ours] == pytest.approx(theirs.params[name])
        assert message.fits["exact"].std_errors[ours] == pytest.approx(theirs.bse[name])
    assert (message.format, message.intercept) == (2, pytest.approx(theirs.params["Intercept"]))


def test_next_month_is_forecast_as_the_last_one():
    models = new_models(**OSLO)
    feed(models, hours(2650))  # To 30 April, through the start of summer time.
    may = hours(300, 2700)
    missed = errors(latest(models), may)
    assert rmse(missed + 10) < 1.5  # As January, it would miss by 40.
    served = Model(models.messages(fresh=True)[0])
    assert models.predict(batch_from_dicts(may).rows) == pytest.approx([served.predict(row) for row in may])
    assert max(abs(feed(models, may).predictions - [row["y"] for row in may])) < 15


def test_a_trend_is_followed_only_a_little_past_its_times():
    rows = [{"at": START + n, "y": n / 100} for n in range(1000)]
    model = Model(learned(rows, time="at"))
    assert model.predict({"at": START + 1100}) == pytest.approx(11, abs=0.01)
    assert model.predict({"at": START + 10**8}) == pytest.approx(12.5, abs=0.02)


@pytest.mark.parametrize("horizon", [1, 9])
@pytest.mark.parametrize("formula", ["y ~ at.trend + x", "y ~ at.trend*x + I(at.trend**2)", "y ~ at.trend*k"])
def test_each_row_is_predicted_as_a_message_would(formula, horizon):
    rows = [row | {"k": "ab"[n % 2], "y": row["y"] + n} for n, row in enumerate(hours(200))]
    rows[90]["at"], rows[150]["at"], rows[170:] = (
        "2099-01-01",
        "1980-01-01",
        [row | {"at": START + 3600 * (5000 + n)} for n, row in enumerate(rows[170:])],
    )
    options = {"time": "at", "formula": formula, "horizon": horizon}
    models, readers = new_models(**options), []
    for row in rows:
        feed(models, [row])
        readers.append(Model(models.publish(fresh=False)[0]))
    expected = [readers[n - horizon].predict(rows[n]) for n in range(50, 200)]
    assert feed(new_models(**options), rows).predictions[50:] == pytest.approx(expected)
    missed, message = np.subtract(expected, [row["y"] for row in rows[50:]]), latest(models)
    assert pytest.approx(message.cost) in [np.mean(missed[-count:] ** 2) / 2 for count in range(40, 150)]
    before_the_gap = learned(rows[:170], **options)  # Followed to 1980, the trend would miss by 400,000.
    assert max(before_the_gap.fits["exact"].cost, *before_the_gap.cost_by_age.values()) < 200**2


@pytest.mark.parametrize(
    ("options", "used"), [({}, set()), ({"ignore": ("at",)}, set()), ({"features": ("at",)}, {"at"})]
)
def test_without_the_setting_a_time_is_a_field_like_any_other(options, used):
    rows = [row | {"at": START + 3600 * n if n % 9 else None} for n, row in enumerate(hours(200))]
    message = learned(rows, **options)
    assert (message.format, message.samples) == (1, 200)
    assert {field.name for field in message.fields} - {"x"} == used


def test_a_trend_alone_is_published_from_its_settled_start():
    models = new_models(time="at", formula="y ~ at.trend")
    for day in range(50):
        feed(models, [{"at": START + 86_400 * day, "y": day}])
        message = latest(models)
    assert (message.fields[0].since, message.fields[0].high) == (START + 86_400, pytest.approx(60.25))
    assert message.fits["exact"].intercept == pytest.approx(1)


@pytest.mark.parametrize("wild", ["1970-01-01T00:00:00Z", "2099-01-01"])
def test_a_wild_time_and_a_little_disorder_do_no_harm(wild):
    rows, order = hours(1100), np.argsort(np.arange(1100) + np.random.default_rng(0).uniform(0, 9, 1100))
    messy = [rows[at] | {"at": wild} if at in (5, 700) else rows[at] for at in order]
    fitted = fit_batch([batch_from_dicts(messy)], ModelSettings(**OSLO)).message
    streamed = learned(messy, **OSLO)
    assert fitted.rejected == 2
    assert streamed.outliers >= 2
    for message in (fitted, streamed):
        assert rmse(errors(message, hours(90, 1100))) < 1.3
        assert next(field.high for field in message.fields if field.function == "trend") < 60


def test_a_row_with_no_usable_time_is_rejected_and_not_scored():
    models = new_models(time="at", model_per="k")
    rows = [{"at": at, "k": 1, "y": 1} for at in (None, START, "1/2/2026", 45_000, "2026-02-30", "3 May")]
    found = feed(models, rows).rejections
    assert [(it.origin, it.reason) for it in found] == [(at, "bad_time") for at in (0, 2, 3, 4, 5)]
    causes = ("is missing", "day or the month first", "no epoch", "no time", "no form")
    model = Model(latest(models))
    for rejection, cause in zip(found, causes, strict=True):
        assert cause in rejection.detail
        for score in (model.predict, lambda row: model.predict_many(pd.DataFrame([row]))):
            with pytest.raises(ValueError, match=cause):
                score(rows[rejection.origin])


@pytest.mark.parametrize("model_per", [None, "k"])
def test_batches_restarts_and_the_form_of_a_time_change_nothing(model_per):
    rows = [row | {"k": "ab"[n % 2]} for n, row in enumerate(hours(400, step=7 * 3600))]
    settings, topic = ModelSettings(**OSLO, model_per=model_per), Topic()
    whole = Topic().open(settings)
    feed(whole, [row | {"at": 1000 * datetime.fromisoformat(row["at"]).timestamp()} for row in rows])
    for start in range(0, 400, 37):
        feed(topic.open(settings), rows[start : start + 37])
        topic.commit()
    assert topic.open(settings).messages(fresh=True) == whole.messages(fresh=True)


def test_a_horizon_in_time_goes_by_the_field():
    pipeline = Pipeline(new_models(time="at", horizon="24h"))
    pipeline.learn(batch_from_dicts(hours(300, step=1800)), None)
    assert pipeline.messages(fresh=True)[0].horizon == 48


def test_the_estimator_predicts_for_a_horizon_in_time():
    frame = pd.DataFrame(hours(900)).assign(y=lambda it: it["y"] + np.sin(np.arange(900) / 9) * 20)
    estimators = [StreamRegressor(time="at", horizon=horizon) for horizon in ("24h", "auto")]
    for estimator in estimators:
        estimator.learn_many(frame[["at", "x"]], frame["y"])
    (row,) = hours(1, 900)
    for_a_day, for_now = (estimator.predict_one(row) for estimator in estimators)
    assert for_a_day == pytest.approx(Model(estimators[0].messages()[0]).predict(row))
    assert abs(for_a_day - for_now) > 0.1


def test_the_estimator_and_a_choice_of_parts():
    frame = pd.DataFrame(hours(500)).assign(at=lambda it: pd.to_datetime(it["at"]))
    estimator = StreamRegressor(**OSLO, ignore=["at.month", "at.trend"])
    estimator.learn_many(frame[["at", "x"]], frame["y"])
    assert {field.name for field in estimator.messages()[0].fields} == {"x", "at.hour", "at.weekday"}
    assert estimator.predict_one({"at": "2026-07-06T06:15Z", "x": 0}) == pytest.approx(60, abs=1)
    with pytest.raises(ValueError, match="'at' is missing"):
        estimator.predict_one({"x": 0})
    assert learned(hours(9), time="at", ignore=("at",)).format == 1


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"time": "at", "timezone": "oslo"}, "did you mean Europe/Oslo"),
        ({"time": "at", "timezone": "+01:00"}, "not a known zone"),
        ({"time": "at", "timezone": "CEST"}, "a name such as Europe/Oslo"),
        ({"time": "at", "timezone": "EST"}, "no summer time"),
        ({"timezone": "Europe/Oslo"}, "needs --time"),
        ({"time": "y"}, "both --target and --time"),
    ],
)
def test_wrong_settings(options, said):
    with pytest.raises(SettingsError, match=said):
        ModelSettings(**options)
