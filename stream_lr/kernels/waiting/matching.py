"""Pairs rows with labels, in the order in which they came, and lets go of those that waited too long."""

import math
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import Record, Records, record
from stream_lr.kernels.waiting.clock import check_times, has_lapsed, is_overdue, tick
from stream_lr.kernels.waiting.shelf import HELD, Shelf, find, hold, release

# What arrives. A WHOLE row has features and a target. A LONE row has no id, and is scored and no more.
NOTHING, ROW, LABEL, WHOLE, LONE, LONE_WHOLE = range(6)
ARRIVAL = np.dtype(
    [
        *((name, np.int64) for name in ("digest", "row", "label")),  # Its places on those two shelves.
        ("time", np.float64),
        *((name, np.uint8) for name in ("kind", "ticks", "revises", "verdict")),  # It revises in a database.
    ],
    align=True,
)
TAKEN, SKIPPED, DOUBLE_ROW, DOUBLE_LABEL, LATE_LABEL = range(5)

# A task is to score the row at a place, or to learn it with the target of the label at a place, or both.
SCORE, LEARN = 1, 2
TASK = np.dtype([(name, np.int64) for name in ("arrival", "row", "label", "does")])

ROW_TIMED_OUT, ROW_EVICTED, LABEL_TIMED_OUT, LABEL_EVICTED, LABEL_UNNEEDED = range(5)
DROP = np.dtype([(name, np.int64) for name in ("place", "cause")])

JOINED, EXPIRED, OWN_TARGET = range(HELD, HELD + 3)  # The states of the ids that are done with.
MOST_DONE = 100_000
# All that expires at once goes into one transaction. So there is a limit, which each arrival lifts a little.
BURST, REFILL = 100_000, 2
DELAY_LABELS = 100

COUNTS = record(
    "arrivals",
    "finished",  # Entries ever put on the shelf of ids that are done with.
    "joined",
    "timed_out",
    "evicted",
    "unmatched",
    "delay",  # The recent mean, in milliseconds, of so many `delays`.
    "delays",
    "spent",  # Of the BURST.
)


class Room(NamedTuple):
    rows: Shelf
    labels: Shelf  # Those that came early.
    done: Shelf  # The newest ids whose rows wait no more, by which a second label is known.
    clock: Records
    recent: Floats
    counts: Records
    most: int


@kernel()
def match(room: Room, arrivals: Records, tasks: Records, drops: Records) -> tuple[int, int]:
    """Give each arrival its verdict, and return how many tasks and drops came of them.

    Their entries are on the shelves already, but not held.
    """
    rows, labels, done = room.rows, room.labels, room.done
    clock, counts, tasked, dropped = room.clock[0], room.counts[0], 0, 0
    for at in range(len(arrivals)):
        arrival = arrivals[at]
        if arrival.ticks:
            if tick(clock, room.recent, arrival.time, int(counts.arrivals)):
                for shelf in (rows, labels, done):
                    shelf.marks[0].unchecked = 0
            if not (clock.doubts or math.isnan(clock.now)):
                check_times(clock, rows, clock.checked)
                check_times(clock, labels, clock.checked)
                check_times(clock, done, math.inf)
        counts.arrivals, counts.spent = counts.arrivals + 1, max(counts.spent - REFILL, 0.0)
        if arrival.kind >= LONE:
            tasked = _task(tasks, tasked, at, arrival.row, -1, SCORE | LEARN * (arrival.kind == LONE_WHOLE))
        elif arrival.kind != NOTHING:
            tasked, dropped = _take(room, arrival, at, tasks, tasked, drops, dropped)
        dropped = _expire(room, drops, dropped)
    return tasked, dropped


@kernel(inline=True)
def _take(
    room: Room, arrival: Record, at: int, tasks: Records, tasked: int, drops: Records, dropped: int
) -> tuple[int, int]:
    rows, labels, done = room.rows, room.labels, room.done
    clock, counts, kind, time = room.clock[0], room.counts[0], arrival.kind, arrival.time
    row, label, past = find(rows, arrival.digest), find(labels, arrival.digest), find(done, arrival.digest)
    if past >= 0 and has_lapsed(clock, done, past, time):
        release(done, past)
        past = -1
    fate = done.entries[past].state if past >= 0 else 0
    if row >= 0 and has_lapsed(clock, rows, row, time):
        dropped, row, fate = _drop_row(room, row, ROW_TIMED_OUT, drops, dropped), -1, EXPIRED
    if label >= 0 and has_lapsed(clock, labels, label, time):
        dropped, label = _drop_label(room, label, LABEL_TIMED_OUT, drops, dropped), -1
    stamp = time if time > clock.now or math.isnan(clock.now) else clock.now

    if kind != ROW and row >= 0:
        release(rows, row)
        _join(room, arrival.digest, (stamp if math.isnan(time) else time) - rows.entries[row].time)
        tasked = _task(tasks, tasked, at, row, arrival.label, LEARN)
    elif arrival.revises and (row >= 0 or (fate and (kind == ROW or fate != EXPIRED))):
        arrival.verdict = SKIPPED
    elif kind == ROW:
        tasked = _task(tasks, tasked, at, arrival.row, -1, SCORE)
        if row >= 0:
            arrival.verdict = DOUBLE_ROW
        elif label >= 0:
            release(labels, label)
            _join(room, arrival.digest, 0.0)
            tasked = _task(tasks, tasked, at, arrival.row, label, LEARN)
        else:
            _forget(done, arrival.digest)
            rows.entries[arrival.row].time = stamp
            hold(rows, arrival.row, HELD)
    elif kind == WHOLE and (not fate or fate == OWN_TARGET):
        if label >= 0:
            dropped = _drop_label(room, label, LABEL_UNNEEDED, drops, dropped)
        _finish(room, arrival.digest, OWN_TARGET)
        tasked = _task(tasks, tasked, at, arrival.row, -1, SCORE | LEARN)
    elif fate or label >= 0:
        arrival.verdict = LATE_LABEL if fate == EXPIRED else DOUBLE_LABEL
        counts.unmatched += 1
    else:
        labels.entries[arrival.label].time = stamp
        hold(labels, arrival.label, HELD)
    return tasked, dropped


@kernel(inline=True)
def _expire(room: Room, drops: Records, dropped: int) -> int:
    clock, counts = room.clock[0], room.counts[0]
    for of_labels in range(2):
        shelf = room.labels if of_labels else room.rows
        marks = shelf.marks[0]
        while marks.held and counts.spent < BURST:
            evicted = not is_overdue(clock, shelf, marks.head)
            if evicted and marks.held <= room.most:
                break
            counts.spent += 1
            if of_labels:
                dropped = _drop_label(room, marks.head, LABEL_TIMED_OUT + evicted, drops, dropped)
            else:
                dropped = _drop_row(room, marks.head, ROW_TIMED_OUT + evicted, drops, dropped)
    marks = room.done.marks[0]
    while marks.held > MOST_DONE or (marks.held and is_overdue(clock, room.done, marks.head)):
        release(room.done, marks.head)
    return dropped


@kernel(inline=True)
def _task(tasks: Records, count: int, arrival: int, row: int, label: int, does: int) -> int:
    task = tasks[count]
    task.arrival, task.row, task.label, task.does = arrival, row, label, does
    return count + 1


@kernel(inline=True)
def _join(room: Room, digest: int, delay: float) -> None:
    counts = room.counts[0]
    counts.joined += 1
    if abs(delay) <= room.clock[0].timeout:
        counts.delays += 1
        counts.delay += (max(delay, 0.0) - counts.delay) / min(counts.delays, DELAY_LABELS)
    _finish(room, digest, JOINED)


@kernel(inline=True)
def _drop_row(room: Room, place: int, cause: int, drops: Records, count: int) -> int:
    release(room.rows, place)
    _finish(room, room.rows.entries[place].digest, EXPIRED)
    room.counts[0].timed_out += cause == ROW_TIMED_OUT
    room.counts[0].evicted += cause == ROW_EVICTED
    drops[count].place, drops[count].cause = place, cause
    return count + 1


@kernel(inline=True)
def _drop_label(room: Room, place: int, cause: int, drops: Records, count: int) -> int:
    release(room.labels, place)
    room.counts[0].unmatched += 1
    drops[count].place, drops[count].cause = place, cause
    return count + 1


@kernel(inline=True)
def _forget(done: Shelf, digest: int) -> None:
    place = find(done, digest)
    if place >= 0:
        release(done, place)


@kernel(inline=True)
def _finish(room: Room, digest: int, fate: int) -> None:
    done, counts, marks = room.done, room.counts[0], room.done.marks[0]
    _forget(done, digest)
    entry = done.entries[marks.end]
    entry.number, entry.digest, entry.time, entry.end = counts.finished, digest, room.clock[0].now, 0
    hold(done, marks.end, fate)
    marks.end, counts.finished = marks.end + 1, counts.finished + 1
