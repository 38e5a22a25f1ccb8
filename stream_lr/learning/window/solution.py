"""A least-squares fit and its statistics, in the encoder's inner terms."""

import math

import numpy as np

from stream_lr.arrays import Flags, Floats
from stream_lr.kernels.wide.solving import UNSURE, solve_rows
from stream_lr.kernels.window.qr import (
    CONSTANT,
    ERROR,
    IDENTIFIED,
    MEAN,
    NARROW,
    ROUNDING,
    SPREAD,
    VALUE,
    Solved,
    solve_factor,
    solve_ridge,
)
from stream_lr.learning.window.factors import Factor


def r_squared(rmse: float, target_mean: float, target_spread: float) -> float | None:
    """None if the target is constant."""
    if target_spread <= ROUNDING * abs(target_mean):
        return None
    return 1 - min(rmse / target_spread, 1e150) ** 2


class Solution:
    """The weighted least-squares fit of `rows` rows, the last of which is sample number `samples`.

    Of terms that depend on each other the earliest are kept; the others, and constants, get 0.
    """

    def __init__(self, factor: Factor, samples: int, *, intercept: bool = True) -> None:
        solved = solve_factor(factor.matrix, factor.rows - intercept)
        self._take(solved, samples, factor.rows, abs(factor.matrix.item(0)), intercept)

    def _take(self, solved: Solved, samples: int, rows: int, root_weight: float, intercept: bool) -> None:
        self.samples, self.rows, self.has_intercept = samples, rows, intercept
        self.root_weight = root_weight  # Of all the rows together.
        self.table, self.kinds, self.inverse, identified, self.intercept = solved
        self.rank = identified + intercept
        self.freedom: float = self.rows - self.rank
        self.coefficients: Floats = self.table[VALUE, :-1]
        self.residual = float(self.table[VALUE, -1])  # The root of the weighted mean squared residual.

    @property
    def unpenalized(self) -> "Solution":
        return self

    @property
    def identified(self) -> Flags:
        """The terms whose coefficients this fit sets."""
        return np.equal(self.kinds, IDENTIFIED)

    @property
    def constant(self) -> Flags:
        return np.equal(self.kinds, CONSTANT)

    @property
    def means(self) -> Floats:
        return self.table[MEAN, :-1]

    @property
    def spreads(self) -> Floats:
        return self.table[SPREAD, :-1]

    @property
    def target_mean(self) -> float:
        return float(self.table[MEAN, -1])

    @property
    def target_spread(self) -> float:
        return float(self.table[SPREAD, -1])

    @property
    def r2(self) -> float | None:
        """Without an intercept it is measured from 0, not from the mean."""
        return r_squared(self.residual, self.target_mean, self.target_spread)

    @property
    def noise(self) -> float:
        """The deviation of the noise in a row of mean weight; 0 if the fit has used up every row."""
        return self.residual * math.sqrt(self.rows / self.freedom) if self.freedom > 0 else 0.0

    def response(self) -> Floats:
        """How [intercept, coefficients] move with the target along each orthonormal direction of the rows."""
        slopes = self.slope_root()
        root = np.zeros((len(slopes) + 1, slopes.shape[1] + 1))
        root[0, 0] = self.has_intercept
        root[0, 1:] -= self.means.dot(slopes)
        root[1:, 1:] = slopes
        return root

    def covariance_root(self) -> Floats:
        """L such that LLᵀ is the covariance of [intercept, coefficients]. It is in their own units."""
        return self.response() * (self.noise / math.sqrt(self.rows))

    def std_errors(self) -> tuple[float, Floats]:
        """Of the intercept, and of the coefficients."""
        unit = self.noise / math.sqrt(self.rows)
        leverage, errors = self._unit_errors()
        return unit * math.hypot(self.has_intercept, leverage), unit * errors

    def _unit_errors(self) -> tuple[float, Floats]:
        return self.table[ERROR, -1], self.table[ERROR, :-1]

    def slope_root(self) -> Floats:
        if self.rank - self.has_intercept == len(self.kinds):
            return self.inverse / self.spreads[:, None]
        kept = self.identified
        return self.inverse[:, kept] / np.where(kept, self.spreads, 1.0)[:, None]


class QuickSolution(Solution):
    """Of one or more rows, for a test: with many terms it may have fewer digits than QR gives."""

    def __init__(self, x: Floats, y: Floats, weight: Floats) -> None:
        if x.shape[1] + 2 > NARROW:
            solved = solve_rows(np.ascontiguousarray(x), y, weight, np.arange(len(y)))
            if solved[3] != UNSURE:
                self._take(solved, 0, len(y), math.sqrt(weight.sum()), True)
                return
        super().__init__(Factor.of(x, y, weight), 0)


class RidgeSolution(Solution):
    """Minimizes the cost plus l2 · ‖w‖² / 2 on standardized terms. Redundant terms share their effect."""

    def __init__(self, factor: Factor, unpenalized: Solution, l2: float) -> None:
        vars(self).update(vars(unpenalized))
        self.l2, self._unpenalized = l2, unpenalized
        table, kinds, inverse, _, self.intercept = solve_ridge(factor.matrix, self.table, self.kinds, l2)
        self.coefficients = table[VALUE, :-1]
        self._fitted = kept = np.equal(kinds, IDENTIFIED)
        centred = factor.centred()
        self.residual = math.hypot(*(centred[:, :-1] @ self.coefficients - centred[:, -1]).tolist())
        # With G the covariance of x and P its penalized form, the slopes vary as P⁻¹ G P⁻¹.
        root = inverse[:, kept] / np.where(kept, table[SPREAD, :-1], 1.0)[:, None]
        self.penalized_root: Floats = root
        shrunk = centred[:, :-1] @ root
        self._root: Floats = root @ (shrunk.T @ (centred[:, :-1] @ self._unpenalized.slope_root()))
        hat = shrunk.T @ shrunk
        self.freedom = self.rows - self.has_intercept - float(2 * np.trace(hat) - np.sum(hat**2))

    @property
    def unpenalized(self) -> Solution:
        return self._unpenalized

    @property
    def identified(self) -> Flags:
        return self._fitted

    def _unit_errors(self) -> tuple[float, Floats]:
        return math.hypot(*(self.means @ self._root).tolist()), np.hypot.reduce(
            self._root, axis=1, initial=0.0
        )

    def slope_root(self) -> Floats:
        return self._root


def solve(factor: Factor, samples: int, l2: float = 0.0, *, intercept: bool = True) -> Solution:
    if not intercept:
        factor = factor.through_origin()
    solution = Solution(factor, samples, intercept=intercept)
    return RidgeSolution(factor, solution, l2) if l2 else solution
