"""Finds the rows in a file that is one JSON document: an array, or a data frame as pandas writes it."""

import re
from collections.abc import Iterable
from typing import Any

from stream_lr.errors import StreamLRError

_INDEX = re.compile(r"index|level_[0-9]+")  # What pandas calls an index that has no name.


def rows_in(document: Any, wanted: set[str], file: str) -> Iterable[Any]:
    match document:
        case [[int() | float() | str() | None, *_], *_]:
            raise StreamLRError(f"{file} has no header; save its rows as objects with the fields' names.")
        case list():
            return document
        case {"columns": [*names], "data": [*rows]} if all(_is_list(row, len(names)) for row in rows):
            names = [".".join(filter(None, map(str, it))) if isinstance(it, list) else it for it in names]
            if len(set(map(str, names))) < len(names):
                raise StreamLRError(f"{file} has two columns with one name; rename one of them.")
            return (dict(zip(map(str, names), row, strict=True)) for row in rows)
        case {"schema": {"primaryKey": [*keys], "pandas_version": _}, "data": [*rows]} if all(
            isinstance(row, dict) for row in rows
        ):
            index = {key for key in map(str, keys) if _INDEX.fullmatch(key)}
            return ({name: cell for name, cell in row.items() if name not in index} for row in rows)
    paths = [name.split(".") for name in wanted if "." in name and name not in document]
    if not document or any(path[0] in document for path in paths):
        return [document]  # One row with nested fields.
    first, *others = parts = list(document.values())
    if all(isinstance(part, dict) for part in parts):
        inner = {key: None for part in parts for key in part}
        if inner and 2 * sum(map(len, parts)) > len(inner) * len(parts):  # They have much the same keys.
            if _rank(inner, wanted) > _rank(document, wanted):
                return parts
            return ({name: it[key] for name, it in document.items() if key in it} for key in inner)
    is_flat = isinstance(first, list) and not any(isinstance(cell, dict | list) for cell in first)
    if is_flat and others and all(_is_list(it, len(first)) for it in others):
        return (dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True))
    return [document]


def _is_list(cells: object, length: int) -> bool:
    return isinstance(cells, list) and len(cells) == length


def _rank(keys: dict[str, Any], wanted: set[str]) -> tuple[bool, bool, int]:
    """How much these keys are like the names of columns, and unlike an index."""
    return not wanted.isdisjoint(keys), not all(map(str.isdigit, keys)), -len(keys)
