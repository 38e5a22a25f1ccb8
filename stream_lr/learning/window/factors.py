"""Triangular factors: a few numbers that stand for any number of rows in a least-squares fit."""

from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels.window.qr import factor_rows, penalize


class Factor(NamedTuple):
    matrix: Floats  # Laid out as kernels/window/qr.py says.
    rows: int

    @classmethod
    def of(cls, x: Floats, y: Floats, weight: Floats) -> "Factor":
        """The factor of one or more rows."""
        return cls(*factor_rows(x, y, weight, np.zeros(0, np.bool_), False, 0, len(y)))

    def through_origin(self) -> "Factor":
        """The same rows with their means taken as zero, so that a fit has no intercept."""
        triangle = self.matrix[1:-1].T.copy()
        triangle[0] += self.matrix[0, 0] * self.matrix[-1, 1:]
        matrix = np.zeros_like(self.matrix)
        matrix[0, 0] = self.matrix[0, 0]
        matrix[1:-1, 1:] = np.transpose(np.linalg.qr(triangle, mode="r"))
        return Factor(matrix, self.rows)

    def penalized(self, penalties: Floats) -> "Factor":
        """With Σ (penalty · coefficient)² added to the mean squared residual."""
        return Factor(penalize(self.matrix, penalties), self.rows)

    def centred(self) -> Floats:
        """C such that CᵀC is the weighted covariance matrix of [x, y]."""
        triangle: Floats = self.matrix[1:-1, 1:].T / abs(self.matrix[0, 0])
        return triangle
