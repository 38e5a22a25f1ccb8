"""The cost and the interval to expect of a pooled fit, for a key with rows and for one with none."""

import math
from statistics import NormalDist

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.learning.saving import State
from stream_lr.scoring.interval import Interval, bound_line

KEPT, FEWEST = 2048, 100  # Errors, each in the deviations that were expected for it.
FIRST_GUESS = 1.15  # Times the normal quantile, until there are that many.
LARGEST_ERROR, NARROWEST = 8.0, 0.01  # The second leaves room for rounding, where there is no noise.
FEWEST_KEYS = 3
WILD_KEY = 100.0  # No key's squared error counts for more than so many times that of the ninth in ten.


class Errors:
    def __init__(self, level: float) -> None:
        self._level, self._normal = level, NormalDist().inv_cdf((1 + level) / 2)
        self._recent, self._inside = np.empty(0, np.float16), np.empty(0, np.bool_)
        self._count = 0
        self.calibration = 1.0
        self.coverage: float | None = None
        # The low and the high, in normal quantiles so that --interval may change; and a variance.
        self.known = [-FIRST_GUESS, FIRST_GUESS]
        self.unknown = [math.nan] * 3

    def add(self, errors: Floats) -> None:
        low, high = (self._normal * end for end in self.known)
        self._recent = np.append(self._recent, errors.clip(-1000, 1000).astype(np.float16))[-KEPT:]
        self._inside = np.append(self._inside, (low <= errors) & (errors <= high))[-KEPT:]
        self._count += len(errors)

    def renew(self, levels: Floats, variances: Floats) -> None:
        """With the mean and the variance of the pool's error on each key."""
        count, tail = min(self._count // 2, KEPT), (1 - self._level) / 2  # The older half met a worse prior.
        if count >= FEWEST:
            errors = self._recent[-count:].astype(np.float64)
            self.calibration = max(float(np.mean(np.minimum(errors**2, LARGEST_ERROR**2))), 1e-6)
            self.coverage = round(float(self._inside[-count:].mean()), 3)
            low, high = np.quantile(errors, [tail, 1 - tail], method="weibull") / self._normal
            least = FIRST_GUESS * math.sqrt(self.calibration) if tail * count < 2 else NARROWEST
            self.known = [min(float(low), -least), max(float(high), least)]
        if len(levels) >= FEWEST_KEYS:
            # These keys have had their say in the mean, and a new one has not.
            levels, variances = (levels * (growth := 1 + 1 / (len(levels) - 1)), variances * growth**2)
            ends = _quantiles(levels, np.sqrt(variances), tail, self._normal) / self._normal
            squares = levels**2 + variances
            squares = np.minimum(squares, WILD_KEY * np.quantile(squares, 0.9, method="lower"))
            self.unknown = [*ends.tolist(), float(squares.mean())]

    def bounds(self, spreads: Floats) -> tuple[Floats, Floats, Floats]:
        """The distances to the low and the high, and the squared error to expect; NaN if not known.

        An infinite spread is that of a key with no rows.
        """
        is_new = np.isinf(spreads)
        deviations = np.sqrt(np.where(is_new, 0, spreads))
        low, high = (
            self._normal * np.where(is_new, self.unknown[at], self.known[at] * deviations) for at in (0, 1)
        )
        return low, high, np.where(is_new, self.unknown[2], self.calibration * spreads)

    def interval(self, spread: float) -> tuple[Interval | None, float | None]:
        """And the squared error to expect."""
        is_new, (low, high, square) = math.isinf(spread), map(float, self.bounds(np.array(spread)))
        if not math.isfinite(low + high + square):
            return None, None
        lines = (bound_line(end, 0, 0, high - low, (high - low) / 4) for end in (low, high))
        return Interval(self._level, next(lines), next(lines), None if is_new else self.coverage), square

    def state(self) -> State:
        rings = {"recent": self._recent.tobytes(), "inside": np.packbits(self._inside).tobytes()}
        figures = {"calibration": self.calibration, "coverage": self.coverage, "count": self._count}
        return rings | figures | {"known": self.known, "unknown": np.array(self.unknown).tobytes()}

    def restore(self, state: State) -> None:
        self._recent = np.frombuffer(state["recent"], np.float16)
        self._inside = np.unpackbits(np.frombuffer(state["inside"], np.uint8), count=len(self._recent)) > 0
        self.calibration, self.coverage, self._count = state["calibration"], state["coverage"], state["count"]
        self.known, self.unknown = list(state["known"]), np.frombuffer(state["unknown"]).tolist()


def _quantiles(means: Floats, deviations: Floats, tail: float, normal: float) -> Floats:
    """Those at each tail of a mixture of normals, by bisection."""
    from scipy.special import ndtr  # Only runs with --pool pay for the import.

    reach, deviations = (normal + 1) * deviations, np.maximum(deviations, 1e-300)
    low = np.full(2, np.quantile(means - reach, tail / 2, method="lower"))
    high = np.full(2, np.quantile(means + reach, 1 - tail / 2, method="higher"))
    with np.errstate(over="ignore"):
        for _ in range(14):
            middle = (low + high) / 2
            is_below = ndtr((middle[:, None] - means) / deviations).mean(axis=1) < (tail, 1 - tail)
            low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return np.array([min(low[0], 0.0), max(high[1], 0.0)])
