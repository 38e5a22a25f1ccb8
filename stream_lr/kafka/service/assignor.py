"""Spreads shards evenly over instances, and moves as few as it can, since a move costs a restore."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment as Assignment
from aiokafka.coordinator.protocol import ConsumerProtocolMemberMetadata as Subscription


class Claim(NamedTuple):
    round: int  # Of the assignment. The latest wins, so one that wakes from a freeze takes nothing back.
    shards: list[int]


def spread(shards: Iterable[int], claims: Mapping[str, Claim]) -> dict[str, list[int]]:
    free = set(shards)
    share, extra = divmod(len(free), len(claims))
    given: dict[str, list[int]] = {}
    for member in sorted(claims, key=lambda member: (-claims[member].round, member)):
        given[member] = [shard for shard in claims[member].shards if shard in free][: share + (extra > 0)]
        extra -= len(given[member]) > share
        free -= set(given[member])
    for shard in sorted(free):
        min(given.values(), key=len).append(shard)
    return given


class Assignor:
    """Speaks the consumer protocol, so that Kafka's tools show who has which shard."""

    name = "stream-lr"

    def __init__(self, topic: str, shards: int) -> None:
        self._topic = topic
        self._shards = shards
        self._claim = Claim(0, [])

    def claim(self) -> bytes:
        return bytes(Subscription(0, [self._topic], msgspec.json.encode(self._claim)).encode())

    def assign(self, members: Mapping[str, bytes]) -> list[tuple[str, bytes]]:
        claims = {
            member: msgspec.json.decode(Subscription.decode(data).user_data, type=Claim)
            for member, data in members.items()
        }
        this_round = b"%d" % (1 + max(claim.round for claim in claims.values()))
        return [
            (member, Assignment(0, [(self._topic, sorted(shards))], this_round).encode())
            for member, shards in spread(range(self._shards), claims).items()
        ]

    def accept(self, data: bytes) -> list[int]:
        assignment = Assignment.decode(data)
        self._claim = Claim(int(assignment.user_data), [place.partition for place in assignment.partitions()])
        return self._claim.shards
