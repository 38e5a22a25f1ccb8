"""Pieces of SQL that PostgreSQL, DuckDB and SQLite all read alike."""

from collections.abc import Iterable, Sequence

DIGITS = "'0123456789'"
IN_SQLITE = "1 <> '1'"  # The others read the text as a number.
_LIST = 4  # DuckDB makes a join of each longer list.
_RUN = 64  # Operands between brackets. An expression may be 1,000 deep, and each operator adds one.


def number(value: float) -> str:
    """Without an exponent it would be an integer, or in DuckDB a DECIMAL."""
    digits = repr(float(value))
    return digits if "e" in digits else digits.removesuffix(".0") + "e0"


def text(value: str) -> str:
    if "\0" in value:  # PostgreSQL's text cannot hold it, and it would end the statement in the others.
        return "NULL"
    quoted = "'" + value.replace("'", "''") + "'"
    if "\\" not in value:
        return quoted
    # The same text, whether or not the server takes a backslash for an escape.
    return "(" + quoted.replace("\\", r"' || substr('\\', 1, 1) || '") + ")"


def double(value: str) -> str:
    return f"CAST({value} AS DOUBLE PRECISION)"


def among(value: str, texts: Iterable[str]) -> str:
    listed = list(map(text, texts))
    runs = (", ".join(listed[start : start + _LIST]) for start in range(0, len(listed), _LIST))
    return chained(" OR ", [f"{value} IN ({run})" for run in runs])


def minus(value: str, amount: float) -> str:
    return f"({value} - {number(amount)})" if amount else value


def case(branches: Iterable[tuple[str, str]], otherwise: str | None = None, *, of: str = "") -> str:
    """With `of`, each branch has a value of that, and else a condition."""
    whens = [f"WHEN {test} THEN {result}" for test, result in branches]
    if not whens:
        return otherwise or "NULL"
    return " ".join(filter(None, ["CASE", of, *whens, otherwise and f"ELSE {otherwise}", "END"]))


def clipped(value: str, low: float | None, high: float | None) -> str:
    ends = [(sign, number(end)) for sign, end in (("<", low), (">", high)) if end is not None]
    return case(((f"{value} {sign} {end}", end) for sign, end in ends), value)


def chained(operator: str, operands: Sequence[str]) -> str:
    if len(operands) > _RUN:
        runs = (operands[start : start + _RUN] for start in range(0, len(operands), _RUN))
        return chained(operator, [chained(operator, run) for run in runs])
    return f"({operator.join(operands)})"
