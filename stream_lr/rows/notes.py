"""What a row's envelope says about it, beside its cells."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, Self

import numpy as np

# An upsert comes from a database, but does not say whether it is an insert or an update.
Op = Literal["insert", "update", "upsert"]
Unit = Literal["D", "ms", "us", "ns"]


class Instant(int):
    """A count since 1970, or since midnight, that a schema calls a time.

    It stays a number for a model that asks for it by name or has a term of it already; no other makes one.
    """

    unit: Unit

    @classmethod
    def of(cls, count: int, unit: Unit) -> Self:
        instant = cls(count)
        instant.unit = unit
        return instant

    def iso(self) -> str:
        return str(np.datetime64(max(1 - 2**63, min(int(self), 2**63 - 1)), self.unit))


class Note(NamedTuple):
    cells: Mapping[str, object]
    op: Op | None = None  # None unless the row is a database's change event.
    before: Mapping[str, object] | None = None
    unavailable: tuple[str, ...] = ()  # The fields that an update did not change, and did not send.
    key: bytes | None = None  # The Kafka record's.
    units: Mapping[str, Unit] | None = None  # In place of `cells`, where rows share a note: their times'.

    def unit(self, name: str) -> Unit | None:
        """Of a field that is a time. With `units`, its cell may yet be null."""
        if self.units:
            return self.units.get(name)
        return cell.unit if isinstance(cell := self.cells.get(name), Instant) else None
