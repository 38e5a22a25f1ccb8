"""The clock of a join or of --key-ttl: the median of five records' times, which no two can move alone."""

import math

from stream_lr.arrays import Floats
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import Record, record
from stream_lr.kernels.waiting.shelf import GONE, Shelf

VOTERS = 5
YEAR = 360 * 86_400_000.0
PATIENCE = 1000  # Records in a row that it takes to turn the clock back, or forward by more than `wild`.
SLACK = 1 / 64  # Of the timeout. An entry may be this far ahead of the clock, and so delay others' expiry.

CLOCK = record(
    "now",  # Milliseconds; NaN until three records have had times.
    "ticks",
    "doubts",  # The records in a row after which the median was not believed.
    "checked",  # Entries with lower numbers have had their times checked against later records'.
    "timeout",
    "wild",  # A time this far from another is taken for a fault.
)
TIME, NUMBER = range(2)  # The rows of `recent`, a ring of the last records' times and first numbers.


@kernel(inline=True)
def tick(clock: Record, recent: Floats, time: float, number: int) -> bool:
    """Take in the time of a record, whose first row has this number. Returns whether the clock went back."""
    ticks = int(clock.ticks)
    recent[TIME, ticks % VOTERS], recent[NUMBER, ticks % VOTERS], clock.ticks = time, number, ticks + 1
    if ticks < 2:
        return False
    count, median = min(ticks + 1, VOTERS), math.inf
    for one in range(count):
        below = 0
        for other in range(count):
            below += int(recent[TIME, other] <= recent[TIME, one])
        if 2 * below >= count:
            median = min(median, recent[TIME, one])
    step = median - clock.now
    clock.doubts = clock.doubts + 1 if step > clock.wild or step < -clock.timeout else 0
    goes_back = step < 0 and clock.doubts >= PATIENCE
    if clock.doubts >= PATIENCE or not (clock.doubts or step < 0):
        clock.now, clock.doubts = median, 0
    if not clock.doubts:
        clock.checked = recent[NUMBER, (ticks - 1) % VOTERS]
    return bool(goes_back)


@kernel(inline=True)
def check_times(clock: Record, shelf: Shelf, before: float) -> None:
    """Give the clock's time to the entries with none, or with one that the next records did not bear out."""
    marks = shelf.marks[0]
    while marks.unchecked < marks.end and shelf.entries[marks.unchecked].number < before:
        entry = shelf.entries[marks.unchecked]
        if entry.state != GONE and not -clock.wild <= entry.time - clock.now <= SLACK * clock.timeout:
            entry.time, marks.amended = clock.now, min(marks.amended, entry.number)
        marks.unchecked += 1


@kernel(inline=True)
def is_overdue(clock: Record, shelf: Shelf, place: int) -> bool:
    return bool(place < shelf.marks[0].unchecked and clock.now - shelf.entries[place].time > clock.timeout)


@kernel(inline=True)
def has_lapsed(clock: Record, shelf: Shelf, place: int, time: float) -> bool:
    """For a record of this time. After a quiet spell, the first records are ahead of the clock."""
    return is_overdue(clock, shelf, place) or clock.timeout < time - shelf.entries[place].time < clock.wild
