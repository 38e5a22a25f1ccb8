"""Tries terms on a sample: each stretch of its rows is predicted by a fit that has not learned it."""

from itertools import pairwise

import numpy as np

from stream_lr.arrays import Floats, Ints

STRETCHES, CLUSTERS = 8, 32
RIDGE, ROUNDING = 2.0, 1e-8  # The penalty of a stretch's fit, in rows; and of the whole's, for each row.
LEAST_GAIN = 0.002  # Of the squared error. A term stays while it gains half of that.
LEAST_NEWS = 1e-3  # The share of a term's variance that the other terms must leave.
DOUBT, BENEFIT = 0.5, 0.5  # Standard errors over the stretches: against a new term, and for an old one.
STAYING, SURE = 6.0, 10.0  # Squares of t: to stay; and, with robust errors, to join other discovered terms.
MOST_SHIFT = 2.0  # A term's news in one of the last stretches, over that in all the others.
SURE_SHARE = 0.6  # Or this share of its bar, if that is more.
STREAKY = 0.1  # The correlation of a residual with the next.
MOST_FAILURES = 4


def _diagonals(matrices: Floats) -> Floats:
    return matrices.diagonal(axis1=1, axis2=2)


class Trial:
    """Its columns are the target, a constant, the model's own terms, and then those on trial.

    Sums of products have a layer for each stretch, and a last one for all the rows.
    """

    def __init__(self, own: Floats, y: Floats, weight: Floats, room: int) -> None:
        self._weight, self._roots = weight, np.sqrt(weight)
        self._edges = list(pairwise(np.arange(STRETCHES + 1) * len(y) // STRETCHES))
        self._columns = np.empty((2 + len(own) + room, len(y)))
        self._sums = np.empty((STRETCHES + 1, 0, 0))
        self._columns[0], self._columns[1], self._columns[2 : 2 + len(own)] = y, 0, own
        self._standardize(self._columns[: 2 + len(own)])
        self._columns[1] = self._roots
        self._sum_up(2 + len(own))
        self._own = self.width

    @property
    def width(self) -> int:
        return self._sums.shape[1]

    @property
    def target(self) -> Floats:
        return np.asarray(self._columns[0] / self._roots)

    def _standardize(self, columns: Floats) -> None:
        columns -= columns[:, :1].copy()  # So that a constant is exactly 0.
        columns -= (columns @ self._weight / len(self._weight))[:, None]
        columns *= self._roots
        spreads = np.sqrt(np.einsum("ij,ij->i", columns, columns) / len(self._weight))
        columns *= np.divide(1, spreads, out=np.zeros(len(columns)), where=spreads > 1e-150)[:, None]

    def _sum_up(self, width: int) -> None:
        old, sums = self.width, np.empty((STRETCHES + 1, width, width))
        sums[:, :old, :old] = self._sums
        for layer, (start, end) in zip(sums, self._edges, strict=False):
            layer[old:] = self._columns[old:width, start:end] @ self._columns[:width, start:end].T
        sums[-1, old:] = sums[:-1, old:].sum(0)
        sums[:, :old, old:] = sums[:, old:, :old].mT
        self._sums = sums

    def add(self, values: list[Floats]) -> None:
        if values:
            new = self._columns[self.width : self.width + len(values)]
            self._standardize(np.stack(values, out=new))
            self._sum_up(self.width + len(values))

    def _keep(self, places: Ints) -> None:
        self._columns[self._own : len(places)] = self._columns[places[self._own :]]
        self._sums = self._sums[:, places[:, None], places]

    def _learned(self) -> Floats:
        """The sums of the rows that each layer's fit learns, with its penalty."""
        sums: Floats = self._sums[-1] - self._sums
        terms = np.arange(2, self.width)
        sums[-1] = self._sums[-1]
        sums[:-1, terms, terms] += RIDGE
        sums[-1, terms, terms] += ROUNDING * len(self._weight)
        sums[:, 1, 1] += ROUNDING
        return sums

    def residuals(self) -> tuple[Floats, float]:
        """Of the fit of all the rows, and their variance."""
        sums, rows = self._sums[-1], len(self._weight)
        system = sums[1:, 1:] + ROUNDING * rows * np.eye(self.width - 1)
        scaled = self._columns[0] - np.linalg.solve(system, sums[0, 1:]) @ self._columns[1 : self.width]
        return scaled / self._roots, max(scaled @ scaled / (rows - self.width), ROUNDING)

    def _given(self, width: int) -> tuple[Floats, Floats, Floats]:
        """What the first columns leave of the target and the rest: learned, held out, and as combinations."""
        learned, rest = self._learned(), np.r_[0, width : self.width]
        left = np.zeros((len(learned), self.width, len(rest)))
        left[:, rest, np.arange(len(rest))] = 1
        left[:, 1:width] = -np.linalg.solve(learned[:, 1:width, 1:width], learned[:, 1:width, rest])
        return learned[:, rest] @ left, left.mT @ self._sums @ left, left[-1].T

    def admit(
        self, values: list[Floats], most: int, bars: Floats, first_bars: Floats | None
    ) -> dict[int, float]:
        """Keep those that help, best first. Returns each one's place, and its gain on held-out rows.

        A bar is the least square of t. With `first_bars`, the first must clear its own with robust errors.
        """
        width, rows, sure = self.width, len(self._weight), np.maximum(SURE, SURE_SHARE * bars)
        self.add(values)
        learned, held, mixes = self._given(width)
        residuals, columns = mixes[0] @ self._columns[: self.width], self._columns[: self.width]
        streaks = _streaks(residuals)
        is_open, taken, failures = np.ones(len(values), np.bool_), dict[int, float](), 0
        while len(taken) < most and failures < MOST_FAILURES:
            news, held_news = _diagonals(learned)[:, 1:] + 1e-9, _diagonals(held)[:, 1:]
            slopes, error, freedom = learned[:, 0, 1:] / news, learned[-1, 0, 0], rows - width - len(taken)
            gains = slopes * (2 * held[:, 0, 1:] - slopes * held_news)
            fitted, unseen = gains[-1], gains[:-1].sum(0)
            plain, robust = (bars, sure) if first_bars is None or taken else (first_bars, first_bars)
            least = plain * error / freedom
            good = is_open & (fitted > np.maximum(least, LEAST_GAIN * error)) & (news[-1] > LEAST_NEWS * rows)
            good &= unseen > DOUBT * STRETCHES**0.5 * gains[:-1].std(0)
            good &= (held_news[-4:-1] < MOST_SHIFT * news[-4:-1]).all(0)
            if not good.any() or 2 * freedom < rows:
                break
            best = int(np.where(good, np.minimum(fitted, unseen) - least, -np.inf).argmax())
            is_open[best], at = False, best + 1
            new = mixes[at] @ columns
            if _robust_score(new, residuals, streaks) * freedom / rows < robust[best]:
                failures += 1
                continue
            taken[best] = float(unseen[best] / held[:-1, 0, 0].sum())
            parts = learned[:, at] / news[:, best, None]
            residuals = residuals - parts[-1, 0] * new
            mixes -= parts[-1, :, None] * mixes[at]
            learned -= parts[:, :, None] * learned[:, None, at]
            half = parts[:, :, None] * (held[:, at] - parts * held[:, at, at, None] / 2)[:, None]
            held -= half + half.mT
        self._keep(np.array([*range(width), *(width + place for place in taken)]))
        return taken

    def prune(self, most: int) -> list[int]:
        """Drop terms on trial, worst first, until all help and they are few. Returns the places kept."""
        kept, rows = list(range(self.width - self._own)), len(self._weight)
        learned, held, _ = self._given(self._own)
        inverse = np.asarray(np.linalg.inv(learned[:, 1:, 1:]), float)
        streaks = _streaks(self.residuals()[0] * self._roots)
        bars = STAYING * _inflation(self._columns[self._own : self.width], streaks)
        while kept:
            places = np.array(kept)
            own, tested = inverse[:, places[:, None], places], held[:, 1 + places[:, None], 1 + places]
            slopes = own @ learned[:, 1 + places, :1]
            moves = -own * (slopes.mT / _diagonals(own)[:, None])  # Of all slopes, as each term is dropped.
            losses = (moves * (2 * (tested @ slopes - held[:, 1 + places, :1]) + tested @ moves)).sum(1)
            error = learned[-1, 0, 0] - learned[-1, 0, 1 + places] @ slopes[-1, :, 0]
            least = error * np.maximum(bars[places] / (rows - self._own - len(kept)), LEAST_GAIN / 2)
            unseen = losses[:-1].sum(0) + BENEFIT * STRETCHES**0.5 * losses[:-1].std(0)
            worth = np.minimum(losses[-1] - least, unseen)
            if worth.min() > 0 and len(kept) <= most:
                break
            at = kept.pop(int(worth.argmin()))
            inverse -= inverse[:, :, at, None] * inverse[:, None, at] / inverse[:, at, at, None, None]
        self._keep(np.array([*range(self._own), *(self._own + place for place in kept)]))
        return kept


def _robust_score(term: Floats, residuals: Floats, streaks: Floats | None) -> float:
    """The square of t, with an error that allows for uneven noise, streaks and clusters."""
    pulls, norm = term * residuals, term @ term
    total = pulls.sum()
    clusters = np.add.reduceat(pulls - total / norm * term**2, np.arange(CLUSTERS) * len(term) // CLUSTERS)
    plain = max(norm * (residuals @ residuals) / len(term), pulls @ pulls)
    return float(total**2 / max(plain * _inflation(term[None], streaks)[0], clusters @ clusters))


def _autocorrelations(series: Floats) -> Floats:
    """At lags from 1 to an eighth of the rows, as if the last row led back to the first."""
    spectra = np.fft.rfft(series)
    sums = np.fft.irfft(spectra.real**2 + spectra.imag**2, series.shape[-1])
    return sums[..., 1 : series.shape[-1] // 8] / (sums[..., :1] + 1e-300)


def _streaks(residuals: Floats) -> Floats | None:
    is_streaky = residuals[1:] @ residuals[:-1] > STREAKY * (residuals @ residuals)
    return _autocorrelations(residuals) if is_streaky else None


def _inflation(terms: Floats, streaks: Floats | None) -> Floats:
    """How many rows count as one for each term, by Bartlett's formula over the first lags."""
    if streaks is None:
        return np.ones(len(terms))
    own = _autocorrelations(terms)
    is_near = np.logical_and.accumulate((own > 0) & (streaks > 0), axis=1)
    return np.asarray(1 + 2 * (own * streaks * is_near).sum(1))
