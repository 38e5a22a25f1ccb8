"""Shocks and changes, for whoever keeps checkpoints: both are noticed some rows after they began."""

from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from stream_lr.kernels.long.shocks import LARGE_ERROR
from stream_lr.kernels.window.ring import Samples
from stream_lr.learning.window.factors import Factor
from stream_lr.learning.window.solution import Solution

if TYPE_CHECKING:
    from stream_lr.learning.regression import Regression

MOST_NOTED = 64
LATEST_WINDOWS, LATEST_ROWS = 2, 1500  # The drift test's longest delay is the larger of these.
SHOCK_ROWS = 64  # The longest gap between the first rows of a huge shock.
LESSER_SHOCK_ROWS = 500
SURE = 12.0  # A log of odds.
MOST_ROWS = 20_000  # To look at.
RETURN_ROWS = 512  # To look at for a shock's last row.


class Upset(NamedTuple):
    kind: Literal["change", "shock", "return"]
    samples: int  # Where a change was confirmed, or a shock began.
    is_huge: bool = False
    opens: bool = False  # A return will tell of this shock's end, if it has one.
    end: int = 0  # Of a return: the count after the shock's last row.
    undone: int = 0  # What its learner's count was above that of the fits.


Upsets = tuple[Upset, ...]


def return_of(regression: "Regression") -> Upset:
    """Of the shock that is set aside. Its rows end with the last that the fit from before it misses."""
    long, rows = regression.long, regression.window.recent(RETURN_ROWS)
    errors = rows.y - long.lookout.old_fit[0] - rows.x @ long.lookout.old_fit[1:]
    far = np.flatnonzero(np.abs(errors) > LARGE_ERROR * np.sqrt(long.status["old_noise"][0]))
    start = (long.before or {})["start"]
    last = int(far[-1]) if len(far) else len(errors) - 1
    end = regression.samples - len(errors) + last + 1
    return Upset("return", start, end=end if end > start else regression.samples)


def surely_before(regression: "Regression", upset: Upset) -> int:
    """A count of samples that precedes the upset's first row. The sooner it is asked, the nearer it is."""
    size = regression.settings.window_rows
    if upset.samples > regression.samples:  # Its fits have been taken back to before that.
        return regression.window.oldest
    if upset.kind == "shock":
        # A lesser one may pass as noise for a while, but not for as long as the fit's earlier rows.
        if upset.is_huge:
            return upset.samples - min(SHOCK_ROWS, upset.samples // 8)
        return upset.samples - min(max(size // 2, LESSER_SHOCK_ROWS), upset.samples // 2)
    start = _change_point(regression, upset.samples)
    return upset.samples - max(LATEST_WINDOWS * size, LATEST_ROWS) if start is None else start - size // 8


def first_wild(regression: "Regression", start: int) -> int:
    """Bad rows among good ones are outliers, until enough of them happen to come together."""
    window, reach = regression.window, min(regression.settings.window_rows, MOST_ROWS)
    first = max(window.oldest, start - reach)
    while len(rows := np.arange(max(first, start - SHOCK_ROWS), start)):
        if not len(wild := rows[window.read(rows).outlier]):
            break
        start = int(wild[0])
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
