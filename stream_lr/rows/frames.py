"""Rows from a pandas, Polars or Arrow frame, or from a mapping of names to columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import msgspec
import numpy as np

from stream_lr.arrays import Floats
from stream_lr.rows.cells import MISSING, TEXT, ShapeError, clean, flatten, is_nested, read_number
from stream_lr.rows.columns import (
    Cells,
    Labels,
    Rows,
    Stamps,
    labels_of,
    numeric_cells,
    rows_from_cells,
    rows_from_flat,
    time_cells,
)

PART_CELLS, LEAST_PART_ROWS = 2**21, 2048  # Few enough to stay in the cache, and enough to be worth a call.
_decode_numbers = msgspec.json.Decoder(list[float | None]).decode


def rows_of(frame: Any, beside: Mapping[str, Any] | None = None) -> Rows:
    """Rows from a pandas, Polars or Arrow frame, a mapping of names to columns, or a reader's batch.

    The columns `beside` it are added, in place of any with their names.
    """
    if beside or hasattr(frame, "items"):
        return rows_from_cells(*_table_of(frame, beside or {}))
    return _own_rows(frame)


def in_parts(frame: Any, beside: Mapping[str, Any]) -> Iterator[Rows]:
    """Those of `rows_of` a part at a time, to spare a copy. A frame that it would refuse gives no part."""
    names, columns, count = _table_of(frame, beside)
    size = max(PART_CELLS // max(len(names), 1), LEAST_PART_ROWS)
    if count <= size:
        yield rows_from_cells(names, columns, count)
        return
    spelled = cache(lambda at: columns[at].spell())
    for start in range(0, count, size):
        part = slice(start, start + size)
        cut = [
            Cells(
                numbers[part],
                partial(_labels, spelled, at, part),
                bare,
                stamps and stamps._replace(micros=stamps.micros[part]),
            )
            for at, (numbers, _, bare, stamps) in enumerate(columns)
        ]
        yield rows_from_cells(names, cut, min(size, count - start))


def _labels(spelled: Callable[[int], Labels], column: int, part: slice) -> Labels:
    codes, texts = spelled(column)
    if len(texts) <= len(codes[part]):
        return Labels(codes[part], texts)
    used, codes = np.unique(codes[part], return_inverse=True)
    return Labels(codes, [texts[code] for code in used.tolist()])


def _own_rows(frame: Any) -> Rows:
    if hasattr(frame, "__arrow_c_stream__"):
        from stream_lr.rows.arrow import rows_from_arrow  # pyarrow is slow to import.

        frame = rows_from_arrow(frame)
    if not isinstance(rows := getattr(frame, "rows", frame), Rows):
        raise TypeError(f"Expected a frame or a dict of columns, not a {type(frame).__name__}.")
    return rows


def _table_of(frame: Any, beside: Mapping[str, Any]) -> tuple[list[str], list[Cells], int]:
    """The names, columns and count of the rows that `rows_of` would give."""
    if hasattr(frame, "items"):
        named = [pair for name, column in frame.items() for pair in _leaves(name, column)]
    else:
        named = _columns_of(frame := _own_rows(frame))
    named = [(name, cells) for name, cells in named if name not in beside]
    for name, column in beside.items():
        added = _leaves(name, column)
        if [leaf for leaf, _ in added] != [clean(name)]:
            raise ShapeError(f"{name} must have one value for each row")
        named += added
    lengths = {len(cells.numbers) for _, cells in named} or {len(frame)}
    if len(lengths) > 1:
        raise ShapeError(f"the columns have different lengths: {sorted(lengths)}")
    return [name for name, _ in named], [cells for _, cells in named], lengths.pop()


def _columns_of(rows: Rows) -> list[tuple[str, Cells]]:
    return [
        (name, Cells(rows.numbers[:, at], partial(rows.labels, at), stamps=rows.stamps.get(at)))
        for at, name in enumerate(rows.names)
    ]


def _leaves(key: object, column: Any) -> list[tuple[str, Cells]]:
    """The flat columns in one that may hold dicts or lists, named as `flatten` names them."""
    dtype = getattr(column, "dtype", None)
    if hasattr(dtype, "tz") or (isinstance(dtype, np.dtype) and dtype.kind == "M" and column.ndim == 1):
        return [(clean(str(key)), _time_cells(column))]
    name, array = clean(str(key)), _as_array(column)
    if array.ndim == 0:
        raise ShapeError(f"the column {name!r} is no list or array")
    if array.ndim == 1 and array.dtype.kind in "fiub":
        return [(name, numeric_cells(array))]
    cells = (array.astype(str) if array.dtype.kind in "mM" else array).tolist()
    examples = dict(zip(map(type, cells), cells, strict=True))
    if any(map(is_nested, examples.values())):
        return _columns_of(rows_from_flat([flatten({name: cell}) for cell in cells]))
    is_text = examples.keys() == {str}
    numbers = _read_texts(cells) if is_text else np.fromiter(map(read_number, cells), np.float64, len(cells))
    return [(name, Cells(numbers, lambda: labels_of(cells)))]


def _time_cells(column: Any) -> Cells:
    """Of numpy's or pandas' times."""

    def spell() -> Labels:
        return labels_of((_as_array(column) if is_zoned else moments.astype(str)).tolist())

    is_zoned = not isinstance(column.dtype, np.dtype)
    moments = np.asarray(column, "M8[us]" if is_zoned else None)
    micros = np.where(np.isnat(moments), MISSING, moments.astype("M8[us]").view(np.int64))
    return time_cells(Stamps(micros, not is_zoned), spell)


def _as_array(column: Any) -> Any:
    """numpy alone would turn [1, "a", nan] into text, and long whole numbers among nulls into floats."""
    if isinstance(getattr(column, "dtype", None), np.dtype):
        return np.asarray(getattr(column, "values", column))  # A pandas series is slow to convert itself.
    if not isinstance(column, list | tuple):
        array = np.asarray(column)
        to_list = getattr(column, "to_pylist", None) or getattr(column, "to_list", None)
        if not to_list:
            return array
        rounded = array.dtype.kind == "f" and (np.abs(array) >= 2**53).any()
        # Polars drops the names in structs, and it and Arrow the zones of times.
        if array.ndim == 1 and array.dtype.kind not in "OVM" and not rounded:
            return array
        column = to_list()
    return np.fromiter(column, object, len(column))


def _read_texts(cells: Sequence[str]) -> Floats:
    # Most columns are JSON numbers throughout, which msgspec reads several times faster than `float`.
    with suppress(msgspec.DecodeError, UnicodeError):
        filled = cells if all(cells) else [cell or "null" for cell in cells]
        numbers = _decode_numbers(f"[{','.join(filled)}]")
        if len(numbers) == len(cells):
            return np.array(numbers, np.float64)
    number_of = {cell: TEXT if ":" in cell else read_number(cell) for cell in set(cells)}
    return np.fromiter(map(number_of.__getitem__, cells), np.float64, len(cells))
