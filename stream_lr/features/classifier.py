"""Decides from a field's cells so far whether it is a number, a category, or of no use."""

import math
import re
from enum import Enum, auto
from itertools import filterfalse, islice

from msgspec import Struct, field

from stream_lr.rows.cells import MAX_TEXT, MISWRITTEN, read_number

SETTLING_VALUES = 3  # The median of three cannot be one wild value.
_YOUNG_ROWS = 32  # A model this young takes a number at once; it may never get three.
_STRAY_WORDS = 2
_NUMBERS_PER_WORD = 4  # With so many, the words that a field began with were strays.
_MAX_RUNS = 1024
_MAX_UNREPEATED = 128
_LONG_RUN = 8
_ENOUGH_CELLS = 20
_PLACEHOLDER = re.compile(r"none|nil|undefined|unknown|missing|error|#.*[!?]|[-–—?.]+", re.IGNORECASE)
_WITH_UNIT = re.compile(r"[-+]?[0-9][0-9.,]*\s?[^0-9\s]{1,6}")

_TIME_OR_HASH = re.compile(
    r"\d{4}[-/]\d\d?[-/]\d|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d?:\d\d:\d\d"
    r"|(?:\d\d?[ .-]+[A-Za-z]{3,9}|[A-Za-z]{3,9}\.? \d\d?)[ ,.-]+(?:19|20)\d\d\b"
    r"|[0-9a-fA-F]{8}-[0-9a-fA-F]{4}-|[0-9a-fA-F]{24}"
)
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]{2}")
_SCRAMBLED = re.compile(r"[a-z].*[A-Z]|^[A-Z][A-Z0-9].*[a-z]|\+|=")
_DIGIT = re.compile(r"\d")

_UNREPEATED = "its values do not repeat, like identifiers"
_LONG = "it holds long text"
_UNITS = "it holds numbers with units, which are text (send the bare numbers)"


class Verdict(Enum):
    WAIT = auto()
    NUMBER = auto()
    CATEGORY = auto()
    LEAVE_OUT = auto()


class Candidate(Struct):
    """A field that has no terms yet. It remembers its cells, so that its terms can cover the earlier rows."""

    starts: list[int] = field(default_factory=list)  # The first row of each run of equal cells.
    runs: list[str] = field(default_factory=list)  # That run's label; empty for missing cells.
    levels: dict[str, int] = field(default_factory=dict)  # Cells of each label, in order of appearance.
    numbers: list[float] = field(default_factory=list)
    returns: int = 0  # Runs of a level that had been seen before.
    counted: int = 0  # The rows that `levels` covers.
    odd: str = ""  # Why the levels look like no category's.
    reported: bool = False  # Whether the log has said that the field is not being used.

    @property
    def current(self) -> str:
        return self.runs[-1] if self.runs else ""

    @property
    def may_be_number(self) -> bool:
        words = filterfalse(_PLACEHOLDER.fullmatch, self.levels)
        return bool(self.numbers) or not any(islice(words, _STRAY_WORDS, None))

    def observe(self, row: int, label: str, number: float) -> None:
        """Take in a cell. The rows since the last call all held `current`."""
        label = label[: MAX_TEXT + 1]
        if self.current:
            self.levels[self.current] += row - self.counted
        self.counted = row + 1
        if label != self.current:
            self.starts.append(row)
            self.runs.append(label)
            self.returns += label in self.levels
        if math.isfinite(number) and self.may_be_number:
            self.numbers.append(number)
        if label:
            is_new = label not in self.levels
            self.levels[label] = self.levels.get(label, 0) + 1
            if is_new and not self.odd and not self.numbers:
                self.odd = _oddness(label)

    def reconsider(self, limit: float) -> None:
        """Take a field that began with words for a number, if nearly all its cells have been numbers."""
        values = {label: read_number(label) for label in self.levels}
        numeric = {label: value for label, value in values.items() if math.isfinite(value)}
        cells = sum(self.levels[label] for label in numeric)
        words = sum(self.levels.values()) - cells
        # No row was rejected for the size of these numbers, so one may be too large for a term.
        if cells >= _NUMBERS_PER_WORD * words and all(abs(value) <= limit for value in numeric.values()):
            runs = zip(self.runs, self.starts, [*self.starts[1:], self.counted], strict=True)
            past = (
                numeric[label] for label, start, end in runs if label in numeric for _ in range(start, end)
            )
            self.numbers = list(islice(past, SETTLING_VALUES))

    def next_look(self) -> int:
        """The row at which to judge again, even if the current run goes on."""
        if self.numbers:
            return 0
        if not self.current or self.starts == [0]:
            return 2**62
        run = self.counted - self.starts[-1]
        return self.counted + (0 if run < 4 else run // 2)

    def judge(self, *, named: bool, max_levels: int) -> tuple[Verdict, str]:
        """The verdict and, for leaving out, its cause. A `named` field is one that the user asked for."""
        if self.numbers:
            ready = len(self.numbers) >= SETTLING_VALUES or self.counted <= _YOUNG_ROWS
            return Verdict.NUMBER if ready or len(self.runs) > _MAX_RUNS else Verdict.WAIT, ""
        distinct, cells = len(self.levels), sum(self.levels.values())
        odd = _look_encoded(self.levels) or ("" if named else self.odd)
        if odd:
            patient = (cells if odd == _LONG else distinct) <= _STRAY_WORDS and len(self.runs) <= _MAX_RUNS
            return Verdict.WAIT if patient else Verdict.LEAVE_OUT, odd
        least = _ENOUGH_CELLS if all(map(_PLACEHOLDER.fullmatch, self.levels)) else _STRAY_WORDS + 1
        if self._repeats(distinct, cells) or (named and distinct > 1 and cells >= least):
            return Verdict.WAIT if self._turns_to_numbers(cells) else Verdict.CATEGORY, ""
        cause = _UNITS if all(map(_WITH_UNIT.fullmatch, self.levels)) else _UNREPEATED
        # Levels that come in turn, as in a panel, repeat only after all of them have been seen.
        hopeless = distinct > max(max_levels, _MAX_UNREPEATED) or len(self.runs) > max(
            _MAX_RUNS, 2 * max_levels
        )
        return Verdict.LEAVE_OUT if hopeless else Verdict.WAIT, cause

    def _turns_to_numbers(self, cells: int) -> bool:
        """Whether only numbers have come since the first one. Small whole numbers repeat like levels."""
        numeric = [math.isfinite(read_number(label)) for label in self.runs if label]
        return cells <= _MAX_UNREPEATED and numeric[-1] and numeric == sorted(numeric)

    def _repeats(self, distinct: int, cells: int) -> bool:
        if all(map(_PLACEHOLDER.fullmatch, self.levels)):
            return False
        if distinct == 1:
            # One word and gaps: a flag, unless it is the placeholder of a number that is still to come.
            return _ENOUGH_CELLS <= cells < self.counted
        if 2 * (cells - distinct) < distinct:
            return False
        # An order number repeats too, on the lines of one order, but it does not come back.
        comes_back = 2 * self.returns >= distinct or cells >= max(_ENOUGH_CELLS, _LONG_RUN * distinct)
        return comes_back or not any(map(_DIGIT.search, self.levels))


def _oddness(label: str) -> str:
    if len(label) > MAX_TEXT:
        return _LONG
    return "it holds times or identifiers" if _TIME_OR_HASH.search(label) else ""


def _look_encoded(levels: dict[str, int]) -> str:
    """Kafka Connect's decimals without their schema. "Oslo" is base64 too, so most must look scrambled."""
    if all(map(_BASE64.fullmatch, levels)):
        scrambled = sum(
            bool(_SCRAMBLED.search(level)) or read_number(level) == MISWRITTEN for level in levels
        )
        if 2 * scrambled > len(levels):
            return "it holds base64, perhaps decimals (set the connector's decimal.format=NUMERIC)"
    return ""
