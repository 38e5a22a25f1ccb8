"""Writing and reading topics with an independent client, confluent-kafka."""

import json

import numpy as np
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

TRUTH = {"a": 3.0, "b": -2.0, "c": 0.5}
INTERCEPT = 7.0


def make_rows(count, seed=0, keys=0):
    random = np.random.default_rng(seed)
    x = random.normal([10, 0, -50], [2, 1, 20], (count, 3))
    y = x @ list(TRUTH.values()) + INTERCEPT + random.normal(0, 0.5, count)
    rows = [dict(zip("abcy", row, strict=True)) for row in np.column_stack([x, y]).tolist()]
    return [row | {"store": f"s{index % keys}"} for index, row in enumerate(rows)] if keys else rows


def encode(value):
    return json.dumps(value).encode() if isinstance(value, dict | list) else value


def send(servers, topic, values, partitions=1, *, place=None, **config):
    """Send to the partitions in turn, or as `place(index, value)` says, with arguments for `produce`.

    Underscores in a setting's name stand for dots.
    """
    config = {key.replace("_", "."): value for key, value in config.items()}
    settings = {"bootstrap.servers": servers, "enable.idempotence": True, "log_level": 0}
    producer = Producer(settings | {"queue.buffering.max.messages": 0} | config)
    producer.list_topics(topic, timeout=60)
    failures = []
    for index, value in enumerate(values):
        where = place(index, value) if place else {"partition": index % partitions}
        where = {"topic": topic, "value": encode(value)} | where
        producer.produce(**where, on_delivery=lambda error, _: error and failures.append(error))
    assert producer.flush(120) == 0
    assert not failures


def consumer(servers, group="reader", **config):
    settings = {"bootstrap.servers": servers, "group.id": group, "enable.auto.commit": False, "log_level": 0}
    return Consumer(settings | {"enable.partition.eof": True, "fetch.wait.max.ms": 10} | config)


def read(servers, topic, isolation="read_committed"):
    """Every record that is there now; none if the topic is not."""
    reader = consumer(servers, **{"isolation.level": isolation})
    try:
        found = reader.list_topics(topic, timeout=60).topics[topic]
        unread = set(found.partitions)
        reader.assign([TopicPartition(topic, partition, -2) for partition in unread])
        records = []
        while unread:
            record = reader.poll(60)
            if not record.error():
                records.append(record)
            elif record.error().code() == KafkaError._PARTITION_EOF:
                unread.discard(record.partition())
            else:
                raise KafkaException(record.error())
        return records
    finally:
        reader.close()


def published(servers, name):
    return [json.loads(record.value()) for record in read(servers, f"{name}.coefficients") if record.value()]


def group_offsets(servers, name, topic, partitions=1):
    reader = consumer(servers, f"stream-lr.{name}", **{"isolation.level": "read_uncommitted"})
    try:
        places = reader.committed([TopicPartition(topic, partition) for partition in range(partitions)], 60)
        return [max(place.offset, 0) for place in places]
    finally:
        reader.close()


def fitted(message):
    """What must not depend on restarts: all but the counts of publications and what these measure."""
    return {key: message[key] for key in ("samples", "served", "intercept", "coefficients", "fits", "drift")}
