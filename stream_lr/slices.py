"""Records' values, left in the buffers that they came in. An object for each would be slow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from stream_lr.arrays import Ints
from stream_lr.kernels.wire.record_scan import copy_slices
from stream_lr.kernels.wire.words import WORD


@dataclass(frozen=True, eq=False)
class Slices(Sequence[bytes | None]):
    buffers: Sequence[bytes]
    owners: Ints  # Each value's buffer.
    starts: Ints
    sizes: Ints  # Negative for None.

    @classmethod
    def within(cls, buffer: bytes, starts: Ints, sizes: Ints) -> "Slices":
        return cls([buffer], np.zeros(len(starts), np.int64), starts, sizes)

    @classmethod
    def nothing(cls, count: int) -> "Slices":
        return cls.within(b"", np.zeros(count, np.int64), np.full(count, -1))

    @classmethod
    def of(cls, values: Sequence[Any]) -> "Slices":
        if isinstance(values, Slices):
            return values
        sizes = np.array([-1 if value is None else len(value) for value in values], np.int64)
        return cls.within(b"".join(filter(None, values)), sizes.clip(0).cumsum() - sizes.clip(0), sizes)

    @classmethod
    def concatenate(cls, pieces: Sequence["Slices"]) -> "Slices":
        firsts = accumulate((len(piece.buffers) for piece in pieces), initial=0)
        columns = ((p.owners + first, p.starts, p.sizes) for p, first in zip(pieces, firsts, strict=False))
        buffers = [buffer for piece in pieces for buffer in piece.buffers]
        return cls(buffers, *map(np.concatenate, zip(*columns, strict=True)))

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator[bytes | None]:
        return map(self.__getitem__, range(len(self)))

    @overload
    def __getitem__(self, index: int) -> bytes | None: ...
    @overload
    def __getitem__(self, index: slice | Ints) -> "Slices": ...
    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice) and index.indices(len(self)) == (0, len(self), 1) and len(self):
            return self
        if isinstance(index, slice | np.ndarray):
            owners = self.owners[index]
            used = np.bincount(owners) > 0  # The others are let go.
            buffers = [self.buffers[owner] for owner in np.flatnonzero(used).tolist()]
            owners = owners if used.all() else (used.cumsum() - 1)[owners]
            return Slices(buffers, owners, self.starts[index], self.sizes[index])
        start, size = self.starts.item(index), self.sizes.item(index)
        return None if size < 0 else self.buffers[self.owners.item(index)][start : start + size]

    def joined(self) -> tuple[NDArray[np.uint8], Ints]:
        """The values, each followed by a zero byte and the last by a word more; and where each begins."""
        places = np.zeros(len(self) + 1, np.int64)
        np.cumsum(self.sizes.clip(0) + 1, out=places[1:])
        text, order = np.empty(places[-1] + WORD, np.uint8), self.owners.argsort(kind="stable")
        text[-WORD:], spans = 0, np.array([self.starts, self.sizes])
        edges = self.owners.searchsorted(np.arange(len(self.buffers) + 1), sorter=order).tolist()
        for buffer, (first, end) in zip(self.buffers, pairwise(edges), strict=True):
            copy_slices(np.frombuffer(buffer, np.uint8), spans, order[first:end], text, places)
        return text, places
