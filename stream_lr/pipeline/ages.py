"""A horizon in time as one in rows, for predictions that are made with coefficients of that age."""

from collections.abc import Sequence

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.rows.columns import Rows
from stream_lr.rows.keys import split_by_key
from stream_lr.rows.times import TIME, with_times
from stream_lr.settings.model import ModelSettings

TELLING_ROWS = 100_000


def rows_in_horizon(first: Sequence[Rows], settings: ModelSettings) -> int:
    """How many rows of its model came within that time of the middle row, by the first TELLING_ROWS."""
    seconds, counts, left = settings.horizon_seconds or 0.0, [], TELLING_ROWS
    times_of: dict[str | None, list[Floats]] = {}
    for rows in first:
        timed = with_times(rows, settings)
        for key, index in split_by_key(rows, settings.model_per)[0].items():
            times_of.setdefault(key, []).append(timed.numbers[index[index < left], timed.position[TIME]])
        left -= len(rows)
    for parts in times_of.values():
        times = np.sort(np.concatenate(parts))
        if not len(times := times[~np.isnan(times)]):
            continue
        start, end = times[len(times) // 20], times[-1 - len(times) // 20]  # Clear of wild times.
        if len(later := times[times >= start + seconds]) > len(times) // 10:
            counts.append(
                np.searchsorted(times, later, "right") - np.searchsorted(times, later - seconds, "right")
            )
        else:  # They all came sooner than that.
            rate = np.count_nonzero((times > start) & (times <= end)) / (end - start) if end > start else 0
            counts.append(np.full(len(times), max(rate * seconds, len(times) * (not rate))))
    return min(max(1, round(np.median(np.concatenate(counts or [[1]])))), 10**9)
