"""JSON as a record's value."""

from collections.abc import Iterator
from functools import lru_cache

import msgspec

from stream_lr.arrays import Ints
from stream_lr.formats.export import plain_rows
from stream_lr.formats.json.finder import Finder, Found
from stream_lr.formats.json.values import check_rows, json_values
from stream_lr.rows.columns import Rows, take_rows
from stream_lr.rows.framing import UNAVAILABLE
from stream_lr.settings.model import ModelSettings

finder_for = lru_cache(maxsize=8)(Finder)
_OP_LETTERS = {"insert": "c", "update": "u"}


def decode(value: bytes, settings: ModelSettings) -> list[Found]:
    finder = finder_for(settings)
    found = [row for item in json_values(value) for row in finder.rows(item)]
    check_rows(len(found))
    return found


def encode(rows: Rows, index: Ints, most_rows: int) -> Iterator[tuple[int, bytes]]:
    """A change event goes in its flattened form, so that an update is still known for one."""
    rows = take_rows(rows, index)
    for at, row in enumerate(plain_rows(rows)):
        if rows.notes is not None and (note := rows.notes[at]) and note.op:
            row |= dict.fromkeys(note.unavailable, UNAVAILABLE.decode()) | {"__op": _OP_LETTERS.get(note.op)}
        yield 1, msgspec.json.encode(row)
