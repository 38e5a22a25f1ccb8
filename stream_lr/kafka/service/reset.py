"""`--reset`: discard every shard's state, keeping only the count of versions."""

import asyncio
import logging
import time

from stream_lr.errors import StateError, StreamLRError
from stream_lr.kafka.client.reader import Table, open_reader
from stream_lr.kafka.client.topics import Names
from stream_lr.kafka.service.checkpoint import blank_head, next_version
from stream_lr.kafka.service.context import Context
from stream_lr.kafka.service.membership import has_members
from stream_lr.kafka.service.mending import mend
from stream_lr.kafka.service.positions import sources_of, start_offsets
from stream_lr.kafka.service.writer import Transaction, open_writer
from stream_lr.pipeline.sources import Sources
from stream_lr.rows.framing import Record
from stream_lr.state.format import HEAD_KEY, decode_head

log = logging.getLogger(__name__)


async def reset(context: Context, shards: int) -> None:
    cluster, service = context.cluster, context.service
    names = Names.of(service.name)
    await _wait_until_alone(context)
    reader = await open_reader(cluster, Sources.of(service))
    offsets = await start_offsets(reader, reader.leaders, service.start_offset)
    # A single model's message stays until the next replaces it. A key might never come again.
    kept = {
        names.state: HEAD_KEY,
        names.coefficients: None if context.model.model_per else service.name.encode(),
    }
    version, withdrawals = 1, {}
    for shard in range(shards):
        writer = await open_writer(cluster, service, shard)
        withheld = await mend(writer)
        saved, published = [await each.table(shard, *await each.span(shard)) for each in writer.readers[:2]]
        version = max(version, next_version(withheld), next_version(published), _first_version(saved))
        withdrawals[writer] = {
            topic: [key for key, value in table.items() if value is not None and key != kept[topic]]
            for topic, table in ((names.state, saved), (names.coefficients, published))
        }
    for writer, keys in withdrawals.items():
        own = {source: offsets[source] for source in sources_of(writer.shard, service, offsets)}
        records: dict[str, list[Record]] = {topic: [(key, None, ()) for key in keys[topic]] for topic in keys}
        records[names.state].append((HEAD_KEY, blank_head(service, own, version).encode(), ()))
        await writer.commit(Transaction(records, own))
    for writer in withdrawals:
        await writer.settled()
    log.info("Reset the model %s; its next version is %d.", service.name, version)


async def _wait_until_alone(context: Context) -> None:
    """A killed instance stays a member for its session timeout."""
    service = context.service
    deadline = time.monotonic() + service.session_timeout + 2
    while await has_members(context.cluster, Names.of(service.name).group):
        if time.monotonic() > deadline:
            raise StreamLRError(
                f"The model {service.name} is being learned by another instance; stop every instance "
                "before --reset, and start further ones without it."
            )
        await asyncio.sleep(0.2)


def _first_version(saved: Table) -> int:
    try:
        return decode_head(saved.get(HEAD_KEY) or b"")[0].first_version
    except StateError:  # Damage is a reason to reset.
        return 1
