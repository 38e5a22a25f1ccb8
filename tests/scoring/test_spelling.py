import pandas as pd
import pyarrow as pa
import pytest

from stream_lr import Model, StreamRegressor
from stream_lr.learning.models import Models
from stream_lr.learning.offline.fitting import fit_batch
from stream_lr.rows.batch import batch_from_dicts
from stream_lr.scoring.keyed import NoModelError, Scorer
from stream_lr.scoring.spelling import lookalikes
from stream_lr.settings.model import ModelSettings
from tests.support.learning import reopened

ROWS = [{"area": n % 13, "rooms": n % 4, "room": n % 5, "shop": "ab"[n % 2]} for n in range(120)]


def trained(rows=ROWS, **options):
    estimator = StreamRegressor(**options)
    for row in rows:
        estimator.learn_one(row, 3 * row.get("area", 0) + 10 * row.get("rooms", 0))
    return estimator


def ways_to_score(estimator):
    models, scorer = [Model.from_json(m.to_json()) for m in estimator.messages()], Scorer("flats")
    for model in models:
        scorer.replace(None, model)
    yield from (estimator.predict_one, models[0].predict, scorer.predict)
    for reader in (models[0], scorer):
        yield lambda row, reader=reader: reader.predict_many([ROWS[0], row])[1]
        yield lambda row, reader=reader: reader.predict_many(batch_from_dicts([ROWS[0], row]))[1]
    for reader in (estimator, models[0], scorer):
        yield lambda row, reader=reader: reader.predict_many(pd.DataFrame([row]))[0]


@pytest.fixture(scope="module", params=[None, "shop"])
def ways(request):
    return list(ways_to_score(trained(features="area,rooms", model_per=request.param, serve="exact")))


@pytest.mark.parametrize(
    ("row", "names"),
    [
        ({"aera": 5, "rooms": 1}, "'area'.*'aera'"),
        ({"area": None, "Area": 5, "rooms": 1}, "'area'.*'Area'"),
        ({"flat": {"area": 5}, "rooms": 1}, "'area'.*'flat.area'"),
        ({"size": 5}, "none of .*'area', 'rooms'.*'size'"),
    ],
)
def test_a_misnamed_field_is_an_error_that_names_both(ways, row, names):
    for score in ways:
        with pytest.raises(ValueError, match=names):
            score(row | {"shop": "a"})


@pytest.mark.parametrize(
    "row",
    [{"area": 5}, {"area": 5, "room": 2}, {"area": 5, "rooms": None, "rooms_id": 2}, {"area": 5, "Area": 9}],
)
def test_sparse_rows_and_other_fields_are_scored(ways, row):
    expected = ways[0]({"area": 5, "shop": "a"})
    assert [score(row | {"shop": "a"}) for score in ways] == pytest.approx([expected] * len(ways))


def test_a_null_field_is_still_a_field(ways):
    scores = [score({"area": None, "shop": "a", "note": "x"}) for score in ways]
    assert scores == pytest.approx([scores[0]] * len(ways))


def test_a_misspelt_key_is_named():
    ways = list(ways_to_score(trained(model_per="shop")))
    for score in (ways[0], ways[2], ways[-1]):
        with pytest.raises((ValueError, NoModelError), match=r"shop.*'Shop'"):
            score({"area": 1, "Shop": "a"})


@pytest.mark.parametrize(
    "pair",
    [
        "areas/area",
        "are/area",
        "arda/area",
        "raea/area",
        "AREA/area",
        "floorArea/floor_area",
        "area.m2/area",
        "X1/x1",
    ],
)
def test_slips(pair):
    name, field = pair.split("/")
    assert lookalikes((name,), (field,)) == [(name, field)]


@pytest.mark.parametrize(
    "pair",
    [
        "x3/x1",
        "temp2/temp1",
        "temp2/temp",
        "lag12/lag21",
        "area_id/area",
        "acc_y/acc_x",
        "accY/accX",
        "weight/height",
        "lot/lat",
        "max_temp/min_temp",
        "b.temp/a.temp",
        "wind.1/wind.0",
        "flat/flat.area",
        "out.temp/in.temp",
    ],
)
def test_other_fields(pair):
    name, field = pair.split("/")
    assert lookalikes((name,), (field,)) == []


def test_new_words_are_the_rule_among_counts_of_words():
    estimator = trained([{f"word{'abcdefgh'[n % 8] * 2}": 1 + n % 3} for n in range(40)])
    model = Model(estimator.messages()[0])
    assert model.predict({"wordab": 1}) == pytest.approx(estimator.predict_one({"wordab": 1}))


def test_lookalikes_are_published_by_fit_and_after_a_restore():
    settings = ModelSettings(target="area", ignore=("room",))
    models = Models(settings, "m")
    models.learn(batch_from_dicts([*ROWS, {"roooms": 1}]))
    restored = reopened(models)
    assert restored.messages(fresh=True)[0].lookalikes == ["room"]
    assert fit_batch([batch_from_dicts(ROWS)], settings).message.lookalikes == ["room"]


NESTED = [
    {
        "flat": {"area": n % 13, "in": {"city": "ab"[n % 2]}} if n % 9 else None,
        "wind": [n % 3, n % 7][: 1 + n % 2],
    }
    for n in range(1, 120)
]
MAPPED = pa.struct({"area": pa.int64(), "in": pa.map_(pa.string(), pa.string())})
FRAMES = {
    "pandas": pd.DataFrame,
    "pandas from Arrow": lambda rows: pa.Table.from_pylist(rows).to_pandas(),
    "pandas on Arrow": lambda rows: pa.Table.from_pylist(rows).to_pandas(types_mapper=pd.ArrowDtype),
    "Arrow": pa.Table.from_pylist,
    "Arrow maps": lambda rows: pa.Table.from_pylist(
        rows, pa.schema({"flat": MAPPED, "wind": pa.list_view(pa.int8())})
    ),
    "lists": lambda rows: pd.DataFrame(rows).to_dict("list"),
    "Arrow arrays": lambda rows: {name: pa.array([row[name] for row in rows]) for name in rows[0]},
}


@pytest.mark.parametrize("form", FRAMES)
def test_nested_columns_give_what_their_rows_give(form):
    frame, targets = FRAMES[form](NESTED), [n * n % 11 for n in range(len(NESTED))]
    singly, at_once = StreamRegressor(), StreamRegressor()
    for row, target in zip(NESTED, targets, strict=True):
        singly.learn_one(row, target)
    at_once.learn_many(frame, targets)
    [message] = at_once.messages()
    assert message == singly.messages()[0]
    assert {field.name for field in message.fields} == {"flat.area", "flat.in.city", "wind.0", "wind.1"}
    expected = pytest.approx([singly.predict_one(row) for row in NESTED])
    assert pa.array(at_once.predict_many(frame)).to_pylist() == expected
    assert Model(message).predict_many(frame).tolist() == expected


def test_long_whole_numbers_among_nulls_keep_their_digits():
    keys = pd.array([2**60, 2**60 + 1, None] * 5, "Int64")
    estimator = StreamRegressor(categorical="k")
    estimator.learn_many(pd.DataFrame({"k": keys}), range(15))
    assert estimator.messages()[0].fields[0].levels == (str(2**60), str(2**60 + 1))


def test_targets_in_two_dimensions_are_refused():
    with pytest.raises(ValueError, match="one value for each row"):
        StreamRegressor().learn_many({"x": [1, 2]}, [[1], [2]])


def test_a_new_one_hot_name_is_no_slip_but_a_misspelt_number_beside_it_is():
    model = StreamRegressor()
    for n in range(60):
        model.learn_one({"area": n % 7, "rooms": n % 5, f"city_{['Rome', 'Bern'][n % 2]}": 1}, n % 7)
    for predict in (model.predict_one, Model(model.messages()[0]).predict):
        assert predict({"area": 3, "rooms": 2, "city_Roma": 1}) == predict({"area": 3, "rooms": 2})
        with pytest.raises(ValueError, match="'aera'"):
            predict({"aera": 3, "rooms": 2, "city_Rome": 1})
