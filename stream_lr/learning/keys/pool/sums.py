"""Lays out a key's sums for the pool's present terms. Learners keep them as bytes, which only this opens."""

import math
import struct
from functools import lru_cache

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.pool import sums as s
from stream_lr.kernels.pool.following import MOST_EVIDENCE

_HEAD = struct.Struct(f"={s.HEADER}d")
_NO_TERMS = np.empty(0, np.int64)


def head_of(saved: bytes) -> tuple[float, ...]:
    return _HEAD.unpack_from(saved)


@lru_cache(maxsize=64)
def _lower(size: int) -> tuple[Ints, ...]:
    return np.tril_indices(size)


class Layout:
    def __init__(self, table: Floats, epoch: int, horizon: int) -> None:
        self._past, self._epoch, self._width = table[s.PAST, 1:].copy(), epoch, table.shape[1] - 1
        self._always = np.flatnonzero((table[s.KIND, 1:] == s.DENSE) | (self._past != 0))
        self._fits = 1 + s.OLDER_FITS * (horizon > 1)
        head = np.zeros(s.HEADER + 2)  # With the target's mean and its sum of squares.
        head[[s.FIRST_DAY, s.LAST_DAY, s.EPOCH]] = math.inf, -math.inf, epoch
        self._blank = self.widened(head, _NO_TERMS)

    def open(self, saved: bytes) -> Floats:
        """A copy to work on."""
        if not saved:
            return self._blank.copy()
        head = head_of(saved)
        if head[s.EPOCH] != self._epoch:  # Until the new sums have shown their worth, its own model serves.
            state = self.emptied(saved)
            state[s.EVIDENCE] = MOST_EVIDENCE
            return state
        state, fits = np.frombuffer(saved).copy(), self._fits * (self._width + 1)
        is_current = head[s.WIDTH] == self._width and len(state) == _fits_at(int(head[s.ACTIVE])) + fits
        return state if is_current else self.widened(state, _NO_TERMS)

    def emptied(self, saved: bytes) -> Floats:
        state = self._blank.copy()
        state[: s.EPOCH] = head_of(saved)[: s.EPOCH] if saved else state[: s.EPOCH]
        return state

    def widened(self, old: Floats, wanted: Ints) -> Floats:
        """With these terms too, which its rows so far have lacked."""
        count, width = int(old[s.ACTIVE]), int(old[s.WIDTH])
        had = old[s.HEADER : s.HEADER + count].astype(np.int64)
        terms = np.unique(np.concatenate([had, wanted, self._always]))
        places = np.append(terms.searchsorted(had), len(terms))
        state = np.zeros(_fits_at(len(terms)) + self._fits * (self._width + 1))
        state[: s.HEADER], state[s.HEADER : s.HEADER + len(terms)] = old[: s.HEADER], terms
        state[s.ACTIVE], state[s.WIDTH] = len(terms), self._width
        means, products = (state[s.HEADER + len(terms) + at :] for at in (0, len(terms) + 1))
        means[: len(terms)] = self._past[terms]
        means[places] = old[s.HEADER + count : s.HEADER + 2 * count + 1]
        high, low = (places[it] for it in _lower(count + 1))
        products[high * (high + 1) // 2 + low] = old[s.HEADER + 2 * count + 1 : _fits_at(count)]
        fits = old[_fits_at(count) :].reshape(-1, width + 1)[: self._fits]
        state[_fits_at(len(terms)) :].reshape(self._fits, -1)[: len(fits), : width + 1] = fits
        state[s.HORIZON] *= len(fits) > 1
        return state


def _fits_at(count: int) -> int:
    return s.HEADER + 2 * count + 1 + (count + 1) * (count + 2) // 2


def moments(states: Floats, ends: Ints, width: int) -> tuple[Floats, Floats, Floats]:
    """For sums laid end to end: the headers, and the means and variances of the terms and the target."""
    starts = np.append(0, ends[:-1])
    heads = states[starts[:, None] + np.arange(s.HEADER)]
    counts = heads[:, s.ACTIVE].astype(np.int64)
    keys = np.repeat(np.arange(len(ends)), counts + 1)
    places = np.arange(len(keys)) - np.repeat(np.cumsum(counts + 1) - counts - 1, counts + 1)
    firsts, counts = starts[keys] + s.HEADER, counts[keys]
    terms = np.where(places < counts, states[firsts + places], width).astype(np.int64)
    means, variances = np.zeros((2, len(ends), width + 1))
    means[keys, terms] = states[firsts + counts + places]
    variances[keys, terms] = states[firsts + 2 * counts + 1 + places * (places + 3) // 2]
    return heads, means, variances / heads[:, s.WEIGHT, None]
