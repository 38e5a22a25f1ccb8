import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from stream_lr import StreamRegressor
from stream_lr.rows import frames


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.Table.from_pandas])
def test_a_frame_in_parts_gives_the_same_model_and_one_warning(monkeypatch, convert):
    random, count = np.random.default_rng(0), 5000
    frame = pd.DataFrame(
        {
            "x": random.normal(size=count),
            "city": random.choice(["Oslo", "Rome", "Lima"], count),
            "price": [f"${cents / 100}" for cents in random.integers(100, 900, count)],
            "order": [f"o-{number}" for number in range(count)],
            "at": pd.date_range("2025-01-01", periods=count, freq="min", tz="UTC"),
        }
    )
    y = 2 * frame.x + (frame.city == "Rome") + random.normal(size=count)
    y[[7, 4500]] = np.nan

    def learned():
        model = StreamRegressor(time="at")
        with pytest.warns(UserWarning, match=r"^2 row\(s\) not learned"):
            model.learn_many(convert(frame), y)
        (message,) = model.messages()
        return message.samples, message.intercept, message.coefficients

    whole = learned()
    monkeypatch.setattr(frames, "PART_CELLS", 1)
    assert [len(rows) for rows in frames.in_parts(convert(frame), {"y": y})] == [2048, 2048, 904]
    assert learned() == whole
    assert {"x", "price"} < whole[2].keys()
