"""A source is a partition of one of a shard's topics, as one number: the topic's above the partition's."""

from collections.abc import Mapping
from typing import Self

from stream_lr.settings.kafka import ServiceSettings

PARTITION_BITS = 20
PARTITION_MASK = (1 << PARTITION_BITS) - 1
LABELS = -1  # The label topic's number, so that its sources are those below 0.


class Sources:
    def __init__(self, topics: Mapping[int, str]) -> None:
        self.topics = topics  # By number.
        self._numbers = {topic: number for number, topic in topics.items()}

    @classmethod
    def of(cls, service: ServiceSettings) -> Self:
        """Saved offsets rest on these numbers, so the order in which topics were given must not matter."""
        labels = {LABELS: service.label_topic} if service.label_topic else {}
        return cls(dict(enumerate(sorted(set(service.topic)))) | labels)

    @property
    def inputs(self) -> str:
        """As --topic takes them."""
        return ",".join(topic for number, topic in self.topics.items() if number != LABELS)

    def number(self, topic: str, partition: int) -> int:
        return self._numbers[topic] << PARTITION_BITS | partition

    def topic(self, source: int) -> str:
        return self.topics[source >> PARTITION_BITS]

    def place(self, source: int) -> tuple[str, int]:
        return self.topic(source), source & PARTITION_MASK

    def describe(self, source: int) -> str:
        return f"partition {source & PARTITION_MASK} of {self.topic(source)}"

    def by_topic(self, offsets: Mapping[int, int]) -> dict[str, dict[str, int]]:
        """As messages have them."""
        nested: dict[str, dict[str, int]] = {topic: {} for topic in self.topics.values()}
        for source, offset in offsets.items():
            nested[self.topic(source)][str(source & PARTITION_MASK)] = offset
        return nested

    def label_topic(self, offsets: Mapping[int, int]) -> str | None:
        """Only if it has been found. Until then it may be mistyped, and saved state must not pin it."""
        return self.topics[LABELS] if min(offsets) < 0 else None
