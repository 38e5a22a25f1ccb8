"""Rewrites a file's numbers with decimal commas or thousands separators in the plain form."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from stream_lr.errors import StreamLRError
from stream_lr.rows.cells import clean


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}(?P<group>[{other}'’\s])(?:[0-9]{{2,3}}(?P=group))*[0-9]{{3}}"
    return re.compile(rf"[-+−]?(?:{grouped}|[0-9]+|(?=[{mark}]))(?:[{mark}][0-9]+)?(?:[eE][-+]?[0-9]+)?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_FEW = 3  # Fewer cells than this may all be typing slips.
_MANY = 20
_IP_ADDRESS = re.compile(r"[0-9]+(?:\.[0-9]+){3}")


def _plain(cell: str, mark: str) -> str | None:
    """The cell in plain form, if it is a number with this decimal mark."""
    match = _PATTERNS[mark].fullmatch(clean(cell))
    if not match or not match[0] or _IP_ADDRESS.fullmatch(match[0]):
        return None
    return match[0].replace(match["group"] or " ", "").replace(mark, ".").replace("−", "-")


def _sort_out(cells: Sequence[str]) -> tuple[Counter[str], Counter[str]]:
    """How many cells are numbers with only the one mark or the other; and those, like "1,234", with both."""
    votes: Counter[str] = Counter()
    ambiguous: Counter[str] = Counter()
    for cell, count in Counter(cell for cell in cells if "." in cell or "," in cell).items():
        match [mark for mark in _PATTERNS if _plain(cell, mark)]:
            case [mark]:
                votes[mark] += count
            case [_, _]:
                ambiguous[cell] = count
    return votes, ambiguous


def _leader(votes: Counter[str], ambiguous: int = 0) -> str | None:
    """The mark of nearly all votes, if they are enough to speak for so many ambiguous cells."""
    mark = max(_PATTERNS, key=lambda mark: votes[mark])
    enough = votes[mark] >= max(min(ambiguous, _FEW), ambiguous / _MANY)
    return mark if enough and votes[mark] > _FEW * (votes.total() - votes[mark]) else None


class DecimalMarks:
    """Each column's decimal mark: the user's, else what the column shows, else what the file shows."""

    def __init__(self, given: str | None, delimiter: str, file: str) -> None:
        self._given, self._delimiter, self._file = given, delimiter, file
        self.used: dict[str, str] = {}  # The marks that cells have been read with. None ever changes.
        self._sure: set[str] = set()  # The columns whose mark is known well enough for ambiguous cells.
        self._votes: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def rewrite(
        self, columns: dict[str, Sequence[str]], miswritten: set[str], lines: list[int]
    ) -> dict[str, list[str]]:
        """The columns that needed it, in plain form. `miswritten` ones hold a number that is not plain."""
        if self._given:
            self.used |= dict.fromkeys(columns, self._given)
        # Files with semicolons come from where "1.234" may well be a thousand and more.
        elif miswritten or self._delimiter == ";" or "," in self.used.values():
            self._decide({name: cells for name, cells in columns.items() if name not in self._sure}, lines)
        else:
            for name in columns.keys() - self.used.keys():
                cells = columns[name]
                if "." in "".join(cells) and any("." in cell and _plain(cell, ".") for cell in cells):
                    self.used[name] = "."
        rewritten = {}
        for name, cells in columns.items():
            mark = self.used.get(name, ".")
            if name in miswritten or mark == ",":
                plain = {cell: _plain(cell, mark) or cell for cell in set(cells)}
                rewritten[name] = [plain[cell] for cell in cells]
        return rewritten

    def _decide(self, columns: dict[str, Sequence[str]], lines: list[int]) -> None:
        ambiguous = {}
        for name, cells in columns.items():
            votes, ambiguous[name] = _sort_out(cells)
            self._votes[name] += votes
        in_file = sum(self._votes.values(), Counter[str]())
        for name, doubts in ambiguous.items():
            own = self._votes[name]
            mark = self._shown(own, in_file - own, doubts)
            if doubts and (mark is None or mark != self.used.get(name, mark)):
                cell = next(iter(doubts))
                raise self._question(name, cell, lines[columns[name].index(cell)])
            if doubts or own:
                # With the point, a cell that has a decimal comma is rejected, and nothing is guessed.
                used = self.used.setdefault(name, mark or ".")
                if doubts or own[used] >= _MANY:
                    self._sure.add(name)

    def _shown(self, own: Counter[str], others: Counter[str], doubts: Counter[str]) -> str | None:
        """The mark that the column's votes, and the other columns', leave no doubt about."""
        count = doubts.total()
        if mark := _leader(own, count):
            is_opposed = _leader(others) not in (None, mark)
            return None if is_opposed and own[mark] < max(count, _FEW) else mark
        mark = _leader(own + others, count)
        if mark == "." or self._delimiter == ";":
            return mark if mark and (not count or own[mark] == own.total()) else None
        has_commas = own[","] or others[","] or any("," in cell for cell in doubts)
        return None if has_commas else "."

    def _question(self, name: str, cell: str, line: int) -> StreamLRError:
        return StreamLRError(
            f"In {self._file}, {name!r} holds {cell.strip()!r} on line {line}, which is {_plain(cell, '.')} "
            f"with a decimal point and {_plain(cell, ',')} with a decimal comma, and the other cells do not "
            "settle it; pass --decimal . or --decimal , to say which."
        )
