"""The judgement of a model's first rows, against its definition."""

import numpy as np

from stream_lr.kernels.guard import DEVIATIONS, FIRST_ROWS, wild_first_rows


def test_a_value_is_wild_at_ten_times_the_third_farthest_from_the_median():
    random, flagged = np.random.default_rng(0), 0
    for _ in range(2000):
        y = random.choice([-1.0, 1.0], FIRST_ROWS) * random.random(FIRST_ROWS) ** random.choice([0, 1, 8])
        y[random.integers(FIRST_ROWS, size=random.integers(4))] *= random.uniform(1, 30)
        deviations, wild = np.abs(y - np.median(y)), np.zeros(FIRST_ROWS, np.bool_)
        wild_first_rows(np.zeros((FIRST_ROWS, 0)), y, wild)
        usual = np.sort(deviations)[-3] or np.sort(deviations)[-2]
        assert wild.tolist() == ((deviations > DEVIATIONS * usual) & (usual > 0)).tolist()
        flagged += wild.any()
    assert flagged > 200
