"""What orders and resets have left in force. It is part of the head, so it commits with the state."""

from msgspec import Struct

UNBOUNDED = 1 << 62


class Skip(Struct, frozen=True, omit_defaults=True):
    """Records to leave out. All bounds are included; times are records' timestamps, in milliseconds."""

    text: str  # As it was typed.
    source: int | None = None  # None is every one.
    first: int = -UNBOUNDED
    last: int = UNBOUNDED
    since: int = -UNBOUNDED
    until: int = UNBOUNDED

    @property
    def is_by_offset(self) -> bool:
        return self.until == UNBOUNDED


class Handover(Struct, frozen=True):
    """After a reset, while readers still have old models."""

    version: int  # Messages below it are the old models'.
    offsets: dict[int, int]  # The input's ends at the reset.
    deadline: int  # In learned rows.


class Standing(Struct, frozen=True, omit_defaults=True):
    order: str | None = None  # The id of the last one that was dealt with.
    reset: str | None = None  # Stands for the command that made the last reset, while that must not repeat.
    reset_id: str | None = None
    handover: Handover | None = None
    skips: tuple[Skip, ...] = ()  # Those that reach past the offsets.
