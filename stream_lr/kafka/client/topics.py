"""Finding, creating and checking topics."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from stream_lr.errors import StreamLRError
from stream_lr.kafka.client.connection import ANSWER_SECONDS, close_client, live_arguments
from stream_lr.settings.kafka import ConnectionSettings, ServiceSettings

log = logging.getLogger(__name__)

# The newest segment is never compacted, and by default it grows to 1 GiB or a week.
_COMPACTED = {"cleanup.policy": "compact", "segment.bytes": str(50 << 20), "segment.ms": "600000"}
STATE_CONFIG = _COMPACTED | {"delete.retention.ms": "3600000"}
COEFFICIENTS_CONFIG = _COMPACTED | {"max.message.bytes": str(8 << 20)}
REJECTED_CONFIG = {"cleanup.policy": "delete"}


class Names(NamedTuple):
    """What a model is called in Kafka."""

    state: str
    coefficients: str
    rejected: str
    group: str

    @classmethod
    def of(cls, name: str) -> "Names":
        return cls(f"{name}.state", f"{name}.coefficients", f"{name}.rejected", f"stream-lr.{name}")

    def transactional_id(self, shard: int) -> str:
        return f"{self.group}.{shard}"


@contextlib.asynccontextmanager
async def admin_client(connection: ConnectionSettings) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(**await live_arguments(connection), request_timeout_ms=ANSWER_SECONDS * 1000)
    try:
        await admin.start()
        yield admin
    finally:
        await close_client(admin._client)


async def partition_counts(admin: AIOKafkaAdminClient) -> dict[str, int]:
    """Of all topics: asking for one by name can make the broker create it."""
    return {topic["topic"]: len(topic["partitions"]) for topic in await admin.describe_topics()}


async def create_topic(
    admin: AIOKafkaAdminClient, name: str, partitions: int, config: Mapping[str, str]
) -> int:
    """Create it with the cluster's replication factor, unless another process just did; count its partitions.

    On return one broker knows of it. The others may not, for a moment.
    """
    topic = NewTopic(name, 1, 1, topic_configs=config)
    topic.num_partitions, topic.replication_factor = partitions, -1  # The constructor refuses -1.
    ((_, code, message),) = (await admin.create_topics([topic])).topic_errors
    if code == 0:
        log.info("Created the topic %s.", name)
    elif code != errors.TopicAlreadyExistsError.errno:
        wanted = "".join(f", {key}={value}" for key, value in config.items())
        raise StreamLRError(
            f"Kafka refused to create the topic {name} ({message or errors.for_code(code).__name__}); "
            f"allow it, or create it yourself with {partitions} partition(s){wanted}."
        )
    async with asyncio.timeout(ANSWER_SECONDS):
        while name not in (counts := await partition_counts(admin)):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    return counts[name]


async def prepare_topics(connection: ConnectionSettings, service: ServiceSettings) -> int:
    """Make sure that the input and the model's own topics are fit for use; return the number of shards."""
    names = Names.of(service.name)
    async with admin_client(connection) as admin:
        counts = await partition_counts(admin)
        if service.topic not in counts:
            raise StreamLRError(
                f"The topic {service.topic} does not exist at {connection.bootstrap_servers}, or this user "
                "may not see it; correct --topic, or create it, as `stream-lr produce` does."
            )
        shards = counts[service.topic] if service.shards == "partition" else 1
        for name, config in [
            (names.state, STATE_CONFIG),
            (names.coefficients, COEFFICIENTS_CONFIG),
            (names.rejected, REJECTED_CONFIG),
        ]:
            if name not in counts:
                counts[name] = await create_topic(admin, name, shards, config)
        _check_partitions(service, counts, shards)
        await _check_policies(admin, names)
    return shards


async def _check_policies(admin: AIOKafkaAdminClient, names: Names) -> None:
    for name, wanted, loss in [
        (names.state, "compact", "the model"),
        (names.coefficients, "compact", "the model"),
        (names.rejected, "delete", "rejected records"),
    ]:
        if (policy := await _cleanup_policy(admin, name)) != wanted:
            raise StreamLRError(
                f"The topic {name} has cleanup.policy={policy}, under which Kafka could drop {loss}; "
                f"set cleanup.policy={wanted} on it."
            )


def _check_partitions(service: ServiceSettings, counts: Mapping[str, int], shards: int) -> None:
    names = Names.of(service.name)
    if counts[names.state] != shards:
        raise shard_count_error(service, counts[names.state], shards)
    for name in (names.coefficients, names.rejected):
        if counts[name] < shards:
            raise StreamLRError(f"The topic {name} needs a partition for each shard; raise it to {shards}.")


def shard_count_error(service: ServiceSettings, saved: int, wanted: int) -> StreamLRError:
    return StreamLRError(
        f"The model {service.name} has {saved} shard(s), the partitions of {Names.of(service.name).state}, "
        f"but --shards {service.shards} on {service.topic} now makes {wanted}, which would move keys away "
        "from their models; go back to the earlier --shards, or learn anew under another --name."
    )


async def _cleanup_policy(admin: AIOKafkaAdminClient, topic: str) -> str:
    resource = ConfigResource(ConfigResourceType.TOPIC, topic, {"cleanup.policy": None})
    async with asyncio.timeout(ANSWER_SECONDS):
        while True:
            (response,) = await admin.describe_configs([resource])
            ((code, _, _, _, entries),) = response.resources
            if code == 0:
                return str(entries[0][1])
            if code != errors.UnknownTopicOrPartitionError.errno:  # A broker may not know a new topic yet.
                raise errors.for_code(code)(topic)
            await asyncio.sleep(0.1)
