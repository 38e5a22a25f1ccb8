"""Many keys' sums as one sum, and a table of the numbers and levels in which they differ.

A CASE with thousands of branches is correct too, but PostgreSQL would compile it for minutes.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from stream_lr.scoring.sql.syntax import case, number

_LITERAL = re.compile(r"('(?:[^']|'')*'|-?[0-9][0-9.]*e[-+]?[0-9]+)")  # As `text` and `number` write them.


class Table:
    def __init__(self, keys: Sequence[str], joined: str) -> None:
        """`joined` is the mark that stands before each of its columns."""
        self.columns: dict[tuple[str, ...], str] = {}  # Their names, by their cells.
        self._keys, self._joined = keys, joined

    def merged(self, parts: Mapping[str, Sequence[str]]) -> list[str]:
        """Parts of a sum that is right for any key. Those that differ only in their literals become one."""
        slots: defaultdict[tuple[tuple[str, ...], int], dict[str, list[str]]] = defaultdict(dict)
        for key, own in parts.items():
            seen: Counter[tuple[str, ...]] = Counter()
            for pieces in map(_LITERAL.split, own):
                shape = tuple(pieces[::2])
                slots[shape, seen[shape]][key] = pieces[1::2]
                seen[shape] += 1
        return [self._part(shape, literals) for (shape, _), literals in slots.items()]

    def _part(self, shape: Sequence[str], literals: Mapping[str, Sequence[str]]) -> str:
        sql, tests = shape[0], []
        for place, piece in enumerate(shape[1:]):
            values = {own[place] for own in literals.values()}
            if len(literals) < len(self._keys) and not place:
                tests.append((f"{self._column(literals, 0)} IS NULL", number(0)))
            sql += (values.pop() if len(values) == 1 else self._column(literals, place)) + piece
        return case(tests, sql)

    def _column(self, literals: Mapping[str, Sequence[str]], place: int) -> str:
        cells = tuple(literals[key][place] if key in literals else "NULL" for key in self._keys)
        return self._joined + self.columns.setdefault(cells, f"_lr_cell_{len(self.columns)}")
