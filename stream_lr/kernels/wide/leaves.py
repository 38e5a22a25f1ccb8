"""The cached sums of a wide window's leaves, which serve both its solves and the long memory.

Leaves are aligned to the sample count and added in order, so no result depends on what is cached.
"""

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.long.moments import Memories, take_in, take_sums
from stream_lr.kernels.sums import EXTRA_ROWS, add_sums
from stream_lr.kernels.wide.products import sum_products
from stream_lr.kernels.wide.tiles import PANEL
from stream_lr.kernels.window.blocks import ROWS, START, STOP, Blocks
from stream_lr.kernels.window.ring import places_of


@kernel(allocates=True)
def _sums_of(blocks: Blocks, start: int, stop: int) -> tuple[Floats, int]:
    """Of these rows without their outliers, and their count. It may be a view of the cache."""
    x, y, weight, outlier = blocks.held
    if len(blocks.sums) and stop - start == blocks.block:
        slot = start // blocks.block % len(blocks.sums)
        sums, tag = blocks.sums[slot], blocks.tags[-1 - slot]
    else:
        padded = x.shape[1] // PANEL * PANEL + PANEL
        sums, tag = np.empty((padded + EXTRA_ROWS, padded)), np.zeros(ROWS + 1, np.int64)
    if tag[START] != start or tag[STOP] != stop:
        places = places_of(outlier, True, start, stop - start, len(y))
        if len(places):
            sum_products(x, y, weight, places, sums)
        tag[START], tag[STOP], tag[ROWS] = start, stop, len(places)
    return sums, tag[ROWS]


@kernel(allocates=True)
def moments_of(blocks: Blocks, start: int, stop: int) -> tuple[Floats, float, int]:
    """Of these rows without their outliers; then their weight, and their count."""
    n, block = blocks.held.x.shape[1] + 1, blocks.block
    moments, mass, rows = np.zeros((n + 1, n)), 0.0, 0
    while start < stop:
        end = min(start - start % block + block, stop) if len(blocks.sums) else stop
        sums, count = _sums_of(blocks, start, end)
        if count:
            mass, rows = add_sums(moments, 1.0, mass, sums), rows + count
        start = end
    return moments, mass, rows


@kernel(allocates=True)
def take_in_leaves(memories: Memories, blocks: Blocks, start: int, places: Ints) -> None:
    """As `take_in`, for some of the rows from sample `start` on that are no outliers."""
    (x, y, weight, outlier), block, done = blocks.held, blocks.block, 0
    while done < len(places):
        end, count = start - start % block + block, 0
        while done + count < len(places) and (places[done + count] - start) % len(y) < end - start:
            count += 1
        if end - start == block and count == len(places_of(outlier, True, start, block, len(y))) > 0:
            take_sums(memories, _sums_of(blocks, start, end)[0], count)
        else:
            take_in(memories, x, y, weight, places[done : done + count])
        start, done = end, done + count
