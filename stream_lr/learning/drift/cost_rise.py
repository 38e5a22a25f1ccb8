"""Finds where the cost last rose: more noise, or a cause that no field measures."""

import math
from itertools import compress, pairwise

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.scoring.message import CostRise

CONFIDENCE = 0.002  # ADWIN's δ.
CLOCK = 8  # Blocks between ADWIN's looks for a cut.
# ADWIN's bound has a fixed part, made for values in 0..1, that would hide all but a huge rise in a
# history this short. Stretching the logarithms leaves the part that follows from their variance.
STRETCH = 100.0
SHORTEST_LEVEL = 6  # Fewer blocks between two cuts are a passage from one level to the next.
LEAST_RISE = 1.25  # A smaller ratio of costs is not worth a look, however sure.
STANDARD_ERRORS = 5.0


def last_cost_rise(samples: Ints, costs: Floats) -> CostRise | None:
    """`costs` are those of successive blocks of rows, and `samples` counts the rows up to each one's end."""
    if len(costs) < 2 * CLOCK:
        return None
    # Logarithms make the target's unit irrelevant, and a heavy tail light.
    logs = np.log(np.maximum(costs, 1e-300))
    bounds = pairwise([0, *_cuts(logs), len(logs)])
    levels = [slice(start, end) for start, end in bounds if end - start >= SHORTEST_LEVEL]
    for before, after in reversed(list(pairwise(levels))):
        if _has_risen(logs[before], logs[after]):
            start = int(samples[before.stop - 1])
            return CostRise(start, float(np.median(costs[before])), float(np.median(costs[after])))
    return None


def _cuts(logs: Floats) -> list[int]:
    """Where the level changes. ADWIN says that it has; the split with the least squared error says where."""
    # river.drift.ADWIN is a thin shell round this class, and its import takes seconds and 115 MB.
    from river._river_rust.drift import AdaptiveWindowing

    values = (STRETCH * logs).tolist()
    repeated = -len(logs) % CLOCK  # The oldest blocks count twice, so that the last look is at the newest.
    detector = AdaptiveWindowing(delta=CONFIDENCE, clock=CLOCK, min_window_length=2, grace_period=2 * CLOCK)
    alarms = map(detector.update, values[:repeated] + values)
    cuts, start = [], 0
    for end in compress(range(1 - repeated, len(logs) + 1), alarms):
        sums = np.cumsum(logs[start:end])
        sizes = np.arange(1, len(sums))
        gains = (sums[:-1] - sizes * (sums[-1] / len(sums))) ** 2 / (sizes * sizes[::-1])
        start += int(gains.argmax()) + 1
        cuts.append(start)
    return cuts


def _has_risen(before: Floats, after: Floats) -> bool:
    """Newer blocks are shorter and so scatter more, which ADWIN's one variance does not allow for."""
    rise = (after.sum() / len(after)) - (before.sum() / len(before))
    if rise < math.log(LEAST_RISE):
        return False
    scatter = max(before.std(ddof=1), after.std(ddof=1))
    return bool(rise > STANDARD_ERRORS * scatter * math.sqrt(1 / len(before) + 1 / len(after)))
