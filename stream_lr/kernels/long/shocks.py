"""Keeps rows that the long fit misses by far out of the long memory, until it is clear what they are."""

import math
from typing import NamedTuple

from numpy import uint8
from numpy.typing import NDArray

from stream_lr.arrays import Floats
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.guard import DEVIATIONS, LEAST_NOISE
from stream_lr.kernels.layout import Record, Records, record
from stream_lr.kernels.long.moments import Memories

STATUS = record(
    "first",  # The index of the oldest sample in the long memory.
    "taken",  # The samples that the long memory has dealt with.
    "look_at",  # The sample count at which to deal with more.
    "noise",  # The long fit's recent squared error on ordinary rows.
    "usual_error",  # The long fit's, in deviations, like the next.
    "last_error",
    "swing",  # The most that the long fit has been off at a change that it was kept through.
    "old_noise",  # The noise before a shock; 0 if nothing is kept from then.
    "evidence",  # That the rows follow the fit from before it again, as a log of odds.
    "old_loss",  # That fit's squared error on the last rows, in its old noise.
    "review_at",  # The sample count at which to test for drift since the shock.
    "run_start",  # Of the latest run of strange rows, like the next two.
    "run_end",
    "run_forced",
)
ORDINARY, STRANGE, FORCED = range(3)  # A forced row is a strange one that a run of wild rows let through.

# An error is strange from the first of these many deviations on; with a wild term, from the second. On a calm
# stream it is from the third, if a fit that follows the last rows does not share it. On another, an error
# that has crept up is not strange: a file sorted by its target would end in one shock after another.
HUGE_ERROR, LARGE_ERROR, NOTABLE_ERROR = 15.0, 5.0, 2.5
CALM, CALM_ROWS = 0.15, 2000
OUTRUN = 9.0  # A stream is not calm either if the long fit has so many times a fast fit's squared error.
ROWS_TO_JUDGE_BY, NOISE_ROWS = 64, 500
MANY_TERMS = ROWS_TO_JUDGE_BY // 2
RUN, LONGEST_GAP, LONGEST_WAIT = 8, 4, 64  # So many strange rows, none farther apart than that, are a shock.
BURST = 4  # With so many forced rows, a run that ends before it is taken for a shock is still told of.
MOST_OF_A_ROW, ENOUGH_EVIDENCE = 2.0, 10.0
WORST_LOSS, AS_GOOD, LOSS_ROWS = 25.0, 1.5, 16


class Lookout(NamedTuple):
    status: Records
    kinds: NDArray[uint8]  # Of the newest rows, by sample index modulo its length, a power of two.
    old_fit: Floats


@kernel(inline=True)
def note(
    lookout: Lookout,
    memories: Memories,
    progress: Record,
    row: Floats,
    error: float,
    fast_error: float,
    forced: bool,
) -> bool:
    """Take in the long fit's error on a row, and tell whether the row may be part of a shock."""
    status = lookout.status[0]
    moments = memories.moments[0]
    totals = memories.totals[0]
    square = error * error
    usual = totals.noise
    if row.size > MANY_TERMS:  # A fit with few rows for each term misses new ones by far more than its own.
        left = max(1 - row.size / (totals.rows + 1), 0.0) ** 2
        usual = max(usual, progress.noise) if progress.noise * left <= usual else usual / left
    index, strange, noise = int(progress.samples), False, max(status.noise, usual)
    if square > NOTABLE_ERROR**2 * usual and totals.rows >= ROWS_TO_JUDGE_BY:
        least = LEAST_NOISE * moments[row.size, row.size] / totals.weight
        noise, is_calm = max(noise, least), progress.streaks < CALM and square > NOTABLE_ERROR**2 * least
        is_calm &= status.noise < OUTRUN * max(progress.noise, least)
        is_large, is_sudden = square > LARGE_ERROR**2 * noise, is_calm or 2 * fast_error > abs(error)
        strange = is_sudden and (square > HUGE_ERROR**2 * noise or (is_large and forced))
        strange |= (is_calm and abs(error) > 2 * fast_error) or (is_large and kind_of(lookout, index - 1) > 0)
        if is_calm or is_large:
            for j in range(row.size):
                strange |= (row[j] - moments[-1, j]) ** 2 * totals.weight > DEVIATIONS**2 * moments[j, j] > 0
    if not strange:
        pace = 1 / min(totals.rows / 8 + 1, NOISE_ROWS)
        status.noise += pace * (min(square, LARGE_ERROR**2 * noise) - status.noise)
        if status.noise:
            scaled = max(-NOTABLE_ERROR, min(error / math.sqrt(status.noise), NOTABLE_ERROR))
            pace = 1 / min(index / 2 + 8, CALM_ROWS)
            scaled -= status.usual_error  # Where rare errors are large, most are a little to the other side.
            status.usual_error += pace * scaled
            progress.streaks += pace * (scaled * status.last_error - progress.streaks)
            status.last_error = scaled
    else:
        if index - status.run_end > LONGEST_GAP and status.run_forced < BURST:
            status.run_start, status.run_forced = index, 0
        status.run_end = index + 1
        status.run_forced += forced
    lookout.kinds[index & (len(lookout.kinds) - 1)] = (FORCED if forced else STRANGE) if strange else ORDINARY
    return bool(strange and (kind_of(lookout, index - 1) or kind_of(lookout, index - 2)))


@kernel(inline=True)
def weigh_return(lookout: Lookout, row: Floats, y: float, error: float) -> None:
    """By Page's cumulative sum of the old fit's lead over the present one."""
    status, old_error = lookout.status[0], lookout.old_fit[0] - y
    for j in range(row.size):
        old_error += lookout.old_fit[j + 1] * row[j]
    old, present = old_error * old_error / status.old_noise, error * error / status.old_noise
    gain = min((present - old) / 2, MOST_OF_A_ROW) if old < present + 2 * MOST_OF_A_ROW else -MOST_OF_A_ROW
    status.evidence = min(max(0.0, status.evidence + gain), 2 * ENOUGH_EVIDENCE)
    status.old_loss += ((old if old < WORST_LOSS else WORST_LOSS) - status.old_loss) / LOSS_ROWS


@kernel(inline=True)
def has_returned(status: Record) -> bool:
    """The fit from before a shock must be better than the present one, and about as good as it was."""
    return bool(status.evidence >= ENOUGH_EVIDENCE and status.old_loss < AS_GOOD)


@kernel(inline=True)
def kind_of(lookout: Lookout, index: int) -> int:
    return int(lookout.kinds[index & (len(lookout.kinds) - 1)])


@kernel()
def open_run(lookout: Lookout, end: int) -> tuple[int, int]:
    """Where the run of strange rows that may still be going on began, and how many it holds."""
    start, count, index = end, 0, end - 1
    while index >= max(lookout.status[0].taken, start - LONGEST_GAP, end - LONGEST_WAIT):
        if kind_of(lookout, index):
            start, count = index, count + 1
        index -= 1
    return start, count
