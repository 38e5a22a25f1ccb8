"""How a cell is read, as a number and as a label. Learning and scoring both go by these rules."""

import math
import re
import sys
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, TypeGuard

import numpy as np

FLOAT_MAX = sys.float_info.max  # A number beyond it reads as this, and so is rejected, not missing.
LARGEST = 1e60  # Fourth powers of terms, which the drift test sums, must still fit in a float.
MAX_DEPTH = 32
MAX_FIELDS = 10_000
MAX_TEXT = 200  # Characters in a field's name, a level or a key.

# What `read_number` gives for a cell that is no number. None of them is finite.
MISSING = math.nan
TEXT = -math.inf
MISWRITTEN = math.inf  # Meant as a number, but in a form that could be misread.

SPACES = " \t\r\n\u00a0"
DECIMAL = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
SHORT_BASE64 = re.compile(
    r"(?:[A-Za-z0-9+/]{4})?(?:[A-Za-z0-9+/][AQgw]=|[A-Za-z0-9+/]{2}[AEIMQUYcgkosw048])="
)

_DECIMAL = re.compile(DECIMAL)
_WHOLE = re.compile(r"(-?[0-9]+)\.0+")
WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(
    ["", "na", "n/a", "#n/a", "null", "nan", "inf", "+inf", "-inf", "infinity", "+infinity", "-infinity"],
    MISSING,
)
_FORMATTED = re.compile(
    r"""(?![0-9]+(?:\.[0-9]+){3}$)  # An IP address is not a number with separators.
    \(?[-+−]?\s?[$€£¥₹]?\s?[-+−]?
    (?:[0-9]{1,3}(?:[,.'’\s][0-9]{3})+|[0-9]{1,2}(?:,[0-9]{2})+,[0-9]{3}|[0-9]+)(?:[.,][0-9]+)?
    (?:[eE][+-]?[0-9]+)?\s?[$€£¥₹%]?[-)]?""",
    re.VERBOSE,
)


def clean(text: str) -> str:
    """Without the spaces around it, and with accents in one form, whichever system typed them."""
    return unicodedata.normalize("NFC", text.strip(SPACES))


def read_number(cell: object) -> float:
    """The cell's value, or MISSING, TEXT or MISWRITTEN."""
    if isinstance(cell, float):
        return cell if math.isfinite(cell) else MISSING
    if isinstance(cell, int):
        return float(cell) if cell.bit_length() < 1024 else FLOAT_MAX if cell > 0 else -FLOAT_MAX
    if isinstance(cell, str):
        return _read_text(clean(cell))
    return MISSING if cell is None else read_number(_plain(cell))


def read_label(cell: object) -> str:
    """The cell as a level or a key; empty if it has none. 7, 7.0 and "7.0" are all "7", but "007" stays."""
    if isinstance(cell, str):
        text = clean(cell)
        if len(text) <= len("false") and text.lower() in ("true", "false"):
            return text.lower()
        whole = text.endswith("0") and _WHOLE.fullmatch(text)
        return whole[1] if whole else text
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if isinstance(cell, int):
        return str(cell) if cell.bit_length() < 1024 else repr(read_number(cell))
    if isinstance(cell, float):
        if cell.is_integer() and abs(cell) < 1e16:
            return str(int(cell))
        return repr(float(cell)) if math.isfinite(cell) else ""
    return "" if cell is None else read_label(_plain(cell))


def read_labels(cells: list[Any]) -> list[str]:
    """`read_label` of each. Ids are all different, so the usual kinds are read at once."""
    kinds = set(map(type, cells))
    if kinds == {int} and max(max(cells), -min(cells)).bit_length() < 1024:
        return list(map(str, cells))
    text = "|".join(cells).lower() if kinds == {str} else " "
    if text.isascii() and not any(part in text for part in (*SPACES, ".0", "true", "false")):
        return cells
    return list(map(read_label, cells))


def _read_text(text: str) -> float:
    if _DECIMAL.fullmatch(text):
        return max(-FLOAT_MAX, min(float(text), FLOAT_MAX))
    if len(text) > 40 or ":" in text:  # A time is spared the patterns.
        return TEXT
    word = WORDS.get(text.lower())
    if word is not None:
        return word
    return MISWRITTEN if _FORMATTED.fullmatch(text) or SHORT_BASE64.fullmatch(text) else TEXT


def _plain(cell: object) -> object:
    """The JSON value of a cell from Python: a numpy scalar, a Decimal, a date or pandas' NA."""
    if isinstance(cell, np.floating):
        return float(cell)
    if isinstance(cell, np.integer | np.bool_):
        return cell.item()
    text = str(cell)
    return None if text in ("<NA>", "NaT") else text


class ShapeError(ValueError):
    """A row's fields cannot be given one flat name each."""


class LimitError(ShapeError):
    """A row is nested too deeply, or has too many fields."""


def flatten(row: Mapping[Any, object]) -> dict[str, object]:
    """Name nested cells by their dotted paths: `sensor.temp`, or `readings.0` in a list."""
    # Of a pandas Series, only `items` is as a mapping's.
    if (
        isinstance(row, dict)
        and SCALAR_TYPES.issuperset(map(type, row.values()))
        and are_plain_names(tuple(row))
    ):
        return dict(row)
    cells: dict[str, object] = {}
    _flatten(row.items(), "", cells, MAX_DEPTH)
    return cells


SCALAR_TYPES = frozenset([float, int, str, bool, type(None)])
NUMBER_TYPES = frozenset([float, int, bool, np.float64])


@lru_cache(maxsize=8)
def are_plain_names(keys: tuple[object, ...]) -> bool:
    return len(keys) <= MAX_FIELDS and all(
        type(key) is str and len(key) <= MAX_TEXT and key == clean(key) for key in keys
    )


def is_nested(cell: object) -> TypeGuard[Iterable[Any]]:
    return isinstance(cell, Mapping | list | tuple) or (isinstance(cell, np.ndarray) and cell.ndim > 0)


def _flatten(items: Any, prefix: str, cells: dict[str, object], depth: int) -> None:
    if not depth:
        raise LimitError(f"it is nested more than {MAX_DEPTH} levels deep")
    for key, cell in items:
        name = prefix + clean(str(key))
        if len(name) > MAX_TEXT:
            raise LimitError(f"a field's name is longer than {MAX_TEXT} characters")
        if type(cell) not in SCALAR_TYPES and is_nested(cell):
            inner = cell.items() if isinstance(cell, Mapping) else enumerate(cell)
            _flatten(inner, name + ".", cells, depth - 1)
        elif name in cells:
            raise ShapeError(f"two fields are named {name!r}")
        elif len(cells) == MAX_FIELDS:
            raise LimitError(f"it has more than {MAX_FIELDS:,} fields")
        else:
            cells[name] = cell
