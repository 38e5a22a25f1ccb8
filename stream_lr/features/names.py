"""The names of terms. Text that could pass for a generated name is put in backticks, so none collide."""

import re
from collections.abc import Iterable
from functools import lru_cache

from msgspec.structs import replace

from stream_lr.rows.cells import read_label
from stream_lr.scoring.terms import Factor, Term

_MISSING = "(missing)"
_WHOLE = re.compile(r"0|[1-9][0-9]*")


def _quoted(text: str) -> str:
    return "`" + text.replace("`", "``") + "`"


def _field(name: str, degree: int) -> str:
    reserved = "=`*^" if degree > 1 else "=`"
    return _quoted(name) if name in ("", "intercept") or any(sign in name for sign in reserved) else name


def _less(number: float) -> str:
    return ("+" if number < 0 else "-") + read_label(abs(number))


def _listed(levels: tuple[str, ...]) -> str:
    """A run of three or more whole numbers is written 7..9."""
    runs: list[list[str]] = []
    for level in levels:
        if runs and _WHOLE.fullmatch(last := runs[-1][-1]) and level == str(int(last) + 1):
            runs[-1].append(level)
        else:
            runs.append([level])
    return ",".join(f"{run[0]}..{run[-1]}" if run[2:] else ",".join(run) for run in runs)


def _factor(factor: Factor, degree: int) -> str:
    shown = _field(factor.field, degree)
    if factor.levels:
        levels = _listed(factor.levels)
        shown = level_term(factor.field, f"{{{levels}}}" if factor.levels[1:] else levels, degree).name
    elif factor.minus:
        shown = f"({shown}{_less(factor.minus)})"
    elif factor.above is not None:
        shown = f"max(0, {shown}{_less(factor.above)})"
    elif factor.below is not None:
        shown = f"max(0, {read_label(factor.below)}-{shown})"
    return shown + (f"^{factor.power}" if factor.power > 1 else "")


@lru_cache(maxsize=1024)  # Keyed models mostly have the same fields, and so share their terms.
def number_term(factors: tuple[Factor, ...], degree: int) -> Term:
    return Term("*".join(_factor(factor, degree) for factor in factors), "number", factors)


@lru_cache(maxsize=1024)
def own_term(field: str, degree: int) -> Term:
    return number_term((Factor(field),), degree)


@lru_cache(maxsize=4096)
def level_term(field: str, level: str, degree: int) -> Term:
    shown = _quoted(level) if level == _MISSING or level.startswith("`") else level
    return Term(f"{_field(field, degree)}={shown}", "level", field=field, level=level)


def unlike(term: Term, others: Iterable[Term]) -> Term:
    """A field or a level may be spelt like a bend or a product of levels."""
    names = {other.name for other in others}
    while term.name in names:
        term = replace(term, name=_quoted(term.name))
    return term


@lru_cache(maxsize=1024)
def missing_term(field: str, degree: int) -> Term:
    return Term(f"{_field(field, degree)}={_MISSING}", "missing", field=field)
