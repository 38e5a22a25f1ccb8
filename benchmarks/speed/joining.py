"""The service with --join-on: throughput, the latency of predictions, and the restore of waiting rows."""

import json
import threading
import time
from functools import partial

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from benchmarks.speed.cluster import peak_megabytes
from benchmarks.speed.rows import as_json, make_frame
from benchmarks.speed.timing import print_table

ROWS, PEER_ROWS, DELAY_ROWS = 1_000_000, 200_000, 20_000
LATENCY_RATE, LATENCY_SECONDS, LATENCY_DELAY_ROWS = 1000, 30, 2000


def _rows_and_labels(count):
    frame = make_frame(count, 10).assign(id=[f"order-{number}" for number in range(count)])
    keys = frame["id"].tolist()
    return keys, as_json(frame.drop(columns="y")), as_json(frame[["id", "y"]])


def _topics(cluster, count):
    """A row each millisecond, and its label so many rows later."""
    keys, rows, labels = _rows_and_labels(count)
    start = int(time.time() * 1000) - count - DELAY_ROWS
    pairs = (rows, start), (labels, start + DELAY_ROWS)
    return [cluster.new_topic(values, keys=keys, first_time=first) for values, first in pairs]


def join(cluster, runs):
    """A row counts once, though it comes as two records and leaves as a third."""
    (topic, labels), short = (
        _topics(cluster, ROWS),
        ",".join([*_topics(cluster, PEER_ROWS), cluster.new_topic()]),
    )
    contenders = {
        "river loop": partial(cluster.consume_timed, "join", short, 2 * PEER_ROWS),
        "river loop, producing with librdkafka": partial(
            cluster.consume_timed, "join-c", short, 2 * PEER_ROWS
        ),
        "stream-lr": lambda: cluster.catch_up(topic, ROWS, "--label-topic", labels, "--join-on", "id").rates,
    }
    trials = [[contender() for contender in contenders.values()] for _ in range(runs)]
    rates = np.median(trials, axis=0) * [[0.5], [0.5], [1]]
    rows = [
        [name, f"{wall:,.0f}", f"{wall / rates[0, 0]:.2f}", f"{cpu:,.0f}", f"{cpu / rates[0, 1]:.2f}"]
        for name, (wall, cpu) in zip(contenders, rates, strict=True)
    ]
    print_table(["Predictions and join", "rows/s", "× river loop", "rows a CPU second", "× river loop"], rows)


def prediction_latency(cluster, runs):
    trials = np.array([_delays(cluster) for _ in range(runs)]) * 1000
    figures = [f"{each:.0f}" for each in (*np.median(trials, axis=0), trials[:, 1].max())]
    print_table(["rows/s", "p50, ms", "p99, ms", "worst run's p99"], [[f"{LATENCY_RATE:,}", *figures]])


def _delays(cluster):
    """The p50 and p99 time from when a row was due to be sent until its prediction was read, committed."""
    keys, rows, labels = _rows_and_labels(LATENCY_RATE * LATENCY_SECONDS)
    topic, label_topic, name, read = cluster.new_topic(), cluster.new_topic(), cluster.new_name(), {}
    with cluster.service(topic, "--label-topic", label_topic, "--join-on", "id", name=name):
        reader = threading.Thread(target=_follow, args=(cluster, name, len(rows), read), daemon=True)
        reader.start()
        producer = cluster.producer()
        producer.list_topics(timeout=60)
        due = time.monotonic() + 2 + np.arange(len(rows)) / LATENCY_RATE
        for number, moment in enumerate(due.tolist()):
            time.sleep(max(0, moment - time.monotonic()))
            producer.produce(topic, rows[number], keys[number])
            if (labelled := number - LATENCY_DELAY_ROWS) >= 0:
                producer.produce(label_topic, labels[labelled], keys[labelled])
        producer.flush()
        reader.join(60)
    return np.percentile(np.array([read[key] for key in keys]) - due, [50, 99])


def _follow(cluster, name, total, read):
    settings = {"group.id": name + "-reader", "isolation.level": "read_committed"}
    consumer = Consumer({"bootstrap.servers": cluster.servers, "log_level": 0, **settings})
    consumer.assign([TopicPartition(f"{name}.predictions", 0, OFFSET_BEGINNING)])
    while len(read) < total:
        if (record := consumer.poll(0.5)) and not record.error():
            read[json.loads(record.value())["id"]] = time.monotonic()
    consumer.close()


def restore(cluster, runs):
    """Of rows that all wait. The time is from the start of the process until it learns again."""
    keys, rows, _ = _rows_and_labels(ROWS)
    topic, name, trials = cluster.new_topic(rows, keys=keys), cluster.new_name(), []
    with cluster.service(topic, "--join-on", "id", "--exit-when-caught-up", name=name) as (process, _):
        process.communicate()
    for _ in range(runs):
        started = time.time()
        with cluster.service(topic, "--join-on", "id", name=name) as (process, learning):
            trials.append((learning - started, peak_megabytes(process.pid)))
    seconds, megabytes = np.median(trials, axis=0)
    print_table(
        ["waiting rows", "restart, s", "peak MB"], [[f"{ROWS:,}", f"{seconds:.1f}", f"{megabytes:.0f}"]]
    )
