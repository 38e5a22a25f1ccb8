"""What each term means, so that a reader scores a row without parsing names."""

from typing import Literal

from msgspec import Struct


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


class Factor(Struct, frozen=True):
    field: str
    power: int = 1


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
