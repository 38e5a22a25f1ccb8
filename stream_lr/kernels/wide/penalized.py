"""Ridge regression's system. With few rows it is solved through them, and not through the terms."""

import math

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.linear import add_times, dot
from stream_lr.kernels.wide.cholesky import solve_positive

FEW_ROWS = 1 / 8  # For each term.
NOTHING_LEFT = 1e-13  # Of a term's sum of squares.


@kernel(allocates=True)
def solve_penalized(moments: Floats, varies: Floats, diagonal: Floats, right: Floats, rows: float) -> bool:
    """As `solve_positive`, for the moments of about so many rows, with penalties in the `diagonal`."""
    terms = len(right)
    if rows >= FEW_ROWS * terms:
        return solve_positive(moments, varies, diagonal, right)
    scales, root = np.empty(terms), np.empty((int(rows) + 1, terms))
    for j in range(terms):  # In these units each penalty is 1.
        scales[j] = 1 / math.sqrt(diagonal[j] - moments[j, j]) if varies[j] else 0.0
    rank = _find_root(moments, scales, root, np.empty(terms))
    if rank == len(root):
        return solve_positive(moments, varies, diagonal, right)
    # By Woodbury's identity, (I + FᵀF)⁻¹ = I − Fᵀ(I + FFᵀ)⁻¹F.
    inner, room = np.empty((rank, rank)), np.empty((3, rank))
    for j in range(terms):
        right[j] *= scales[j]
    for i in range(rank):
        room[0, i], room[1, i], room[2, i] = 1.0, 1 + dot(root[i], root[i]), dot(root[i], right)
        for k in range(i):
            inner[i, k] = dot(root[i], root[k])
    is_solved = solve_positive(inner, room[0], room[1], room[2])
    for i in range(rank):
        add_times(right, -room[2, i], root[i])
    for j in range(terms):
        right[j] *= scales[j]
    return is_solved


@kernel(inline=True)
def _find_root(moments: Floats, scales: Floats, root: Floats, left: Floats) -> int:
    """Rows F such that FᵀF is the scaled moments, by Cholesky with pivots. All are used only if too few."""
    for j in range(len(left)):
        left[j] = moments[j, j] * scales[j] ** 2
    for rank in range(len(root)):
        row, pivot = root[rank], -1
        for j in range(len(left)):
            is_used_up = left[j] <= NOTHING_LEFT * moments[j, j] * scales[j] ** 2
            pivot = j if not is_used_up and (pivot < 0 or left[j] > left[pivot]) else pivot
        if pivot < 0:
            return rank
        for j in range(len(left)):
            row[j] = moments[max(j, pivot), min(j, pivot)] * scales[j] * scales[pivot]
        for earlier in range(rank):
            add_times(row, -root[earlier, pivot], root[earlier])
        scale = 1 / math.sqrt(left[pivot])
        for j in range(len(left)):
            row[j] *= scale
            left[j] -= row[j] ** 2
    return len(root)
