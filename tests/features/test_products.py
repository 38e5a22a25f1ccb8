import json

import numpy as np
import pytest

from stream_lr import Model
from stream_lr.features.encoder import Encoder
from stream_lr.learning.serving.describing import about_origin, raw_linear
from stream_lr.rows.batch import batch_from_dicts
from stream_lr.scoring.terms import Factor
from tests.support.encoding import Encoded
from tests.support.published import message as message_of

OSLO, BODO = Factor("city", levels=("Oslo",)), Factor("city", levels=("Bodø",))
BEND = Factor("area", above=1000.0)
CENTRED = [(BEND,), (BEND, Factor("rooms")), (BODO, Factor("area")), (Factor("rooms", below=2.5), OSLO)]
RAW = [(OSLO, Factor("rooms")), (OSLO, Factor("sold", levels=("no",)))]
RAW += [(Factor("area", low=950.0, high=1050.0, minus=990.0), Factor("city", levels=("Oslo", "Moss")))]


def homes(count):
    rng = np.random.default_rng(0)
    rows = [
        {
            "area": rng.uniform(900, 1100),
            "rooms": int(rng.integers(1, 5)),
            "city": ["Oslo", "Bodø", "Moss"][n % 3],
            "sold": ["maybe", "no"][n % 2],
            "y": rng.normal(),
        }
        for n in range(count)
    ]
    rows[10]["area"] = rows[11]["city"] = rows[-2]["area"] = rows[-1]["city"] = None
    return rows


def revised(rows, at, add):
    encoded = Encoded().dicts(rows[:at])
    encoded.x = encoded.encoder.revise(add).extend(encoded.x)
    encoded.encoder = Encoder.restore(encoded.settings, encoded.encoder.state())
    return encoded.dicts(rows[at:])


def test_earlier_rows_get_the_values_that_they_would_have_had():
    early, late = (revised(homes(90), at, CENTRED + RAW) for at in (20, 90))
    assert early.bits() == late.bits()
    assert early.names[-7:] == [
        "max(0, area-1000)",
        "max(0, area-1000)*rooms",
        "area*city=Bodø",
        "max(0, 2.5-rooms)*city=Oslo",
        "rooms*city=Oslo",
        "city=Oslo*sold=no",
        "(area-990)*city={Oslo,Moss}",
    ]
    assert early.column("rooms*city=Oslo") == [row["rooms"] * (row["city"] == "Oslo") for row in homes(90)]


@pytest.mark.parametrize("add", [CENTRED, CENTRED + RAW])
def test_a_message_scores_as_the_encoder_does(add):
    rows = homes(60)
    encoder = revised(rows, 30, add).encoder
    inner = np.random.default_rng(1).normal(size=1 + len(encoder.terms))
    message = message_of()
    message.fields, message.terms = encoder.fields, encoder.terms
    message.intercept, message.coefficients = raw_linear(inner[0], inner[1:], encoder)
    rows.append(rows[0] | {"city": "Paris"})
    expected = inner[0] + encoder.peek(batch_from_dicts(rows).rows, np.arange(len(rows))) @ inner[1:]
    for message.about_origin in (None, about_origin(encoder, inner)):
        model = Model.from_json(message.with_least_format().to_json())
        assert [model.predict(row) for row in rows] == pytest.approx(expected, abs=1e-9)
        assert model.predict_many(rows) == pytest.approx(expected, abs=1e-9)
    assert (message.about_origin is not None) == (add == CENTRED)
    assert json.loads(message.to_json())["format"] == 2


def test_a_term_can_be_retired_unless_another_is_centred_on_it():
    encoded = revised(homes(40), 30, CENTRED)
    encoder, before = encoded.encoder, encoded.column("area*city=Bodø")
    with pytest.raises(ValueError, match="needs"):
        encoder.revise(retire=["max(0, area-1000)"])
    for name in ("max(0, area-1000)*rooms", "max(0, area-1000)"):
        encoded.x = encoder.revise(retire=[name]).extend(encoded.x)
    assert encoded.names[-3:] == ["city=(missing)", "area*city=Bodø", "max(0, 2.5-rooms)*city=Oslo"]
    assert encoded.dicts(homes(40)).column("area*city=Bodø") == before * 2


def test_a_field_that_is_spelt_like_a_product_keeps_a_name_of_its_own():
    rows = [row | {"area*rooms": row["y"]} for row in homes(40)]
    names = revised(rows, 30, [(Factor("area"), Factor("rooms"))]).names
    assert {"area*rooms", "`area*rooms`"} <= set(names)
