"""A direction is served if the rows pin it down, and not otherwise."""

import numpy as np
import pytest

from tests.support.learning import columns, learned, pairs, predictions_on, rmse

pytestmark = pytest.mark.parametrize("serve", ["auto", "exact"])


def test_three_points_on_a_line_serve_its_slope(serve):
    message = learned(pairs((10, 130), (20, 160), (30, 190)), serve=serve)
    assert message.coefficients["x"] == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize("terms", [2, 5, 20])
def test_a_plane_is_served_soon_after_its_rows_fix_it(terms, serve):
    x = np.random.default_rng(terms).normal(size=(4 * terms, terms)) * 10.0 ** np.linspace(-3, 3, terms)
    slopes = 1 / x.std(axis=0)
    message = learned(columns(x, 7 + x @ slopes), serve=serve)
    served = [message.coefficients[f"x{j}"] for j in range(terms)]
    assert served == pytest.approx(slopes, rel=0.01)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("tied_rows", [20, 100, 700])
def test_parts_that_begin_by_adding_up_to_one_total_throw_no_prediction_off(tied_rows, seed, serve):
    random = np.random.default_rng(seed)
    x = random.uniform(100, 300, (tied_rows + 300, 4))
    x[:, 3] = 1400 - x[:, :3].sum(axis=1) - random.uniform(0, 150, len(x)) * (np.arange(len(x)) >= tied_rows)
    y = x @ [0.1, 0.08, -0.2, 0] + random.normal(0, 4, len(x))
    errors = (predictions_on(columns(x.round(1), y), serve=serve) - y)[16:]
    assert np.abs(errors).max() < 4 * y.std()
    assert rmse(errors) < 6


@pytest.mark.parametrize("seed", range(8))
def test_a_fit_that_uses_up_its_rows_is_not_wild(seed, serve):
    random = np.random.default_rng(seed)
    x = random.normal(size=(80, 3)) @ random.normal(size=(3, 15)) + 0.01 * random.normal(size=(80, 15))
    y = x[:, 0] + random.normal(size=80)
    assert np.abs(predictions_on(columns(x, y), serve=serve) - y).max() < 6 * y.std()


def test_twins_whose_difference_is_the_signal_are_served(serve):
    random = np.random.default_rng(0)
    x = random.normal(size=(3000, 1)) + 1e-3 * random.normal(size=(3000, 2))
    message = learned(columns(x, 1000 * (x[:, 0] - x[:, 1]) + 0.1 * random.normal(size=3000)), serve=serve)
    assert list(message.coefficients.values()) == pytest.approx([1000, -1000], rel=0.02)
