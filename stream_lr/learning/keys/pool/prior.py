"""What keys have in common and how much they differ, by empirical Bayes.

The keys' mean is their generalized least squares fit. The noise, and each term's variance between keys, are
found by Fisher scoring of the restricted likelihood. Each renewal goes on from the last.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Flags, Floats, Ints
from stream_lr.features.encoder import OWN_TREND, Column
from stream_lr.kernels.pool import posterior as p
from stream_lr.kernels.pool import sums as s
from stream_lr.kernels.serving.trend import REACH
from stream_lr.learning.keys.pool.sums import moments
from stream_lr.learning.serving.trend import wild_times
from stream_lr.scoring.terms import Term

MOST_PASSES, SETTLED = 12, 0.05  # The second is a share of a variance, and the square of one of a deviation.
FEWEST_PASSES, PASS_WORK = 3, 2e7  # Wide keys get fewer; their work is the cube of their terms.
CAUTION = 0.5  # Standard errors, added to each variance: too little shrinking costs less than too much.
NOISE_ROWS = 2.0, 16.0, 64.0  # The least, the first guess and the most.
SMALLEST, LARGEST = 1e-280, 1e280  # Variances.


class Scores(NamedTuple):
    """For the variances of some groups of terms, in units of their present values."""

    observed: Floats  # The keys' squared gradients,
    expected: Floats  # and what they would be if the variances were right.
    fisher: Floats
    shared: Floats  # The information that each has in common with the noise.
    is_told: Flags  # By more than one key.

    @classmethod
    def of(
        cls, members: Floats, observed: Floats, expected: Floats, fisher: Floats, totals: Floats
    ) -> "Scores":
        """From each term's figures. Fitting a term's mean has used up about one key's worth of them."""
        left = np.maximum(1 - fisher.diagonal() / expected**2, 1e-6)
        halves = members * np.sqrt(left)
        sums = members @ observed, members @ (left * expected), halves @ fisher @ halves.T
        return cls(*sums, halves @ (expected - totals), members @ (left > 0.01) > 0)


class Prior:
    """The kernels' table and rules."""

    def __init__(self) -> None:
        self.table, self.rules = np.zeros((s.TABLE_ROWS, 1)), np.zeros(1, s.RULES)
        self.table[[s.VARIANCE, s.SCALE]] = 1
        self.rules[["noise", "noise_rows", "weight", "calibration", "trend"]] = 1, NOISE_ROWS[1], 1, 1, -1
        self.rules[["first_day", "last_day"]] = -math.inf, math.inf

    @property
    def generation(self) -> int:
        return int(self.rules["generation"][0])

    @property
    def fit(self) -> Floats:
        """For a key with no rows."""
        means = self.table[s.MEAN]
        return np.append(means[0] - means[1:] @ self.table[s.CENTRE, 1:], means[1:])

    def follow(self, kept: Sequence[int], columns: Sequence[Column], row: Floats) -> None:
        """Go on in other terms, of which this is the first row."""
        table, total = np.zeros((s.TABLE_ROWS, len(columns) + 1)), self.rules["noise"][0]
        table[:, : len(kept) + 1] = self.table[:, [0, *(term + 1 for term in kept)]]
        for term in range(len(kept), len(columns)):
            column, own = columns[term], table[:, term + 1]
            own[s.KIND] = s.BINARY if column.binary else s.SPARSE if column.sparse else s.DENSE
            own[s.VARIANCE] = 100 * total if column.binary else SMALLEST  # A number's scale is not known yet.
            if own[s.KIND] == s.DENSE:
                own[s.PAST] = own[s.CENTRE] = row[term] if column.indicator < 0 else column.fill
                if column.indicator >= len(kept):  # The field itself is new.
                    table[s.PAST, column.indicator + 1] = 1
        self.table = table
        self.rules["trend"] = next((at for at, it in enumerate(columns) if it.trend == OWN_TREND), -1)
        self.rules["generation"] += self.generation > 0

    @np.errstate(all="ignore")
    def renew(self, keys: Sequence[Floats], terms: Sequence[Term]) -> tuple[Floats, Floats]:
        """From these keys' sums. Returns the mean and the variance of the new mean's error on each key."""
        states, ends = np.concatenate(keys), np.cumsum(list(map(len, keys)))
        heads, means, variances = moments(states, ends, self.table.shape[1] - 1)
        total = self._measure(heads, means, variances)
        table, wide = self.table, total / self._usual_squares()
        has = np.column_stack([np.ones(len(keys), bool), (means[:, :-1] != table[s.CENTRE, 1:])])
        varies = np.column_stack([np.ones(len(keys), bool), variances[:, :-1] > 0])
        holders = (has | varies).sum(axis=0)
        # Such a level only names its key, and would take that key's whole intercept.
        is_own = (holders == 1) & ~varies.any(axis=0)
        is_new = (table[s.VARIANCE] <= SMALLEST) | (not self.generation)
        groups, least = _groups(terms), np.full(len(wide), np.inf)
        np.minimum.at(least, groups, np.where(is_new, wide, table[s.VARIANCE]))
        table[s.VARIANCE] = np.where(is_own, SMALLEST, least[groups])
        table[s.MEAN, is_own] = 0
        if not self.generation:
            table[s.MEAN, 0], self.rules["noise"] = np.median(means[:, -1]), total
        # A constant target says nothing of others.
        is_noisy = (variances[:, -1] > 0) | (heads[:, s.ROWS] < 2)
        work = ((has | varies).sum(axis=1).astype(np.float64) ** 3).sum()
        for passes in range(min(max(int(PASS_WORK / work), FEWEST_PASSES), MOST_PASSES)):
            squares, lines, figures = self._survey(states, ends)
            at = np.flatnonzero((holders > 0) & ~is_own & (lines[2] > 0) & (wide > 0))
            information, fisher = squares[:, at[:, None], at]
            old = table[s.VARIANCE, at]
            members = (np.unique(groups[at])[:, None] == groups[at]).astype(np.float64)
            scores = Scores.of(
                members, lines[1, at] * old, lines[2, at] * old, fisher, squares[1, at].sum(axis=1)
            )
            moved = max(
                self._move_noise(figures[is_noisy], heads[is_noisy], scores, total),
                self._move_means(
                    at, information, lines[0, at], min(1.0, lines[3, 0]) / (wide[at] + 30 * old)
                ),
                self._move_variances(at, members, scores, wide[at] / old),
            )
            if moved < SETTLED and self.generation + passes:
                break
        self.rules["generation"] += 1
        return figures[:, p.LEVEL], figures[:, p.SCATTER] / heads[:, s.WEIGHT]

    def _usual_squares(self) -> Floats:
        scales = self.table[s.SCALE]
        return np.where(self.table[s.KIND] == s.BINARY, s.LEVEL_SCALE, np.where(scales > 0, scales, np.inf))

    def _measure(self, heads: Floats, means: Floats, variances: Floats) -> float:
        """Centre and scale the terms, so that a few wild keys move neither. Returns the target's variance."""
        table, rules, rows = self.table, self.rules, heads[:, s.ROWS]
        middles = np.median(means, axis=0) * np.append(table[s.KIND, 1:] == s.DENSE, True)
        table[s.MEAN, 0] += table[s.MEAN, 1:] @ (middles[:-1] - table[s.CENTRE, 1:])
        scales = _usual(variances + (means - middles) ** 2)
        table[s.CENTRE, 1:], table[s.SCALE, 1:] = middles[:-1], scales[:-1]
        several = rows > 1.5
        within = variances[several, :-1] * (rows / (rows - 1))[several, None]
        table[s.WITHIN, 1:] = _usual(within) if 2 * rows[several].sum() > len(rows) else scales[:-1]
        total = min(max(scales[-1] or middles[-1] ** 2 or 1.0, SMALLEST), LARGEST)
        rules[["level", "variance"]] = middles[-1], total
        rules["weight"] = np.median(heads[:, s.WEIGHT] / rows)
        rules["least_noise"] = (
            1e-8 * total * rules["weight"] * (rows.sum() > 2 * np.count_nonzero(scales) + 4)
        )
        if rules["trend"] >= 0 and np.isfinite(days := heads[:, [s.FIRST_DAY, s.LAST_DAY]].ravel()).any():
            days = days[np.isfinite(days)]
            first, last = days[~wild_times(days)].min(), days[~wild_times(days)].max()
            rules[["first_day", "last_day"]] = first - REACH * (last - first), last + REACH * (last - first)
        return float(total)

    def _survey(self, states: Floats, ends: Ints) -> tuple[Floats, Floats, Floats]:
        size = self.table.shape[1]
        found = np.zeros((2, size, size)), np.zeros((4, size)), np.zeros((len(ends), p.FIGURES))
        p.survey(states, ends, self.table, self.rules, *found)
        return found

    def _move_noise(self, figures: Floats, heads: Floats, scores: Scores, total: float) -> float:
        """Each of these takes one step, and returns its length."""
        rules, old, weight = self.rules, self.rules["noise"][0], self.rules["weight"][0]
        rules["noise_rows"] = _noise_rows(figures) or rules["noise_rows"]
        squares, spare = figures[:, p.SQUARES], np.maximum(heads[:, s.ROWS] - figures[:, p.FITTED], 0)
        shares = 1 / (rules["noise_rows"] + squares / old)
        if not math.isfinite(ratio := (shares @ squares) / (shares @ spare) / old):
            return 0.0
        # While keys have fewer rows than terms, noise is hard to tell from their differences.
        shared = scores.shared
        explained = _solved(scores.fisher, shared)
        information = max(spare.sum() - shared.sum() - explained @ shared, 1e-9)
        step = (ratio - 1) * spare.sum() - explained @ (scores.observed - scores.expected)
        wanted = max(1 + step / information, ratio / 4) + CAUTION * math.sqrt(2 / information)
        errors = figures[:, p.LEVEL] ** 2 + figures[:, p.SCATTER] / heads[:, s.WEIGHT]
        new = min(old * wanted, max(old * ratio, weight * _usual(errors[:, None])[0] / 2))
        if math.isfinite(new):
            least = weight * total * max(1e-18, 0.5 ** heads[:, s.ROWS].sum())
            rules["noise"] = min(max(new, least, SMALLEST), LARGEST)
        return abs(math.log(rules["noise"][0] / old))

    def _move_means(self, at: Ints, information: Floats, gradient: Floats, ridge: Floats) -> float:
        """The slopes' means are drawn weakly to 0, for terms that few rows have told of."""
        means, ridge = self.table[s.MEAN], ridge * (at > 0)
        step = _solved(information + np.diag(ridge), gradient - ridge * means[at])
        means[at] += step
        return float((step**2 * information.diagonal()).max(initial=0))

    def _move_variances(self, at: Ints, members: Floats, scores: Scores, widest: Floats) -> float:
        observed, expected, fisher, _, is_told = scores
        own, widest = fisher.diagonal(), members @ widest / members.sum(axis=1)
        error = np.minimum(CAUTION * np.sqrt(2 / own), widest)
        target = np.maximum(1 + (observed - expected) / own, 0) + error
        # Terms that go together each take a share of the step. Far above the truth, a ratio is quicker.
        new = 1 + (target - 1) / (fisher / np.sqrt(np.outer(own, own))).sum(axis=1)
        ratio = observed / expected + error
        new = np.where(is_told, np.where(ratio < 1, np.minimum(new, ratio), new), widest)
        new = np.where(np.isfinite(new), new, 1) @ members
        self.table[s.VARIANCE, at] = (self.table[s.VARIANCE, at] * new).clip(2 * SMALLEST, LARGEST)
        return float(np.abs(np.log(new)).max(initial=0))


def _groups(terms: Sequence[Term]) -> Ints:
    """For each column, the first that has its variance. A category's levels share one."""
    firsts: dict[str | None, int] = {}
    own = (firsts.setdefault(it.field, at) if it.kind == "level" else at for at, it in enumerate(terms, 1))
    return np.array([0, *own])


def _solved(matrix: Floats, right: Floats) -> Floats:
    """For a symmetric matrix that may be singular, with entries of any size. Zeros if that fails."""
    roots = np.sqrt(matrix.diagonal())
    scaled = matrix / roots / roots[:, None] + 1e-12 * np.eye(len(roots))
    found = np.linalg.solve(scaled, right / roots) / roots if np.isfinite(scaled).all() else right * np.nan
    return np.asarray(found) if np.isfinite(found).all() else np.zeros(len(roots))


def _noise_rows(figures: Floats) -> float | None:
    """Keys' noises are taken as inverse chi-squared, with as many degrees as their logarithms allow."""
    squares, freedom = figures[:, p.WIDE_SQUARES], figures[:, p.WIDE_FREEDOM]
    if np.count_nonzero(told := (freedom >= 3) & (squares > 0)) < 8:
        return None
    logs, half = np.log(squares[told] / freedom[told]), freedom[told] / 2
    excess = (logs - np.median(logs)).clip(-4, 4).var() - np.mean(1 / half + 0.5 / half**2)
    return float(min(max(2 / max(excess, 1e-9) + 1, NOISE_ROWS[0]), NOISE_ROWS[2]))


def _usual(squares: Floats) -> Floats:
    """Each column's mean, with what is far above the middle of its positive values cut short."""
    ranked, counts = np.sort(squares, axis=0), np.count_nonzero(squares > 0, axis=0)
    middles = ranked[
        np.minimum(len(ranked) - counts + (counts - 1) // 2, len(ranked) - 1), np.arange(len(counts))
    ]
    return np.asarray(np.minimum(squares, 100 * middles).mean(axis=0))
