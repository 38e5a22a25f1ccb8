"""Carries the drift monitor's anchor over to other terms, so that a creep goes on adding up.

The anchor's rows are gone. It is put as far from the window's fit in the new terms as it was in the old.
"""

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels.drift.comparing import ALIAS, NEGLIGIBLE
from stream_lr.kernels.window.qr import ERROR, MEAN, VALUE
from stream_lr.learning.drift.evidence import Evidence, robust_evidence
from stream_lr.learning.regression import Regression


def window_evidence(regression: Regression) -> Evidence | None:
    """None unless there is an anchor, and the stream may have moved from it."""
    drift, end = regression.drift, regression.samples
    if not drift.watch.anchor.size or regression.blending.blend.plan["resting"][0]:
        return None
    start = max(drift.steady_since, end - regression.settings.window_rows)
    return robust_evidence(regression.window.excerpt(start, end))


def carried(anchor: Floats, before: Evidence, after: Evidence, mapping: Floats) -> Evidence:
    """`before` and `after` are of the same rows, and `mapping` takes old slopes to new ones."""
    terms, old, new = anchor.shape[1] - 1, before.estimate, after.estimate.copy()
    then, now, mapping = anchor[:, :terms], old[:, :terms], mapping[:, :terms]
    is_same = np.isclose(then[ALIAS], now[ALIAS], NEGLIGIBLE, 0.0) & (then[ERROR] > 0) & (now[ERROR] > 0)
    creep, steps = np.where(is_same, now[VALUE] - then[VALUE], 0.0), then[MEAN] - now[MEAN]
    own, between = (
        np.hypot.reduce(mapping * (it[ERROR] * is_same), axis=1, initial=0.0) for it in (then, now)
    )
    new[VALUE, :-1] -= mapping @ creep
    new[ERROR, :-1] = _errors(own, between, new[ERROR, :-1])
    if terms == old.shape[1] - 1 and is_same[steps != 0].all():
        new[MEAN, -1] -= old[MEAN, -1] - anchor[MEAN, -1] + now[VALUE] @ steps
        own = np.hypot.reduce(now[ERROR] * steps, initial=anchor[ERROR, -1])
        new[ERROR, -1] = _errors(own, old[ERROR, -1], new[ERROR, -1])
    return after._replace(estimate=new)


def _errors(own: Floats, before: Floats, after: Floats) -> Floats:
    """The anchor's own, with that of the gap between two nested fits. A term with none gets none."""
    between = np.sqrt(np.abs(before - after)) * np.sqrt(before + after)
    return np.asarray(np.where(after > 0, np.maximum(np.hypot(own, between), after), 0.0))
