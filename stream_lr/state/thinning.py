"""Which checkpoints are kept, and which go first when they take too many bytes."""

from collections.abc import Callable, Iterable
from itertools import chain, zip_longest

from stream_lr.state.catalogue import Catalogue, Checkpoint, Incident

HOUR, DAY = 3600, 86_400
LONGEST_SECONDS = 8 * DAY  # So that one is a week old at any time.
LADDER = ((4 * DAY, 2), (DAY, 9), (6 * HOUR, 4), (HOUR, 6), (600, 6))  # So many slots of so many seconds.
NEWEST, ROW_SLOTS = 3, 6
RESETS, OF_A_KIND = 3, 8
BURST_SECONDS = HOUR
LEAST_BYTES, COPIES = 256 << 20, 8


def byte_bound(checkpoints: Iterable[Checkpoint]) -> int:
    return max(LEAST_BYTES, COPIES * max((each.size for each in checkpoints), default=0))


def worth_keeping(catalogue: Catalogue, now: float, reach: int) -> list[int]:
    """Their versions, the most valuable first. Each kind has its turn, so none can crowd out another.

    A change that is yet to be noticed may have begun `reach` rows ago.
    """
    slot_rows = max(1, reach // (ROW_SLOTS - 2))
    every = catalogue.checkpoints[::-1]
    young = [each for each in every if now - each.time < LONGEST_SECONDS]
    incidents = [(each, it) for each in every if (it := each.incident) and now - it.time < LONGEST_SECONDS]
    ladder = (_one_a_slot(young, lambda it, step=step: it.time // step, count) for step, count in LADDER)  # type: ignore[misc]
    kinds = [
        every[:NEWEST],
        [each for each in every if each.reason == "reset"][:RESETS],
        [each for each in young if each.reason == "rollback"][:OF_A_KIND],
        [each for each, _ in sorted(incidents, key=lambda pair: _calm(pair[1]), reverse=True)][:OF_A_KIND],
        [each for each, _ in incidents][:OF_A_KIND],
        [each for each in young if each.reason == "hold"][:OF_A_KIND],
        _one_a_slot(catalogue.lineage(), lambda it: it.samples // slot_rows, ROW_SLOTS)[::-1],
        _in_turns(ladder),
        [each for each in young if each.version == catalogue.base],
    ]
    return list(dict.fromkeys(each.version for each in _in_turns(kinds)))


def _calm(incident: Incident) -> tuple[bool, int]:
    """What a burst's first change has, and its later ones lack."""
    return incident.calm_seconds > BURST_SECONDS, incident.calm_rows


def _one_a_slot(
    checkpoints: Iterable[Checkpoint], slot_of: Callable[[Checkpoint], float], count: int
) -> list[Checkpoint]:
    """The last given of each of the highest slots, the highest first."""
    slots = {slot_of(each): each for each in checkpoints}
    return [slots[slot] for slot in sorted(slots, reverse=True)[:count]]


def _in_turns(lists: Iterable[list[Checkpoint]]) -> list[Checkpoint]:
    return [each for each in chain.from_iterable(zip_longest(*lists)) if each]
