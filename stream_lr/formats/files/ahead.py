"""Lets a file be read while its earlier rows are learned. Arrow and the kernels both release the GIL."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_ITEMS_AHEAD = 4

Item = TypeVar("Item")


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, and then any error, made in a thread of their own. None of them may be None."""
    with ThreadPoolExecutor(1, "read-ahead") as reader:
        coming = deque(reader.submit(next, items, None) for _ in range(_ITEMS_AHEAD))
        while (item := coming.popleft().result()) is not None:
            coming.append(reader.submit(next, items, None))
            yield item
