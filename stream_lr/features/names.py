"""The names of terms. Text that could pass for a generated name is put in backticks, so none collide."""

from functools import lru_cache

from stream_lr.scoring.terms import Factor, Term

_MISSING = "(missing)"


def _quoted(text: str) -> str:
    return "`" + text.replace("`", "``") + "`"


def _field(name: str, degree: int) -> str:
    reserved = "=`*^" if degree > 1 else "=`"
    return _quoted(name) if name in ("", "intercept") or any(sign in name for sign in reserved) else name


@lru_cache(maxsize=1024)  # Keyed models mostly have the same fields, and so share their terms.
def number_term(factors: tuple[Factor, ...], degree: int) -> Term:
    parts = [_field(f.field, degree) + (f"^{f.power}" if f.power > 1 else "") for f in factors]
    return Term("*".join(parts), "number", factors)


def level_term(field: str, level: str, degree: int) -> Term:
    shown = _quoted(level) if level == _MISSING or level.startswith("`") else level
    return Term(f"{_field(field, degree)}={shown}", "level", field=field, level=level)


def missing_term(field: str, degree: int) -> Term:
    return Term(f"{_field(field, degree)}={_MISSING}", "missing", field=field)
