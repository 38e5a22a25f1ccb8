"""Decides from a field's cells so far whether it is a number, a category, or of no use."""

import math
import re
from enum import Enum, auto
from itertools import filterfalse, islice

from msgspec import Struct, field

from stream_lr.features.identifiers import IDENTIFIERS, TIMES
from stream_lr.rows.amounts import is_hex, is_money, read_amount
from stream_lr.rows.cells import MAX_TEXT, MISWRITTEN, TEXT, read_number

SETTLING_VALUES = 3  # The median of three cannot be one wild value.
YOUNG_ROWS = 32  # A model this young takes a number at once; it may never get three.
_STRAY_WORDS = 2
_NUMBERS_PER_WORD = 4  # With so many, the words that a field began with were strays.
_MAX_RUNS = 1024
_MAX_UNREPEATED = 128
_LONG_RUN = 8
_ENOUGH_CELLS = 20
_KEYED_RISING, _KEYED_UNREPEATED = 6, 32  # Each cell of an undecided field is slow, and every key decides.
_PLACEHOLDER = re.compile(r"none|nil|undefined|unknown|missing|error|#.*[!?]|[-–—?.]+", re.IGNORECASE)

_MONTH = r"(?i:jan|feb|m[aä]r|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]{0,6}\.?"
_TIME = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/. ] ?\d\d?[-/. ] ?(?:19|20)\d\d|\d\d?/\d\d?/\d\d|\d\d?:\d\d:\d\d"
    r"|^[0-3]\d([-.])[0-3]\d\1\d\d(?![-.\d])|^\d{8}[T _-]\d{4}|\d{4}[年년]|^/Date\("
    r"|^(?:19|20)\d\d(?:[-/](?:0[1-9]|1[0-2])|-?W\d\d(?:-\d)?|[- ]?Q[1-4])$"
    r"|^(?:0?[1-9]|1[0-2])/(?:19|20)\d\d$"
    r"|(?:\d\d?[ .-]+(?:de )?[^\W\d]{3,9}(?: de)?|[A-Za-z]{3,9}\.? \d\d?(?:st|nd|rd|th)?)"
    r"[ ,.-]+(?:19|20)\d\d\b"
    rf"|^(?:\d{{1,4}}(?:st|nd|rd|th)?[-/ ]?)?{_MONTH}[-/ ]?\d{{2,4}}\b|^\d\d?[- ]{_MONTH}$"
)
_HASH = re.compile(r"[0-9a-fA-F]{8}-[0-9a-fA-F]{4}-|[0-9a-fA-F]{24}")
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]{2}")
# Three bytes need no padding. No word has such a mixture of cases, or of cases and digits.
_SCRAMBLED = re.compile(
    r".*=|(?=.*[a-z])(?=.*[A-Z])(?:[a-z][A-Z](?:[a-z][A-Z]|[A-Z][a-z])|[A-Z]{2}[a-z][A-Z]"
    r"|(?=.?[A-Za-z][\d+]+[A-Za-z]).{4})"
)
_DIGIT = re.compile(r"\d")

UNREPEATED = "its values do not repeat, like identifiers"
_LONG = "it holds long text"
_MIXED = "it holds numbers in different units (send them all in one)"
_SEPARATED = "it holds amounts whose separators could be misread (write them like 1234.5 kg)"


class Verdict(Enum):
    WAIT = auto()
    NUMBER = auto()
    CATEGORY = auto()
    LEAVE_OUT = auto()


class Candidate(Struct, omit_defaults=True):
    """A field that has no terms yet. It remembers its cells, so that its terms can cover the earlier rows."""

    starts: list[int] = field(default_factory=list)  # The first row of each run of equal cells.
    runs: list[str] = field(default_factory=list)  # That run's label; empty for missing cells.
    levels: dict[str, int] = field(default_factory=dict)  # Cells of each label, in order of appearance.
    numbers: list[float] = field(default_factory=list)
    returns: int = 0  # Runs of a level that had been seen before.
    counted: int = 0  # The rows that `levels` covers.
    odd: str = ""  # Why the levels look like no category's.
    reported: bool = False  # Whether the log has said that the field is not being used.
    identifies: bool = False  # Its name makes whole numbers labels.
    unit: str | None = ""  # Of its amounts; None once there have been two.
    amounts: list[float] = field(default_factory=list)

    @property
    def current(self) -> str:
        return self.runs[-1] if self.runs else ""

    @property
    def may_be_number(self) -> bool:
        words = list(islice(filterfalse(_PLACEHOLDER.fullmatch, self.levels), _STRAY_WORDS + 1))
        wordy = len(words) > _STRAY_WORDS or self.identifies or self.amounts or any(map(is_hex, words))
        return bool(self.numbers) or not wordy

    @property
    def _shows_unit(self) -> bool:
        """One text again and again, such as `3 beds`, may be the first level of a sorted category."""
        if not (self.amounts and read_amount(self.current)):
            return False
        return self._is_sure_unit or min(self.amounts) < max(self.amounts) or MISWRITTEN in self.amounts

    @property
    def _is_sure_unit(self) -> bool:
        return self.unit == "%" or is_money(self.unit or "")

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
        elif math.isinf(number) and self.unit is not None and not (any(self.numbers) or self.identifies):
            self._take_amount(label)
        if label:
            is_new = label not in self.levels
            self.levels[label] = self.levels.get(label, 0) + 1
            if is_new and not self.odd and not self.numbers:
                self.odd = oddness(label)

    def _take_amount(self, label: str) -> None:
        if amount := read_amount(label):
            self.numbers = []  # Zeros need no unit.
            self.unit = amount.unit if self.unit in ("", amount.unit) else None
            self.amounts = [*self.amounts, amount.value] if self.unit else []

    def reconsider(self, limit: float) -> None:
        """Take a field that began with words for a number, if nearly all its cells have been numbers."""
        values = {label: read_number(label) for label in self.levels}
        numeric = {label: value for label, value in values.items() if math.isfinite(value)}
        cells = sum(self.levels[label] for label in numeric)
        if self.amounts and not any(numeric.values()):  # Zeros need no unit.
            return
        hexes = sum(count for label, count in self.levels.items() if is_hex(label))  # Often all digits.
        words = sum(self.levels.values()) - cells + (_NUMBERS_PER_WORD - 1) * hexes
        # No row was rejected for the size of these numbers, so one may be too large for a term.
        if cells >= _NUMBERS_PER_WORD * words and all(abs(value) <= limit for value in numeric.values()):
            runs = zip(self.runs, self.starts, [*self.starts[1:], self.counted], strict=True)
            past = (
                numeric[label] for label, start, end in runs if label in numeric for _ in range(start, end)
            )
            self.numbers, self.amounts = list(islice(past, SETTLING_VALUES)), []

    def next_look(self) -> int:
        """The row at which to judge again, even if the current run goes on."""
        if self.numbers or self._shows_unit:
            return 0
        if not self.current or self.starts == [0]:
            return 2**62
        run = self.counted - self.starts[-1]
        return self.counted + (0 if run < 4 else run // 2)

    def judge(self, *, named: bool, max_levels: int, keyed: bool, crowded: bool) -> tuple[Verdict, str]:
        """The verdict and, for leaving out, its cause. A `named` field is one that the user asked for."""
        if self.numbers:
            # Terms make a large model slow, so a name that was only in a few adjacent rows gets none.
            lasts = not crowded or self.counted - self.starts[0] > YOUNG_ROWS
            ready = (len(self.numbers) >= SETTLING_VALUES and lasts) or self.counted <= YOUNG_ROWS
            return Verdict.NUMBER if ready or len(self.runs) > _MAX_RUNS else Verdict.WAIT, ""
        distinct, cells = len(self.levels), sum(self.levels.values())
        if self._shows_unit and (verdict := self._judge_amounts()):
            return verdict, _SEPARATED * (verdict is Verdict.LEAVE_OUT)
        odd = _look_encoded(self.levels) or ("" if named else self.odd)
        if odd:
            patient = (cells if odd == _LONG else distinct) <= _STRAY_WORDS and len(self.runs) <= _MAX_RUNS
            return Verdict.WAIT if patient else Verdict.LEAVE_OUT, odd
        least = _ENOUGH_CELLS if all(map(_PLACEHOLDER.fullmatch, self.levels)) else _STRAY_WORDS + 1
        if self._repeats(distinct, cells) or (named and distinct > 1 and cells >= least):
            return Verdict.WAIT if self._turns_to_numbers(cells) else Verdict.CATEGORY, ""
        if keyed and self.identifies and distinct == cells and self._never_repeats(max_levels):
            return Verdict.LEAVE_OUT, IDENTIFIERS
        cause = _MIXED if self.unit is None and all(map(read_amount, self.levels)) else UNREPEATED
        # Levels that come in turn, as in a panel, repeat only after all of them have been seen.
        hopeless = distinct > max(max_levels, _MAX_UNREPEATED) or len(self.runs) > max(
            _MAX_RUNS, 2 * max_levels
        )
        return Verdict.LEAVE_OUT if hopeless else Verdict.WAIT, cause

    def guess(self) -> Verdict:
        """For a field that cannot wait: whatever its first real cell is."""
        if self.numbers or (self.amounts and MISWRITTEN not in self.amounts):
            return Verdict.NUMBER
        return Verdict.WAIT if all(map(_PLACEHOLDER.fullmatch, self.levels)) else Verdict.CATEGORY

    def _judge_amounts(self) -> Verdict | None:
        words = [label for label in self.levels if read_number(label) == TEXT and not read_amount(label)]
        strays = sum(self.levels[word] for word in filterfalse(_PLACEHOLDER.fullmatch, words))
        if len(words) > _MAX_UNREPEATED or strays > _STRAY_WORDS * SETTLING_VALUES:
            self.unit, self.amounts = None, []
            return None
        if self._is_sure_unit and self.counted <= YOUNG_ROWS:
            needed = 1
        else:  # 12A may be a seat.
            needed = _LONG_RUN if re.fullmatch(r"\d+[A-Za-z]", self.current) else SETTLING_VALUES
        if len(self.amounts) < max(needed, _NUMBERS_PER_WORD * strays):
            return Verdict.WAIT
        return Verdict.LEAVE_OUT if MISWRITTEN in self.amounts else Verdict.NUMBER

    def _never_repeats(self, max_levels: int) -> bool:
        """Whether distinct labels are too many, and too far apart, for a category's that come in turn."""
        if not _KEYED_RISING <= len(self.levels) <= _KEYED_UNREPEATED:
            return False
        values = list(map(read_number, self.levels))
        enough = len(values) == _KEYED_UNREPEATED or values == sorted(values)
        return enough and all(map(math.isfinite, values)) and max(values) - min(values) > max_levels

    def _turns_to_numbers(self, cells: int) -> bool:
        """Whether only numbers have come since the first one. Small whole numbers repeat like levels."""
        if self.identifies:
            return False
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


def oddness(label: str) -> str:
    if len(label) > MAX_TEXT:
        return _LONG
    return IDENTIFIERS if _HASH.search(label) else TIMES if _TIME.search(label) else ""


def _look_encoded(levels: dict[str, int]) -> str:
    """Kafka Connect's decimals without their schema. "Oslo" is base64 too, so several must be no words."""
    if all(map(_BASE64.fullmatch, levels)):
        scrambled = sum(map(bool, map(_SCRAMBLED.fullmatch, levels)))
        if scrambled >= max(2, len(levels) / 4):
            return "it holds base64, perhaps decimals (set the connector's decimal.format=NUMERIC)"
    return ""
