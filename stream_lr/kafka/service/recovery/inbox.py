"""The orders that a shard has yet to deal with, and the checkpoints that it starts with."""

import logging

from aiokafka import errors

from stream_lr.errors import StateError
from stream_lr.kafka.client.reader import Reader, open_reader
from stream_lr.kafka.client.topics import Names
from stream_lr.kafka.client.vaults import read_directives, read_listed
from stream_lr.kafka.service.output.writer import Writer
from stream_lr.pipeline.recovery.orders import Directive, after
from stream_lr.state.catalogue import BLOBS, CATALOGUE
from stream_lr.state.vault import Vault

log = logging.getLogger(__name__)

WAIT_MS = 900  # Any longer, and the broker would be suspected of having gone.


class Inbox:
    def __init__(self, reader: Reader, given: list[Directive], end: int) -> None:
        self.pending = given
        self._reader, self._end = reader, end

    @property
    def last(self) -> str | None:
        return self.pending[-1].id if self.pending else None

    def resume_after(self, order: str | None) -> None:
        self.pending = after(self.pending, order)

    async def receive(self) -> None:
        """Return when more orders have come."""
        reader = self._reader

        async def stable_end() -> int:
            (leader,) = reader.by_leader([0])
            return (await reader.fetch(leader, {0: self._end}, 1, WAIT_MS))[0].stable

        while (end := await reader.persist(stable_end)) <= self._end:
            pass
        given = await read_directives(reader, self._end, end)
        self.pending, self._end = self.pending + given, end


async def open_inbox(writer: Writer, name: str) -> Inbox | None:
    """With every order there is. None if the model lacks the topics."""
    if not writer.checkpoints:
        return None
    reader = await open_reader(writer.checkpoints.cluster, Names.of(name).directives)
    start, end = (await reader.stable_spans())[0]
    return Inbox(reader, await read_directives(reader, start, end), end)


async def load_vault(writer: Writer) -> Vault | None:
    """Learning must not stop for the sake of checkpoints, so a damaged list is begun anew."""
    if not (reader := writer.checkpoints):
        return None
    span = await reader.span(writer.shard)
    try:
        return Vault(await read_listed(reader, writer.shard, span, CATALOGUE, BLOBS))
    except StateError as error:
        if await reader.span(writer.shard) != span:
            raise errors.KafkaError("another instance wrote checkpoints while they were read") from error
        log.warning("The list of the checkpoints of shard %d %s; beginning a new one.", writer.shard, error)
        return Vault()
