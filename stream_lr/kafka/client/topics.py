"""Finding, creating and checking topics."""

import contextlib
import functools
import itertools
import logging
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from aiokafka import errors
from aiokafka.protocol.admin import CreateTopicsRequest, DescribeConfigsRequest
from aiokafka.protocol.metadata import MetadataRequest

from stream_lr.errors import StreamLRError
from stream_lr.kafka.client.cluster import ANSWER_SECONDS, GROUP, TRANSACTION, Cluster, Coordinator
from stream_lr.kafka.client.failures import KAFKA_FAILURES
from stream_lr.kafka.client.reader import open_reader
from stream_lr.pipeline.sources import Sources
from stream_lr.settings.kafka import ServiceSettings

log = logging.getLogger(__name__)

# The newest segment is never compacted, and by default it grows to 1 GiB or a week.
_COMPACTED = {"cleanup.policy": "compact", "segment.bytes": str(50 << 20), "segment.ms": "600000"}
STATE_CONFIG = _COMPACTED | {"delete.retention.ms": "3600000"}
COEFFICIENTS_CONFIG = _COMPACTED | {"max.message.bytes": str(8 << 20)}
REJECTED_CONFIG = {"cleanup.policy": "delete"}
PREDICTIONS_CONFIG = {"cleanup.policy": "delete", "max.message.bytes": str(8 << 20)}
ORDERS_CONFIG = {"cleanup.policy": "compact"}  # So that none expires while the service is down.
REPLICAS = 3
_REFUSED_SETTINGS = (
    errors.PolicyViolationError,
    errors.InvalidConfigurationError,
    errors.InvalidRequestError,
)
_TOPIC, _BROKER = 2, 4  # Kinds of resources that have settings.


class CreationRefusedError(StreamLRError):
    """A topic is missing, and this user may not create it."""


class Names(NamedTuple):
    """What a model is called in Kafka."""

    state: str
    coefficients: str
    rejected: str
    predictions: str
    checkpoints: str
    directives: str  # The orders. Many a cluster already has a topic like "shop.orders".
    group: str

    @classmethod
    def of(cls, name: str) -> "Names":
        return cls._make([*(f"{name}.{suffix}" for suffix in cls._fields[:-1]), f"stream-lr.{name}"])

    def transactional_id(self, shard: int) -> str:
        return f"{self.group}.{shard}"


def own_topics(service: ServiceSettings) -> dict[str, Mapping[str, str]]:
    """Those that the service writes, the state first, with the settings that it creates them with."""
    names = Names.of(service.name)
    always = {
        names.state: STATE_CONFIG,
        names.coefficients: COEFFICIENTS_CONFIG,
        names.rejected: REJECTED_CONFIG,
    }
    return {**always, **({names.predictions: PREDICTIONS_CONFIG} if service.publish_predictions else {})}


async def partition_counts(cluster: Cluster, *topics: str) -> dict[str, int]:
    """Of those that exist, and that this user may see."""
    response = await cluster.persist(lambda: cluster.metadata(*topics))
    return {topic: len(partitions) for _, topic, _, partitions in response.topics if partitions}


async def topic_names(cluster: Cluster) -> list[str]:
    """All that this user may see."""
    response = await cluster.persist(lambda: cluster.send(None, MetadataRequest(None), "the topics"))
    return [topic for _, topic, *_ in response.topics]


async def takes_orders(cluster: Cluster, names: Names) -> bool:
    return len(await partition_counts(cluster, names.checkpoints, names.directives)) == 2


async def create_topic(cluster: Cluster, name: str, partitions: int, config: Mapping[str, str]) -> int:
    """Create it, unless another process just did, and count its partitions."""
    try:
        taken = await _create_as_allowed(cluster, name, partitions, config)
    except errors.TopicAlreadyExistsError:
        pass
    except errors.BrokerResponseError as error:
        wanted = "".join(f", {key}={value}" for key, value in config.items())
        raise CreationRefusedError(
            f"Kafka refused to create the topic {name} ({error}); "
            f"allow it, or create it yourself with {partitions} partition(s){wanted}."
        ) from error
    else:
        refused = ", ".join(key for key in config if key not in taken)
        log.info(
            "Created the topic %s%s.", name, refused and f" without {refused}, which the cluster refuses"
        )
    return len((await open_reader(cluster, name)).leaders)


async def _create_as_allowed(
    cluster: Cluster, name: str, partitions: int, config: Mapping[str, str]
) -> Mapping[str, str]:
    """Return the settings that it got. Tuning is given up before any replica is.

    Only the controller knows of brokers that are down, so it is asked for ever fewer replicas. The last
    try leaves the number to it, for a cluster with a policy of its own.
    """
    for replicas in (*range(max(REPLICAS, await _default_replicas(cluster)), 0, -1), -1):
        for settings in _with_less_tuning(config):
            topic = name, partitions, replicas, (), list(settings.items())
            try:
                await cluster.ask(None, CreateTopicsRequest([topic], ANSWER_SECONDS * 1000, False), name)
                return settings
            except errors.InvalidReplicationFactorError as error:
                refusal = error
                break
            except _REFUSED_SETTINGS as error:
                refusal = error
    raise refusal


def _with_less_tuning(config: Mapping[str, str]) -> Iterator[Mapping[str, str]]:
    """Each choice of the settings, the fullest first: no two vendors name a refused one alike."""
    tuning = [key for key in config if key != "cleanup.policy"]
    for count in range(len(tuning) + 1):
        for left_out in itertools.combinations(tuning, count):
            yield {key: value for key, value in config.items() if key not in left_out}


async def _default_replicas(cluster: Cluster) -> int:
    """0 if this user may not ask."""
    for broker in list(cluster.brokers)[:REPLICAS]:
        request = DescribeConfigsRequest([(_BROKER, str(broker), ["default.replication.factor"])])
        with contextlib.suppress(*KAFKA_FAILURES, IndexError):
            return int((await cluster.send(broker, request, "the cluster")).resources[0][-1][0][1])
    return 0


async def prepare_topics(cluster: Cluster, service: ServiceSettings) -> int:
    """Make sure that the input and the model's own topics are fit for use; return the number of shards."""
    names = Names.of(service.name)
    counts = await partition_counts(cluster, *Sources.of(service).topics.values(), *own_topics(service))
    for topic in service.topic:
        if topic not in counts:
            raise StreamLRError(
                f"The topic {topic} does not exist at {cluster.settings.bootstrap_servers}, or this "
                "user may not see it; correct --topic, or create it, as `stream-lr produce` does."
            )
    shards = count_shards(service, counts)
    for name, config in own_topics(service).items():
        if name not in counts:
            counts[name] = await create_topic(cluster, name, shards, config)
    _check_partitions(service, counts, shards)
    await _check_policies(cluster, names)
    await _prepare_for_orders(cluster, names, shards)
    if len(cluster.brokers) < REPLICAS:  # With default settings, such a cluster has no coordinators.
        for whom in (Coordinator(GROUP, names.group), Coordinator(TRANSACTION, names.transactional_id(0))):
            await cluster.persist(functools.partial(cluster.find, whom))
    return shards


async def _prepare_for_orders(cluster: Cluster, names: Names, shards: int) -> None:
    """A deployment that made its own topics may lack these two, and must go on learning."""
    wanted = {names.checkpoints: (shards, STATE_CONFIG), names.directives: (1, ORDERS_CONFIG)}
    counts = await partition_counts(cluster, *wanted)
    try:
        for name in sorted(wanted.keys() - counts.keys()):
            counts[name] = await create_topic(cluster, name, *wanted[name])
    except CreationRefusedError:
        log.warning(
            "Learning without checkpoints, so hold and rollback will not work, until the topics %s, with %d "
            "partition(s), and %s, with 1, exist with cleanup.policy=compact. Kafka refused to create them.",
            *(names.checkpoints, shards, names.directives),
        )
        return
    if counts[names.checkpoints] < shards:
        raise _too_few_error(names.checkpoints, shards)
    await _check_policy(cluster, names.checkpoints, "compact", "checkpoints")


def count_shards(service: ServiceSettings, counts: Mapping[str, int]) -> int:
    """From the numbers of partitions of the topics that exist."""
    if service.shards == "single":
        return 1
    read = {topic: counts[topic] for topic in Sources.of(service).topics.values() if topic in counts}
    if len(set(read.values())) > 1:
        raise StreamLRError(
            "--shards partition needs co-partitioned topics, but "
            + " and ".join(f"{topic} has {count} partition(s)" for topic, count in read.items())
            + "; give them the same number, and key their records alike, or use --shards single."
        )
    return max(read.values())


async def _check_policies(cluster: Cluster, names: Names) -> None:
    await _check_policy(cluster, names.state, "compact", "the model")
    await _check_policy(cluster, names.coefficients, "compact", "the model")
    await _check_policy(cluster, names.rejected, "delete", "rejected records")


async def _check_policy(cluster: Cluster, name: str, wanted: str, loss: str) -> None:
    if (policy := await _cleanup_policy(cluster, name)) != wanted:
        raise StreamLRError(
            f"The topic {name} has cleanup.policy={policy}, under which Kafka could drop {loss}; "
            f"set cleanup.policy={wanted} on it."
        )


def _check_partitions(service: ServiceSettings, counts: Mapping[str, int], shards: int) -> None:
    names = Names.of(service.name)
    if counts[names.state] != shards:
        raise shard_count_error(service, counts[names.state], shards)
    for name in own_topics(service):
        if counts[name] < shards:
            raise _too_few_error(name, shards)


def _too_few_error(name: str, shards: int) -> StreamLRError:
    return StreamLRError(f"The topic {name} needs a partition for each shard; raise it to {shards}.")


def shard_count_error(service: ServiceSettings, saved: int, wanted: int) -> StreamLRError:
    return StreamLRError(
        f"The model {service.name} has {saved} shard(s), the partitions of {Names.of(service.name).state}, "
        f"but --shards {service.shards} on {Sources.of(service).inputs} now makes {wanted}, which would move "
        "keys away from their models; go back to the earlier --shards, or learn anew under another --name."
    )


async def _cleanup_policy(cluster: Cluster, topic: str) -> str:
    response = await cluster.ask(None, DescribeConfigsRequest([(_TOPIC, topic, ["cleanup.policy"])]), topic)
    return str(response.resources[0][-1][0][1])
