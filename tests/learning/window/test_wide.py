"""A wide model's solves from sums of products, held against QR."""

import itertools

import numpy as np
import pytest

from stream_lr.kernels.wide.cholesky import solve_positive
from stream_lr.kernels.wide.penalized import solve_penalized
from stream_lr.kernels.wide.triangles import multiply_triangle
from stream_lr.kernels.wide.window import solve_by_sums
from stream_lr.kernels.window.blocks import factor_range
from stream_lr.kernels.window.qr import IDENTIFIED, REDUNDANT, VALUE, solve_factor, solve_ridge
from stream_lr.kernels.window.scheduled import solve_window
from stream_lr.learning.regression import Regression
from stream_lr.learning.window.window import Window
from stream_lr.settings.model import ModelSettings
from stream_lr.state.packing import pack, unpack
from tests.learning.window.test_window import append
from tests.support.learning import add_terms, learn_rows

NOTHING = np.empty(0)


def numbers(random, rows, terms):
    return random.normal(size=(rows, terms))


def awkward(random, rows, terms):
    x = numbers(random, rows, terms) + 3 * random.normal(size=(rows, 1))
    x = (x + 10.0 ** random.integers(5, size=terms)) * 10.0 ** random.integers(-40, 40, size=terms)
    x[:, 3], x[:, 17], x[:, -1] = 0.1, 0, 2 * x[:, 5]
    return x


def levels(random, rows, terms):
    """Two fields and a number. The first has no reference level, and the second has rare ones."""
    x = np.zeros((rows, terms))
    x[np.arange(rows), random.integers(20, size=rows)] = 1
    x[np.arange(rows), 20 + (random.random(rows) ** 3 * (terms - 21)).astype(int)] = 1
    x[:, -1] = 1e4 + random.normal(size=rows)
    return x


def filled(x, random, noise=1.0):
    rows, terms = x.shape
    spreads = np.where(x.std(axis=0) > 1e-9 * abs(x.mean(axis=0)), x.std(axis=0), np.inf)
    y = (x - x[0]) @ (random.normal(size=terms) / spreads) + noise * random.normal(size=rows)
    window = Window(ModelSettings())
    append(window, x, y, random.uniform(0.2, 5, rows), (random.random(rows) < 0.02) & (np.arange(rows) > 1))
    return window.blocks


@pytest.mark.parametrize("make", [numbers, awkward, levels])
@pytest.mark.parametrize(("rows", "terms"), [(2, 63), (30, 64), (700, 79), (1900, 80), (1100, 207)])
def test_sums_give_what_qr_gives(make, rows, terms):
    random = np.random.default_rng(rows)
    blocks = filled(make(random, rows, terms), random)
    start = rows // 9
    (table, kinds, inverse, identified, intercept), count = solve_by_sums(blocks, start, rows, 0.0, NOTHING)
    factor, expected_count = factor_range(blocks, start, rows, True)
    expected = solve_factor(factor, expected_count - 1)
    assert (count, identified, kinds.tolist()) == (expected_count, expected[3], expected[1].tolist())
    assert table[1:] == pytest.approx(expected[0][1:], rel=1e-7, abs=0)
    assert table[VALUE, :-1] * table[3, :-1] == pytest.approx(
        expected[0][VALUE, :-1] * table[3, :-1], abs=1e-7
    )
    assert table[VALUE, -1] == pytest.approx(expected[0][VALUE, -1], abs=1e-9)
    assert intercept == pytest.approx(expected[4], rel=1e-6)
    # QR leaves the sign of an identified term's column open.
    signs = np.sign(expected[2].diagonal())
    told = (kinds == IDENTIFIED) | (kinds == REDUNDANT)
    assert np.abs(inverse - expected[2] * signs)[:, told].max() < 1e-7


@pytest.mark.parametrize("make", [numbers, awkward, levels])
@pytest.mark.parametrize(("rows", "l2"), [(14, 0.0), (900, 0.01)])
def test_the_served_fit_has_its_penalty(make, rows, l2):
    random = np.random.default_rng(1)
    blocks, served = filled(make(random, rows, 90), random), np.zeros(90)
    (table, kinds, _, _, intercept), count = solve_by_sums(blocks, 0, rows, l2, served)
    factor = factor_range(blocks, 0, rows, True)[0]
    penalty = l2 or (count - 1) / count  # As many rows as the terms that use them up.
    ridge, _, _, _, expected = solve_ridge(factor, table, kinds, penalty)
    assert count > 0 < penalty
    assert served * table[3, :-1] == pytest.approx(ridge[VALUE, :-1] * table[3, :-1], abs=1e-8)
    assert intercept == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(("gap", "noise"), [(1e-5, 1.0), (1e-7, 1.0), (1e-9, 1.0), (1.0, 0.0), (1.0, 1e-7)])
def test_qr_takes_over_where_sums_have_too_few_digits(gap, noise):
    random = np.random.default_rng(2)
    x = numbers(random, 1200, 70)
    x[:, 40] = x[:, 7] + gap * x[:, 40]
    blocks = filled(x, random, noise)
    assert solve_by_sums(blocks, 0, 1200, 0.0, NOTHING)[1] == 0
    (table, _, _, identified, _), rows = solve_window(blocks, 0, 1200, 0.0, NOTHING)
    assert identified == 70
    assert table.tobytes() == solve_factor(factor_range(blocks, 0, 1200, True)[0], rows - 1)[0].tobytes()


@pytest.mark.parametrize("terms", [1, 15, 16, 17, 100])
def test_a_positive_system_is_solved_and_another_refused(terms):
    random = np.random.default_rng(terms)
    x, right = numbers(random, 2 * terms, terms), random.normal(size=terms)
    matrix, solution = x.T @ x, right.copy()
    assert solve_positive(np.tril(matrix), np.ones(terms), matrix.diagonal().copy(), solution)
    assert solution == pytest.approx(np.linalg.solve(matrix, right))
    assert not solve_positive(np.tril(matrix), np.ones(terms), np.zeros(terms), right)


@pytest.mark.parametrize("make", [numbers, awkward, levels])
@pytest.mark.parametrize(("rows", "said", "l2"), [(1, 1, 1.0), (2, 2, 1e5), (20, 20, 1e-6), (20, 7.5, 0.1)])
def test_ridge_on_few_rows_is_that_on_the_terms(make, rows, said, l2):
    random = np.random.default_rng(rows)
    x = make(random, rows, 200)
    x -= x[0]
    x -= x.mean(axis=0)
    moments, sizes = np.tril(x.T @ x), np.linalg.norm(x, axis=0)
    varies, diagonal = 1.0 * (sizes > 0), np.where(sizes > 0, (1 + l2) * sizes**2, 1.0)
    found = random.normal(size=rows) @ x + l2 * sizes * random.normal(size=200)
    expected = found.copy()
    assert solve_penalized(moments, varies, diagonal, found, float(said))
    assert solve_positive(moments, varies, diagonal, expected)
    assert found * sizes == pytest.approx(expected * sizes, abs=1e-12 * (1 + 100 / l2))


@pytest.mark.parametrize(("terms", "length"), [(65, 1), (80, 32), (103, 57)])
def test_a_triangle_multiplies_as_a_matrix(terms, length):
    random = np.random.default_rng(terms)
    upper, series = np.triu(numbers(random, terms, terms)), numbers(random, terms, length)
    for transposed, matrix in enumerate([upper, upper.T]):
        found = series.copy()
        multiply_triangle(upper, bool(transposed), found)
        assert found == pytest.approx(matrix @ series, abs=1e-12)


@pytest.mark.parametrize("make", [numbers, levels])
def test_the_long_memory_has_the_moments_of_its_rows(make):
    random = np.random.default_rng(3)
    x, weight = make(random, 1500, 130), random.uniform(0.5, 2, 1500)
    y = x.sum(axis=1) + random.normal(size=1500)
    regression = Regression(ModelSettings())
    add_terms(regression, x[0])
    regression.long.start_from(regression.window.recent(0)._make((x, y, weight, y > np.inf)), 1500, x[0] * 0)
    moments, both = regression.long.memories.moments[0], np.column_stack([x, y])
    expected = np.cov(both.T, aweights=weight, bias=True) * weight.sum()
    assert np.tril(moments[:-1]) == pytest.approx(np.tril(expected), abs=1e-8)
    assert moments[-1] == pytest.approx(np.average(both, axis=0, weights=weight))
    assert regression.long.memories.ranges.tolist() == [x.min(axis=0).tolist(), x.max(axis=0).tolist()]


@pytest.mark.parametrize("make", [numbers, levels])
@pytest.mark.parametrize("every", [None, 130])
def test_chunks_and_restarts_change_no_bit_and_a_change_is_named(make, every):
    random, model = np.random.default_rng(4), ModelSettings(window=800, solve_every=every)
    x = make(random, 4000, 70)
    last = x[:, -1] - x[:, -1].mean()
    y = x[:, :-1] @ random.normal(size=69) + random.normal(size=4000) + last * (np.arange(4000) > 2500)
    y[1234] = 1e5

    def run(cuts):
        regression = Regression(model)
        add_terms(regression, x[0])
        for start, end in itertools.pairwise([0, *cuts, 4000]):
            learn_rows(regression, x[start:end], y[start:end], np.ones(end - start))
            regression.window.solve_all(end)
            state, regression = pack(regression.state()), Regression(model)
            regression.restore(unpack(state))
        return state, regression.drift.last_change[1]

    plain = run([])
    assert plain[1] == [69]
    assert run([1, 45, 333, 600, 1301, 2999, 3000]) == plain
    assert run([500]) == plain, "a ring that has not grown yet must change nothing"


def test_the_long_memory_shares_the_sums_of_whole_leaves():
    random, model = np.random.default_rng(5), ModelSettings(window=1000, solve_every=64)
    x, weight = numbers(random, 3008, 130), random.uniform(0.5, 2, 3008)
    y = x.sum(axis=1) + random.normal(size=3008)
    y[[1500, 2222]] = 1e6

    def run(cuts):
        regression = Regression(model)
        add_terms(regression, x[0])
        for start, end in itertools.pairwise([0, *cuts, 3008]):
            state, regression = pack(regression.state()), Regression(model)
            regression.restore(unpack(state))
            learn_rows(regression, x[start:end], y[start:end], weight[start:end])
        return regression

    regression = run([])
    taken = int(regression.long.status["taken"][0])
    assert taken % regression.window.blocks.block == 0
    kept = np.flatnonzero(y[:taken] < 1e6)
    expected = np.cov(np.column_stack([x, y])[kept].T, aweights=weight[kept], bias=True) * weight[kept].sum()
    assert np.tril(regression.long.memories.moments[0, :-1]) == pytest.approx(np.tril(expected), abs=1e-8)
    assert pack(run([100, 1281, 2000, 2900]).state()) == pack(regression.state())
