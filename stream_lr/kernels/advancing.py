"""The compiled course of one regression: rows to the fits and the window, and work between rows."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numba import types

from stream_lr.arrays import Flags, Floats, Ints
from stream_lr.kernels import terms as t
from stream_lr.kernels.borrowing import borrowed
from stream_lr.kernels.candidates.ridge import solve_due
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.deferring import deferred
from stream_lr.kernels.drift.screening import SUSPICION, Watch, screen
from stream_lr.kernels.guard import FIRST_ROWS, wild_first_rows
from stream_lr.kernels.layout import Memory
from stream_lr.kernels.long import shocks
from stream_lr.kernels.long.moments import take_in
from stream_lr.kernels.readout import take_exact
from stream_lr.kernels.row_loop import Serving, learn_rows
from stream_lr.kernels.serving import trend
from stream_lr.kernels.stopwatch import nanoseconds
from stream_lr.kernels.wide.leaves import take_in_leaves
from stream_lr.kernels.window.blocks import Blocks
from stream_lr.kernels.window.qr import MEAN, SPREAD
from stream_lr.kernels.window.ring import END, oldest_held, write_rows
from stream_lr.kernels.window.scheduled import solve_window


class Event(IntEnum):
    """The rare things for which `advance` returns to Python. Each has a method in learning/regression.py."""

    NONE = 0
    WILD_START = 1  # Some of the first rows are wild, and have been learned.
    SHOCK = 2  # The long fit has missed a run of rows by far.
    RETURN = 3  # The rows follow the fit from before a shock again.
    REVIEW = 4  # Enough rows may have come since a shock to tell what changed.
    SUSPECTED_DRIFT = 5
    BURST = 6  # A run of wild rows has ended before it was taken for a shock.


# The entries of `tally`. SOLVE_DUE is 1 while a solve must come before the next row.
TALLY_SIZE = 5
SAMPLES, SOLVED_AT, SOLVE_DUE, SOLVES, SOLVE_NANOSECONDS = range(TALLY_SIZE)
LONGEST_LOOK = 32  # Rows between two looks for a shock.
# Work that makes arrays. Only `advance` itself does it, since such a kernel counts references at every step.
_TAKE_IN, _SOLVE, _JUDGE_START = -1, -2, -3

_take_in_leaves = deferred(take_in_leaves, types.none)


class Core(NamedTuple):
    """All the arrays of a regression."""

    memory: Memory
    serving: Serving
    blocks: Blocks
    watch: Watch
    solve_rows: int
    tally: Ints


@kernel()
def next_solve(samples: int, solve_rows: int) -> int:
    if samples == 2 and solve_rows > 3:  # The first row that can test a line.
        return 3
    doubling = 2
    while doubling <= min(samples, solve_rows):
        doubling *= 2
    return doubling if doubling < solve_rows else max(2, (samples // solve_rows + 1) * solve_rows)


@kernel(inline=True)
def rows_to_next_stop(core: Core) -> int:
    """Work between rows, and so every event, happens at row counts alone."""
    samples = core.tally[SAMPLES]
    stop = min(next_solve(samples, core.solve_rows), int(core.serving.lookout.status[0].look_at))
    return int((min(stop, FIRST_ROWS) if samples < FIRST_ROWS else stop) - samples)


@kernel(inline=True)
def measure_span(core: Core) -> None:
    (memories, lookout, _, readers), held = core.serving, core.blocks.held
    taken, oldest = int(lookout.status[0].taken), oldest_held(core.blocks.marks)
    trend.measure(readers.trend, memories.ranges, held, taken, oldest, core.tally[SAMPLES])


@kernel(allocates=True)
def advance(core: Core, x: Floats, y: Floats, weight: Floats, predictions: Floats) -> tuple[int, int]:
    """Learn rows up to an event. Returns how many, and the event; once that is dealt with, call again.

    The ring must have room for the rows.
    """
    core, x, y, weight, predictions = borrowed((core, x, y, weight, predictions))
    done, held, outliers = 0, core.blocks.held, np.empty(LONGEST_LOOK, np.bool_)
    while True:
        done, need, end, by_leaves = _go_on(core, x, y, weight, predictions, outliers, done)
        if need == _TAKE_IN:
            _take_in(core.memory, core.serving, core.blocks, end, by_leaves)
        elif need == _SOLVE:
            _solve(core.memory, core.blocks, core.watch, core.tally)
            if core.watch.status[SUSPICION]:
                return done, Event.SUSPECTED_DRIFT.value
        elif need != _JUDGE_START:
            return done, need
        elif wild_first_rows(held.x, held.y, np.zeros(FIRST_ROWS, np.bool_)):
            return done, Event.WILD_START.value


@kernel(inline=True)
def _go_on(
    core: Core, x: Floats, y: Floats, weight: Floats, predictions: Floats, room: Flags, done: int
) -> tuple[int, int, int, bool]:
    """Learn more rows, as far as that takes no new arrays. Returns how many are done, and then as `_look`."""
    memory, serving, blocks, _, solve_rows, tally = core
    while True:
        samples = tally[SAMPLES]
        if samples >= serving.lookout.status[0].look_at:
            need, end, by_leaves = _look(serving, blocks, samples)
            if need:
                return done, need, end, by_leaves
        if tally[SOLVE_DUE] or done == len(y):
            return done, _SOLVE if tally[SOLVE_DUE] else Event.NONE.value, 0, False
        count = min(len(y) - done, rows_to_next_stop(core), len(room))
        run, outliers = slice(done, done + count), room[:count]
        for row in range(count):
            outliers[row] = False
        if serving.readers.trend.column >= 0:
            measure_span(core)
        learn_rows(memory, serving, x[run], y[run], weight[run], outliers, predictions[run])
        write_rows(blocks.held, blocks.marks[END], x[run], y[run], weight[run], outliers)
        done += count
        blocks.marks[END] += count
        tally[SAMPLES] += count
        tally[SOLVE_DUE] = tally[SAMPLES] == next_solve(samples, solve_rows)
        if tally[SAMPLES] == FIRST_ROWS:
            return done, _JUDGE_START, 0, False


@kernel(inline=True)
def _look(serving: Serving, blocks: Blocks, samples: int) -> tuple[int, int, bool]:
    """Look for a shock and for the end of one; without either, see if the long memory is due.

    Returns what is needed; and for _TAKE_IN up to which sample, and whether the window's sums can serve.
    """
    memories, lookout, blend, _ = serving
    status = lookout.status[0]
    end, strange = shocks.open_run(lookout, samples)
    if shocks.has_returned(status):
        return Event.RETURN.value, 0, False
    if strange >= shocks.RUN:
        return Event.SHOCK.value, 0, False
    if 0 < status.review_at <= samples:
        return Event.REVIEW.value, 0, False
    if status.run_forced >= shocks.BURST and not strange:
        return Event.BURST.value, 0, False
    block = memories.resting_block if blend.plan[0].resting else memories.block
    due = min(int((samples - status.first) * memories.share), block)
    status.look_at = samples + min(max(due, 1), LONGEST_LOOK)
    by_leaves = len(blocks.sums) > 0 and due >= blocks.block
    if by_leaves:
        end, due = end - end % blocks.block, due - blocks.block + 2
        status.look_at = min(status.look_at, samples - samples % blocks.block + blocks.block)
    return _TAKE_IN if end - int(status.taken) >= due - 1 else Event.NONE.value, end, by_leaves


@kernel(inline=True, allocates=True)
def _take_in(memory: Memory, serving: Serving, blocks: Blocks, end: int, by_leaves: bool) -> None:
    """Bring the long memory and its fits up to sample `end`."""
    (memories, lookout, _, _), held = serving, blocks.held
    taken = int(lookout.status[0].taken)
    places, count, surprised = np.empty(end - taken, np.int64), 0, False
    place = taken % len(held.y)
    for index in range(taken, end):
        kind = shocks.kind_of(lookout, index)
        if not (held.outlier[place] or kind == shocks.FORCED):
            places[count], count, surprised = place, count + 1, surprised or kind == shocks.STRANGE
        place = place + 1 if place + 1 < len(held.y) else 0
    for k in range(len(memories.totals) if surprised else 0):
        memories.totals[k].unsolved = np.inf
    if count:
        if by_leaves:
            _take_in_leaves(memories, blocks, taken, places[:count])
        else:
            take_in(memories, held.x, held.y, held.weight, places[:count])
        solve_due(memories, memory)
    lookout.status[0].taken = end


@kernel(inline=True, allocates=True)
def _solve(memory: Memory, blocks: Blocks, watch: Watch, tally: Ints) -> None:
    """Serve the fit of the window without its outliers, and screen it for drift."""
    started, end = nanoseconds(), tally[SAMPLES]
    start = max(end - watch.size, oldest_held(blocks.marks))
    coefficients = np.empty(len(memory.bank) - 1)
    for term in range(len(coefficients)):
        coefficients[term] = memory.terms[t.EXACT, term]
    solved, rows = solve_window(blocks, start, end, memory.rules[0].l2, coefficients)
    if rows:
        table, kinds, inverse, identified, intercept = solved
        take_exact(memory, intercept, coefficients, table[MEAN], table[SPREAD], rows, identified + 1)
        screen(watch, blocks, end, table, kinds, inverse, rows, identified + 1)
    tally[SOLVED_AT], tally[SOLVE_DUE] = end, 0
    tally[SOLVES] += 1
    tally[SOLVE_NANOSECONDS] += max(0, nanoseconds() - started)
