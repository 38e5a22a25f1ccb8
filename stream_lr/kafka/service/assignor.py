"""Spreads shards evenly over instances, and moves as few as it can, since a move costs a restore."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import msgspec
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment, ConsumerProtocolMemberMetadata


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
    """aiokafka's sticky assignor never learns the round, and keeps its state on the class."""

    name = "stream-lr"

    def __init__(self, topic: str, shards: int) -> None:
        self._topic = topic
        self._shards = shards
        self._claim = Claim(0, [])

    def metadata(self, topics: Iterable[str]) -> Any:
        return ConsumerProtocolMemberMetadata(0, list(topics), msgspec.json.encode(self._claim))

    def assign(self, cluster: Any, members: Mapping[str, Any]) -> dict[str, Any]:
        claims = {member: msgspec.json.decode(data.user_data, type=Claim) for member, data in members.items()}
        this_round = b"%d" % (1 + max(claim.round for claim in claims.values()))
        return {
            member: ConsumerProtocolMemberAssignment(0, [(self._topic, sorted(shards))], this_round)
            for member, shards in spread(range(self._shards), claims).items()
        }

    def on_assignment(self, assignment: Any) -> None:
        self._claim = Claim(int(assignment.user_data), [place.partition for place in assignment.partitions()])
