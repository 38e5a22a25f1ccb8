"""The compiled loop that turns rows into terms, as far as a fixed plan can."""

import math
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.extremes import is_familiar, note
from stream_lr.rows.amounts import HEX_OR_HUGE
from stream_lr.rows.cells import LARGEST, MISWRITTEN, TEXT
from stream_lr.rows.columns import AMOUNTS, LABELS, UNITS

# A plan has a slot, a row of these columns, for each field that matters.
SLOT_WIDTH = 12
KIND, SOURCE, TERM, INDICATOR, FIRST, LAST, ALERTS, UNIT, ASKED, UNFAMILIAR, CODE_AT, FUNCTION = range(12)
ABSENT, UNWEIGHTED = -1, -2  # A SOURCE is a column of the rows, or one of these.
# FIRST and LAST bound a field's levels, or a number's codes. A candidate's slot holds these in their place.
EXPECTED, NEXT_LOOK = FIRST, LAST

NUMBER, TARGET, WEIGHT, ORDINAL, CATEGORY, CANDIDATE = range(6)
UNSEEN, UNSEEN_ORDINAL, UNSEEN_NUMBER, OVERFLOW, TIME = range(6, 11)
LOG, LOG1P, POWER = range(1, 4)  # The FUNCTION that a number goes through.

# A slot's `values`. The row in hand has a CELL and a VALUE, such as a level's rank, unless the slot is plain.
FILL, EXPONENT, CELL, VALUE = range(4)
# The columns of `levels`. A level that is UNKNOWN has the rank and the term of the one that stands in for it.
HASH, RANK, COLUMN, UNKNOWN = range(4)
# A step of `products` is a term, a slot, one of these, a number, and two bounds. AMONG's number is
# where `codes` has its value for each rank. ADD has another term in place of a slot.
ABOUT, ABOVE, BELOW, AMONG, ADD = range(5)

# The bits of ALERTS. Cells that could change the schema; ON_BARE is a number, other than 0, with no unit.
ON_VALUE, ON_MISSING, ON_STRAY, ON_BARE, ON_UNIT, ON_UNTRUE, ON_ABSENT = 1, 2, 4, 8, 16, 32, 64
# Cells that get their row rejected; unless they are amounts or hex, and the slot TAKES_TEXT.
CHECK_SIZE, CHECK_FORMAT, TAKES_TEXT = 128, 256, 512
IS_FLAG = 1024  # An absent cell is false, not missing.
IS_PLAIN = 2048  # A familiar number needs no further look.

# Why a cell gets its row rejected.
NO_VALUE, CODE, SIZE, FORMAT, OTHER_UNIT, DOMAIN, WORD = range(7)

# A value this near its origin counts as the origin. Products would make rounding noise look like a feature.
ROUNDING = 2.0**-48

# The entries of `tally`.
TALLY_SIZE = 6
LEARNED, FILLED, OVERFLOWED, WRITTEN, FAULTS, ASKING = range(TALLY_SIZE)

# Modes. After ASK has stopped at a row and the schema has seen it, RESUME goes on with that row.
# PEEK rejects nothing and SIFT only rejects; neither changes the model.
ASK, RESUME, PEEK, SIFT = range(4)


class Tables(NamedTuple):
    """A plan's arrays, and the encoder's."""

    slots: Ints
    values: Floats
    levels: Ints
    codes: Floats
    products: Floats
    limit: float
    tally: Ints
    extremes: Floats
    faults: Ints  # Gets a place, slot and cause for each rejected row.


@kernel(inline=True)
def _find_level(levels: Ints, first: int, last: int, label: int) -> int:
    """The place of a label's hash among the sorted `levels[first:last, HASH]`, or -1."""
    low, count = first, last - first
    while count > 1:
        half = count >> 1
        low += half * (levels[low + half, HASH] <= label)
        count -= half
    return low if count and levels[low, HASH] == label else -1


@kernel(inline=True)
def _copy_plain(
    slots: Ints, first: int, extremes: Floats, numbers: Floats, row: int, x: Floats, y: Floats, out: int
) -> int:
    """Returns the first slot that needs a closer look. Unsigned indexes spare the test for negatives."""
    cells, terms, slot = numbers[row], x[out], max(first, 0)
    while slot < len(slots) and slots[slot, ALERTS] & IS_PLAIN and slots[slot, SOURCE] >= 0:
        value = cells[np.uint64(slots[slot, SOURCE])] + 0.0  # Adding zero turns -0.0 into 0.0.
        if not is_familiar(extremes, slot, value):
            break
        if slots[slot, KIND] == NUMBER:
            terms[np.uint64(slots[slot, TERM])] = value
        else:
            y[out] = value
        slot += 1
    return slot


@kernel()
def encode_rows(
    numbers: Floats,
    hashes: Ints,
    index: Ints,
    start: int,
    mode: int,
    tables: Tables,
    x: Floats,
    y: Floats,
    weight: Floats,
) -> int:
    """Write the rows `index[start:]` from `x[tally[WRITTEN]]` on, and return the place where that stopped.

    It stops at a row that the schema must see, with ASKING set, and ASKED in the slots that say so; or at a
    row to reject, if `faults` is full. `x` starts as zeros.
    """
    slots, values, levels, codes, products, limit, tally, extremes, faults = tables
    out, tally[FAULTS] = tally[WRITTEN], 0
    for place in range(start, len(index)):
        row, is_new = index[place], mode == ASK or (mode == RESUME and place > start)
        culprit, cause, asked, unfamiliar, filled, overflowed = -1, 0, False, False, 0, 0
        slot = -1
        while True:
            slot = _copy_plain(slots, slot + 1, extremes, numbers, row, x, y, out)
            if slot == len(slots):
                break
            kind, source, alerts = slots[slot, KIND], slots[slot, SOURCE], slots[slot, ALERTS]
            value = numbers[row, source] if source >= 0 else np.nan
            event, fault = ON_BARE if 0 < abs(value) < np.inf else 0, -1
            reads_text = slots[slot, UNIT] != 0 or (alerts & TAKES_TEXT != 0 and mode != PEEK)
            if reads_text and abs(value) > max(limit, HEX_OR_HUGE) and hashes[UNITS, source, row]:
                amount = np.int64(hashes[AMOUNTS, source, row]).view(np.float64)
                if hashes[UNITS, source, row] == slots[slot, UNIT]:
                    value = amount
                elif amount == TEXT:  # Hex, such as 12e456.
                    value, event = TEXT, 0
                elif slots[slot, UNIT]:
                    fault = OTHER_UNIT if value == MISWRITTEN or kind == TARGET else -1
                elif kind > TARGET:
                    value = value if amount == MISWRITTEN else amount
                elif alerts & ON_UNIT:
                    value, event = amount, ON_UNIT
            is_code, is_outside, reading = False, False, value
            if kind <= TARGET:
                for code in range(slots[slot, FIRST], slots[slot, LAST]):
                    is_code |= value == codes[code]
                if slots[slot, FUNCTION] and abs(value) < np.inf:
                    reading = _apply(slots[slot, FUNCTION], values[slot, EXPONENT], value)
                    is_outside = not abs(reading) < np.inf
                if is_code or is_outside:
                    value, event = np.nan, event & ON_UNIT
                elif abs(value) < np.inf:
                    if is_new and not is_familiar(extremes, slot, value):
                        slots[slot, UNFAMILIAR], values[slot, CELL], unfamiliar = 1, value + 0.0, True
                    value = reading
            if fault < 0 and alerts & CHECK_FORMAT and value == MISWRITTEN:
                fault = FORMAT
            elif alerts & CHECK_SIZE and limit < abs(value) < np.inf:
                fault = SIZE

            if kind == TARGET:
                y[out] = reading + 0.0
                if fault < 0 and not abs(value) <= LARGEST:
                    fault = CODE if is_code else DOMAIN if is_outside else _fault_of(value)
            elif kind == WEIGHT:
                weight[out] = value if source != UNWEIGHTED else 1.0
                fault = -1 if 1 / LARGEST <= weight[out] <= LARGEST else _fault_of(value)
            elif kind == NUMBER:
                usable = abs(value) <= limit or (mode == PEEK and abs(value) < np.inf)
                values[slot, VALUE] = value + 0.0 if usable else values[slot, FILL]
                if alerts & IS_FLAG:
                    event = ON_ABSENT if np.isnan(value) else 0 if value == 1 else ON_UNTRUE
                else:
                    event |= ON_VALUE if usable else ON_MISSING | (ON_STRAY if value == TEXT else 0)
            elif kind == ORDINAL:
                label = hashes[LABELS, source, row] if source >= 0 else 0
                level = _find_level(levels, slots[slot, FIRST], slots[slot, LAST], label)
                values[slot, VALUE] = levels[level, RANK] if level >= 0 else values[slot, FILL]
                event = 0 if level >= 0 else ON_MISSING | (0 if np.isnan(value) else ON_STRAY)
            elif kind == UNSEEN_ORDINAL:  # Even "NA" may be one of its levels.
                event = ON_VALUE if source >= 0 and hashes[LABELS, source, row] != 0 else 0
            elif kind == TIME:
                fault = NO_VALUE if np.isnan(value) else -1
            elif np.isnan(value):
                values[slot, VALUE] = 0.0
                if kind == CATEGORY and not alerts & IS_FLAG:
                    event, values[slot, VALUE] = ON_MISSING, -1.0
                elif kind == CANDIDATE and slots[slot, EXPECTED] != 0:
                    event = ON_VALUE
            elif kind == CATEGORY:
                level = _find_level(
                    levels, slots[slot, FIRST], slots[slot, LAST], hashes[LABELS, source, row]
                )
                values[slot, VALUE] = levels[level, RANK] if level >= 0 else 0
                if level < 0 or levels[level, UNKNOWN]:
                    event = ON_VALUE
                    overflowed += 1
                if level >= 0 and levels[level, COLUMN] >= 0:
                    x[out, levels[level, COLUMN]] = 1.0
            elif kind == CANDIDATE:
                label = hashes[LABELS, source, row]
                if tally[LEARNED] >= slots[slot, NEXT_LOOK] or label != slots[slot, EXPECTED]:
                    event = ON_VALUE
            elif kind == UNSEEN or (kind == UNSEEN_NUMBER and abs(numbers[row, source]) < np.inf):
                event = ON_VALUE
            else:
                overflowed += 1

            if kind <= ORDINAL and slots[slot, TERM] >= 0:
                x[out, slots[slot, TERM]] = values[slot, VALUE]
            if event & ON_MISSING:
                filled += 1
                if slots[slot, INDICATOR] >= 0:
                    x[out, slots[slot, INDICATOR]] = 1.0
            if fault >= 0 and culprit < 0 and (is_new or mode == SIFT):
                culprit, cause = slot, fault
            if event & alerts and is_new:
                slots[slot, ASKED] = 1
                asked = True

        if unfamiliar or (asked and culprit >= 0):
            asked |= _note_values(slots, extremes, values, culprit >= 0)
        if asked or culprit >= 0 or mode == SIFT:
            for term in range(x.shape[1]):
                x[out, term] = 0.0
            at = tally[FAULTS]
            if culprit >= 0 and at < len(faults):
                faults[at, 0], faults[at, 1], faults[at, 2], tally[FAULTS] = place, culprit, cause, at + 1
            elif mode != SIFT:
                tally[WRITTEN], tally[ASKING] = out, culprit < 0
                return place
            continue
        if mode != PEEK:
            tally[LEARNED] += 1
            tally[FILLED] += filled
            tally[OVERFLOWED] += overflowed
        _multiply(x, out, slots, values, codes, products)
        out += 1
    tally[WRITTEN] = out
    return len(index)


@kernel(inline=True)
def encode_afresh(
    numbers: Floats, hashes: Ints, index: Ints, mode: int, tables: Tables, x: Floats, y: Floats, w: Floats
) -> int:
    """As `encode_rows`, into the start of an `x` that has been used before."""
    for row in range(len(index)):
        for term in range(x.shape[1]):
            x[row, term] = 0.0
    tables.tally[WRITTEN] = 0
    return encode_rows(numbers, hashes, index, 0, mode, tables, x, y, w)


@kernel(inline=True)
def _fault_of(value: float) -> int:
    return NO_VALUE if np.isnan(value) else WORD if value == TEXT else FORMAT if value == MISWRITTEN else SIZE


@kernel(inline=True)
def _note_values(slots: Ints, extremes: Floats, values: Floats, rejected: bool) -> bool:
    """Whether a row's unfamiliar values bring a code to light. A rejected row leaves no trace."""
    found = False
    for slot in range(len(slots)):
        if rejected:
            slots[slot, ASKED] = 0
        elif slots[slot, UNFAMILIAR]:
            place = note(extremes[slot], values[slot, CELL], slots[slot, KIND] == TARGET)
            if place >= 0:
                slots[slot, ASKED], slots[slot, CODE_AT], found = 1, place + 1, True
        slots[slot, UNFAMILIAR] = 0
    return found


@kernel(inline=True)
def _apply(function: int, exponent: float, value: float) -> float:
    if function == POWER:
        return math.pow(value, exponent)
    return math.log(value) if function == LOG else math.log1p(value)


@kernel(inline=True)
def _multiply(x: Floats, row: int, slots: Ints, values: Floats, codes: Floats, products: Floats) -> None:
    """A term's steps are adjacent, and each is one of its factors."""
    for step in range(len(products)):
        term, slot = int(products[step, 0]), int(products[step, 1])
        kind, number = products[step, 2], products[step, 3]
        if kind == ADD:
            x[row, term] += x[row, slot]
            continue
        value = x[row, slots[slot, TERM]] if slots[slot, TERM] >= 0 else values[slot, VALUE]
        factor = min(max(value, products[step, 4]), products[step, 5]) - number
        if kind == AMONG:
            factor = codes[int(number + value)]
        elif kind != ABOUT:
            factor = max(factor if kind == ABOVE else -factor, 0.0)
        elif abs(factor) <= ROUNDING * abs(number):
            factor = 0.0
        begun = step > 0 and products[step - 1, 0] == term
        x[row, term] = (x[row, term] * factor if begun else factor) + 0.0
