"""Turns what a user typed, or wrote in TOML, into a value of a setting's declared type."""

import csv
from difflib import get_close_matches
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from stream_lr.settings.model import Ordinal
from stream_lr.settings.ranges import Range, read_ranges

_TRUTH = {"true": True, "yes": True, "on": True, "1": True}
_TRUTH |= {"false": False, "no": False, "off": False, "0": False}
_WANTED = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    Path: "a path",
    tuple[str, ...]: "a list of names, as in a,b",
    tuple[Ordinal, ...]: "a field and its levels, as in size=S,M,L",
    tuple[Range, ...]: "a field and its range, as in price=0..5000, age=0.. or debt=..-1.5",
}


def convert(raw: object, kind: Any) -> object:
    """The first reading of `raw` that `kind` allows. A ValueError says what was wanted."""
    for alternative in _alternatives(kind):
        try:
            return _read(raw, alternative)
        except (ValueError, csv.Error):
            continue
    wanted = [*choices(kind), *(_WANTED[each] for each in _alternatives(kind) if each in _WANTED)]
    raise ValueError(", ".join([*wanted[:-2], " or ".join(wanted[-2:])]))


def choices(kind: Any) -> list[str]:
    """The words that `kind` allows."""
    return [word for each in _alternatives(kind) if get_origin(each) is Literal for word in get_args(each)]


def suggestion(word: str, known: list[str], cutoff: float = 0.6) -> str | None:
    """What a misspelt or shortened `word` most likely stands for."""
    longer = [each for each in known if each.startswith(word) and len(word.strip("-")) > 2]
    return next(iter(get_close_matches(word, longer or known, 1, 0 if longer else cutoff)), None)


def _alternatives(kind: Any) -> list[Any]:
    members = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    return [member for member in members if member is not NoneType]


def _read(raw: object, kind: Any) -> object:
    if get_origin(kind) is Literal:
        return _word(raw, get_args(kind))
    if kind == tuple[Ordinal, ...]:
        return _ordinals(raw)
    if kind == tuple[Range, ...]:
        return read_ranges(raw)
    if kind == tuple[str, ...]:
        return _names(raw)
    if kind is bool:
        return _TRUTH[_word(str(raw), tuple(_TRUTH))]
    if type(raw) not in (str, int, float):
        raise ValueError
    if kind is int:
        return _whole(str(raw))
    return Path(str(raw)).expanduser() if kind is Path else kind(raw)


def _word(raw: object, words: tuple[str, ...]) -> str:
    return words[[word.lower() for word in words].index(str(raw).strip().lower())]


def _whole(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        if not float(text).is_integer():
            raise
        return int(float(text))  # 1e6


def _names(raw: object) -> tuple[str, ...]:
    """A TOML list is taken as it is; text is one CSV line, so a name with a comma goes in double quotes."""
    if isinstance(raw, str):
        raw = [name.strip() for name in next(csv.reader([raw], skipinitialspace=True)) if name.strip()]
    if not isinstance(raw, list) or any(type(name) not in (str, int, float) for name in raw):
        raise ValueError
    return tuple(map(str, raw))


def _ordinals(raw: object) -> tuple[Ordinal, ...]:
    if isinstance(raw, dict):
        return tuple(Ordinal(field, _names(levels)) for field, levels in raw.items())
    if isinstance(raw, list):
        return tuple(ordinal for each in raw for ordinal in _ordinals(each))
    pairs = [each.split("=", 1) for each in str(raw).split(";") if each.strip()]
    return tuple(Ordinal(field.strip(), _names(levels)) for field, levels in pairs)
