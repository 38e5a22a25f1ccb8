"""JSON as a record's value."""

from collections.abc import Iterator
from functools import lru_cache

import msgspec

from stream_lr.arrays import Ints
from stream_lr.formats.export import plain_events
from stream_lr.formats.json.finder import Finder, Found
from stream_lr.formats.json.values import check_rows, json_values
from stream_lr.rows.columns import Rows, take_rows
from stream_lr.settings.model import ModelSettings

finder_for = lru_cache(maxsize=8)(Finder)


def decode(value: bytes, settings: ModelSettings) -> list[Found]:
    finder = finder_for(settings)
    found = [row for item in json_values(value) for row in finder.rows(item)]
    check_rows(len(found))
    return found


def encode(rows: Rows, index: Ints, most_rows: int) -> Iterator[tuple[int, bytes]]:
    return ((1, msgspec.json.encode(row)) for row in plain_events(take_rows(rows, index)))
