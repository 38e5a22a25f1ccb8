"""A regression's fits and costs, for a reader whose coefficients are of some age. It changes nothing."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels.candidates.table import NAMES
from stream_lr.kernels.costs import DELAYED, LARGEST_SQUARE
from stream_lr.kernels.layout import FITS, LONG, Memory
from stream_lr.kernels.long.moments import Memories
from stream_lr.kernels.readout import FIGURES, read_out
from stream_lr.learning.serving.blending import Blending

FROZEN = math.inf  # The horizon of coefficients that are saved: the longest age that the rows can judge.
FARTHEST = 3.0  # Times the last measured age.
STEEPENING = 3.0  # As much as noise plus a random walk gives, from one age to the next.
LOSABLE = 0.25  # Of the variance that the long fit explains.
ROWS_TO_JUDGE = 2.5  # For each row of an age.


class Reading(NamedTuple):
    fits: Floats  # A row of intercept and coefficients for each of FITS, and last for the blend.
    served: int
    shares: dict[str, float]
    horizon: int
    cost: float | None
    cost_by_age: dict[str, float]
    # As readout.py has them.
    costs: list[float | None]
    rates: list[float]
    rollbacks: list[int]
    lags: bool
    outliers: int
    history: Floats  # As costs.py has it.


def read(memory: Memory, memories: Memories, blending: Blending, horizon: float) -> Reading:
    if is_frozen := horizon == FROZEN:
        horizon = min(memory.progress["samples"][0] / ROWS_TO_JUDGE, blending.ages[-1])
    horizon = max(1, round(horizon))
    fits, out = np.empty((len(FITS) + 1, len(memory.bank))), np.zeros(1, FIGURES)
    served = read_out(memory, blending.blend, blending.readers, float(horizon), fits, out)
    figures: Any = out.item()
    recent, aged, (shares,), rates, rollbacks, lags, outliers = figures
    if is_frozen and (kept := _affordable(fits[-1] - memory.bank[:, LONG], memories)) < 1:
        fits[-1] = kept * fits[-1] + (1 - kept) * memory.bank[:, LONG]
        shares = kept * shares + (1 - kept) * (np.arange(len(shares)) == LONG)
    return Reading(
        fits,
        served,
        {name: round(share, 4) for name, share in zip(NAMES, shares.tolist(), strict=False) if share > 5e-5},
        horizon,
        *costs_at(horizon, blending.ages, recent, aged),
        rates.tolist(),
        rollbacks.tolist(),
        lags,
        outliers,
        memory.history[: int(memory.progress["history_length"][0])],
    )


def costs_at(
    horizon: int, ages: tuple[int, ...], recent: Floats, aged: Floats
) -> tuple[float | None, dict[str, float], list[float | None]]:
    """A reading's `cost`, `cost_by_age` and `costs`."""
    costs = [cost if cost == cost else None for cost in recent.tolist()]
    by_age = {age: cost for age, cost in zip(ages, aged.tolist(), strict=False) if cost == cost}
    at_horizon = costs[DELAYED] if costs[DELAYED] is not None else _cost_at(horizon, by_age)
    return at_horizon, {str(age): cost for age, cost in by_age.items()}, costs


def _affordable(departure: Floats, memories: Memories) -> float:
    """How much of its departure from the long fit a saved model keeps, so that it still suits its own rows.

    The blend would follow a file that is sorted by its target to the level of the last rows.
    """
    moments, totals, slopes = memories.moments[0], memories.totals[0], departure[1:]
    if not totals["weight"]:
        return 1.0
    with np.errstate(all="ignore"):
        spread = 2 * slopes @ np.tril(moments[:-2, :-1]) @ slopes - slopes**2 @ moments.diagonal()[:-1]
        added = spread / totals["weight"] + (departure[0] + slopes @ moments[-1, :-1]) ** 2
        room = LOSABLE * max(moments[-2, -1] / totals["weight"] - totals["noise"], 0.0)
        return math.sqrt(room / added) if added > room else 1.0


def _cost_at(horizon: int, by_age: dict[int, float]) -> float | None:
    """The cost is taken to be a power of the age: between measured ages, and a little past the last."""
    if len(by_age) < 2:
        return by_age.get(1)
    ages = list(by_age)
    upper = next((age for age in ages[1:] if age >= horizon), ages[-1])
    lower = ages[ages.index(upper) - 1]
    if horizon > upper:
        logs = [(math.log(age), math.log(max(by_age[age], 1e-300))) for age in ages[-3:]]
        powers = [(high - low) / (older - age) for (age, low), (older, high) in pairwise(logs)]
        # A cost that leaps at the last age alone tells of one change that long ago, and grows no further.
        growth = max(0.0, min(powers[-1], STEEPENING * powers[0], 2.0))
        return min(by_age[upper] * min(horizon / upper, FARTHEST) ** growth, LARGEST_SQUARE)
    part = math.log(horizon / lower) / math.log(upper / lower)
    return float(by_age[lower] ** (1 - part) * by_age[upper] ** part)
