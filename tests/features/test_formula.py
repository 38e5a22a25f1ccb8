"""--formula, --floor and --ceiling, from rows to predictions."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from msgspec.structs import asdict

from stream_lr import Model, StreamRegressor
from stream_lr.errors import SettingsError
from stream_lr.learning.offline.fitting import fit_batch
from stream_lr.rows.batch import batch_from_columns, batch_from_dicts
from stream_lr.settings.model import ModelSettings
from tests.support.joining import Joiner, Sent, label
from tests.support.learning import feed, latest, learned, new_models, rmse
from tests.support.saving import Topic
from tests.support.schema import validate

ELASTIC = "log(units) ~ log(price)*shop + promo"
pytestmark = pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")


def sales(count, noise=0.3, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "price": random.uniform(1, 9, count),
            "year": random.uniform(100, 120, count),
            "shop": random.choice(["north", "south", "east"], count),
            "promo": random.choice(["yes", "no"], count),
            "size": random.integers(1, 4, count),
        }
    )
    mean = np.exp(
        5 - (1 + (frame["shop"] == "east") / 2) * np.log(frame["price"]) + (frame["promo"] == "yes") / 2
    )
    return frame.assign(units=mean * random.lognormal(-(noise**2) / 2, noise, count)), mean


def fitted(frame, **options):
    return fit_batch([batch_from_columns(frame)], ModelSettings(**options)).message


def scores(message, frame):
    """Before the link."""
    plain = json.loads(message.to_json())
    validate(plain)
    model = Model.from_json(plain | {"link": None})
    many = model.predict_many(frame)
    assert [model.predict(row) for row in frame[:20].to_dict("records")] == pytest.approx(many[:20])
    return many


@pytest.mark.parametrize("by_shop", [False, True])
@pytest.mark.parametrize(
    "formula",
    [
        ELASTIC,
        "sqrt(units) ~ sqrt(price) + log1p(size) + I(1/price) + I(price**1.5)",
        "units ~ price:shop",
        "units ~ shop + shop:price + promo:C(size)",
        "units ~ price + price:shop:promo",
        "units ~ price:year + I(year**2)",
        "units ~ year*price + I(year**2)",
        "log1p(units) ~ shop*promo*price",
        "units ~ C(size) + size:price + I(log(price)**2)",
        "units ~ 0 + shop + promo + price",
        "units ~ price + I(price**2) + log(year) - 1",
    ],
)
def test_fitted_values_are_statsmodels(formula, by_shop):
    frame = sales(300)[0]
    frame = frame.sort_values(["shop", "promo"]) if by_shop else frame
    functions = {"log": np.log, "log1p": np.log1p, "sqrt": np.sqrt}
    theirs = smf.ols(formula, frame, eval_env=functions).fit(method="pinv")
    assert scores(fitted(frame, formula=formula), frame) == pytest.approx(
        theirs.fittedvalues, rel=1e-8, abs=1e-8
    )


@pytest.mark.parametrize("formula", [ELASTIC, "log(units) ~ log(price):shop + promo"])
def test_a_streams_exact_fit_is_statsmodels(formula):
    frame = sales(1500)[0]
    message, theirs = learned(frame, formula=formula), smf.ols(formula, frame, eval_env={"log": np.log}).fit()
    exact, message.about_origin = message.fits["exact"], None
    message.intercept, message.coefficients = exact.intercept, exact.coefficients
    assert scores(message, frame) == pytest.approx(theirs.fittedvalues, rel=1e-8)


def test_a_dot_stands_for_the_other_fields():
    frame = sales(200)[0].assign(id=range(200))
    message = fitted(frame, formula="units ~ (. - year - size)**2 + log(size)")
    theirs = smf.ols("units ~ (price + shop + promo)**2 + np.log(size)", frame).fit()
    assert scores(message, frame) == pytest.approx(theirs.fittedvalues, rel=1e-8)
    assert len(message.terms) == theirs.df_model


def test_the_format_is_the_least_that_can_say_it():
    frame = sales(50)[0]
    formats = {"units ~ price*year + shop + C(size)": 1, "units ~ price*shop": 2, "log(units) ~ price": 2}
    assert {formula: learned(frame, formula=formula).format for formula in formats} == formats
    assert learned(frame, target="units", floor=0).format == 2


def test_outside_its_domain_a_feature_is_missing_and_a_target_rejected():
    rows = [{"x": f"${x}", "y": f"{3 * x**2} kg"} for x in range(1, 40)]
    rows[0]["x"], rows[9]["x"], rows[20]["y"], rows[21]["y"] = "$0", -5, 0, -1
    rows[0]["y"] = rows[9]["y"] = "7 kg"
    models = new_models(formula="log(y) ~ log(x)", serve="exact")
    outcome = feed(models, rows)
    assert [(it.origin, it.reason) for it in outcome.rejections] == [(20, "bad_target"), (21, "bad_target")]
    assert outcome.targets[:3] == pytest.approx([7, 12, 27])
    message = latest(models)
    assert (message.coefficients["log(x)"], message.filled) == (pytest.approx(2), 2)
    asked = pd.DataFrame({"x": ["$50", 0, None, "none"]})
    assert np.exp(scores(message, asked)) == pytest.approx([7500, 7, 7, 7])


def test_a_product_alone_covers_the_rows_before_its_field_came():
    frame = sales(200)[0]
    frame.loc[:60, "year"] = None
    result = fit_batch([batch_from_columns(frame)], ModelSettings(formula="units ~ price:log(year)"))
    assert scores(result.message, frame) == pytest.approx(result.predictions)


def test_a_code_is_found_before_the_function():
    x = np.random.default_rng(0).uniform(1, 9, 200)
    frame = pd.DataFrame({"x": np.where(np.arange(200) % 20 == 7, 9999, x), "y": 3 * x**2})
    frame.loc[np.arange(200) % 20 == 11, "y"] = 99999
    message = fitted(frame, formula="log(y) ~ log(x)")
    assert (message.fields[0].missing, message.rejected) == ((9999,), 10)
    assert message.coefficients["log(x)"] == pytest.approx(2)


@pytest.mark.parametrize("link", ["log", "log1p", "sqrt"])
def test_a_prediction_is_the_mean_and_a_cost_is_in_raw_units(link):
    frame = sales(6000, noise=0.8)[0]
    formula, units = ELASTIC.replace("log", link, 1), frame["units"].to_numpy()
    models = new_models(formula=formula)
    outcome = feed(models, frame)
    assert outcome.targets.tolist() == units.tolist()
    assert outcome.predictions[200:].mean() == pytest.approx(units[200:].mean(), rel=0.04)  # Else 27% short.
    streamed, batch = latest(models), fitted(frame, formula=formula)
    for message in (streamed, batch):
        assert Model(message).predict_many(frame).mean() == pytest.approx(units.mean(), rel=0.04)
    assert (2 * batch.cost) ** 0.5 == pytest.approx(rmse(Model(batch).predict_many(frame) - units))
    recent = [rmse((outcome.predictions - units)[-count:]) for count in range(1024, 1153)]
    assert min(recent) * 0.99 < (2 * streamed.cost) ** 0.5 < max(recent) * 1.01
    assert (2 * streamed.references.mean) ** 0.5 == pytest.approx(units[-1100:].std(), rel=0.05)


def all_costs(message):
    fits = {name: fit.cost for name, fit in message.fits.items()}
    rise, references = message.drift.last_cost_rise, asdict(message.references)
    return message.cost_by_age | fits | references | asdict(rise) | {"cost": message.cost}


@pytest.mark.parametrize("options", [{}, {"horizon": 50}, {"model_per": "k", "weight": "size"}])
def test_a_bound_that_is_never_met_changes_no_cost(options):
    frame, found = sales(5000)[0].assign(k="a"), []
    frame.loc[3500:, "units"] += np.random.default_rng(1).normal(0, 60, 1500)
    for floor in (None, -1e9):
        models = new_models(target="units", floor=floor, **options)
        feed(models, frame[:4500])
        models.publish(fresh=True)
        feed(models, frame[4500:])
        found.append(all_costs(models.messages(fresh=True, horizon=200)[0]))
    assert found[1] == pytest.approx(found[0], rel=1e-9)


@pytest.mark.parametrize("options", [{"formula": "log(y) ~ x"}, {"floor": 20}])
def test_the_cost_at_an_age_is_a_readers(options):
    """The noise is all on small targets, and the level wanders, which shows on large ones."""
    random = np.random.default_rng(1)
    x, level = random.uniform(0, 4, 4200), np.sin(np.arange(4200) / 200) / 3
    frame = pd.DataFrame({"x": x, "y": np.exp(x + level + random.normal(size=4200) * (x < 1))})
    models, held, errors = new_models(**options), [], []
    for start in range(0, 4200, 210):  # A reader at age 300 holds coefficients 210 to 420 rows old.
        rows = frame[start : start + 210]
        if len(held) > 1:
            errors += list(held[-2].predict_many(rows) - rows["y"])
        feed(models, rows)
        held.append(Model(models.publish(fresh=False, horizon=300)[0]))
    recent = [rmse(errors[-count:]) for count in range(1024, 1153)]
    assert min(recent) * 0.97 < (2 * latest(models).cost_by_age["300"]) ** 0.5 < max(recent) * 1.03


@pytest.mark.parametrize("later", [False, 3, "maybe"])
def test_a_flag_that_is_only_in_a_product_reads_alike_in_all_rows(later):
    random = np.random.default_rng(0)
    rows = [{"x": random.uniform(1, 9)} | ({"on": True} if n % 3 else {}) for n in range(300)]
    rows[200]["on"] = later
    for row in rows:
        row["y"] = 2 * row["x"] * {True: 1, 3: 3}.get(row.get("on"), 0) + 5 * ("on" in row) + random.normal()
    result = fit_batch([batch_from_dicts(rows)], ModelSettings(formula="y ~ x:on"))
    assert Model(result.message).predict_many(rows) == pytest.approx(result.predictions)
    exact = learned(rows, formula="y ~ x:on").fits["exact"]
    assert exact.coefficients == pytest.approx(result.message.coefficients)


def test_a_wild_target_does_not_move_the_correction():
    frame, mean = sales(2000)
    frame.loc[1900, "units"] = 1e12
    assert Model(learned(frame, formula=ELASTIC)).predict_many(frame).mean() == pytest.approx(
        mean.mean(), rel=0.04
    )


def test_bounds_hold_wherever_a_prediction_is_made():
    frame = sales(400)[0]
    options = {"target": "units", "floor": 20, "ceiling": 90}
    estimator, result = (
        StreamRegressor(**options),
        fit_batch([batch_from_columns(frame)], ModelSettings(**options)),
    )
    assert estimator.predict_one({"price": 1}) == 20
    estimator.learn_many(frame, frame["units"])
    model = Model(estimator.messages()[0])
    for predictions in (
        feed(new_models(**options, model_per="shop"), frame).predictions,
        estimator.predict_many(frame),
        model.predict_many(frame),
        [model.predict(row) for row in frame.to_dict("records")],
        result.predictions,
        result.score([batch_from_columns(frame)])[0],
    ):
        assert (min(predictions), max(predictions)) == (20, 90)
    with pytest.raises(SettingsError, match="must be below"):
        ModelSettings(floor=1, ceiling=0)


@pytest.mark.parametrize("model_per", [None, "size"])
def test_batches_and_restarts_change_nothing(model_per):
    rows = sales(500)[0].to_dict("records")
    for at in (0, 1, 40, 300):
        rows[at] |= {"price": None} if at % 2 else {"shop": None, "units": at}
    settings = ModelSettings(formula=f"{ELASTIC} + year:promo", ceiling=99, model_per=model_per)
    whole, topic, predictions = Topic().open(settings), Topic(), []
    expected = feed(whole, rows).predictions.tolist()
    for start in range(0, 500, 47):
        predictions += feed(topic.open(settings), rows[start : start + 47]).predictions.tolist()
        topic.commit()
    assert predictions == expected
    assert topic.open(settings).messages(fresh=True) == whole.messages(fresh=True)
    scorer = {message.key: Model(message) for message in whole.messages(fresh=True)}
    theirs = [scorer[model_per and str(row["size"])].predict(row) for row in rows]
    assert whole.predict(batch_from_dicts(rows).rows) == pytest.approx(theirs)


def test_the_estimator_takes_its_target_from_the_formula():
    frame, estimator = sales(300, noise=0.01)[0], StreamRegressor(formula=ELASTIC).clone()
    estimator.learn_many(frame.drop(columns="units"), frame["units"])
    assert estimator.predict_one({"price": 2, "shop": "north", "promo": "no"}) == pytest.approx(
        74.2, rel=0.01
    )
    with pytest.raises(SettingsError, match="Only fit"):
        StreamRegressor(formula="y ~ x - 1")


def test_a_join_publishes_and_judges_predictions_in_raw_units():
    frame = sales(900, noise=0.6)[0]
    rows = [
        Sent(row | {"id": at}, at) for at, row in enumerate(frame.drop(columns="units").to_dict("records"))
    ]
    labels = [label({"id": at, "units": units}, at + 20.5) for at, units in enumerate(frame["units"])]
    records = sorted(rows + labels, key=lambda each: each.time)
    whole, cut = Joiner(formula=ELASTIC, ceiling=150).send(records), Joiner(formula=ELASTIC, ceiling=150)
    for start in range(0, len(records), 170):
        cut.send(records[start : start + 170]).commit().restart()
    assert (cut.predictions, cut.messages()) == (whole.predictions, whole.messages())
    predictions, lows, highs = np.array([each[2:] for each in whole.predictions[100:]], float).T
    units = frame["units"].to_numpy()[100:]
    assert (predictions.max(), highs.max()) == (150, 150)
    assert np.all((lows > 0) & (lows <= predictions) & (predictions <= highs))
    assert predictions.mean() == pytest.approx(units.mean(), rel=0.06)
    assert np.mean(((lows <= units) & (units <= highs))[highs < 150]) == pytest.approx(0.9, abs=0.04)
    recent = [rmse((predictions - units)[-count:]) for count in range(330, 420)]
    assert min(recent) <= (2 * whole.messages()[0]["cost"]) ** 0.5 <= max(recent)
