"""The rows of `memory.terms`, which has a column for each term, and blank ones up to a whole vector."""

FIELDS = (
    "binary", "indicator", "fill", "weight", "mean", "variance", "low", "high", "origin", "reach",
    "last_move", "misses", "settled_variance", "exact",
)  # fmt: skip
(
    BINARY,
    INDICATOR,  # The index of its missing indicator, or -1.
    FILL,  # Its value in a row where it is missing.
    WEIGHT,  # Of the rows behind the statistics.
    MEAN,
    VARIANCE,  # 0 while the term is constant.
    LOW,
    HIGH,
    ORIGIN,  # Weights apply to (value − origin), which keeps their digits at a large offset.
    REACH,  # A deviation this large has been seen to be real.
    LAST_MOVE,  # How far it last strayed while it was a constant.
    MISSES,  # Rows with this level that were set aside.
    SETTLED_VARIANCE,  # The variance when fast lanes last shrank their weight.
    EXACT,  # Its coefficient in the served exact fit.
) = range(len(FIELDS))
# These are about the row in hand, and are not saved. The last two are the gradient fits' scratch.
MISSING, FIRST_SCRATCH, SECOND_SCRATCH, ROWS = range(len(FIELDS), len(FIELDS) + 4)
