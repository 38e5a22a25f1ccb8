"""Scores some rows and learns others, in their order, and holds what was predicted against the targets."""

import math
from typing import Any, NamedTuple

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels import costs
from stream_lr.kernels import encoding as k
from stream_lr.kernels.advancing import SAMPLES, Core, advance, measure_span, rows_to_next_stop
from stream_lr.kernels.borrowing import borrowed
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import AUTO, LONG, Record, Records
from stream_lr.kernels.serving import intervals, trend
from stream_lr.kernels.serving.blend import SHARES, write_bank
from stream_lr.kernels.serving.readers import between, chosen_fit, served
from stream_lr.kernels.waiting.matching import LEARN, SCORE

# A track is what one model knows of its own predictions. An age is 1 plus the rows learned in between.
LABELS, LOG_AGE, BLOCK, BLOCK_ROWS, LEVEL, SQUARES = range(6)
WEIGHTS = SQUARES + costs.BLOCKS  # Like SQUARES, a ring of blocks as in costs.py.
GAUGE = WEIGHTS + costs.BLOCKS  # The first column of a table of intervals.
TRACK_SIZE = GAUGE + intervals.SAVED
AGE_LABELS = 200
LONGEST_RUN = 256


class Work(NamedTuple):
    """Group g's rows are `order[reached[g]:ends[g]]`."""

    order: Ints
    reached: Ints
    ends: Ints
    places: Ints  # For each group, like the next five: of its seat.
    events: Ints
    stops: Ints  # Gets 1 if the row reached has been scored, but Python must learn it.
    tracks: Floats
    trends: Ints  # The trend's column in the rows, or -1.
    undone: Ints  # Samples that the model counts, and its core does not.
    does: Ints  # For each row, like the next: SCORE, LEARN or both.
    tickets: Ints  # Its place in `entries`, which hold the predictions.
    entries: Records
    predictions: Floats  # For each place in `order`, like the next: of learned rows, as `advance` gives them.
    targets: Floats
    table: Floats  # Scratch, for intervals.
    horizon: int  # The age to predict for; 0 for the usual one.


@kernel(allocates=True)
def forecast_groups(seats: Any, numbers: Floats, hashes: Ints, work: Work) -> None:
    for group in range(len(work.places)):
        core, tables = seats[work.places[group]]
        rows, terms = min(work.ends[group] - work.reached[group], LONGEST_RUN), core.blocks.held.x.shape[1]
        scratch = np.empty((rows, terms)), np.empty(rows), np.empty(terms + 1)
        _forecast(borrowed(core), tables, numbers, hashes, borrowed(work), group, borrowed(scratch))


@kernel()  # Apart, so that no references are counted at each row.
def _forecast(
    core: Core,
    tables: k.Tables,
    numbers: Floats,
    hashes: Ints,
    work: Work,
    group: int,
    scratch: tuple[Floats, Floats, Floats],
) -> None:
    order, does, (x, weight, fit), number = work.order, work.does, scratch, -1
    at, end, track = work.reached[group], work.ends[group], work.tracks[group]
    undone = work.undone[group]
    _load(work.table, track)
    while at < end and not (work.events[group] or work.stops[group]):
        if does[order[at]] & SCORE and core.tally[SAMPLES]:
            if number < 0:
                number = _write_fit(core, work.horizon or math.exp(track[LOG_AGE]), fit)
            column, day = work.trends[group], 0.0
            if column >= 0:
                day = numbers[order[at], column]
                numbers[order[at], column] = _within_reach(core, day)
            k.encode_afresh(numbers, hashes, order[at : at + 1], k.PEEK, tables, x, weight, weight)
            if column >= 0:
                numbers[order[at], column] = day
            entry = work.entries[work.tickets[order[at]]]
            entry.samples = core.tally[SAMPLES] + undone
            _predict(core, work.table, fit, number, x, entry)
        if not does[order[at]] & LEARN:
            at += 1
            continue
        wanted, most, count = 1, min(end - at, rows_to_next_stop(core), len(x)), 0
        while wanted < most and does[order[at + wanted]] == LEARN:
            wanted += 1
        y, samples, number = work.targets[at:], core.tally[SAMPLES], -1
        if samples:
            count = k.encode_afresh(numbers, hashes, order[at : at + wanted], k.ASK, tables, x, y, weight)
            count, work.events[group] = advance(
                core, x[:count], y[:count], weight[:count], work.predictions[at : at + count]
            )
        for row in range(count):
            entry = work.entries[work.tickets[order[at + row]]]
            _judge(track, work.table, entry, y[row], weight[row], samples + undone + row)
        at, work.stops[group] = at + count, count < wanted
    work.reached[group] = at
    _store(work.table, track)


@kernel()
def judge_one(track: Floats, table: Floats, entry: Records, y: float, weight: float, samples: int) -> None:
    """For a row that Python has learned."""
    _load(table, track)
    _judge(track, table, entry[0], y, weight, samples)
    _store(table, track)


@kernel(inline=True)
def _load(table: Floats, track: Floats) -> None:
    for row in range(intervals.SAVED):
        table[row, 0] = track[GAUGE + row]


@kernel(inline=True)
def _store(table: Floats, track: Floats) -> None:
    for row in range(intervals.SAVED):
        track[GAUGE + row] = table[row, 0]


@kernel(inline=True)
def _within_reach(core: Core, day: float) -> float:
    ranges, (column, _, spans) = core.serving.memories.ranges, core.serving.readers.trend
    reach = trend.REACH * (ranges[1, column] - ranges[0, column])
    if ranges[0, column] - reach <= day <= ranges[1, column] + reach or math.isnan(day):
        return day
    measure_span(core)
    return trend.within_reach(spans, trend.NOW, day)


@kernel(inline=True)
def _write_fit(core: Core, age: float, fit: Floats) -> int:
    """The coefficients that are served for this age. Returns the number of the blend's nearest age."""
    memory, blend, bank = core.memory, core.serving.blend, core.serving.readers.bank
    lower, upper, part = between(blend, age)
    if (
        chosen_fit(memory) == AUTO
        and blend.scores[lower, SHARES, LONG] == blend.scores[upper, SHARES, LONG] == 1
    ):
        for j in range(len(fit)):  # As on any steady stream.
            fit[j] = memory.bank[j, LONG]
    else:
        write_bank(memory, bank)
        for j in range(len(fit)):
            near = served(memory, blend, lower, bank, j)
            fit[j] = near + part * (served(memory, blend, upper, bank, j) - near) if part else near
    return upper if part > 0.5 else lower


@kernel(inline=True)
def _predict(core: Core, table: Floats, fit: Floats, number: int, x: Floats, entry: Record) -> None:
    prediction = fit[0]
    for term in range(x.shape[1]):
        prediction += fit[term + 1] * x[0, term]
    low, high = intervals.bounds(table, intervals.LINE, 0, prediction)
    while math.isnan(low) and number >= 0:  # Until some predictions have their labels, the model's guess.
        low, high = intervals.bounds(core.serving.readers.gauge.table, intervals.LINE, number, prediction)
        number -= 1
    if math.isfinite(prediction):
        entry.prediction = prediction
    if math.isfinite(high - low):
        entry.low, entry.high = low, high


@kernel()
def _judge(track: Floats, table: Floats, entry: Record, y: float, weight: float, samples: int) -> None:
    """`samples` are the model's before this row."""
    age = 1 + ((samples - np.int64(entry.samples)) & 0xFFFF_FFFF)
    # A row from before the model was there tells only a least age.
    if not math.isnan(entry.prediction) or not track[LABELS]:
        track[LOG_AGE] += (math.log(age) - track[LOG_AGE]) / min(track[LABELS] + 1, AGE_LABELS)
    if math.isnan(entry.prediction):
        return
    block = int(track[BLOCK])
    if track[BLOCK_ROWS] >= min(costs.LONGEST_BLOCK, track[LABELS] / 16):
        block = (block + 1) % costs.BLOCKS
        track[BLOCK], track[BLOCK_ROWS], track[SQUARES + block], track[WEIGHTS + block] = block, 0, 0, 0
    track[SQUARES + block] += costs.weighted_square(entry.prediction - y, weight)
    track[WEIGHTS + block] += weight
    track[BLOCK_ROWS] += 1
    track[LABELS] += 1
    intervals.take(table, entry.prediction, entry.low, entry.high, y, math.exp(track[LOG_AGE]))
