"""A shard's list of checkpoints, with the outcomes of its last orders."""

from typing import Literal, TypeVar

import cramjam
import msgspec
from msgspec import Struct

from stream_lr.state.format import DamagedError, Head, read_part

CONTENTS_KEY = b"contents"  # Its record ends every write, and gives the pieces of the two parts below.
CATALOGUE, BLOBS = "catalogue", "blobs"

Value = TypeVar("Value")
Occasion = Literal["start", "interval", "stop", "hold", "rollback", "reset"]


class Stretch(Struct, omit_defaults=True):
    """Where in the input a shock's rows are, or those of several that overlap."""

    since: dict[int, int]  # For each source, the next offset before the first of them.
    until: dict[int, int] = {}  # And after the last, as far as any have passed.
    shocks: int = 0
    passed: int = 0

    @property
    def lasts(self) -> bool:
        """With keys, a rare one may take long to show that it is back."""
        return 2 * self.passed <= self.shocks


class Incident(Struct, omit_defaults=True):
    """The changes and shocks that a checkpoint is the last one before."""

    is_shock: bool  # Any of them.
    keys: list[str]  # The first few.
    time: float  # When the first was noticed.
    calm_rows: int  # Since the one before it, like the next.
    calm_seconds: float
    stretches: list[Stretch] = []


class Checkpoint(Struct, kw_only=True, omit_defaults=True):
    version: int  # The shard's earlier messages have no higher one, and its later ones have.
    reason: Occasion
    time: float
    samples: int
    models: int
    cost: float | None
    head: Head  # Its settings, topics and offsets.
    size: int = 0  # Bytes, with what it shares with others.
    order: str | None = None  # The same in every shard, if an order or a reset caused it.
    incident: Incident | None = None

    @property
    def why(self) -> str:
        if not self.incident:
            return self.reason
        keys = f" in {', '.join(self.incident.keys)}" * bool(self.incident.keys)
        own = f"{self.reason}, " * (self.reason != "interval")
        return f"{own}before change{' (shock)' * self.incident.is_shock}{keys}"

    @property
    def stretches(self) -> list[Stretch]:
        return self.incident.stretches if self.incident else []

    @property
    def last_row_time(self) -> int:
        """In milliseconds; -1 if it has read no record with a timestamp."""
        return max((stamp for _, stamp in self.head.last_read.values()), default=-1)


class Answer(Struct):
    order: str
    verdict: Literal["done", "refused", "elsewhere"]  # The last: its key is not this shard's.
    text: str


class Catalogue(Struct, kw_only=True, omit_defaults=True):
    checkpoints: list[Checkpoint] = []  # The oldest first.
    outcomes: list[Answer] = []
    origin: Head = msgspec.field(default_factory=Head)  # The present models' settings and topics.
    last_version: int = -1
    # The present models descend from the checkpoint `base`, and then from those after `branched_at`.
    base: int | None = None
    branched_at: int = -1
    upset_samples: int = 0  # At the last change, like the next.
    upset_time: float = 0.0

    @property
    def last_order(self) -> str | None:
        return self.outcomes[-1].order if self.outcomes else None

    def find(self, version: int | None) -> Checkpoint | None:
        return next((each for each in self.checkpoints if each.version == version), None)

    def lineage(self) -> list[Checkpoint]:
        return [it for it in self.checkpoints if it.version > self.branched_at or it.version == self.base]


def decode_contents(record: bytes) -> dict[str, int]:
    try:
        return msgspec.json.decode(record, type=dict[str, int])
    except msgspec.DecodeError as error:
        raise DamagedError("is damaged") from error


def decode_part(chunks: list[bytes], kind: type[Value]) -> Value:
    try:
        return msgspec.convert(read_part(chunks), kind)
    except (ValueError, cramjam.DecompressionError) as error:
        raise DamagedError("is damaged") from error
