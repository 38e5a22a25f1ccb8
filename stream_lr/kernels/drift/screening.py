"""The cheap half of the drift test: holds a window's coefficients against two earlier estimates.

The window before shows a sudden change. The anchor, which stays until the next change, also shows a creep.
Both are judged by textbook standard errors here; only a suspicion has the rows themselves examined.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.drift.comparing import (
    LEAST_FREEDOM,
    Threshold,
    count_moved,
    lone_shifts,
    plain_estimate,
)
from stream_lr.kernels.window.blocks import Blocks
from stream_lr.kernels.window.qr import VALUE
from stream_lr.kernels.window.ring import oldest_held
from stream_lr.kernels.window.scheduled import solve_window

# Examining the rows costs several solves, and a restless stream looks suspect at every test. So each
# examination spends what EXAMINATION tests earn, from a reserve that holds enough for PATIENCE of them.
PATIENCE, EXAMINATION = 12, 4

NO_ESTIMATE = np.empty((0, 0))

# The entries of `status`. TESTED and CHANGED_AT are the samples at the last test and the last change, and
# rows before SINCE may be from before that change.
STATUS_SIZE = 9
WARM, CHANGED, CHANGED_AT, TESTED, TESTED_RANK, SINCE, RESERVE, ANCHOR_RANK, SUSPICION = range(STATUS_SIZE)
STEP, OUTDONE, SUBTLE = 1, 2, 4  # The bits of SUSPICION.


class Watch(NamedTuple):
    size: int
    stride: int
    lag: int
    change: Threshold
    status: Ints
    anchor: Floats
    estimates: Floats  # Of the windows of recent tests, which the rows can give again.
    ends: Ints  # Where each of those windows ends; 0 for none.


@kernel(inline=True, allocates=True)
def screen(
    watch: Watch, blocks: Blocks, end: int, table: Floats, kinds: Ints, inverse: Floats, rows: int, rank: int
) -> None:
    """Call with each scheduled solve, without its penalty. It sets SUSPICION, or else concludes the test."""
    status = watch.status
    if end // watch.stride == status[TESTED] // watch.stride:
        return
    status[TESTED], status[TESTED_RANK] = end, rank
    testable = _is_whole(watch, blocks, end) and rows - rank >= LEAST_FREEDOM
    if testable:
        now = plain_estimate(table, kinds, inverse, rows, rank)
        before = _estimate(watch, blocks, end - watch.lag)
        _keep(watch, end, now)
        status[RESERVE] = min(status[RESERVE] + 1, PATIENCE * EXAMINATION)
        if status[RESERVE] >= EXAMINATION:
            status[SUSPICION] = _suspicion(watch, before, now, table, kinds, inverse, rows)
    if status[SUSPICION]:
        status[RESERVE] -= EXAMINATION
    else:
        conclude(status, watch.size, end, testable)


@kernel(inline=True, allocates=True)
def _suspicion(
    watch: Watch, before: Floats, now: Floats, table: Floats, kinds: Ints, inverse: Floats, rows: int
) -> int:
    anchor, noise = watch.anchor, now[VALUE, -1]
    slope_error, moved = noise / math.sqrt(rows), np.empty(len(kinds) + 1, np.int64)
    found = 0
    if before.size and count_moved(before, now, kinds, inverse, slope_error, watch.change, moved):
        found |= STEP
    # An anchor that knows fewer terms, or is far noisier, is a poor yardstick.
    if (
        not anchor.size
        or watch.status[TESTED_RANK] > watch.status[ANCHOR_RANK]
        or 2 * noise < anchor[VALUE, -1]
    ):
        found |= OUTDONE
    elif (
        count_moved(anchor, now, kinds, inverse, slope_error, watch.change, moved)
        or lone_shifts(before if before.size else anchor, now, table, inverse, rows, watch.change)[1]
    ):
        found |= SUBTLE
    return found


@kernel()
def conclude(status: Ints, size: int, end: int, tested: bool) -> None:
    status[SUSPICION] = 0
    status[WARM] |= tested and (end >= 2 * size or status[CHANGED_AT] > 0)
    status[CHANGED] = status[CHANGED_AT] > 0 and end < status[CHANGED_AT] + size


@kernel(inline=True, allocates=True)
def _estimate(watch: Watch, blocks: Blocks, end: int) -> Floats:
    """Of an earlier window; empty if there is none."""
    place = place_of(end, watch.stride, watch.ends)
    if not _is_whole(watch, blocks, end):
        watch.ends[place] = 0
    elif watch.ends[place] != end:
        watch.ends[place] = 0
        (table, kinds, inverse, identified, _), rows = solve_window(
            blocks, end - watch.size, end, 0.0, np.empty(0)
        )
        if rows - identified - 1 >= LEAST_FREEDOM:
            _keep(watch, end, plain_estimate(table, kinds, inverse, rows, identified + 1))
    return watch.estimates[place] if watch.ends[place] else np.empty((0, 0))


@kernel(inline=True)
def _is_whole(watch: Watch, blocks: Blocks, end: int) -> bool:
    return bool(end - watch.size >= max(watch.status[SINCE], oldest_held(blocks.marks)))


@kernel()
def place_of(end: int, stride: int, ends: Ints) -> int:
    return end // stride % len(ends)


@kernel(inline=True)
def _keep(watch: Watch, end: int, estimate: Floats) -> None:
    place = place_of(end, watch.stride, watch.ends)
    watch.ends[place] = end
    for i in range(estimate.shape[0]):
        for j in range(estimate.shape[1]):
            watch.estimates[place, i, j] = estimate[i, j]
