"""Follows the records' clock through a batch, and finds the row at which each key has been quiet too long.

A leap of the clock may be a producer's mistake, or an outage in which no key could speak. So it counts only
once the keys have had their turn: after enough records in a row bear it out, or a whole TTL more has passed.
"""

import math

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import Record, Records, record
from stream_lr.kernels.waiting.clock import tick

LEAP = 1 / 8  # Of the TTL.
LEAST_TURN, TURN_SHARE = 16, 1 / 3  # In records. The share is of those that a TTL had before the leap.
LANDING = 8  # Records in a row that make a leap a step on the way to the next.

WATCH = record(
    "began",  # The clock's first reading, or first since it went back. It stands in for a time not known.
    "record",  # Like the next, of the last row. A record moves the clock once, however many rows it has.
    "time",
    "next_look",  # No key is overdue until the clock, less the leap, has passed this.
    "leap",  # The time that does not count yet,
    "landed",  # the clock's reading after it,
    "agreed",  # the records in a row that have borne it out,
    "turn",  # and how many must.
    "span_began",  # Like the next, of the present span of a TTL, in which records are counted.
    "span_ticks",
    "span_records",  # Of the last whole one.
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
            before = clock.now
            if tick(clock, recent, time, 0) or math.isnan(before):
                watch.began = watch.span_began = clock.now
                watch.leap, watch.next_look = 0.0, -math.inf
            else:
                _follow_leaps(clock, watch, time, clock.now - before)
        watch.record, watch.time = records[row], time
        if slot >= 0:
            stamps[slot, OWN], stamps[slot, CLOCKED], stamps[slot, IN_USE] = time, clock.now, 1.0
            if clock.now + clock.timeout < watch.next_look:
                watch.next_look = clock.now + clock.timeout
        counted = clock.now - watch.leap
        if not counted > watch.next_look:
            continue
        watch.next_look = math.inf
        for slot in range(len(stamps)):
            if stamps[slot, IN_USE]:
                own, clocked = stamps[slot, OWN], stamps[slot, CLOCKED]
                deadline = (clocked if clocked - clock.now <= clock.timeout else watch.began) + clock.timeout
                # The clock lags its records, so a row's own time counts too, unless it is far ahead.
                if deadline < counted and own - clock.now <= clock.timeout:
                    deadline = own + clock.timeout
                if deadline < counted:
                    found[count, 0], found[count, 1], stamps[slot, IN_USE] = row, slot, 0.0
                    count += 1
                else:
                    watch.next_look = min(watch.next_look, deadline)
    return count


@kernel(inline=True)
def _follow_leaps(clock: Record, watch: Record, time: float, step: float) -> None:
    ttl, records = clock.timeout, clock.ticks - watch.span_ticks
    if watch.leap:
        is_past = clock.now - watch.landed > ttl and (step <= ttl or watch.agreed >= LANDING)
        watch.agreed = watch.agreed + 1 if clock.now - time < min(watch.leap / 2, ttl) else 0
        if is_past or watch.agreed >= watch.turn:
            watch.leap = 0.0
    if step > LEAP * ttl and (step > ttl or step >= watch.leap):
        turn = max(TURN_SHARE * max(records, watch.span_records), LEAST_TURN)
        watch.turn = max(turn, watch.turn) if watch.leap else turn
        watch.leap, watch.landed, watch.agreed = step + watch.leap * (step > ttl), clock.now, 0
    if clock.now - watch.span_began > ttl:
        watch.span_began, watch.span_ticks, watch.span_records = clock.now, clock.ticks, records
