"""Follows the records' clock through a batch, and finds the row at which each key has been quiet too long."""

import math

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import Records, record
from stream_lr.kernels.waiting.clock import tick

WATCH = record(
    "began",  # The clock's first reading, which stands in for a time that is not known.
    "record",  # Like the next, of the last row. A record moves the clock once, however many rows it has.
    "time",
    "next_look",  # No key is overdue until the clock has passed this.
)
# A key's stamp: the time of its last row, and the clock's reading then. Either may be NaN.
OWN, CLOCKED, IN_USE = range(3)


@kernel()
def find_overdue(
    clocks: Records,
    recent: Floats,
    watches: Records,
    stamps: Floats,
    slots: Ints,
    times: Floats,
    records: Floats,
    found: Ints,
) -> int:
    """`slots` has each row's place in `stamps`, or -1. Writes pairs of a row and a slot, and counts them."""
    clock, watch, count = clocks[0], watches[0], 0
    for row in range(len(slots)):
        time, slot = times[row], slots[row]
        if time == time and not (records[row] == watch.record and time == watch.time):
            if tick(clock, recent, time, 0):
                watch.next_look = -math.inf
            if math.isnan(watch.began):
                watch.began = clock.now
        watch.record, watch.time = records[row], time
        if slot >= 0:
            stamps[slot, OWN], stamps[slot, CLOCKED], stamps[slot, IN_USE] = time, clock.now, 1.0
            if clock.now + clock.timeout < watch.next_look:
                watch.next_look = clock.now + clock.timeout
        if not clock.now > watch.next_look:
            continue
        watch.next_look = math.inf
        for slot in range(len(stamps)):
            if stamps[slot, IN_USE]:
                own, clocked = stamps[slot, OWN], stamps[slot, CLOCKED]
                deadline = (watch.began if math.isnan(clocked) else clocked) + clock.timeout
                # The clock lags its records, so a row's own time counts too, unless it is far ahead.
                if deadline < clock.now and own - clock.now <= clock.timeout:
                    deadline = own + clock.timeout
                if deadline < clock.now:
                    found[count, 0], found[count, 1], stamps[slot, IN_USE] = row, slot, 0.0
                    count += 1
                else:
                    watch.next_look = min(watch.next_look, deadline)
    return count
