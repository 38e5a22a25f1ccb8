"""What a model remembers of its fields. It is saved by name, so a new field needs a default."""

import math
from typing import Literal

from msgspec import Struct, field

from stream_lr.features.classifier import Candidate
from stream_lr.rows.amounts import is_hex, read_in_unit
from stream_lr.rows.cells import MISSING, TEXT, read_number
from stream_lr.scoring.terms import Term, apply
from stream_lr.settings.derived import Function, Part


class Used(Struct, gc=False):
    """A field that has been admitted. Many keys have many, so none gives the garbage collector work."""

    kind: Literal["number", "ordinal", "category"]
    fill: float = 0.0
    firsts: list[float] | None = None  # A number's values so far, until its fill is settled.
    levels: tuple[str, ...] = ()
    has_indicator: bool = False
    strayed: bool = False  # Whether a doubtful cell has been logged.
    unit: str | None = ""  # None until a cell shows whether there is one.
    has_bare: bool = False  # Whether a number without the unit has been logged.
    codes: tuple[float, ...] = ()  # Values that stand for no reading.
    is_flag: bool = False  # It has only been true or absent, and absent counts as false.
    was_absent: bool = False
    guessed: bool = False  # It was taken for a number by its first cell, which later ones may overturn.
    watched: list[tuple[float, float]] | None = None  # Its values and targets, while they leave doubt.
    function: Part | Function | None = None  # The fill, the unit and the codes are of cells, before it.
    exponent: float | None = None
    hidden: bool = False  # It is only in products, and has no term of its own.

    @property
    def lacks_indicator(self) -> bool:
        """A hidden flag gets none once it has been absent, since no column tells in which rows that was."""
        return not (self.has_indicator or (self.hidden and self.was_absent))

    @property
    def origin(self) -> float:
        return self.value(self.fill)

    def value(self, number: float) -> float:
        return float(apply(self.function, self.exponent, number)) if self.function else number

    def read(self, label: str) -> float:
        return self.unless_code(read_in_unit(label, self.unit, TEXT if is_hex(label) else read_number(label)))

    def unless_code(self, number: float) -> float:
        is_outside = self.function and math.isfinite(number) and not math.isfinite(self.value(number))
        return MISSING if is_outside or number in self.codes else number


class Known(Struct):
    terms: list[Term] = []
    used: dict[str, Used] = {}
    candidates: dict[str, Candidate] = {}
    left_out: list[str] = []
    target: Used = field(default_factory=lambda: Used("number", unit=None))
    raw: list[str] = []  # The products that are not centred, since some of their divisors are no terms.
    capped: bool = False  # Whether reaching a cap has been logged.
