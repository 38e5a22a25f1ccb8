"""Fields that are worked out from another: a part of the time, or a function of a number."""

from typing import Literal, NamedTuple

Part = Literal["hour", "weekday", "month", "trend"]
Link = Literal["log", "log1p", "sqrt"]  # What a target may go through.
Function = Link | Literal["power"]
PARTS: tuple[Part, ...] = ("hour", "weekday", "month", "trend")
TIME = " (when)"  # The column of each row's time, in seconds. No field's name begins with a space.


class Derived(NamedTuple):
    source: str
    function: Part | Function | None = None  # None for a number that is also used as a category.
    exponent: float | None = None


def time_parts(time: str | None) -> dict[str, Derived]:
    return {} if time is None else {f"{time}.{part}": Derived(time, part) for part in PARTS}
