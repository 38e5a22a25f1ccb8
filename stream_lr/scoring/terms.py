"""What each term means, so that a reader scores a row without parsing names."""

import math
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import Struct

from stream_lr.rows.times import DAY
from stream_lr.settings.derived import Function, Part


def apply(function: str | None, exponent: float | None, values: Any) -> Any:
    """Of a number, to the encoding kernel's bits, or of an array. Outside its domain, it is not finite."""
    if function not in ("log", "log1p", "sqrt", "power"):
        return values
    library: Any = math if isinstance(values, float) else np
    try:
        with np.errstate(all="ignore"):
            if function in ("log", "log1p"):
                return getattr(library, function)(values)
            return library.pow(values, exponent or 0.5)
    except (ValueError, OverflowError):
        return math.nan


class Field(Struct, frozen=True, omit_defaults=True):
    """An input field that the model uses."""

    name: str
    kind: Literal["number", "ordinal", "category"]
    fill: float | None = None  # What a missing number, or an unknown ordinal level, counts as.
    origin: float | None = None  # Powers and products are computed about this value.
    levels: tuple[str, ...] = ()  # An ordinal's levels in order; a category's, the reference level first.
    unit: str | None = None  # The unit, currency or percent sign that a number's cells may carry.
    missing: tuple[float | str, ...] = ()  # Numbers and labels that stand for no value.
    flag: bool = False  # It has only been true or absent, so absent is no gap.
    source: str | None = None  # The row's field that this one is worked out from.
    function: Part | Function | None = None
    exponent: float | None = None
    timezone: str | None = None  # Of a part of the time.
    since: float | None = None  # A trend counts days from this time, in seconds since 1970,
    low: float | None = None  # and stays within these.
    high: float | None = None

    @property
    def input(self) -> str:
        return self.name if self.source is None else self.source

    def of(self, values: Any) -> Any:
        """Its function of a number or an array. A trend's takes days since 1970."""
        if self.function == "trend":
            return np.minimum(
                np.maximum(values - (self.since or 0.0) / DAY, self.low or 0.0), self.high or 0.0
            )
        return apply(self.function, self.exponent, values)


class Factor(Struct, frozen=True, omit_defaults=True):
    """Whether a field holds one of some levels; or its number, perhaps clipped, and then shifted or bent."""

    field: str
    power: int = msgspec.field(default_factory=lambda: 1)  # So that it is always written.
    levels: tuple[str, ...] = ()
    low: float | None = None
    high: float | None = None
    minus: float | None = None  # value − minus
    above: float | None = None  # max(0, value − above)
    below: float | None = None  # max(0, below − value)

    @property
    def is_plain(self) -> bool:
        return not self.levels and self.low is self.high is self.minus is self.above is self.below is None

    def of(self, values: Any) -> Any:
        """Of a number or an array, before the power."""
        if self.low is not None:
            values = np.maximum(values, self.low)
        if self.high is not None:
            values = np.minimum(values, self.high)
        if self.above is not None:
            return np.maximum(values - self.above, 0.0)
        return values - (self.minus or 0.0) if self.below is None else np.maximum(self.below - values, 0.0)


class Term(Struct, frozen=True, omit_defaults=True):
    """A column of the regression.

    A `number` term is the product of its factors. A `level` term is 1 when `field` holds `level`, and a
    `missing` term is 1 when `field` has no usable value; both are 0 otherwise.
    """

    name: str
    kind: Literal["number", "level", "missing"]
    factors: tuple[Factor, ...] = ()
    field: str | None = None
    level: str | None = None
