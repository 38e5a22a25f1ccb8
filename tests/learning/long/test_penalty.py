"""With about as many rows as terms, a fit can take up all the noise. The penalty must not believe it."""

import numpy as np
import pytest

from tests.support.learning import columns, feed, new_models

TERMS = 80


def errors_over_the_best_ridge(noise, rows):
    """For each of some streams. The best ridge fit knows the noise, and how large slopes are."""
    ratios = []
    for seed in range(10):
        random, models = np.random.default_rng(seed), new_models()
        x, slopes = random.normal(size=(rows, TERMS)), random.normal(size=TERMS) / np.sqrt(TERMS)
        y = x @ slopes + noise * random.normal(size=rows)
        feed(models, columns(x, y))
        (message,) = models.messages(fresh=False, horizon=10)
        served = np.array([message.coefficients[f"x{j}"] for j in range(TERMS)])
        best = np.linalg.solve(x.T @ x + noise**2 * TERMS * np.eye(TERMS), x.T @ y)
        ratios.append(np.hypot.reduce([*(served - slopes), message.intercept, noise]))
        ratios[-1] /= np.hypot.reduce([*(best - slopes), noise])
    return ratios


@pytest.mark.parametrize("rows", [80, 88, 96, 112])
def test_the_penalty_does_not_collapse(rows):
    assert max(errors_over_the_best_ridge(0.3, rows)) < 2


def test_a_few_rows_more_are_enough_where_there_is_next_to_no_noise():
    assert np.mean(errors_over_the_best_ridge(0.01, 96)) < 1.5
