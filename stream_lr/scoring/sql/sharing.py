"""Values that an expression uses more than once: written out at each use, or named in a subquery."""

import re
from collections.abc import Iterable, Sequence

_MARK = re.compile("\0([0-9]+)\0")  # No name or text in the SQL has a NUL.
_SHORT = 20_000  # Characters.
MOST_COLUMNS = 1600  # PostgreSQL allows a subquery 1,664.


class Sharing:
    def __init__(self) -> None:
        self.needs_names = False
        self._marks: dict[str, str] = {}  # By their SQL, which may hold earlier marks.
        self._join_at, self._table, self._table_width = -1, "", 0

    def __call__(self, sql: str) -> str:
        """A mark that stands for this value until `finished`."""
        return self._marks.setdefault(sql, f"\0{len(self._marks)}\0")

    def join(self, key: str) -> str:
        """A mark to put before each name of a column of the `table`. With no such key, all is NULL."""
        self._join_at, self.needs_names = len(self._marks), True
        return self(f" JOIN _lr_keys ON _lr_key = {key}")

    def table(self, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        """Each row begins with its key."""
        names, values = ", ".join(["_lr_key", *columns]), ",\n".join(f"({', '.join(row)})" for row in rows)
        self._table, self._table_width = f"_lr_keys({names}) AS MATERIALIZED (VALUES\n{values})", len(columns)

    def finished(self, sql: str) -> str:
        values = [*self._marks, sql]
        named, spelled = self._to_name(values), list[str]()
        levels: list[int] = []  # For each value, the step after which it is known.
        steps: dict[int, list[str]] = {}
        joins: dict[int, str] = {}
        for at, value in enumerate(values):
            spelled.append(_MARK.sub(lambda mark: spelled[int(mark[1])], value))
            levels.append(max((levels[used] for used in _uses(value)), default=0) + (at in named))
            if at in named:
                columns = steps.setdefault(levels[at], ["*"] * (levels[at] > 1))
                if at == self._join_at:
                    joins[levels[at]], spelled[at] = spelled[at], ""
                else:
                    columns.append(f"{spelled[at]} AS _lr_{at}")
                    spelled[at] = f"_lr_{at}"
        if not steps:
            return spelled[-1]
        tables = [_step(level, steps[level], joins.get(level, "")) for level in sorted(steps)]
        listed = ",\n".join([self._table] * bool(joins) + tables)
        return f"(WITH {listed}\nSELECT {spelled[-1]}\nFROM _lr_step_{len(steps)})"

    def _to_name(self, values: Sequence[str]) -> set[int]:
        """None, if the last value is short with all the others written out."""
        sizes: list[int] = []
        for value in values:
            sizes.append(len(value) + sum(sizes[at] for at in _uses(value)))
        if sizes[-1] <= _SHORT and not self.needs_names:
            return set()
        joined = [self._join_at] * (self._join_at >= 0)
        needed = {*_uses(values[-1]), *joined}
        for at in reversed(range(len(values))):
            needed.update(_uses(values[at]) if at in needed else ())
        return set(sorted(needed)[: MOST_COLUMNS - self._table_width])


def _uses(sql: str) -> list[int]:
    return [int(mark) for mark in _MARK.findall(sql)]


def _step(level: int, columns: list[str], join: str) -> str:
    """The offset keeps a planner from writing the columns out again."""
    listed, source = ",\n  ".join(columns), f" FROM _lr_step_{level - 1}" * (level > 1)
    return f"_lr_step_{level} AS (SELECT {listed}{source}{join} LIMIT 1 OFFSET 0)"
