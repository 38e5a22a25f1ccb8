import subprocess
import sys

import numpy as np
import pytest
from river._river_rust.drift import AdaptiveWindowing
from river.drift import ADWIN

from stream_lr.learning.drift.cost_rise import last_cost_rise


def rise_in(levels, blocks, seed=0, unit=1.0):
    costs = np.repeat(levels, blocks) * np.random.default_rng(seed).chisquare(128, sum(blocks)) / 128
    return last_cost_rise(128 * np.arange(1, len(costs) + 1), unit * costs)


@pytest.mark.parametrize("unit", [1e-20, 1, 1e20])
def test_finds_where_and_how_far_the_cost_rose_in_any_unit(unit):
    rise = rise_in([1, 2], [101, 30], unit=unit)
    assert rise.samples == 101 * 128
    assert (rise.before / unit, rise.after / unit) == pytest.approx((1, 2), rel=0.1)


@pytest.mark.parametrize("blocks", range(17, 41))
def test_a_rise_early_in_the_history_is_found_at_every_length(blocks):
    assert rise_in([1, 10], [7, blocks]).samples == 7 * 128


def test_the_last_of_several_rises_is_given_even_if_the_cost_fell_again():
    assert rise_in([1, 3, 9, 1], [60, 60, 60, 60]).samples == 120 * 128


@pytest.mark.parametrize(
    ("levels", "blocks"),
    [
        ([1], [256]),
        ([4, 1], [99, 99]),
        ([1, 1e9, 1], [99, 1, 20]),
        ([1, 1.1], [128, 128]),
        ([0], [99]),
        ([1], [3]),
    ],
    ids=["steady", "fall", "spike", "slight", "perfect", "short"],
)
def test_no_rise(levels, blocks):
    assert [rise_in(levels, blocks, seed) for seed in range(20)] == [None] * 20


def test_the_light_import_is_what_rivers_adwin_runs():
    assert type(ADWIN()._helper) is AdaptiveWindowing


def test_looking_for_a_rise_leaves_most_of_river_unloaded():
    code = (
        "import sys, numpy; from stream_lr.learning.drift.cost_rise import last_cost_rise;"
        "assert last_cost_rise(numpy.arange(64), numpy.repeat([1.0, 9.0], 32));"
        "assert 'river.base' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
