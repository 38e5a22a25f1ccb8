"""Writing batches so that a retry never doubles one."""

from collections import Counter
from collections.abc import Mapping

from aiokafka import errors
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.transaction import EndTxnRequest, InitProducerIdRequest

from stream_lr.errors import StreamLRError
from stream_lr.kafka.client.batches import sign
from stream_lr.kafka.client.cluster import ANSWER_SECONDS, TRANSACTION, Cluster, Coordinator
from stream_lr.kafka.client.failures import KAFKA_FAILURES, passes
from stream_lr.kafka.client.reader import Reader

TOO_LARGE = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)
TRANSACTION_MS = 240_000  # A new term rewrites the whole window, which can be gigabytes.
_ALL_REPLICAS = -1


class Producer:
    """After any error, open a new one."""

    def __init__(self, name: str | None, number: int, epoch: int) -> None:
        self.name, self.number, self.epoch = name, number, epoch
        self._sequences: Counter[tuple[str, int]] = Counter()

    async def send(self, reader: Reader, batches: Mapping[int, bytearray]) -> dict[int, int]:
        """Write a batch to each of these partitions of the reader's topic, and return their first offsets."""
        topic = reader.topic
        offsets: dict[int, int] = {}
        for partition, batch in batches.items():
            self._sequences[topic, partition] = sign(
                batch,
                self.number,
                self.epoch,
                self._sequences[topic, partition],
                transactional=bool(self.name),
            )

        async def attempt() -> None:
            for leader, group in reader.by_leader(batches.keys() - offsets.keys()).items():
                data = [(partition, bytes(batches[partition])) for partition in group]
                request = ProduceRequest(self.name, _ALL_REPLICAS, ANSWER_SECONDS * 1000, [(topic, data)])
                doubled = [errors.DuplicateSequenceNumber.errno]
                response = await reader.cluster.send(leader, request, topic, accepted=doubled)
                offsets.update({partition: offset for partition, _, offset, *_ in response.topics[0][1]})

        await reader.persist(attempt)
        return offsets


async def check_transactions(cluster: Cluster, name: str) -> None:
    """Some managed clusters lack the requests, and some refuse to name a coordinator for this id."""
    cause = "its brokers do not offer the requests"
    if {InitProducerIdRequest.API_KEY, EndTxnRequest.API_KEY} <= cluster.requests:
        try:
            await cluster.find(Coordinator(TRANSACTION, name))
            return
        except KAFKA_FAILURES as error:
            if passes(error) or isinstance(error, errors.TransactionalIdAuthorizationFailed):
                return  # Met again, and dealt with, when a producer is opened.
            cause = str(error)
    raise StreamLRError(
        f"The cluster at {cluster.settings.bootstrap_servers} has no transactions ({cause}), and the service "
        "needs them to learn each record once; use one that has, such as Event Hubs' Premium tier."
    )


async def open_producer(cluster: Cluster, name: str | None = None) -> Producer:
    """With a transactional id as its name, this fences that id's last producer and ends its transaction."""
    coordinator, milliseconds = Coordinator(TRANSACTION, name) if name else None, TRANSACTION_MS
    while True:
        try:
            answer = await cluster.ask(
                coordinator, InitProducerIdRequest(name, milliseconds), "a producer id"
            )
            return Producer(name, answer.producer_id, answer.producer_epoch)
        except errors.InvalidTransactionTimeout:  # The broker's transaction.max.timeout.ms is lower.
            if not (milliseconds := milliseconds // 2):
                raise
