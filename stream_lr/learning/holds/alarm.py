"""Tells a shock from outliers and heavy tails, and when it has passed, by a fit's errors on later rows.

A row is far if its error is well beyond the usual ones, or its values are odd. Far rows are evidence of a
shock, by Page's cumulative sum: the rarer they have been, the more each counts. Other rows wear it down.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Flags, Floats, Ints
from stream_lr.kernels.long.shocks import HUGE_ERROR, LARGE_ERROR, ROWS_TO_JUDGE_BY, RUN
from stream_lr.learning.saving import State

# Flags of a far row. A huge error is large too; an odd row is far by its values, whatever its error.
ODD, LARGE, HUGE = 1, 2, 4

HISTORY, KEYED_HISTORY = 4096, 512
SURE_HISTORY = 256  # With fewer errors to go by, the limits are wider in proportion.
DEVIATION = 1 / 1.96  # Of normal noise, in the 95th percentile of its size.
TAIL_ROOM, LONGEST_TAIL = 1.5, 4.0  # The limit clears the 99.5th percentile, but rises only so far for it.
STREAKY, VERY_STREAKY = 0.15, 0.5  # Correlations of an error's size with the last one's.
# A target in too large a unit errs by no more than the prediction, which a noisy stream would hide.
SHRINKAGE, MOST_SHRUNK = 1 / 30, 0.002
ENOUGH_EVIDENCE, ENOUGH_TO_RETURN = 18.0, 12.0  # Logs of odds.
LEAST_SHARE, LEAST_RISE = 0.05, 5.0  # Of far rows in a shock; and over their usual share.
QUIET_SPANS = (32, 64, 128, 256, 512, 1024)


class Limits(NamedTuple):
    deviation: float = math.inf
    large: float = math.inf
    huge: float = math.inf
    telling: float = math.inf  # The least prediction beside which a target can be called shrunk.
    minds_shrunk: bool = False  # Such targets have been rare.
    is_streaky: bool = False
    far_share: float = 0.5  # As usual, like the next.
    huge_share: float = 0.5

    @property
    def shock_share(self) -> float:
        return min(max(LEAST_SHARE, LEAST_RISE * self.far_share), (1 + self.far_share) / 2)

    def are_shrunk(self, scores: Floats, targets: Floats) -> Flags:
        return np.asarray((np.abs(scores) > self.telling) & (np.abs(targets) < SHRINKAGE * np.abs(scores)))

    def kinds(self, scores: Floats, targets: Floats) -> Ints:
        """A row with no target is ordinary."""
        sizes = np.abs(targets - scores)
        kinds = LARGE * (sizes > self.large) + HUGE * (sizes > self.huge)
        return np.asarray(kinds + ODD * self.are_shrunk(scores, targets) if self.minds_shrunk else kinds)


class ErrorSizes:
    """The sizes of recent errors, negative where the target was shrunk."""

    def __init__(self, *, keyed: bool) -> None:
        self._length = KEYED_HISTORY if keyed else HISTORY
        self.sizes = np.empty(0, np.float32)

    def add(self, scores: Floats, targets: Floats, limits: Limits) -> None:
        sizes = np.minimum(np.nan_to_num(np.abs(targets - scores)), 1e37).astype(np.float32)
        sizes[limits.are_shrunk(scores, targets)] *= -1
        self.sizes = np.concatenate([self.sizes, sizes])[-self._length :]

    def forget(self, count: int) -> None:
        """The newest. Enough stay to judge by."""
        self.sizes = self.sizes[: max(len(self.sizes) - count, ROWS_TO_JUDGE_BY)]

    def has_crept_to(self, size: float, kind: int, limits: Limits) -> bool:
        """On a stream that wanders, a large error is no news unless it is far beyond the last one."""
        return limits.is_streaky and kind == LARGE and size < 2 * abs(self.sizes.item(-1))

    def limits(self, least_deviation: float, fewest: int, *, can_shrink: bool) -> Limits:
        sizes, count = np.abs(self.sizes, dtype=np.float64), len(self.sizes)
        if count < fewest or not least_deviation:
            return Limits()
        high, tail = np.sort(sizes)[[int(0.95 * count), int(0.995 * count)]].tolist()
        deviation = max(DEVIATION * high, least_deviation)
        large, huge = (it * deviation * max(1, SURE_HISTORY / count) for it in (LARGE_ERROR, HUGE_ERROR))
        large = max(large, min(TAIL_ROOM * tail, LONGEST_TAIL * large))
        # Where errors come in streaks, a run of large ones is no more than a single one is elsewhere.
        streaky = (_streakiness(np.minimum(sizes, large)) - STREAKY) / (VERY_STREAKY - STREAKY)
        large *= 1 + min(max(streaky, 0.0), 1.0)
        huge = max(huge, 2 * large)
        minds_shrunk = count >= SURE_HISTORY and np.count_nonzero(self.sizes < 0) <= MOST_SHRUNK * count
        far = (sizes > large) | (self.sizes < 0) & minds_shrunk
        shares = ((np.count_nonzero(it) + 1) / (count + 2) for it in (far, sizes > huge))
        telling = 2 * deviation if can_shrink else math.inf
        return Limits(deviation, large, huge, telling, bool(minds_shrunk), streaky > 0, *map(float, shares))


def _streakiness(sizes: Floats) -> float:
    sizes = sizes - sizes.mean()
    return float((sizes[1:] * sizes[:-1]).sum() / ((sizes * sizes).sum() or 1.0))


class Alarm:
    """The rows from a far one on."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.rows = self._count = self._odd = 0  # All, the far ones, and the odd ones among them.
        self._far = np.empty(0, np.int64)  # The numbers of the last far ones, from 1.
        self._evidence, self._kind = 0.0, 0  # As of the very last.

    def add(self, kinds: Ints) -> None:
        """Until it `rings`, only the last row may be far."""
        limits, far = self._limits, self.rows + 1 + np.flatnonzero(kinds)
        if len(far) and not self.rings:
            self._weigh(int(kinds[-1]), int(far[-1] - self._far[-1] - 1) if self._count else 0, limits)
        self.rows, self._count = self.rows + len(kinds), self._count + len(far)
        self._odd += int(np.count_nonzero(kinds & ODD))
        self._far = np.append(self._far, far)[-1 - QUIET_SPANS[-1] :]

    def _weigh(self, kind: int, gap: int, limits: Limits) -> None:
        if kind & HUGE:  # A short burst must count too, since the guard lets its third row through.
            share = max(limits.shock_share, 0.5 * (self._kind >= HUGE and not gap))
            gain = math.log(share / limits.huge_share)
        else:
            gain = min(math.log(limits.shock_share / limits.far_share), ENOUGH_EVIDENCE / (RUN - 1))
        self._evidence += min(gain, 0.4 * ENOUGH_EVIDENCE) - gap * self._loss
        self._kind = kind

    @property
    def _loss(self) -> float:
        return math.log((1 - self._limits.far_share) / (1 - self._limits.shock_share))

    @property
    def rings(self) -> bool:
        return self._evidence >= ENOUGH_EVIDENCE

    @property
    def far_share(self) -> float:
        return self._count / self.rows

    @property
    def is_of_odd_rows(self) -> bool:
        return 2 * self._odd > self._count

    @property
    def rows_to_lapse(self) -> int:
        """The ordinary rows that would wear the evidence away."""
        return math.ceil(self._evidence / self._loss) - (self.rows - int(self._far[-1])) if self._count else 0

    @property
    def has_passed(self) -> bool:
        """Whether the last rows have as few far ones as usual, and surely fewer than the shock had."""
        usual = self._limits.far_share
        for span in (span for span in QUIET_SPANS if span < self.rows):
            earlier = self._far[self._far <= self.rows - span]
            far = len(self._far) - len(earlier)
            share = max((self._count - far) / (int(earlier[-1]) + 1), self._limits.shock_share)
            odds = far * math.log(usual / share) + (span - far) * math.log((1 - usual) / (1 - share))
            if odds >= ENOUGH_TO_RETURN and far <= 2 * usual * span:
                return True
        return False

    def state(self) -> State:
        counts = {"rows": self.rows, "count": self._count, "odd": self._odd}
        return counts | {"far": self._far, "evidence": self._evidence, "kind": self._kind}

    def restore(self, state: State) -> None:
        self.rows, self._count, self._odd = state["rows"], state["count"], state["odd"]
        self._far, self._evidence, self._kind = state["far"], state["evidence"], state["kind"]
