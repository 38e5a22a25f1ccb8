"""What a model remembers of its fields. It is saved by name, so a new field needs a default."""

from typing import Literal

from msgspec import Struct

from stream_lr.features.classifier import Candidate
from stream_lr.scoring.terms import Term


class Used(Struct):
    """A field that has been admitted."""

    kind: Literal["number", "ordinal", "category"]
    fill: float = 0.0
    firsts: list[float] | None = None  # A number's values so far, until its fill is settled.
    levels: list[str] = []
    has_indicator: bool = False
    strayed: bool = False  # Whether a doubtful cell has been logged.


class Known(Struct):
    terms: list[Term] = []
    used: dict[str, Used] = {}
    candidates: dict[str, Candidate] = {}
    left_out: list[str] = []
    capped: bool = False  # Whether reaching a cap has been logged.
