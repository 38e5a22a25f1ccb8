"""Takes a regression to other terms, without losing what it knows.

The long memory's rows are gone, so its sums for a new term are estimated. In a sample, the term is regressed
on the old terms and the target. The old sums, which are exact, give that part; the sample gives the rest.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.features.encoder import Change, Column
from stream_lr.kernels.layout import LONG
from stream_lr.kernels.long.moments import HALF_LIVES
from stream_lr.kernels.window.ring import Samples
from stream_lr.learning.discovery.history import History
from stream_lr.learning.long.memory import memory_count
from stream_lr.learning.regression import Regression
from stream_lr.learning.saving import State

AGES = (0, *(32 * 2**doubling for doubling in range(12)))  # Rows between two of these fade alike.
RIDGE = 1e-9


def revise(regression: Regression, change: Change, columns: Sequence[Column], pasts: list[History]) -> None:
    """`pasts` sample the long memory and what it keeps from before a shock, in the old terms."""
    long, window, kept = regression.long, regression.window, change.kept
    taken, old_fit = int(long.status["taken"][0]), regression.online.memory.bank[:, LONG].copy()
    memories, ends = [long.arrays(), long.before or {}], [taken, long.before["start"] if long.before else 0]
    revised = []
    for memory, past, end in zip(memories, pasts, ends, strict=False):
        newest = np.arange(max(window.oldest, past.first), end) if past is pasts[0] else np.arange(0)
        index, rows = _sample(past, newest, window.read(newest))
        added = change.extend(rows.x)[:, len(kept) :]
        revised.append(_revised(memory, kept, end - 1 - index, rows, added))
    for past in pasts:
        past.rewrite(change.extend)
    window.widen(change.extend)
    (arrays, mapping), *before = revised
    long.replace(arrays, *before)
    regression.blending.rewrite(
        lambda fits, axis: mapping @ fits if axis == fits.ndim - 2 else fits @ mapping.T
    )
    regression.blending.find_trend(columns)
    fits = regression.online.revise(columns, kept, mapping, long.memories)
    long.solve(regression.online.memory)
    regression.online.go_on_from(fits + (regression.online.memory.bank[:, LONG] - mapping @ old_fit))
    regression.drift.revise(kept, len(columns))


def _sample(past: History, newest: Ints, held: Samples) -> tuple[Ints, Samples]:
    """All the newest rows, and before them the history's, each of which stands for several."""
    end = int(newest[0]) if len(newest) else past.end
    index, older = past.rows(before=end)
    older.weight[:] *= (end - past.start) / max(len(index), 1) if past.is_thinned else 1
    held.weight[held.outlier] = 0
    return np.append(index, newest), Samples._make(map(np.concatenate, zip(older, held, strict=True)))


def _revised(
    memory: State, kept: list[int], ages: Ints, rows: Samples, added: Floats
) -> tuple[State, Floats]:
    """The memory's arrays in the new terms, and the matrix that takes an old fit to the nearest new one."""
    old, terms = rows.x.shape[1], len(kept) + added.shape[1]
    values = np.column_stack([np.ones(len(ages)), rows.x, rows.y, added])
    origins = np.append(0, values[-1, 1:])
    values -= origins
    values *= np.sqrt(rows.weight)[:, None]
    edges = np.unique([*np.searchsorted(-ages, -np.array(AGES), "right"), 0])
    by_age = np.array([values[start:end].T @ values[start:end] for start, end in pairwise(edges)])
    middles = np.add.reduceat(ages, edges[:-1]) / np.diff(edges)
    places = np.array([*kept, *range(old + 1, old + 1 + added.shape[1]), old])  # The target goes last again.
    # With fewer terms there is room for shorter memories, which begin as copies of the shortest.
    sources = np.minimum(np.arange(memory_count(terms)), len(memory["totals"]) - 1)
    moments, totals, mapping = np.zeros((len(sources), terms + 2, terms + 1)), memory["totals"][sources], None
    for number, source in enumerate(sources):
        sample = np.tensordot(2 ** ((ages[-1] - middles) / HALF_LIVES[source]), by_age, 1)
        sums, means = _completed(memory["moments"][source], totals["weight"][number], sample, origins[1:])
        moments[number] = np.vstack([np.tril(sums[np.ix_(places, places)]), means[places]])
        mapping = _mapping(sums, means, old, places[:-1]) if mapping is None else mapping
    assert mapping is not None
    ranges = np.hstack([memory["ranges"][:, kept], [added.min(0), added.max(0)]])
    prior = mapping[1:, 1:] @ memory["prior"]
    return {"moments": moments, "totals": totals, "ranges": ranges, "prior": prior}, mapping


def _completed(moments: Floats, weight: float, sample: Floats, origins: Floats) -> tuple[Floats, Floats]:
    """The sums of centred products, and the means, of the old terms, the target and the new terms."""
    known, mass = moments.shape[1], sample[0, 0] or 1.0
    old = np.tril(moments[:-1]) + np.tril(moments[:-1], -1).T
    centres = sample[0, 1:] / mass
    spread = sample[1:, 1:] / mass - np.outer(centres, centres)
    slopes = _regress(spread[:known, :known], spread[:known, known:], old.diagonal() / (weight or 1))
    left = np.vstack([-slopes, np.eye(slopes.shape[1])])
    whole = np.hstack([np.eye(known), slopes])
    sums = whole.T @ old @ whole
    sums[known:, known:] += weight * (left.T @ spread @ left)
    centres += origins
    return sums, np.append(moments[-1], centres[known:] + (moments[-1] - centres[:known]) @ slopes)


def _regress(own: Floats, cross: Floats, variances: Floats) -> Floats:
    """A term that hardly varies here, beside its `variances` elsewhere, gets hardly any slope."""
    spreads = np.sqrt(np.maximum(own.diagonal(), variances))[:, None]
    scales = np.divide(
        1, spreads, out=np.zeros_like(spreads), where=(spreads > 1e-150) & (variances[:, None] > 0)
    )
    return np.asarray(
        scales * np.linalg.solve(scales * own * scales.T + RIDGE * np.eye(len(own)), scales * cross)
    )


def _mapping(sums: Floats, means: Floats, old: int, new: Ints) -> Floats:
    """A retired term's part goes to the terms that best stand in for it."""
    mapping, retired = np.zeros((1 + len(new), 1 + old)), np.setdiff1d(np.arange(old), new)
    mapping[0, 0], mapping[1:, 1:] = 1, new[:, None] == np.arange(old)
    if len(retired):
        slopes = _regress(sums[np.ix_(new, new)], sums[np.ix_(new, retired)], sums.diagonal()[new])
        mapping[0, 1 + retired], mapping[1:, 1 + retired] = means[retired] - means[new] @ slopes, slopes
    return mapping
