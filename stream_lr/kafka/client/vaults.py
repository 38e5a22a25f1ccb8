"""Reading `NAME.checkpoints` and `NAME.directives`, for the service and for the commands."""

from collections.abc import Collection, Mapping

from stream_lr.kafka.client.reader import Reader, fold, spans_backwards
from stream_lr.pipeline.recovery.orders import Directive
from stream_lr.state.catalogue import CATALOGUE, CONTENTS_KEY, Catalogue, decode_contents, decode_part
from stream_lr.state.format import DamagedError, chunk_key

FIRST_SPAN = 4

Span = tuple[int, int]


async def read_parts(
    reader: Reader, shard: int, span: Span, keys: Mapping[str, list[bytes]]
) -> dict[str, list[bytes]]:
    """Each part's pieces, from the keys of their records. Nothing else that it reads is kept."""
    found = await _newest(reader, shard, span, {key for own in keys.values() for key in own})
    try:
        return {part: [found[key] for key in own] for part, own in keys.items()}
    except KeyError as error:
        raise DamagedError(f"lacks records in {reader.topic}") from error


async def read_listed(reader: Reader, shard: int, span: Span, *parts: str) -> dict[str, list[bytes]] | None:
    """Parts that the record of contents lists; None if there is no such record."""
    if not (record := (await _newest(reader, shard, span, {CONTENTS_KEY})).get(CONTENTS_KEY)):
        return None
    counts = decode_contents(record)
    keys = {part: [chunk_key(part, index) for index in range(counts[part])] for part in parts}
    return await read_parts(reader, shard, span, keys)


async def read_catalogues(reader: Reader, spans: Mapping[int, Span]) -> dict[int, Catalogue]:
    """Of those shards that have one."""
    found = {shard: await read_listed(reader, shard, span, CATALOGUE) for shard, span in spans.items()}
    return {shard: decode_part(parts[CATALOGUE], Catalogue) for shard, parts in found.items() if parts}


async def _newest(reader: Reader, shard: int, span: Span, keys: Collection[bytes]) -> dict[bytes, bytes]:
    found: dict[bytes, bytes | None] = {}
    for first, end in spans_backwards(*span, FIRST_SPAN):
        if len(found) == len(keys):
            break
        older: dict[bytes, bytes | None] = {}
        async for batch in reader.read(shard, first, end):
            older |= {key: value for key, value in fold([batch]).items() if key in keys}
        found = older | found
    return {key: value for key, value in found.items() if value is not None}


async def read_directives(reader: Reader, start: int, end: int) -> list[Directive]:
    batches = [batch async for batch in reader.read(0, start, end) if batch.wanted]
    values = (record.value for batch in batches for record in batch.records() if record.offset >= start)
    return [directive for value in values if (directive := Directive.decode(value))]
