"""A key's sums, as one array of floats, and the prior that all keys share.

After the header come the terms that the key has had, their means and the target's, the lower triangle of
their sums of centred products, and last whole fits: the present one, and older ones for a horizon.
"""

from typing import NamedTuple

from stream_lr.arrays import Floats
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import record

(
    SEEN,  # Its rows so far.
    LAST,  # The pool's count of rows at the last of them.
    EVIDENCE,  # That its own model predicts better than the pooled fit.
    USUAL,  # The recent squared error of the better of the two.
    MATURE,  # 1 once its own model is served for good.
    FIRST_DAY,  # Like the next, of the trend.
    LAST_DAY,
    EPOCH,  # Of the pool's terms. What follows is void in another.
    WIDTH,  # The pool's terms.
    ACTIVE,  # Those that it has had.
    ROWS,  # Like the next, faded.
    WEIGHT,
    STRIKES,  # Wild rows in a row.
    SURPRISE,  # Page's cumulative sum of evidence that its errors have grown,
    CALM_SPREAD,  # from this.
    TINY,  # Rows in a row whose errors were far below what was expected.
    GENERATION,  # Of the prior that the present fit was solved with.
    UNSOLVED,
    SPREAD,  # The present fit's expected squared error.
    HORIZON,  # That the older fits were kept for.
    HEADER,
) = range(21)
OLDER_FITS = 5

# The rows of the prior's table. Its first column is the intercept's, which is the level at the centre.
(
    MEAN,  # Of the keys' coefficients,
    VARIANCE,  # and how much they differ.
    CENTRE,  # Of the term. 0 unless it is dense.
    SCALE,  # Its mean square about the centre,
    WITHIN,  # and about a key's own mean.
    PAST,  # What it counts as in the rows from before it was a term.
    KIND,
    TABLE_ROWS,
) = range(8)
DENSE, BINARY, SPARSE = range(3)
LEVEL_SCALE = 0.25

RULES = record(
    "generation",
    "noise",  # The variance of a typical key's, at weight 1,
    "noise_rows",  # and how many of a key's own rows that is worth.
    "least_noise",  # That a row is judged by.
    "weight",  # A typical row's.
    "level",  # The target's middle,
    "variance",  # and its variance.
    "calibration",  # The squared errors that came, over those that were expected.
    "trend",  # Its term, or -1.
    "first_day",  # Like the next: how far it is followed.
    "last_day",
    "horizon",
    "patience",  # The wild rows in a row that show a change.
    "most_rows",  # After which a key's own model is served, whatever terms it lacks.
    "link",
    "floor",
    "ceiling",
)


class Sums(NamedTuple):
    head: Floats
    terms: Floats
    means: Floats
    products: Floats
    fits: Floats


@kernel(inline=True, allocates=True)  # It returns arrays, whose references must be counted.
def opened(state: Floats) -> Sums:
    count = int(state[ACTIVE])
    means, products = HEADER + count, HEADER + 2 * count + 1
    fits = products + (count + 1) * (count + 2) // 2
    return Sums(
        state[:HEADER], state[HEADER:means], state[means:products], state[products:fits], state[fits:]
    )


@kernel(inline=True)
def product(sums: Sums, one: int, other: int) -> float:
    high, low = max(one, other), min(one, other)
    return float(sums.products[high * (high + 1) // 2 + low])


@kernel(inline=True)
def add_row(sums: Sums, row: Floats, y: float, weight: float, fade: float, steps: Floats) -> None:
    head, terms, means, products, _ = sums
    old, place = fade * head[WEIGHT], 0
    head[ROWS], head[WEIGHT], head[UNSOLVED] = fade * head[ROWS] + 1, old + weight, head[UNSOLVED] + 1
    for i in range(len(means)):
        value = row[int(terms[i])] if i < len(terms) else y
        steps[i] = value - means[i] if old else 0.0
        means[i] = means[i] + weight / (old + weight) * steps[i] if old else value
        between = old / (old + weight) * weight * steps[i]
        for j in range(i + 1):
            products[place + j] = (fade * products[place + j] if old else 0.0) + between * steps[j]
        place += i + 1
