"""Shocks and changes, for whoever keeps checkpoints: both are noticed some rows after they began."""

from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from stream_lr.kernels.advancing import Event
from stream_lr.kernels.window.ring import Samples
from stream_lr.learning.window.factors import Factor
from stream_lr.learning.window.solution import Solution

if TYPE_CHECKING:
    from stream_lr.learning.regression import Regression

MOST_NOTED = 16
LATEST_WINDOWS, LATEST_ROWS = 2, 1500  # The drift test's longest delay is the larger of these.
SHOCK_ROWS = 64  # The longest gap between the first rows of a huge shock.
LESSER_SHOCK_ROWS = 500
SURE = 12.0  # A log of odds.
MOST_ROWS = 20_000  # To look at.


class Upset(NamedTuple):
    kind: Literal["change", "shock"]
    samples: int  # Where a change was confirmed, or a shock's run of rows began.
    is_huge: bool = False


def upsets_after(regression: "Regression", event: int, first: int, changes: int) -> tuple[Upset, ...]:
    """What an event was. Before it, the long memory began at `first`, with so many changes."""
    long = regression.long
    if event == Event.SHOCK and long.first > first:
        return (Upset("shock", long.first, bool(long.status["review_at"][0])),)
    if event == Event.SUSPECTED_DRIFT and regression.drift.changes > changes:
        return (Upset("change", regression.samples),)
    return ()


def surely_before(regression: "Regression", upset: Upset) -> int:
    """A count of samples that precedes the upset's first row. The sooner it is asked, the nearer it is."""
    size = regression.settings.window_rows
    if upset.samples > regression.samples:  # Its fits have been taken back to before that.
        return regression.window.oldest
    if upset.kind == "shock":
        # A lesser one may pass as noise for a while, but not for as long as the fit's earlier rows.
        unnoticed = (
            SHOCK_ROWS if upset.is_huge else min(max(size // 2, LESSER_SHOCK_ROWS), upset.samples // 2)
        )
        return _first_wild(regression, upset.samples) - unnoticed
    start = _change_point(regression, upset.samples)
    return upset.samples - max(LATEST_WINDOWS * size, LATEST_ROWS) if start is None else start - size // 8


def _first_wild(regression: "Regression", start: int) -> int:
    """Bad rows among good ones are outliers, until enough of them happen to come together."""
    window, reach = regression.window, min(regression.settings.window_rows, MOST_ROWS)
    first = max(window.oldest, start - reach)
    if first < start:
        for row in (first + np.flatnonzero(_rows(regression, first, start).outlier))[::-1].tolist():
            if start - row > SHOCK_ROWS:
                break
            start = row
    return start


def _change_point(regression: "Regression", end: int) -> int | None:
    """The earliest row at which a fit of the newest rows may have taken over from one of the oldest."""
    size = regression.settings.window_rows
    first = max(regression.window.oldest, end - 9 * size // 4)
    if not 3 * size // 2 <= end - first <= MOST_ROWS:
        return None
    rows, part = _rows(regression, first, end), size // 2
    with np.errstate(all="ignore"):
        old, new = (_squared_errors(rows, own) for own in (slice(part), slice(-part, None)))
        noise = max(np.median(old[:part]), np.median(new[-part:])) / 0.455  # That of a normal error's square.
        odds = np.nan_to_num((old - new) / (2 * noise)).clip(-SURE / 4, SURE / 4).cumsum()
    start = int(np.argmax(odds <= odds.min() + SURE))
    # Near the old fit's own rows, that fit is favoured wherever the change was.
    return first + start if start > 5 * part // 4 else None


def _rows(regression: "Regression", first: int, end: int) -> Samples:
    return Samples._make(
        column[: end - first] for column in regression.window.recent(regression.samples - first)
    )


def _squared_errors(rows: Samples, fitted: slice) -> np.ndarray:
    """Of all the rows, under a fit of some."""
    kept = np.arange(len(rows.y))[fitted][~rows.outlier[fitted] | rows.outlier[fitted].all()]
    fit = Solution(Factor.of(rows.x[kept], rows.y[kept], rows.weight[kept]), 0)
    return np.asarray(rows.weight * (rows.y - fit.intercept - rows.x @ fit.coefficients) ** 2)
