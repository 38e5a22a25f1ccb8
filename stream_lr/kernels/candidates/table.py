"""The table of candidate fits, and the kernels that call on each in turn."""

from collections.abc import Callable
from typing import Any

from stream_lr.kernels.candidates import baselines, gradient, levels, ridge, window
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.vectors import WIDTH

# Add new rows at the end: layout.py names the first columns.
CANDIDATES = (
    gradient.CANDIDATE,
    window.CANDIDATE,
    baselines.CANDIDATE,
    ridge.CANDIDATE,
    levels.CANDIDATE,
)

NAMES = tuple(name for candidate in CANDIDATES for name in candidate.names)
COUNT = len(NAMES)
COLUMNS = COUNT + -COUNT % (2 * WIDTH)  # Of the bank, in pairs of vectors.


def _in_turn(hook: str) -> Callable[..., None]:
    """numba cannot loop over functions, so each link of a chain calls the one before."""

    def link(before: Any, step: Any, column: int) -> Any:
        def call(memory: Any, *arguments: Any) -> None:
            before(memory, *arguments)
            step(memory, column, *arguments)

        call.__qualname__ = f"{hook}_{column}"
        return kernel(inline=True)(call)

    chain: Callable[..., None] = _nothing
    for candidate in CANDIDATES:
        if step := getattr(candidate, hook):
            chain = link(chain, step, NAMES.index(candidate.names[0]))
    return chain


@kernel(inline=True)
def _nothing(*_: Any) -> None:
    pass


learn_each, predict_each, write_each = map(_in_turn, ("learn", "predict", "write"))
