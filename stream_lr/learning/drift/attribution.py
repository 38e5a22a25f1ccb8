"""Tells which slopes moved where terms are correlated with each other, or with time."""

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels.drift.comparing import INTERCEPT, Threshold
from stream_lr.kernels.window.qr import ERROR, VALUE
from stream_lr.kernels.window.ring import Samples
from stream_lr.learning.drift.evidence import robust_evidence, whiten
from stream_lr.learning.window.solution import QuickSolution

STEP_ERRORS = 5.0


def moved_slopes(earlier: Samples, later: Samples, reference: Floats, threshold: Threshold) -> list[int]:
    """The terms whose slopes in the later rows differ from the reference's, or from the earlier rows'."""
    later = _levelled(later)
    evidence = robust_evidence(later)
    if evidence is None:
        return []
    terms = evidence.moved_since(reference, threshold)
    if terms and terms != [INTERCEPT]:
        return terms
    suspects = evidence.suspects_since(reference, threshold)
    return sorted(suspects) if suspects and moved_alone(earlier, later, suspects[0], threshold) else []


def moved_alone(earlier: Samples, later: Samples, term: int, threshold: Threshold) -> bool:
    """Fit both stretches with the same slopes but this term's, which pins it down despite its neighbours."""
    if not len(earlier.y):
        return False
    both = Samples._make(map(np.concatenate, zip(earlier, later, strict=True)))
    late = np.arange(len(both.y)) >= len(earlier.y)
    own_slope = late * (both.x[:, term] - np.median(later.x[:, term]))
    evidence = robust_evidence(both._replace(x=np.column_stack([both.x, late, own_slope])))
    if evidence is None:
        return False
    shift, noise = np.abs(evidence.estimate[VALUE, -2:])
    spread = min(earlier.x[:, term].std(), later.x[:, term].std())
    sure = shift > threshold.errors * evidence.estimate[ERROR, -2]
    return bool(sure and shift * spread > threshold.deviations * noise)


def _levelled(samples: Samples) -> Samples:
    """Without the clearest step in the target, if there is one: a term that trends would take the blame."""
    x, y, weight = (array[~samples.outlier] for array in samples[:3])
    solution = QuickSolution(x, y, weight)
    share = weight / weight.sum()
    residuals, whitened = whiten(solution, x, y)
    # For a step after each row: its covariance with the residuals, and the variance that the terms leave it.
    pull = np.cumsum(share * residuals)
    explained = np.cumsum(share[:, None] * whitened[:, :-1], axis=0)
    before = np.cumsum(share)
    left = np.maximum(before * (1 - before) - np.einsum("ij,ij->i", explained, explained), 0.5 / len(y))
    last = int(np.argmax(pull**2 / left))
    if abs(pull[last]) * np.sqrt(len(y) / left[last]) > STEP_ERRORS * solution.noise:
        y[: last + 1] -= pull[last] / left[last]
    return Samples(x, y, weight, np.zeros(len(y), np.bool_))
