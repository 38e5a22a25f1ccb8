"""The factor of a range of the window's rows, merged from the cached factors of blocks.

Blocks are aligned to the sample count and paired into a binary tree. A range's factor is therefore a
function of its rows alone, bit for bit, whatever happens to be cached.
"""

from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.sums import EXTRA_ROWS
from stream_lr.kernels.wide.tiles import PANEL
from stream_lr.kernels.window.qr import NARROW, factor_rows, merge_factors
from stream_lr.kernels.window.ring import Samples, oldest_held

# The columns of `tags`: the range that a place in the cache holds, and how many of its rows were used.
START, STOP, ROWS = range(3)
LAST_SOLVE = 0  # The place of the last scheduled solve's factor.
FEW_ROWS = 512  # These are summed afresh about as quickly as cached sums are added.
_NO_SUMS = np.empty((0, 0, 0))


class Blocks(NamedTuple):
    """The tree's factors without outliers come after LAST_SOLVE in the cache, and then those with them.

    A cache that is `only_clean` has no room for the latter, and must not be asked for them.
    The last tags, from the end back, are those of `sums`.
    """

    held: Samples
    marks: Ints
    block: int  # The rows in a leaf.
    span: int  # The most rows in a range.
    factors: Floats
    tags: Ints
    sums: Floats  # Of a wide model's leaves; see wide/leaves.py.


@kernel()
def count_nodes(span: int, smallest: int) -> int:
    """How many nodes of `smallest` rows or more can lie within `span` rows."""
    count = 0
    while smallest <= span:
        count += span // smallest
        smallest *= 2
    return count


def count_sums(window: int, block: int, terms: int) -> int:
    """Whether there are any changes a fit's last bits, so the size of the ring has no say."""
    return window // block if terms + 2 > NARROW and window > FEW_ROWS else 0


def blank_blocks(held: Samples, marks: Ints, block: int, window: int, *, only_clean: bool) -> Blocks:
    span, width = min(window, len(held.y)), held.x.shape[1] + 2
    places = 1 + (1 if only_clean else 2) * count_nodes(span, block)
    leaves = min(count_sums(window, block, width - 2), max(span // block, 1))
    padded = width - 1 + (1 - width) % PANEL
    sums = np.empty((leaves, padded + EXTRA_ROWS, padded)) if leaves else _NO_SUMS
    factors, tags = np.empty((places, width + 1, width)), np.zeros((places + leaves, 3), np.int64)
    return Blocks(held, marks, block, span, factors, tags, sums)


@kernel(inline=True)
def _place(blocks: Blocks, start: int, size: int, clean: bool) -> int:
    within = count_nodes(blocks.span, 2 * size) + start // size % (blocks.span // size)
    return 1 + within + (0 if clean else len(blocks.factors) // 2)


@kernel(inline=True)
def _serves(tags: Ints, place: int, start: int, stop: int, whole: bool) -> bool:
    return bool(
        tags[place, START] == start
        and tags[place, STOP] == stop
        and (not whole or tags[place, ROWS] == stop - start)
    )


@kernel(inline=True)
def _find(blocks: Blocks, start: int, size: int, clean: bool) -> int:
    """The place of a node's factor, or -1. Where there is no outlier, one factor does for both kinds."""
    place = _place(blocks, start, size, True)
    if not _serves(blocks.tags, place, start, start + size, not clean):
        place = _place(blocks, start, size, clean)
    return place if _serves(blocks.tags, place, start, start + size, not clean) else -1


@kernel(inline=True)
def remember(blocks: Blocks, place: int, start: int, stop: int, factor: Floats, rows: int) -> None:
    for i in range(factor.shape[0]):
        for j in range(factor.shape[1]):
            blocks.factors[place, i, j] = factor[i, j]
    blocks.tags[place, START], blocks.tags[place, STOP], blocks.tags[place, ROWS] = start, stop, rows


@kernel(inline=True, allocates=True)
def _merged(first: Floats, first_rows: int, second: Floats, second_rows: int) -> Floats:
    if not first_rows or not second_rows:
        return first if first_rows else second
    return merge_factors(first, second)


@kernel(allocates=True)
def factor_range(blocks: Blocks, start: int, stop: int, clean: bool) -> tuple[Floats, int]:
    """The factor of those of these rows that are held, and their count. It may be a view of the cache."""
    factors, tags, block, (x, y, weight, outlier) = blocks.factors, blocks.tags, blocks.block, blocks.held
    start = max(start, oldest_held(blocks.marks))
    whole, whole_rows = factors[LAST_SOLVE], 0
    if _serves(tags, LAST_SOLVE, start, stop, not clean):
        return whole, tags[LAST_SOLVE, ROWS]
    while start < stop:
        size = min(block - start % block, stop - start)
        while size >= block and start % (2 * size) == 0 and start + 2 * size <= stop:
            size *= 2
        place = _find(blocks, start, size, clean) if size >= block else -1
        if place >= 0:
            part, rows = factors[place], tags[place, ROWS]
        else:
            first, count = _first_gap(blocks, start, size, clean)
            if count <= block:
                part, rows = factor_rows(x, y, weight, outlier, clean, first, count)
            else:
                half = count // 2
                left, right = _find(blocks, first, half, clean), _find(blocks, first + half, half, clean)
                part = _merged(factors[left], tags[left, ROWS], factors[right], tags[right, ROWS])
                rows = tags[left, ROWS] + tags[right, ROWS]
            if count >= block:
                remember(blocks, _place(blocks, first, count, clean), first, first + count, part, rows)
                continue
        whole = _merged(whole, whole_rows, part, rows)
        start, whole_rows = start + size, whole_rows + rows
    return whole, whole_rows


@kernel(inline=True)
def _first_gap(blocks: Blocks, start: int, size: int, clean: bool) -> tuple[int, int]:
    """Within a node that is not cached, the first that can be worked out. numba cannot cache a recursion."""
    while size > blocks.block:
        half = size // 2
        if _find(blocks, start, half, clean) >= 0:
            if _find(blocks, start + half, half, clean) >= 0:
                break
            start += half
        size = half
    return start, size
