"""What a commit is asked to do, and the records that it holds."""

from collections.abc import Sequence
from typing import NamedTuple

from stream_lr.pipeline.records import Lot
from stream_lr.pipeline.sources import Sources
from stream_lr.pipeline.stages import Report
from stream_lr.rows.framing import Record
from stream_lr.scoring.message import Message, model_label


class Intent(NamedTuple):
    """What a commit is to do."""

    publish: bool
    fresh: bool  # The exact fit is to reach the newest row.
    last: bool = False
    hasty: bool = False  # Only for predictions' sake, so lag tools need not be told of it.
    answers: bool = False  # An operator's order, so it is made even on trial.


LAST = Intent(publish=True, fresh=True, last=True)
ANSWER = Intent(publish=True, fresh=True, answers=True)


class Commit(NamedTuple):
    """To be stored all or none. If it is not stored, its trainer is spent."""

    state: list[Record]
    coefficients: list[Record]
    rejected: list[Record]
    predictions: list[Lot]
    offsets: dict[int, int]
    report: Report
    checkpoints: Sequence[Record] = ()


def coefficient_records(
    messages: Sequence[Message], name: str, shard: int, sources: Sources, offsets: dict[int, int]
) -> list[Record]:
    """The messages get their shard and offsets."""
    by_topic = sources.by_topic(offsets)
    for message in messages:
        message.shard, message.offsets = shard, by_topic[sources.topics[0]]
        message.topic_offsets = by_topic if len(by_topic) > 1 else None
    return [(record_key(name, message.key), message.to_json(), ()) for message in messages]


def record_key(name: str, key: str | None) -> bytes:
    return model_label(name, key).encode()
