"""What a regression does about a shock: it follows the new rows, but can go back if they turn out to pass."""

from typing import TYPE_CHECKING

import numpy as np

from stream_lr.kernels.layout import LONG
from stream_lr.kernels.long.shocks import open_run
from stream_lr.learning.upsets import Upset, Upsets, first_wild, return_of

if TYPE_CHECKING:
    from stream_lr.learning.regression import Regression

FIRST_REVIEW, REVIEW_ROWS_PER_TERM = 64, 4  # Rows after a shock.
URGENT = 10.0  # Deviations. A smaller shock waits for the window's drift test, which names its terms better.
LONGEST_INCIDENT = 5000  # After so many rows, another shock replaces what is kept from before the last.


def follow_shock(regression: "Regression") -> Upsets:
    """Start the long memory anew, but keep the old one."""
    long, memory, end = regression.long, regression.online.memory, regression.samples
    start = open_run(long.lookout, end)[0]
    rows = regression.window.recent(end - start)
    rows.outlier[:] &= 2 * rows.outlier.sum() < len(rows.y)  # If the guard has let few through yet, take all.
    if long.suits_old_fit(rows):
        return end_incident(regression)
    if not long.is_shock(rows, memory):
        long.accept(end)
        return ()
    errors = rows.y - memory.bank[0, LONG] - rows.x @ memory.bank[1:, LONG]
    is_huge = np.abs(errors).mean() > URGENT * np.sqrt(long.memories.totals["noise"][0])
    if is_new := not long.before or start - long.before["start"] > LONGEST_INCIDENT:
        long.set_aside(start, memory, regression.blending.scores())
    regression.start_serving_from(rows, memory.bank[1:, LONG].copy())
    first_review = start + max(FIRST_REVIEW, REVIEW_ROWS_PER_TERM * rows.x.shape[1])
    long.status["review_at"] = first_review if is_huge else 0
    return (Upset("shock", first_wild(regression, start), bool(is_huge), opens=is_new),)


def note_burst(regression: "Regression") -> Upsets:
    """The long memory has left its rows out, but other fits have learned some."""
    status = regression.long.status
    status["run_forced"], (start, end) = 0, map(int, status[["run_start", "run_end"]].item())
    start = first_wild(regression, start)
    return Upset("shock", start, is_huge=True, opens=True), Upset("return", start, end=end)


def review_shock(regression: "Regression") -> None:
    """At doubling waits, until the window's own drift test takes over."""
    start = regression.long.first
    regression.drift.examine_shock(regression.window, start, regression.samples)
    wait = 2 * (regression.samples - start)
    regression.long.status["review_at"] = start + wait if wait < regression.settings.window_rows else 0


def end_incident(regression: "Regression") -> Upsets:
    """Go on as if the rows since the shock had never come."""
    long, window, end = regression.long, regression.window, regression.samples
    back = min(open_run(long.lookout, end)[0], end - 1)
    upset = return_of(regression)
    before = long.take_back(end, regression.online.memory)
    if not regression.drift.has_changed_since(before["start"]):
        regression.drift.examine_shock(window, before["start"], back)
    regression.blending.start_afresh(end, before)
    regression.online.start_from(
        long.memories.moments[0], long.memories.totals["weight"][0], long.status["noise"][0]
    )
    window.flag(np.ones(end - max(before["start"], window.oldest), np.bool_))
    regression.drift.note_return(before["start"], end)
    return (upset,)
