"""Rewrites a file's numbers with decimal commas or thousands separators in the plain form."""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from stream_lr.arrays import Floats, Ints
from stream_lr.errors import StreamLRError
from stream_lr.formats.files.blocks import Mask, Texts, plain_numbers
from stream_lr.rows.amounts import SIGNS
from stream_lr.rows.arrow import as_arrow, cells_of, matching

_SPACES = " \u00a0\u202f\u2009"
_SPACE = f"[{_SPACES}]"


def _number(mark: str, other: str) -> str:
    separators = (f"[{other}]", "['’]", _SPACE)
    grouped = "|".join(f"[1-9][0-9]{{0,2}}{gap}(?:[0-9]{{2,3}}{gap})*[0-9]{{3}}" for gap in separators)
    return f"[-+−]?(?:(?:{grouped}|[0-9]+)(?:[{mark}][0-9]+)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"


_NUMBERS = {".": _number(".", ","), ",": _number(",", ".")}
_SIGN = f"[A-Z]{{0,3}}[{SIGNS}]"
_CURRENCY = rf"{_SIGN}|(?:[A-Z]{{3}}|kr\.?|Fr\.|R[sp]?\.?){_SPACE}"
_UNIT = rf"[^-+0-9{_SPACES}.,:;|'’()\t][^{_SPACES},;|\t]{{0,11}}(?: [^0-9 ,;|\t]{{1,6}})?"
# A number with its currency or unit, for both Python's expressions and Arrow's.
AMOUNT = re.compile(
    rf"^(?P<before>[({_SPACES}]*(?:[-+−]?(?:{_CURRENCY})[({_SPACES}]*)?)"
    rf"(?P<digits>{'|'.join(_NUMBERS.values())})(?P<after>[-)]?{_SPACE}*(?:{_UNIT})?\)?{_SPACE}*)$"
)
# A spreadsheet's accounting format has brackets for a negative amount, and a dash for zero.
_ACCOUNTING = {
    rf"^\(?({_SIGN}){_SPACE}*\(?([0-9][0-9.,'’{_SPACES}]*)\)$": r"-\1\2",
    rf"^\(([0-9][0-9.,'’{_SPACES}]*{_SIGN})\)$": r"-\1",
    rf"^({_SIGN}){_SPACE}*-$": r"\10",
    rf"^-{_SPACE}*({_SIGN})$": r"0 \1",
}
_UNPLAIN = f"[,'’−{_SPACES}]|[.].*[.]"
_FEW = 3  # Fewer cells than this may all be typing slips.
_MANY = 20
_SAMPLE = 200


class Numerals(NamedTuple):
    """A column of numbers as they were written."""

    cells: Texts
    digits: Texts  # Without the currency or unit.
    parts: Texts | None  # The groups of AMOUNT, if any cell has more than digits.
    typed: Mask | None  # Cells that were never text, and so have no mark.
    is_plain: bool

    @classmethod
    def of(cls, cells: Texts, typed: Mask | None, is_plain: bool) -> "Numerals":
        if is_plain or not matching(cells, f"[^-+0-9.,'’{_SPACES}NA]").any():
            digits = cells if is_plain else pc.utf8_trim(cells, _SPACES)
            return cls(cells, digits, None, typed, is_plain or not matching(digits, _UNPLAIN).any())
        parts = pc.extract_regex(cells, AMOUNT.pattern)
        digits = pc.struct_field(parts, "digits")
        return cls(cells, digits, parts, typed, not matching(digits, _UNPLAIN).any())

    def read_with(self, mark: str) -> Mask:
        """The cells that have a separator, and are numbers if this is the decimal mark."""
        found = matching(self.digits, f"[.,'’−{_SPACES}]")
        if found.any():
            found &= matching(self.digits, f"^(?:{_NUMBERS[mark]})$")
            found &= ~matching(self.cells, r"^[0-9]+(\.[0-9]+){3}$")  # An IP address.
        return found if self.typed is None else found & ~self.typed

    def rewritten(self, mark: str) -> "Numerals":
        if (self.is_plain and mark == ".") or not (found := self.read_with(mark)).any():
            return self
        digits = self.digits
        for sign in f".,'’{_SPACES}".replace(mark, ""):
            digits = pc.replace_substring(digits, sign, "")
        cells = digits = pc.replace_substring(pc.replace_substring(digits, ",", "."), "−", "-")
        if self.parts is not None:  # The last argument goes between the others.
            cells = pc.binary_join_element_wise(self.parts.field("before"), self.parts.field("after"), digits)
        chosen = as_arrow(found)
        return self._replace(
            cells=pc.if_else(chosen, cells, self.cells), digits=pc.if_else(chosen, digits, self.digits)
        )

    def amounts(self, others: Floats) -> Floats:
        """The values whatever their unit, and `others` for the cells that have none."""
        if self.parts is None:
            return others
        values = cells_of(self.digits).numbers if (plain := plain_numbers(self.digits)) is None else plain
        is_negative = matching(self.parts.field("before"), "[-−(]")
        return np.where(np.isfinite(values), np.where(is_negative, -values, values), others)


def without_accounting(cells: Texts) -> Texts:
    if matching(cells, f"{_SIGN}.*[-)]|-{_SPACE}*{_SIGN}{_SPACE}*$").any():
        cells = pc.utf8_trim(cells, _SPACES)
        for pattern, plain in _ACCOUNTING.items():
            cells = pc.replace_substring_regex(cells, pattern, plain)
    return cells


def holds_amounts(cells: Texts) -> bool:
    """Whether a column is mostly numbers in one unit. "1,6 TDI" and "2,0 GTI" are labels."""
    filled = cells.filter(as_arrow(~matching(cells, r"(?i)^\s*(#?n/?a|nan|null|-)?\s*$")))
    sample = (
        filled[:: len(filled) // _SAMPLE + 1].to_pylist() if len(filled) > _SAMPLE else filled.to_pylist()
    )
    found = filter(None, map(AMOUNT.fullmatch, sample))
    units = Counter(re.sub(r"[-+−()\s]", "", match["before"] + match["after"]) for match in found)
    bare, commonest = units.pop("", 0), max(units.values(), default=0)
    return 2 * (bare + commonest) >= len(sample) and bare + commonest >= 0.8 * (bare + units.total())


def _leader(votes: Counter[str], ambiguous: int = 0) -> str | None:
    """The mark of nearly all votes, if they are enough to speak for so many ambiguous cells."""
    mark = max(_NUMBERS, key=lambda mark: votes[mark])
    enough = votes[mark] >= max(min(ambiguous, _FEW), ambiguous / _MANY)
    return mark if enough and votes[mark] > _FEW * (votes.total() - votes[mark]) else None


class DecimalMarks:
    """Each column's decimal mark: the user's, else what the column shows, else what the file shows."""

    def __init__(self, given: str | None, delimiter: str, file: str) -> None:
        self._given, self._delimiter, self._file = given, delimiter, file
        self.used: dict[str, str] = {}  # The marks that cells have been read with. None ever changes.
        self._sure: set[str] = set()  # The columns whose mark is known well enough for ambiguous cells.
        self._votes: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def with_points(self, name: str, cells: Texts) -> tuple[Texts, Floats] | None:
        """The fast lane, for a column that is known to have decimal commas and has no other separator."""
        if (
            self.used.get(name) != ","
            or not (self._given or name in self._sure)
            or matching(cells, "[.]").any()
        ):
            return None
        numbers = plain_numbers(cells := pc.replace_substring(cells, ",", "."))
        return None if numbers is None else (cells, numbers)

    def rewrite(self, columns: dict[str, Numerals], lines: Ints) -> dict[str, Numerals]:
        is_plain = all(column.is_plain for column in columns.values())
        if self._given:
            self.used |= dict.fromkeys(columns, self._given)
        # Files with semicolons come from where "1.234" may well be a thousand and more.
        elif not is_plain or self._delimiter == ";" or "," in self.used.values():
            self._decide({name: column for name, column in columns.items() if name not in self._sure}, lines)
        else:
            for name in columns.keys() - self.used.keys():
                if columns[name].read_with(".").any():
                    self.used[name] = "."
        return {name: column.rewritten(self.used.get(name, ".")) for name, column in columns.items()}

    def _decide(self, columns: dict[str, Numerals], lines: Ints) -> None:
        ambiguous = {}
        for name, column in columns.items():
            point, comma = column.read_with("."), column.read_with(",")
            self._votes[name] += Counter({".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())})
            ambiguous[name] = point & comma & matching(column.digits, "[.,]")
        in_file = sum(self._votes.values(), Counter[str]())
        for name, where in ambiguous.items():
            own, doubts = self._votes[name], columns[name].digits.filter(as_arrow(where))
            mark = self._shown(own, in_file - own, doubts)
            if len(doubts) and (mark is None or mark != self.used.get(name, mark)):
                raise self._question(name, doubts[0].as_py(), lines[where][0])
            if len(doubts) or own:
                # With the point, a cell that has a decimal comma is rejected, and nothing is guessed.
                used = self.used.setdefault(name, mark or ".")
                if len(doubts) or own[used] >= _MANY:
                    self._sure.add(name)

    def _shown(self, own: Counter[str], others: Counter[str], doubts: Texts) -> str | None:
        """The mark that the column's votes, and the other columns', leave no doubt about."""
        count = len(doubts)
        if mark := _leader(own, count):
            is_opposed = _leader(others) not in (None, mark)
            return None if is_opposed and own[mark] < max(count, _FEW) else mark
        mark = _leader(own + others, count)
        if mark == "." or self._delimiter == ";":
            return mark if mark and (not count or own[mark] == own.total()) else None
        has_commas = own[","] or others[","] or matching(doubts, ",").any()
        return None if has_commas else "."

    def _question(self, name: str, cell: str, line: int) -> StreamLRError:
        point, comma = cell.replace(",", ""), cell.replace(".", "").replace(",", ".")
        return StreamLRError(
            f"In {self._file}, {name!r} holds {cell!r} on line {line}, which is {point} with a decimal point "
            f"and {comma} with a decimal comma, and the other cells do not settle it; "
            "pass --decimal . or --decimal , to say which."
        )
