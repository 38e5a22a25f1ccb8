import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_lr.kernels.window.blocks import factor_range
from stream_lr.kernels.window.ring import END, write_rows
from stream_lr.learning.regression import Regression
from stream_lr.learning.window.factors import Factor
from stream_lr.learning.window.solution import Solution
from stream_lr.learning.window.window import EXCERPT_ROWS, Window, window_bytes
from stream_lr.settings.model import ModelSettings
from stream_lr.state.packing import pack, unpack
from tests.support.learning import add_terms, learn_rows

ROWS = 900
WIDENED_AT = 130
seeded = settings(max_examples=25, deadline=None, derandomize=True)


def stream(rows=ROWS, terms=3):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, terms)) + 10
    x[:, -1] = x[:, 0] ** 2
    y = x.sum(axis=1) + random.normal(size=rows) + 4 * (x[:, 1] - 10) * (np.arange(rows) > rows // 2)
    return x, y, random.uniform(0.5, 2, rows), random.random(rows) < 0.01


def least_squares(x, y, weight):
    root = np.sqrt(weight)
    return np.linalg.lstsq(np.column_stack([root, x * root[:, None]]), y * root)[0]


def linear(solution):
    return np.append(solution.intercept, solution.coefficients)


def restored(window, model):
    copy = Window(model)
    copy.restore(unpack(pack(window.state())))
    return copy


def append(window, x, y, weight, outlier):
    window.make_room(*x.shape)
    write_rows(window.blocks.held, window.samples, np.ascontiguousarray(x), y, weight, outlier)
    window.blocks.marks[END] += len(y)


def solve_clean(window, size):
    end = window.samples
    return Solution(Factor(*factor_range(window.blocks, end - size, end, True)), end)


def replay(model, cuts=(), restarts=(), reads=()):
    """Everything that can be seen of a run in which the last term is admitted late."""
    x, y, weight, outlier = stream()
    y[outlier] += 1e4 * (-1) ** np.arange(outlier.sum())
    regression, seen = Regression(model), []
    solves = range(model.solve_rows, ROWS + 1, model.solve_rows)
    for start, end in itertools.pairwise(sorted({0, WIDENED_AT, ROWS, *solves, *cuts, *restarts, *reads})):
        if start == 0:
            add_terms(regression, x[0, :2])
        if start == WIDENED_AT:
            add_terms(regression, x[start], lambda earlier: np.hstack([earlier, earlier[:, :1] ** 2]))
        rows = slice(start, end)
        learn_rows(regression, x[rows, : 2 if start < WIDENED_AT else 3].copy(), y[rows], weight[rows])
        if end in solves:
            seen.append(pack(regression.state()))
        if end in reads:
            regression.window.solve_all(end)
            regression.window.solve_all(regression.solved_at)
        if end in restarts:
            state, regression = unpack(pack(regression.state())), Regression(model)
            regression.restore(state)
    window = regression.window
    assert window.recent(ROWS).outlier.any()
    return seen, linear(window.solve_all(ROWS)).tobytes(), pack(window.state()), regression.drift.changes


places = st.lists(st.integers(1, ROWS), max_size=12)
models = st.builds(
    ModelSettings,
    window=st.sampled_from([100, 128, 151]),
    solve_every=st.sampled_from([None, 7, 64, 170]),
    l2=st.sampled_from([0.0, 0.1]),
)


@seeded
@given(models, places, places, places)
def test_chunks_restarts_and_reads_change_no_bit(model, cuts, restarts, reads):
    plain = replay(model)
    assert plain[-1] > 0, "the stream should change, so that the monitor's whole state is used"
    assert replay(model, cuts, restarts, reads) == plain


@seeded
@given(st.integers(8, 400), st.integers(1, 500), st.integers(20, ROWS))
def test_solves_are_least_squares_fits_of_the_stated_rows(size, every, end):
    x, y, weight, outlier = stream()
    window = Window(ModelSettings(window=size, solve_every=every))
    for start in range(0, end, every):
        rows = slice(start, min(start + every, end))
        append(window, x[rows], y[rows], weight[rows], outlier[rows])
        if rows.stop % every == 0:
            solve_clean(window, size)
    for last in {end, max(end - end % every, 20)}:
        rows = np.arange(max(0, last - size), last)
        solution = window.solve_all(last)
        assert (solution.samples, solution.rows) == (last, len(rows))
        assert linear(solution) == pytest.approx(least_squares(x[rows], y[rows], weight[rows]), rel=1e-7)
    rows = np.arange(max(0, end - size), end)
    rows = rows[~outlier[rows]]
    assert linear(solve_clean(window, size)) == pytest.approx(
        least_squares(x[rows], y[rows], weight[rows]), rel=1e-7
    )


def test_an_outlier_does_not_outlive_its_window():
    window = Window(ModelSettings(window=4))
    for x, y in [(1e12, 5), (1, 3), (2, 5), (3, 7), (4, 9)]:
        append(window, np.array([[x]], float), np.array([y], float), np.ones(1), np.zeros(1, bool))
        solution = solve_clean(window, 4)
    assert linear(solution) == pytest.approx([1, 2], rel=1e-14)


def test_three_rows_after_a_long_silence_give_the_slope():
    window = Window(ModelSettings())
    x = np.append(np.zeros(100_000), [1, 2, 3])
    append(window, x[:, None], 4 * x, np.ones(len(x)), np.zeros(len(x), bool))
    assert linear(window.solve_all(len(x))) == pytest.approx([0, 4], abs=1e-13)


def test_there_is_no_fit_without_rows():
    assert Window(ModelSettings()).solve_all(0) is None


def test_rows_without_terms_are_saved():
    window = Window(ModelSettings())
    append(window, np.empty((2, 0)), np.array([1.0, 5]), np.ones(2), np.zeros(2, bool))
    assert restored(window, ModelSettings()).solve_all(2).intercept == pytest.approx(3)


def test_new_flags_reach_solves_and_saved_state():
    x, y, weight, _ = stream(64)
    model = ModelSettings(window=128)
    window = Window(model)
    append(window, x, y, weight, np.zeros(64, bool))
    assert solve_clean(window, 128).rows == 64
    window.flag(np.arange(40) < 3)
    assert solve_clean(window, 128).rows == 61
    assert restored(window, model).recent(99).outlier.nonzero()[0].tolist() == [24, 25, 26]


@pytest.mark.parametrize("size", [20, 5000])
def test_a_window_of_another_size_takes_over_the_newest_rows(size):
    x, y, weight, outlier = stream()
    window = Window(ModelSettings(window=200))
    append(window, x[:800], y[:800], weight[:800], outlier[:800])
    resized = ModelSettings(window=size)
    first = max(window.oldest, ROWS - size)
    window = restored(window, resized)
    append(window, x[800:], y[800:], weight[800:], outlier[800:])
    solution = restored(window, resized).solve_all(ROWS)
    assert solution.rows == ROWS - first
    assert linear(solution) == pytest.approx(least_squares(x[first:], y[first:], weight[first:]))


def test_an_excerpt_of_a_long_window_sees_every_phase_of_a_cycle():
    rows = 24 * EXCERPT_ROWS
    window = Window(ModelSettings(window=rows, min_change=0.25))
    append(
        window, np.arange(rows)[:, None] % 24.0, np.arange(float(rows)), np.ones(rows), np.zeros(rows, bool)
    )
    excerpt = window.excerpt(0, rows)
    assert (np.diff(excerpt.y) > 0).all()
    assert np.bincount(excerpt.x[:, 0].astype(int)) == pytest.approx([EXCERPT_ROWS / 24] * 24, rel=0.2)


def test_a_window_takes_memory_only_as_rows_come():
    rows = stream(20, 10)
    append(Window(ModelSettings()), *rows)  # Loads the kernels.
    tracemalloc.start()
    window = Window(ModelSettings(window=1_000_000))
    append(window, *rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000


def test_the_memory_estimate_covers_a_run_with_a_change():
    model, (x, y, weight, _) = ModelSettings(), stream(12_000, 40)
    replay(ModelSettings(window=100))  # Loads the kernels.
    tracemalloc.start()
    regression = Regression(model)
    add_terms(regression, x[0])
    for rows in (slice(start, start + 500) for start in range(0, len(y), 500)):
        learn_rows(regression, x[rows], y[rows], weight[rows])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert regression.drift.changes == 1
    assert peak < window_bytes(model, 40, 1) < 4 * peak


def test_a_thousand_terms():
    random = np.random.default_rng(0)
    x, truth = random.normal(size=(1500, 1000)), random.normal(size=1000)
    window = Window(ModelSettings())
    append(window, x, x @ truth + 2, np.ones(1500), np.zeros(1500, bool))
    assert linear(window.solve_all(1500)) == pytest.approx([2, *truth], abs=1e-10)
