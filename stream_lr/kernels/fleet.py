"""Takes many models through their rows in one call."""

from typing import Any, NamedTuple

import numpy as np
from numba.typed import List

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels import encoding as k
from stream_lr.kernels.advancing import Core, advance, rows_to_next_stop
from stream_lr.kernels.borrowing import borrowed
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.vectors import WIDTH, prefetch


class Seat(NamedTuple):
    core: Core
    tables: k.Tables


# The list's own methods would be compiled anew in each process.
@kernel(allocates=True)
def first_seat(seat: Seat) -> Any:
    seats = List()
    seats.append(seat)
    return seats


@kernel(allocates=True)
def put_seat(seats: Any, place: int, seat: Seat) -> None:
    """The caller must keep `seat` for as long as it uses that place. So no references need counting."""
    if place < len(seats):
        seats[place] = borrowed(seat)
    else:
        seats.append(borrowed(seat))


@kernel(allocates=True)
def learn_groups(
    seats: Any,
    places: Ints,
    numbers: Floats,
    hashes: Ints,
    order: Ints,
    reached: Ints,
    ends: Ints,
    events: Ints,
    predictions: Floats,
    targets: Floats,
) -> None:
    """Group g's rows are `order[reached[g]:ends[g]]`. Move `reached` on, up to whatever needs Python."""
    numbers, hashes, order, predictions, targets = borrowed((numbers, hashes, order, predictions, targets))
    for group in range(len(places)):
        core, tables = borrowed(seats[places[group]])
        held, at, stop = core.blocks.held, reached[group], False
        while at < ends[group] and not stop:
            # No further than to the next solve, so that no row is encoded and then not learned.
            wanted = min(ends[group] - at, rows_to_next_stop(core))
            x, y, weight = np.zeros((wanted, held.x.shape[1])), targets[at:], np.empty(wanted)
            for place in range(at, at + wanted):  # A key's rows lie far apart.
                for column in range(0, numbers.shape[1] + WIDTH - 1, WIDTH):
                    prefetch(numbers, order[place], column)
            tables.tally[k.WRITTEN] = 0
            count = k.encode_rows(numbers, hashes, order[at : at + wanted], 0, k.ASK, tables, x, y, weight)
            done, events[group] = advance(
                core, x[:count], y[:count], weight[:count], predictions[at : at + count]
            )
            at, stop = at + done, count < wanted or events[group] > 0
        reached[group] = at
