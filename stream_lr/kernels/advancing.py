"""The compiled course of one regression: rows to the gradient fits and the window, and solves on schedule.

It stops for the two rare things that regression.py does in Python: wild first rows, and a suspected drift.
"""

from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.clock import nanoseconds
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.drift.screening import SUSPICION, Watch, screen
from stream_lr.kernels.guard import FIRST_ROWS, wild_first_rows
from stream_lr.kernels.layout import Memory
from stream_lr.kernels.readout import take_exact
from stream_lr.kernels.row_loop import learn_rows
from stream_lr.kernels.window.blocks import LAST_SOLVE, Blocks, factor_range, remember
from stream_lr.kernels.window.qr import MEAN, SPREAD, solve_factor
from stream_lr.kernels.window.ring import END, oldest_held, write_rows
from stream_lr.kernels.window.serving import fit_to_serve

# The entries of `tally`. WILD_START is 1 while the first rows wait to be learned again.
TALLY_SIZE = 6
SAMPLES, SOLVED_AT, SOLVE_DUE, SOLVES, SOLVE_NANOSECONDS, WILD_START = range(TALLY_SIZE)


class Core(NamedTuple):
    """All the arrays of a regression."""

    memory: Memory
    blocks: Blocks
    watch: Watch
    solve_rows: int
    tally: Ints


@kernel()
def rows_to_next_stop(samples: int, solve_rows: int) -> int:
    """Work between rows happens at row counts alone."""
    stop = _next_solve(samples, solve_rows)
    return (min(stop, FIRST_ROWS) if samples < FIRST_ROWS else stop) - samples


@kernel(inline=True)
def _next_solve(samples: int, solve_rows: int) -> int:
    doubling = 2
    while doubling <= min(samples, solve_rows):
        doubling *= 2
    return doubling if doubling < solve_rows else max(2, (samples // solve_rows + 1) * solve_rows)


@kernel(inline=True)
def needs_attention(core: Core) -> bool:
    return bool(core.tally[WILD_START] or core.watch.status[SUSPICION])


@kernel(allocates=True)
def advance(core: Core, x: Floats, y: Floats, weight: Floats, predictions: Floats) -> int:
    """Learn rows until the core `needs_attention`, and return how many. The ring must have room for them."""
    tally, held, marks = core.tally, core.blocks.held, core.blocks.marks
    done = 0
    while True:
        if tally[SOLVE_DUE]:
            _solve(core)
        if done == len(y) or needs_attention(core):
            return done
        samples = tally[SAMPLES]
        count = min(len(y) - done, rows_to_next_stop(samples, core.solve_rows))
        run, outliers = slice(done, done + count), np.zeros(count, np.bool_)
        learn_rows(core.memory, x[run], y[run], weight[run], outliers, predictions[run])
        write_rows(held, marks[END], x[run], y[run], weight[run], outliers)
        done += count
        marks[END] += count
        tally[SAMPLES] += count
        tally[SOLVE_DUE] = tally[SAMPLES] == _next_solve(samples, core.solve_rows)
        if tally[SAMPLES] == FIRST_ROWS and wild_first_rows(held.x, held.y, np.zeros(FIRST_ROWS, np.bool_)):
            tally[WILD_START] = 1
            return done


@kernel(inline=True, allocates=True)
def _solve(core: Core) -> None:
    """Serve the fit of the window without its outliers, and screen it for drift."""
    started, memory, blocks, tally = nanoseconds(), core.memory, core.blocks, core.tally
    end = tally[SAMPLES]
    start = max(end - core.watch.size, oldest_held(blocks.marks))
    factor, rows = factor_range(blocks, start, end, True)
    if rows:
        remember(blocks, LAST_SOLVE, start, end, factor, rows)
        table, kinds, inverse, identified, intercept = solve_factor(factor, rows - 1)
        coefficients = np.empty(len(kinds))
        for term in range(len(kinds)):
            coefficients[term] = memory.columns[term + 1].exact
        intercept = fit_to_serve(factor, memory.rules[0].l2, table, kinds, inverse, intercept, coefficients)
        take_exact(memory, intercept, coefficients, table[MEAN], table[SPREAD], rows, identified + 1)
        screen(core.watch, blocks, end, table, kinds, inverse, rows, identified + 1)
    tally[SOLVED_AT], tally[SOLVE_DUE] = end, 0
    tally[SOLVES] += 1
    tally[SOLVE_NANOSECONDS] += max(0, nanoseconds() - started)
