"""A trend is followed only so far beyond the times that a reader's coefficients were learned from."""

import math
from typing import NamedTuple

from stream_lr.arrays import Floats
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.vectors import WIDTH
from stream_lr.kernels.window.ring import Samples

REACH = 0.25  # Of the span of a trend's times. Past it, the slope's error would outgrow the fit's own.
# The rows of `spans`. Each age has one from HELD on, and one from WAITING on. The first two are not saved.
NOW, PUBLISHED, HELD, WAITING, DELAYED = 0, 1, 2, 2 + WIDTH, 2 + 2 * WIDTH
POWER, ORIGIN, LIMITED = range(3)


class Trend(NamedTuple):
    column: int  # Or -1.
    terms: Floats  # A term has (day − ORIGIN)^POWER as a factor. LIMITED is scratch.
    spans: Floats  # The first and the last day learned.


@kernel(inline=True)
def measure(trend: Trend, ranges: Floats, held: Samples, taken: int, oldest: int, samples: int) -> None:
    """Set the span of NOW, as learning/serving/trend.py has it for messages."""
    first, last = ranges[0, trend.column], ranges[1, trend.column]
    if not math.isfinite(last - first):
        first, last, taken = math.inf, -math.inf, 0
    trend.spans[NOW, 0], trend.spans[NOW, 1] = first, last
    place = max(taken, oldest) % len(held.y)
    for _ in range(max(taken, oldest), samples):
        if not held.outlier[place]:
            take_day(trend.spans, held.x[place, trend.column])
        place = place + 1 if place + 1 < len(held.y) else 0


@kernel(inline=True)
def take_day(spans: Floats, day: float) -> None:
    spans[NOW, 0], spans[NOW, 1] = min(spans[NOW, 0], day), max(spans[NOW, 1], day)


@kernel(inline=True)
def copy_span(spans: Floats, source: int, to: int) -> None:
    spans[to, 0], spans[to, 1] = spans[source, 0], spans[source, 1]


@kernel(inline=True)
def within_reach(spans: Floats, span: int, day: float) -> float:
    first, last = spans[span, 0], spans[span, 1]
    reach = REACH * (last - first)
    return float(min(max(day, first - reach), last + reach)) if reach >= 0 else day


@kernel(inline=True)
def limit(trend: Trend, span: int, row: Floats) -> bool:
    """Whether the row's time is out of reach. If so, LIMITED gets its terms at the nearest that is not."""
    day, terms = row[trend.column], trend.terms
    nearest = within_reach(trend.spans, span, day)
    if nearest == day:
        return False
    for j in range(row.size):
        value = row[j]
        for _ in range(int(terms[POWER, j]) if value else 0):
            value *= (nearest - terms[ORIGIN, j]) / (day - terms[ORIGIN, j])
        terms[LIMITED, j] = value
    terms[LIMITED, trend.column] = nearest
    return True
