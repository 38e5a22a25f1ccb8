"""Making a shard's last transaction whole, where Kafka has lost its markers.

Kafka can complete a transaction without its marker in a partition that has no leader at that moment. That
partition then holds up its readers, until the same id's next marker decides the old records' fate too.

So whatever is open is aborted. If any partition shows that the transaction had committed, the records that
were aborted are then written again. A commit marker would do both at once, but a kill just before it would
turn it into an abort. Here every step is found again from the topics alone, wherever a kill comes.
"""

import logging
import math
import time
from collections.abc import AsyncIterator
from typing import NamedTuple

from stream_lr.errors import StreamLRError
from stream_lr.kafka.client.batches import APPEND_TIME, CONTROL, TRANSACTIONAL, Batch
from stream_lr.kafka.client.reader import Reader, Table, fold, spans_backwards
from stream_lr.kafka.service.output.writer import Writer

log = logging.getLogger(__name__)

FIRST_SPAN = 4
LONGEST_TRANSACTION_SECONDS = 900


class Ending(NamedTuple):
    """A transaction's marker."""

    offset: float
    epoch: float
    committed: bool


OPEN = Ending(math.inf, math.inf, committed=False)


class Last(NamedTuple):
    """A partition's share of the last transaction that wrote to it."""

    batches: list[Batch]  # As first written.
    ending: Ending  # Of them, or of their last copy.

    @property
    def order(self) -> tuple[int, int]:
        return self.batches[0].epoch, _time(self.batches[0])


async def mend(writer: Writer) -> Table:
    """Returns the messages that were open. Readers saw them if the broker lost a marker after writing it."""
    shard, coefficients = writer.shard, writer.coefficients
    stuck = {}
    for reader in writer.readers:
        _, end = await reader.span(shard)
        if (stable := (await reader.offsets("stable", [shard]))[shard]) < end:
            await _check_own(writer, reader, stable)
            log.warning("Kafka left a transaction open in %s, partition %d; ending it.", reader.topic, shard)
            stuck[reader] = end
    lasts = await _last_transactions(writer)
    await writer.abort(stuck)
    if lost := _lost(lasts, writer):
        log.warning(
            "Writing the last commit of shard %d again to %s.", shard, ", ".join(r.topic for r in lost)
        )
        await writer.commit_batches(
            {r: [bytearray(batch.data) for batch in lasts[r].batches] for r in lost}, {}
        )
    await writer.settled()
    return fold(lasts[coefficients].batches) if coefficients in stuck and coefficients in lasts else {}


def _lost(lasts: dict[Reader, Last], writer: Writer) -> list[Reader]:
    """A transaction writes to the state first, so all that is as new as the state's last belongs to it."""
    own = {
        reader: last for reader, last in lasts.items() if last.batches[0].producer == writer.producer.number
    }
    state = own.get(writer.state)
    if not state:
        return []
    epoch, _ = state.order
    committed = any(last.ending.committed and last.order >= state.order for last in own.values())

    def had_committed(last: Last) -> bool:
        if last.order < state.order:  # Its writer went on while it was open, so it had succeeded.
            return last.ending.epoch > epoch
        # Release 0.1.0 gave each record a timestamp of its own.
        return committed and (last.order == state.order or (last.ending is OPEN and last.order[0] == epoch))

    return [reader for reader, last in own.items() if not last.ending.committed and had_committed(last)]


async def _check_own(writer: Writer, reader: Reader, stable: int) -> None:
    """An id that has been idle for a week, or has had 32,767 writers, gets a new producer number."""
    async for batch in reader.read(writer.shard, stable, stable + 1, committed=False):
        age = time.time() - batch.top_time / 1000
        if batch.producer != writer.producer.number and age > LONGEST_TRANSACTION_SECONDS:
            raise StreamLRError(
                f"A producer that Kafka has forgotten left a transaction open in {reader.topic}; end it with "
                f"`kafka-transactions.sh --bootstrap-server {reader.cluster.settings.bootstrap_servers} "
                f"abort --topic {reader.topic} --partition {writer.shard} --start-offset {stable}`."
            )


async def _last_transactions(writer: Writer) -> dict[Reader, Last]:
    """None are read if all have committed, as a transaction can be as large as the state."""
    newest = [await anext(_backwards(reader, writer.shard), None) for reader in writer.readers]
    if all(found is None or found[1].committed for found in newest):
        return {}
    lasts: dict[Reader, Last] = {}
    for reader in writer.readers:
        async for batches, ending in _transactions_backwards(reader, writer.shard):
            copy = lasts.get(reader)
            if copy and _time(copy.batches[0]) != _time(batches[0]):
                break
            lasts[reader] = Last(batches, copy.ending if copy else ending)
    return lasts


async def _transactions_backwards(reader: Reader, shard: int) -> AsyncIterator[tuple[list[Batch], Ending]]:
    batches: list[Batch] = []
    current = OPEN
    async for batch, ending in _backwards(reader, shard):
        if batches and ending != current:
            yield batches[::-1], current
            batches = []
        batches.append(batch)
        current = ending
    if batches:
        yield batches[::-1], current


async def _backwards(reader: Reader, shard: int) -> AsyncIterator[tuple[Batch, Ending]]:
    """Each batch of records, committed or not, with how its transaction ended."""
    endings: dict[int, Ending] = {}
    for start, end in spans_backwards(*await reader.span(shard), FIRST_SPAN):
        for batch in reversed([batch async for batch in reader.read(shard, start, end, committed=False)]):
            if batch.end > end or not batch.size:  # The span after had it, or compaction has emptied it.
                continue
            if batch.flags & CONTROL:
                (marker,) = batch.records()
                endings[batch.producer] = Ending(batch.start, batch.epoch, committed=marker.key[3] == 1)
            elif batch.flags & TRANSACTIONAL:
                yield batch, endings.get(batch.producer, OPEN)
            else:
                yield batch, Ending(batch.start, batch.epoch, committed=True)


def _time(batch: Batch) -> int:
    """By its writer's clock. The broker overwrites the one, and compaction may overwrite the other."""
    return batch.first_time if batch.flags & APPEND_TIME else batch.top_time
