"""Rows from Arrow data. pyarrow is large, so this module is imported only when such data turns up."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import types

from stream_lr.arrays import Floats
from stream_lr.rows.cells import (
    DECIMAL,
    FLOAT_MAX,
    MAX_DEPTH,
    MAX_FIELDS,
    MAX_TEXT,
    MISSING,
    TEXT,
    WORDS,
    LimitError,
    clean,
    read_labels,
    read_number,
)
from stream_lr.rows.columns import (
    Cells,
    Labels,
    Rows,
    Stamps,
    rows_from_cells,
    time_cells,
    without_infinities,
)

_MAX_LIST_CELLS = 10_000_000
_IN_NO_NUMBER = "[a-df-zA-DF-Z_:]"
_WORD_OR_BASE64 = (
    rf"(?i)=|^[\s\pZ]*[-+]?({'|'.join(word for word in WORDS if word[:1] not in '+-')})[\s\pZ]*$"
)
_PLAIN_TYPES = frozenset([pa.float64(), pa.float32(), pa.int64(), pa.int32()])
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)


def rows_from_arrow(frame: Any) -> Rows:
    table = frame if isinstance(frame, pa.Table | pa.RecordBatch) else pa.table(frame)
    if (plain := _plain_numbers(table)) is not None:
        return plain
    names: list[str] = []
    columns: list[Cells] = []
    for name, column in zip(table.schema.names, table.columns, strict=True):
        array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        for path, leaf in _leaves(clean(name), array, MAX_DEPTH):
            if len(names) == MAX_FIELDS:
                raise LimitError(f"it has more than {MAX_FIELDS:,} fields")
            if len(path) > MAX_TEXT:
                raise LimitError(f"a field's name is longer than {MAX_TEXT} characters")
            names.append(path)
            columns.append(cells_of(leaf))
    return rows_from_cells(names, columns, table.num_rows)


def _plain_numbers(table: Any) -> Rows | None:
    """The fast lane, for one batch of floats and integers: a single call makes the matrix."""
    kinds = set(table.schema.types)
    if not isinstance(table, pa.RecordBatch) or pa.float64() not in kinds or not kinds <= _PLAIN_TYPES:
        return None
    names = [clean(name) for name in table.schema.names]
    if len(names) > MAX_FIELDS or max(map(len, names)) > MAX_TEXT:
        return None
    numbers = without_infinities(np.array(table.to_tensor(null_to_nan=True), order="C"))
    return Rows(names, numbers, lambda column: _spell(table.column(column)), lambda _: True)


def _leaves(name: str, array: Any, depth: int) -> Iterator[tuple[str, Any]]:
    """The flat columns in a nested one, named as `flatten` names them."""
    if not depth:
        raise LimitError(f"it is nested more than {MAX_DEPTH} levels deep")
    if types.is_struct(array.type):
        for field, child in zip(array.type, array.flatten(), strict=True):
            yield from _leaves(f"{name}.{clean(field.name)}", child, depth - 1)
    elif types.is_map(array.type):
        for key, items in _entries(name, array):
            yield from _leaves(f"{name}.{clean(str(key))}", items, depth - 1)
    elif isinstance(array.type, _LISTS):
        lengths = to_numpy(pc.list_value_length(array).cast(pa.int64()), np.int64, 0)
        if lengths.max(initial=0) * len(array) > _MAX_LIST_CELLS:
            raise LimitError(f"the lists in {name!r} are too long")
        items, starts = _takeable(array.flatten()), np.cumsum(lengths) - lengths
        for place in range(lengths.max(initial=0)):
            picks = from_numpy(starts + place, lengths > place)
            yield from _leaves(f"{name}.{place}", items.take(picks), depth - 1)
    else:
        yield name, array


def _entries(name: str, array: Any) -> Iterator[tuple[object, Any]]:
    """Each key in a column of maps, and its items."""
    pairs = array.cast(pa.list_(pa.struct([array.type.key_field, array.type.item_field])))
    keys, items = pairs.flatten().flatten()
    lengths = to_numpy(pc.list_value_length(pairs).cast(pa.int64()), np.int64, 0)
    owners, (codes, names) = np.repeat(np.arange(len(array)), lengths), distinct(_as_text(keys))
    if len(names) > MAX_FIELDS or len(names) * len(array) > _MAX_LIST_CELLS:
        raise LimitError(f"the maps in {name!r} have too many keys")
    picks = np.full((len(names), len(array)), -1)
    picks[codes, owners] = np.arange(len(codes))
    items = _takeable(items)
    for key, own in zip(names[:-1], picks, strict=False):
        yield key, items.take(from_numpy(own, own >= 0))


def _takeable(array: Any) -> Any:
    """pyarrow cannot pick from views of text, which Polars makes."""
    return array.cast(_without_views(array.type)) if "_view" in str(array.type) else array


def _without_views(kind: Any) -> Any:
    if types.is_struct(kind):
        return pa.struct([field.with_type(_without_views(field.type)) for field in kind])
    if isinstance(kind, _LISTS):
        return pa.large_list(_without_views(kind.value_type))
    return {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(kind, kind)


def to_numpy(array: Any, dtype: Any, null: float) -> Any:
    """pyarrow's own conversions import pandas where it is installed, which costs 50 MB and a second."""
    validity, data = array.buffers()
    if not len(array):
        return np.empty(0, dtype)
    values = np.frombuffer(data, dtype, len(array), array.offset * np.dtype(dtype).itemsize)
    if not array.null_count:
        return values
    valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")
    return np.where(valid[array.offset : array.offset + len(array)], values, null)


def from_numpy(values: Any, valid: Any) -> Any:
    buffers = [
        pa.py_buffer(np.packbits(valid, bitorder="little")),
        pa.py_buffer(np.ascontiguousarray(values)),
    ]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def cells_of(array: Any) -> Cells:
    kind = array.type
    if types.is_nested(kind):  # A union. As constant text it is reported as unused.
        return Cells(np.full(len(array), TEXT), lambda: Labels(np.zeros(len(array), np.int64), ["(nested)"]))
    if types.is_dictionary(kind):
        return _dictionary_cells(array)
    if types.is_floating(kind) or types.is_integer(kind) or types.is_boolean(kind) or types.is_null(kind):
        floats = array if kind == pa.float64() else array.cast(pa.float64(), safe=False)
        numbers = without_infinities(to_numpy(floats, np.float64, MISSING))
        return Cells(numbers, lambda: _spell(array), not types.is_boolean(kind))
    if types.is_timestamp(kind):
        counts = to_numpy(array.view(pa.int64()), np.int64, 0)
        micros = counts // 1000 if kind.unit == "ns" else counts * {"s": 1e6, "ms": 1e3, "us": 1.0}[kind.unit]
        is_null = to_numpy(array.is_null().cast(pa.int8()), np.int8, 0)
        return time_cells(
            Stamps(np.where(is_null, MISSING, micros), not kind.tz), lambda: _spell(_as_text(array))
        )
    text = _as_text(array)
    return Cells(_read_numbers(text), lambda: _spell(text))


def _as_text(array: Any) -> Any:
    if isinstance(array.type, pa.BaseExtensionType):
        array = array.storage
    if types.is_timestamp(array.type) and array.type.tz:  # Arrow knows only some of the names of zones.
        array = array.view(pa.timestamp(array.type.unit, "+00:00"))
    try:
        return array.cast(pa.large_string())
    except pa.ArrowInvalid:  # Bytes that are no text, such as a UUID.
        return pa.array(
            [None if cell is None else cell.hex() for cell in array.to_pylist()], pa.large_string()
        )


def _dictionary_cells(array: Any) -> Cells:
    inner = cells_of(array.dictionary)
    codes = to_numpy(array.indices.cast(pa.int64()), np.int64, -1)

    def spell() -> Labels:
        labels = inner.spell()
        return Labels(np.append(labels.codes, len(labels.texts))[codes], [*labels.texts, ""])

    return Cells(np.append(inner.numbers, MISSING)[codes], spell)


def _read_numbers(text: Any) -> Floats:
    """Arrow parses the plain numbers, to the same bits as Python; `read_number` reads the rest."""
    numbers, is_plain = np.empty(len(text)), matching(text, f"^{DECIMAL}$")
    parsed = to_numpy(text.filter(as_arrow(is_plain)).cast(pa.float64()), np.float64, MISSING)
    numbers[is_plain] = parsed.clip(-FLOAT_MAX, FLOAT_MAX)
    if not is_plain.all():
        encoded = pc.dictionary_encode(text.filter(as_arrow(~is_plain)))
        cells, values = encoded.dictionary, np.append(np.full(len(encoded.dictionary), TEXT), MISSING)
        doubtful = ~matching(cells, _IN_NO_NUMBER) | matching(cells, _WORD_OR_BASE64)
        values[:-1][doubtful] = list(map(read_number, cells.filter(as_arrow(doubtful)).to_pylist()))
        numbers[~is_plain] = values[to_numpy(encoded.indices, np.int32, -1)]
    return numbers


def matching(cells: Any, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(to_numpy(pc.match_substring_regex(cells, pattern).cast(pa.int8()), np.int8, 0), bool)


def as_arrow(mask: NDArray[np.bool_]) -> Any:
    return pa.Array.from_buffers(
        pa.bool_(), len(mask), [None, pa.py_buffer(np.packbits(mask, bitorder="little"))]
    )


def distinct(array: Any) -> tuple[Any, list[Any]]:
    """Each cell's place among the distinct cells, and those; the last is None."""
    encoded = pc.dictionary_encode(array)
    cells = [*encoded.dictionary.to_pylist(), None]
    return to_numpy(encoded.indices.cast(pa.int64()), np.int64, len(cells) - 1), cells


def _spell(array: Any) -> Labels:
    widened = (
        array.cast(pa.float64()) if types.is_floating(array.type) or types.is_null(array.type) else array
    )
    codes, cells = distinct(widened)
    return Labels(codes, [*read_labels(cells[:-1]), ""])
