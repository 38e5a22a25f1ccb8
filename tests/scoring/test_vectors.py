"""docs/message.vectors.json is frozen: add to it, and change nothing. The Java example scores it too."""

import pandas as pd
import pytest

from stream_lr import Model
from stream_lr.errors import StreamLRError
from tests.support.schema import VECTORS, validate


@pytest.mark.parametrize("vector", VECTORS, ids=range(len(VECTORS)))
def test_a_row_a_list_and_a_frame_score_as_stated(vector):
    validate(vector["message"])
    model = Model.from_json(vector["message"])
    assert model.message.with_least_format().format == vector["message"]["format"]
    cases = [case for case in vector["cases"] if case["prediction"] is not None]
    rows, expected = (
        [case["row"] for case in cases],
        pytest.approx([it["prediction"] for it in cases], abs=1e-9),
    )
    assert [model.predict(row) for row in rows] == expected
    for many in (rows, pd.json_normalize(rows)):
        assert model.predict_many(many) == expected
    for case in vector["cases"]:
        if "low" in case:
            assert model.predict_interval(case["row"]) == pytest.approx((case["low"], case["high"]), abs=1e-9)
        elif case["prediction"] is None:
            with pytest.raises(ValueError, match="cannot be scored"):
                model.predict(case["row"])


def test_a_newer_format_is_refused():
    with pytest.raises(StreamLRError, match="format 3, newer than 2; upgrade"):
        Model.from_json(VECTORS[0]["message"] | {"format": 3})
