"""Takes a regression to other terms, without losing what it knows.

The long memory's rows are gone, so its sums for a new term are estimated. In a sample, the term is regressed
on the old terms and the target. The old sums, which are exact, give that part; the sample gives the rest.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.features.encoder import Change, Column
from stream_lr.kernels.discovery.sample import line_up
from stream_lr.kernels.layout import LONG
from stream_lr.kernels.long.moments import HALF_LIVES
from stream_lr.kernels.window.ring import Samples
from stream_lr.learning.discovery.anchor import carried, window_evidence
from stream_lr.learning.discovery.history import History
from stream_lr.learning.long.memory import memory_count
from stream_lr.learning.regression import Regression
from stream_lr.learning.saving import State

AGES = np.append(0, 32 * 2 ** np.arange(12))  # Rows between two of these fade alike.
RIDGE = 1e-9


def revise(regression: Regression, change: Change, columns: Sequence[Column], pasts: list[History]) -> None:
    """`pasts` sample the long memory and what it keeps from before a shock, in the old terms."""
    long, window, kept = regression.long, regression.window, change.kept
    taken, old_fit = int(long.status["taken"][0]), regression.online.memory.bank[:, LONG].copy()
    memories, ends = [long.arrays(), long.before or {}], [taken, long.before["start"] if long.before else 0]
    revised, newest = [], np.arange(max(window.oldest, pasts[0].first), taken)
    held, earlier = window.read(newest), window_evidence(regression)
    window.widen(change.extend)
    for memory, past, end in zip(memories, pasts, ends, strict=False):
        parts = [_older(past, change.extend(past.slots.x), newest[0] if len(newest) else past.end)]
        if len(newest):
            held.weight[held.outlier] = 0
            parts.append(_Part(held, window.read(newest).x, np.arange(len(newest)), newest, 1.0))
        revised.append(_revised(memory, kept, end, [part for part in parts if len(part.places)]))
        past.rewrite(parts[0].wider)
        newest = newest[:0]
    (arrays, mapping), *before = revised
    long.replace(arrays, *before)
    regression.blending.rewrite(
        lambda fits, axis: mapping @ fits if axis == fits.ndim - 2 else fits @ mapping.T
    )
    regression.blending.find_trend(columns)
    fits = regression.online.revise(columns, kept, mapping, long.memories)
    long.solve(regression.online.memory)
    regression.online.go_on_from(fits + (regression.online.memory.bank[:, LONG] - mapping @ old_fit))
    anchor = earlier and window_evidence(regression)
    if earlier and anchor:
        anchor = carried(regression.drift.watch.anchor, earlier, anchor, mapping[1:, 1:])
    regression.drift.revise(kept, len(columns), anchor)


class _Part(NamedTuple):
    """Rows of a sample, in the old terms and in the new."""

    rows: Samples
    wider: Floats
    places: Ints  # Of those that count, oldest first.
    numbers: Ints  # Their sample indices.
    scale: float  # How many rows each stands for.


def _older(past: History, wider: Floats, end: int) -> _Part:
    """The history's rows, up to where the window has them all."""
    slots, index = past.order(before=end)
    scale = float(end - past.start) / max(len(slots), 1) if past.is_thinned else 1.0
    return _Part(past.slots, wider, slots, index, scale)


def _revised(memory: State, kept: list[int], end: int, parts: list[_Part]) -> tuple[State, Floats]:
    """The memory's arrays in the new terms, and the matrix that takes an old fit to the nearest new one."""
    rows, wider, last, new = parts[-1].rows, parts[-1].wider, parts[-1].places[-1], len(kept)
    old, terms = rows.x.shape[1], wider.shape[1]
    origins = np.concatenate([rows.x[last], rows.y[last, None], wider[last, new:]])
    ages = end - 1 - np.concatenate([part.numbers for part in parts])
    values, start = np.empty((len(ages), 1 + len(origins))), 0
    for part in parts:
        line_up(part.rows, part.wider, part.places, origins, part.scale, values[start:])
        start += len(part.places)
    edges = np.array(sorted({*(-ages).searchsorted(-AGES, "right").tolist(), 0}))
    by_age = np.array([values[start:end].T @ values[start:end] for start, end in pairwise(edges.tolist())])
    middles = np.add.reduceat(ages, edges[:-1]) / (edges[1:] - edges[:-1])
    # With fewer terms there is room for shorter memories, which begin as copies of the shortest.
    sources = np.minimum(np.arange(memory_count(terms)), len(memory["totals"]) - 1)
    fades, totals = 2 ** ((ages[-1] - middles) / HALF_LIVES[sources, None]), memory["totals"][sources]
    samples = (fades @ by_age.reshape(len(by_age), -1)).reshape(-1, *by_age.shape[1:])
    sums, means = _completed(memory["moments"][sources], totals["weight"], samples, origins)
    places = np.array([*kept, *range(old + 1, len(origins)), old])  # The target goes last again.
    moments = np.concatenate([np.tril(sums[:, places[:, None], places]), means[:, None, places]], axis=1)
    mapping = _mapping(sums[0], means[0], old, places[:-1])
    added = np.concatenate([part.wider[part.places, new:] for part in parts]).T.copy()
    ranges = np.concatenate([memory["ranges"][:, kept], [added.min(1), added.max(1)]], axis=1)
    prior = mapping[1:, 1:] @ memory["prior"]
    return {"moments": moments, "totals": totals, "ranges": ranges, "prior": prior}, mapping


def _completed(moments: Floats, weights: Floats, samples: Floats, origins: Floats) -> tuple[Floats, Floats]:
    """Each memory's sums of centred products, and means, of the old terms, the target and the new terms."""
    known, weights, means = moments.shape[2], weights[:, None, None], moments[:, -1:]
    old = np.where(np.tri(known, dtype=np.bool_), moments[:, :-1], moments[:, :-1].mT)
    samples = samples / np.maximum(samples[:, :1, :1], 1e-300)
    centres = samples[:, :1, 1:]
    spread = samples[:, 1:, 1:] - centres.mT * centres
    variances = _diagonals(old) / np.where(weights, weights, 1)
    slopes = _regress(spread[:, :known, :known], spread[:, :known, known:], variances)
    sums, left = np.empty_like(spread), spread[:, :, known:] - spread[:, :, :known] @ slopes
    sums[:, :known, :known], sums[:, :known, known:] = old, old @ slopes
    sums[:, known:, :known] = sums[:, :known, known:].mT
    rest = left[:, known:] - slopes.mT @ left[:, :known]
    sums[:, known:, known:] = sums[:, known:, :known] @ slopes + weights * rest
    centres = centres + origins
    added = centres[:, :, known:] + (means - centres[:, :, :known]) @ slopes
    return sums, np.concatenate([means, added], axis=2)[:, 0]


def _diagonals(matrices: Floats) -> Floats:
    """As columns."""
    return matrices.diagonal(axis1=-2, axis2=-1)[..., None]


def _regress(own: Floats, cross: Floats, variances: Floats) -> Floats:
    """A term that hardly varies here, beside its `variances` elsewhere, gets hardly any slope."""
    spreads = np.sqrt(np.maximum(np.maximum(_diagonals(own), variances), 0))
    scales = np.divide(1, spreads, out=np.zeros_like(spreads), where=(spreads > 1e-150) & (variances > 0))
    system = scales * own * scales.mT + RIDGE * np.eye(own.shape[-1])
    return np.asarray(scales * np.linalg.solve(system, scales * cross))


def _mapping(sums: Floats, means: Floats, old: int, new: Ints) -> Floats:
    """A retired term's part goes to the terms that best stand in for it."""
    mapping, stays = np.zeros((1 + len(new), 1 + old)), new[:, None] == np.arange(old)
    mapping[0, 0], mapping[1:, 1:] = 1, stays
    if len(retired := (~stays.any(0)).nonzero()[0]):
        own = sums[new[:, None], new]
        slopes = _regress(own, sums[new[:, None], retired], _diagonals(own))
        mapping[0, 1 + retired], mapping[1:, 1 + retired] = means[retired] - means[new] @ slopes, slopes
    return mapping
