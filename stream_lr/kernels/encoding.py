"""The compiled loop that turns rows into terms, as far as a fixed plan can."""

from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.rows.cells import LARGEST, MISWRITTEN, TEXT

# A plan has a slot, a row of these columns, for each field that matters.
KIND, SOURCE, TERM, INDICATOR, FIRST, LAST, ALERTS, ASKED = range(8)
SLOT_WIDTH = 8
ABSENT, UNWEIGHTED = -1, -2  # A SOURCE is a column of the rows, or one of these.
# A candidate has no terms or levels, and its slot holds these in their place.
EXPECTED, NEXT_LOOK = FIRST, LAST

NUMBER, ORDINAL, CATEGORY, CANDIDATE, UNSEEN, UNSEEN_ORDINAL, OVERFLOW, TARGET, WEIGHT = range(9)

# The bits of ALERTS: cells that could change the schema, and cells that get their row rejected.
ON_VALUE, ON_MISSING, ON_STRAY, CHECK_SIZE, CHECK_FORMAT = 1, 2, 4, 8, 16

# A value this near its origin counts as the origin. Products would make rounding noise look like a feature.
ROUNDING = 2.0**-48

# The entries of `tally`.
LEARNED, FILLED, OVERFLOWED, WRITTEN, CULPRIT = range(5)

# Modes. After ASK has stopped at a row and the schema has seen it, RESUME goes on with that row.
ASK, RESUME, PEEK = range(3)


class Tables(NamedTuple):
    """A plan's arrays, and the encoder's."""

    slots: Ints
    fills: Floats
    levels: Ints
    products: Ints
    limit: float
    tally: Ints


@kernel(inline=True)
def _find_level(levels: Ints, first: int, last: int, label: int) -> int:
    """The place of a label's hash among the sorted `levels[first:last, 0]`, or -1."""
    low, count = first, last - first
    while count > 1:
        half = count >> 1
        low += half * (levels[low + half, 0] <= label)
        count -= half
    return low if count and levels[low, 0] == label else -1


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

    It stops at a row to reject, with the slot at fault in `tally[CULPRIT]`; or at a row that the schema must
    see, with ASKED set in the slots that say so. `x` starts as zeros.
    """
    slots, fills, levels, products, limit, tally = tables
    out = tally[WRITTEN]
    for place in range(start, len(index)):
        row = index[place]
        culprit, asked, filled, overflowed = -1, False, 0, 0
        for slot in range(len(slots)):
            kind, source, alerts = slots[slot, KIND], slots[slot, SOURCE], slots[slot, ALERTS]
            value = numbers[row, source] if source >= 0 else np.nan
            if kind == NUMBER and abs(value) <= limit and not alerts & ON_VALUE:
                x[out, slots[slot, TERM]] = value + 0.0  # Adding zero turns -0.0 into 0.0.
                continue
            faulty = (alerts & CHECK_FORMAT and value == MISWRITTEN) or (
                alerts & CHECK_SIZE and limit < abs(value) < np.inf
            )
            event = 0
            if kind == TARGET:
                y[out] = value + 0.0
                faulty = not abs(value) <= LARGEST
            elif kind == WEIGHT:
                weight[out] = value if source != UNWEIGHTED else 1.0
                faulty = not 1 / LARGEST <= weight[out] <= LARGEST
            elif kind == NUMBER:
                usable = abs(value) < np.inf
                x[out, slots[slot, TERM]] = value + 0.0 if usable else fills[slot]
                event = ON_VALUE if usable else ON_MISSING | (ON_STRAY if value == TEXT else 0)
            elif kind == ORDINAL:
                label = hashes[source, row] if source >= 0 else 0
                level = _find_level(levels, slots[slot, FIRST], slots[slot, LAST], label)
                x[out, slots[slot, TERM]] = levels[level, 1] if level >= 0 else fills[slot]
                event = 0 if level >= 0 else ON_MISSING | (0 if np.isnan(value) else ON_STRAY)
            elif kind == UNSEEN_ORDINAL:  # Even "NA" may be one of its levels.
                event = ON_VALUE if source >= 0 and hashes[source, row] != 0 else 0
            elif np.isnan(value):
                if kind == CATEGORY:
                    event = ON_MISSING
                elif kind == CANDIDATE and slots[slot, EXPECTED] != 0:
                    event = ON_VALUE
            elif kind == CATEGORY:
                level = _find_level(levels, slots[slot, FIRST], slots[slot, LAST], hashes[source, row])
                if level < 0:
                    event = ON_VALUE
                    overflowed += 1
                elif levels[level, 1] >= 0:
                    x[out, levels[level, 1]] = 1.0
            elif kind == CANDIDATE:
                if tally[LEARNED] >= slots[slot, NEXT_LOOK] or hashes[source, row] != slots[slot, EXPECTED]:
                    event = ON_VALUE
            elif kind == UNSEEN:
                event = ON_VALUE
            else:
                overflowed += 1

            if event & ON_MISSING:
                filled += 1
                if slots[slot, INDICATOR] >= 0:
                    x[out, slots[slot, INDICATOR]] = 1.0
            if faulty and culprit < 0:
                culprit = slot
            if event & alerts and (mode == ASK or (mode == RESUME and place > start)):
                slots[slot, ASKED] = 1
                asked = True

        if mode != PEEK:
            if asked or culprit >= 0:
                for term in range(x.shape[1]):
                    x[out, term] = 0.0
                tally[WRITTEN], tally[CULPRIT] = out, culprit
                return place
            tally[LEARNED] += 1
            tally[FILLED] += filled
            tally[OVERFLOWED] += overflowed
        _multiply(x, out, slots, fills, products)
        out += 1
    tally[WRITTEN] = out
    return len(index)


@kernel(inline=True)
def _multiply(x: Floats, row: int, slots: Ints, origins: Floats, products: Ints) -> None:
    """Each row of `products` is a term and the slot of one of its factors; a term's rows are adjacent."""
    for factor in range(len(products)):
        term, slot = products[factor, 0], products[factor, 1]
        shifted = x[row, slots[slot, TERM]] - origins[slot]
        if abs(shifted) <= ROUNDING * abs(origins[slot]):
            shifted = 0.0
        begun = factor > 0 and products[factor - 1, 0] == term
        x[row, term] = x[row, term] * shifted if begun else shifted
