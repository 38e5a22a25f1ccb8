import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.linear_model import Ridge

from stream_lr.kernels.window.qr import REDUNDANT
from stream_lr.kernels.window.serving import carry_over
from stream_lr.learning.window.factors import Factor
from stream_lr.learning.window.solution import solve


def fitted(x, y, weight=None, **options):
    x, y = np.array(x, float).reshape(len(y), -1), np.array(y, float)
    return solve(Factor.of(x, y, np.ones(len(y)) if weight is None else weight), len(y), **options)


def noisy(rows=700, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 4)) @ random.normal(size=(4, 4)) * [1, 50, 1e-3, 2] + [0, 900, 1, -4]
    return x, 5 + x @ [1, 0.02, 300, 0] + random.normal(size=rows), random.uniform(0.2, 9, rows)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_agrees_with_statsmodels(weighted, intercept):
    x, y, weight = noisy()
    weight = weight if weighted else np.ones(len(y))
    peer = sm.WLS(y, sm.add_constant(x) if intercept else x, weights=weight).fit()
    solution = fitted(x, y, weight, intercept=intercept)
    ours = slice(0 if intercept else 1, None)
    assert np.append(solution.intercept, solution.coefficients)[ours] == pytest.approx(peer.params, rel=1e-8)
    assert np.append(*solution.std_errors())[ours] == pytest.approx(peer.bse, rel=1e-8)
    root = solution.covariance_root()
    assert (root @ root.T)[ours, ours] == pytest.approx(peer.cov_params(), rel=1e-7)
    assert solution.r2 == pytest.approx(peer.rsquared, rel=1e-10)
    assert solution.rank == len(peer.params)


def test_standard_errors_leave_out_redundant_and_constant_terms():
    x, y, _ = noisy()
    padded = np.column_stack([x[:, :2], 3 * x[:, 0] - x[:, 1] + 7, np.full(len(y), 4.2), x[:, 2:]])
    peer, solution = sm.OLS(y, sm.add_constant(x)).fit(), fitted(padded, y)
    assert np.flatnonzero(solution.kinds == REDUNDANT).tolist() == [2]
    assert solution.constant.nonzero()[0].tolist() == [3]
    assert solution.coefficients == pytest.approx(np.insert(peer.params[1:], 2, [0, 0]), rel=1e-8)
    assert np.append(*solution.std_errors()) == pytest.approx(np.insert(peer.bse, 3, [0, 0]), rel=1e-8)


@pytest.mark.parametrize("l2", [1e-3, 0.5, 40])
def test_ridge_agrees_with_scikit_learn_on_standardized_terms(l2):
    x, y, weight = noisy()
    x = np.column_stack([x, 2 * x[:, 0]])
    spreads = np.sqrt(np.cov(x.T, aweights=weight, ddof=0).diagonal())
    peer = Ridge(alpha=l2 * weight.sum()).fit(x / spreads, y, sample_weight=weight)
    solution = fitted(np.column_stack([x, np.full(len(y), 3.0)]), y, weight, l2=l2)
    assert solution.coefficients == pytest.approx([*peer.coef_ / spreads, 0], rel=1e-8)
    assert solution.intercept == pytest.approx(peer.intercept_, rel=1e-8)
    assert solution.r2 == pytest.approx(peer.score(x / spreads, y, sample_weight=weight))
    assert solution.rank == 5


def test_ridge_standard_errors_are_those_of_its_linear_map():
    x, y, _ = noisy(rows=60)
    solution = fitted(x, y, l2=0.3)
    unit_fits = [fitted(x, unit, l2=0.3) for unit in np.eye(len(y))]
    linear_map = np.array([np.append(fit.intercept, fit.coefficients) for fit in unit_fits]).T
    leftover = np.eye(len(y)) - sm.add_constant(x) @ linear_map
    variance = np.sum((leftover @ y) ** 2) / np.sum(leftover**2)
    assert np.append(*solution.std_errors()) == pytest.approx(np.sqrt(variance * (linear_map**2).sum(axis=1)))


def test_rounding_noise_in_a_constant_is_no_feature():
    x = np.arange(200.0)
    solution = fitted(np.column_stack([np.resize([0.3, 0.30000000000000004], 200), x]), 2 * x + 1)
    assert solution.constant.tolist() == [True, False]
    assert solution.coefficients[0] == 0
    assert (solution.intercept, solution.coefficients[1]) == pytest.approx((1, 2))


def test_a_tiny_feature_is_no_constant():
    assert fitted([1e-12, 2e-12, 3e-12] * 9, [2, 4, 6] * 9).coefficients == pytest.approx([2e12], rel=1e-12)


def test_a_large_offset_costs_no_digits():
    solution = fitted(1_700_000_000 + np.arange(5), 5 * np.arange(5))
    assert (solution.intercept, *solution.coefficients) == pytest.approx((-8.5e9, 5), rel=1e-14)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e50, 0), (1e-100, 0), (1e-3, 1e3)])
def test_the_later_of_two_dependent_terms_is_redundant_in_any_unit(scale, shift):
    a = np.random.default_rng(1).normal(size=300)
    solution = fitted(np.column_stack([a, 2 * a * scale + shift]), 5 * a)
    assert (solution.kinds == REDUNDANT).tolist() == [False, True]
    assert solution.coefficients == pytest.approx([5, 0])
    assert solution.rank == 2


@pytest.mark.parametrize("rows", [1, 2, 7, 40])
def test_fewer_rows_than_terms_are_fitted_exactly(rows):
    random = np.random.default_rng(rows)
    x, y = random.normal(size=(rows, 40)), random.normal(size=rows)
    solution = fitted(x, y)
    assert solution.rank == rows
    assert solution.identified.tolist() == [term < rows - 1 for term in range(40)]
    assert solution.intercept + x @ solution.coefficients == pytest.approx(y, abs=1e-9)


def test_without_terms_the_fit_is_the_mean():
    solution = solve(Factor.of(np.empty((3, 0)), np.array([1.0, 2, 6]), np.ones(3)), 3)
    assert (solution.intercept, solution.rank, solution.r2) == pytest.approx((3, 1, 0))


def test_a_constant_target_has_no_r2():
    assert fitted([1, 2, 3], [0.3, 0.1 + 0.2, 0.3]).r2 is None


def test_completing_keeps_the_prior_of_unidentified_terms_and_the_predictions():
    random = np.random.default_rng(2)
    levels = np.eye(3)[random.integers(0, 2, 100)]  # Neither the reference level nor the last one occurs.
    x = np.column_stack([levels, np.full(100, 7.0), random.normal(size=100)])
    solution = fitted(x, x @ [1, 2, 3, 4, 5] + 6)
    coefficients, solved = np.array([-9.0, 2, 3, 4, -9]), (solution.table, solution.kinds, solution.inverse)
    intercept = solution.intercept - carry_over(*solved, solution.coefficients, solution.kinds, coefficients)
    assert (intercept, *coefficients) == pytest.approx((6, 1, 2, 3, 4, 5))
