"""Ridge fits of the long memories. They learn a block of rows at a time, through `solve_due`."""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from stream_lr.arrays import Floats
from stream_lr.kernels import terms as t
from stream_lr.kernels.candidates.candidate import Candidate
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.deferring import deferred
from stream_lr.kernels.lapack import UPPER, dposv
from stream_lr.kernels.layout import LONG, Memory, Record
from stream_lr.kernels.linear import add_times, copy_column, dot
from stream_lr.kernels.long.moments import HALF_LIVES, Memories
from stream_lr.kernels.wide.penalized import solve_penalized
from stream_lr.kernels.window.qr import NARROW, ROUNDING, SMALLEST_SPREAD
from stream_lr.kernels.window.serving import untested_penalty

CANDIDATE = Candidate(("long", *(f"ridge {rows:.0f}" for rows in HALF_LIVES[1:]), "bold"))
BOLD = LONG + len(HALF_LIVES)  # The long fit without its distrust of far values.

# A memory is solved when this share of it is new, or after so many blocks.
SOLVE_SHARE, SOLVE_WAIT = 1 / 24, 8
FIRST_PASSES, YOUNG_ROWS, SETTLED = 6, 16, 0.7  # The penalty and the noise are found from each other.

# Penalties are in rows of a term with its usual variance; for a level, with this one.
LEVEL_VARIANCE, SHORT_PENALTY, SIGNAL_SHARE = 0.25, 4.0, 0.7
LEAST_PENALTY = 1e-13  # As a share of a term's own sum of squares: above its rounding.
# With under so many rows for each term, the fit takes up much of the noise, and the penalty would collapse.
TIGHT, FEWEST_SPARE, UNSEEN_NOISE, PROBE = 2.0, 3.0, 0.02, 1e-3
# Where errors run in streaks, rows are fewer than they seem, and a slope may not hold far out.
STREAKY, VERY_STREAKY = 0.08, 0.23
FAR_VARIANCES, FAR_WEIGHT, MOST_FAR_PENALTY, FAR_ROWS = 12.0, 30.0, 2.0, 1000.0

_solve_wide = deferred(solve_penalized, types.boolean)


class _Work(NamedTuple):
    scales: Floats  # 0 for a constant.
    far: Floats
    prior: Floats
    pull: Floats
    move: Floats
    varies: Floats  # 1 or 0.
    diagonal: Floats
    system: Floats  # Empty for a wide model.


@kernel(allocates=True)
def solve_due(memories: Memories, memory: Memory) -> None:
    """Write new fits into the bank. A memory that is absent, or too young to differ, gets the one before."""
    totals, bank, terms = memories.totals, memory.bank, len(memory.bank) - 1
    room = np.zeros((7 + terms * (terms < NARROW), terms))
    work = _Work(room[0], room[1], room[2], room[3], room[4], room[5], room[6], room[7:])
    l2 = memory.rules[0].l2
    spread, has_far = _scale(memories, memory, work)
    for k in range(len(HALF_LIVES)):
        if k >= len(totals) or (k and totals[0].rows < HALF_LIVES[k] / 2):
            copy_column(bank, LONG + k - 1, LONG + k)
        elif totals[k].unsolved >= min(SOLVE_SHARE * totals[k].rows, SOLVE_WAIT * memories.block):
            own, moments = totals[k], memories.moments[k]
            own.unsolved, own.penalty = 0.0, SHORT_PENALTY if k else own.penalty or spread or 1.0
            if own.rows < YOUNG_ROWS:
                own.penalty = min(own.penalty, spread)
            for j in range(terms):
                work.prior[j] = bank[j + 1, LONG] if k else memories.prior[j]
            if has_far and not k:
                _solve(moments, own, 0.0, l2, work, bank, BOLD)
            least = untested_penalty(own.rows) * (own.rows < min(terms + 2, YOUNG_ROWS))
            is_tight = not k and YOUNG_ROWS <= own.rows < TIGHT * terms
            # A first pass with next to no penalty shows the noise without that penalty's own misfit.
            probes = is_tight and own.rows > terms and own.penalty <= UNSEEN_NOISE * spread
            own.penalty *= PROBE if probes else 1.0
            for _ in range(FIRST_PASSES if own.rows < YOUNG_ROWS and not least else 1 + probes):
                penalty = own.penalty = max(own.penalty, least)
                explained = _solve(moments, own, min(own.penalty, MOST_FAR_PENALTY), l2, work, bank, LONG + k)
                # Before any row is seen, slopes are taken to be as large as would explain what these do.
                own.penalty = SIGNAL_SHARE * spread * own.noise / max(explained, own.noise / own.rows, 1e-300)
                if is_tight:
                    own.penalty = max(own.penalty, spread * _doubt(own, penalty, explained, work))
                if own.penalty > SETTLED * penalty and not probes:
                    break
                probes = False
            if not (has_far or k):
                copy_column(bank, LONG, BOLD)


@kernel(inline=True)
def _doubt(totals: Record, penalty: float, explained: float, work: _Work) -> float:
    """The noise as a share of the signal, by the rows that the terms leave over."""
    spare, noise = totals.rows - 1, totals.noise
    for j in range(len(work.move)):
        spare -= work.varies[j]
        noise -= penalty * work.scales[j] * work.move[j] ** 2 / totals.rows
    if spare < FEWEST_SPARE or not explained > 0:
        return UNSEEN_NOISE
    return float(min(noise * totals.rows / (spare - 2) / explained, UNSEEN_NOISE))


@kernel(inline=True)
def _scale(memories: Memories, memory: Memory, work: _Work) -> tuple[float, bool]:
    """Returns a prediction's variance if scaled slopes had variance 1, and whether any term is far."""
    streaks = min((memory.progress[0].streaks - STREAKY) / (VERY_STREAKY - STREAKY), 1.0)
    moments = memories.moments[0]
    totals = memories.totals[0]
    ranges = memories.ranges
    spread = 0.0
    has_far = False
    for j in range(len(work.scales)):
        binary, variance, mean = memory.terms[t.BINARY, j], moments[j, j] / totals.weight, moments[-1, j]
        if variance > max((ROUNDING * mean) ** 2, SMALLEST_SPREAD**2):
            work.scales[j], work.varies[j] = LEVEL_VARIANCE if binary else variance, 1.0
            spread += variance / work.scales[j]
            beyond = max(ranges[1, j] - mean, mean - ranges[0, j]) ** 2 - FAR_VARIANCES * variance
            if streaks > 0 and beyond > 0 and not binary:
                work.far[j], has_far = FAR_WEIGHT * streaks * beyond / (1 + totals.rows / FAR_ROWS), True
    return spread, has_far


@kernel(inline=True, allocates=True)
def _solve(
    moments: Floats, totals: Record, far_penalty: float, l2: float, work: _Work, bank: Floats, column: int
) -> float:
    """Fit what the prior slopes leave, and write the sum. Returns the variance that this explains."""
    scales, far, prior, pull, move, varies, diagonal, _ = work
    terms = len(scales)
    unexplained, has_prior = moments[terms, terms], False
    for i in range(terms):
        pull[i], has_prior = moments[terms, i] - moments[i, i] * prior[i], has_prior or prior[i] != 0
    for i in range(terms if has_prior else 0):
        pull[i] -= dot(moments[i, :i], prior)
        add_times(pull, -prior[i], moments[i, :i])
    for i in range(terms):
        unexplained -= prior[i] * (moments[terms, i] + pull[i])
        penalty = (totals.penalty * scales[i] + far_penalty * far[i]) / totals.rows * totals.weight
        penalty = max(penalty, LEAST_PENALTY * terms * moments[i, i])
        diagonal[i] = moments[i, i] * (1 + l2) + penalty if scales[i] else 1.0
        move[i] = pull[i] - l2 * moments[i, i] * prior[i] if scales[i] else 0.0
    is_solved = (
        _solve_narrow(moments, work)
        if terms < NARROW
        else _solve_wide(moments, varies, diagonal, move, totals.rows)
    )
    explained, bank[0, column] = 0.0, moments[-1, terms]
    for i in range(terms):
        change = move[i] if is_solved else 0.0
        explained += change * pull[i]
        bank[i + 1, column] = prior[i] + change
        bank[0, column] -= bank[i + 1, column] * moments[-1, i]
    if not math.isfinite(bank[0, column] + unexplained - explained):  # Sizes that are absurdly far apart.
        for i in range(terms):
            bank[i + 1, column] = 0.0
        bank[0, column], unexplained, explained = moments[-1, terms], moments[terms, terms], 0.0
    totals.noise = max(unexplained - explained, LEAST_PENALTY * moments[terms, terms]) / totals.weight
    return float(explained / totals.weight)


@kernel(inline=True, allocates=True)
def _solve_narrow(moments: Floats, work: _Work) -> bool:
    system, move, terms = work.system, work.move, len(work.move)
    for i in range(terms):
        system[i, i] = work.diagonal[i]
        for j in range(i):
            system[i, j] = moments[i, j] if work.varies[i] and work.varies[j] else 0.0
    # The width, the count of right sides, LAPACK's verdict, and the triangle.
    numbers = np.zeros(4, np.int32)
    numbers[0], numbers[1], numbers[3] = terms, 1, UPPER * 0x01010101
    if terms:
        n = numbers.ctypes
        dposv(numbers[3:].ctypes, n, numbers[1:].ctypes, system.ctypes, n, move.ctypes, n, numbers[2:].ctypes)
    return not numbers[2]
