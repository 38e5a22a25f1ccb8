"""A large frame as rows, a part at a time, so that no copy of all of it is made."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from stream_lr.rows.columns import Cells, Labels, Rows, rows_from_cells, table_of

PART_CELLS, LEAST_PART_ROWS = 2**21, 2048  # Few enough to stay in the cache, and enough to be worth a call.


def in_parts(frame: Any, beside: Mapping[str, Any]) -> Iterator[Rows]:
    """The rows of `rows_of`, in order. A frame that it would refuse gives no part."""
    names, columns, count = table_of(frame, beside)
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
