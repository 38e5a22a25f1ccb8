"""The service at its defaults on a real broker: throughput, memory, latency and idling."""

import asyncio
import itertools
import json
import os
import threading
import time
from collections import defaultdict
from functools import partial

import numpy as np
from aiokafka import AIOKafkaProducer
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from benchmarks.speed.cluster import cpu_seconds, start_cluster
from benchmarks.speed.rows import as_arrow, as_json, make_frame
from benchmarks.speed.timing import alternate, print_rates, print_table

ROWS, WIDE_ROWS = 500_000, 80_000
TIMES = 6  # A topic holds its rows this many times over. The baseline, being slow, reads them once.
LONG_TIMES = 20
LATENCY_SECONDS, BATCH_ROWS, IDLE_SECONDS = 20, 2500, 20


def _ours(cluster, values, rows, *flags, times=TIMES):
    topic = cluster.new_topic(values, times=times)
    return topic, lambda: cluster.catch_up(topic, rows * times, *flags).rows_per_second


def throughput(cluster, runs):
    frame = make_frame(ROWS, 10)
    topic, clean = _ours(cluster, as_json(frame), ROWS)
    contenders = {
        "baseline": partial(cluster.consume, "river", topic, ROWS),
        "bare loop": partial(cluster.consume, "bare", topic, ROWS * TIMES),
        "JSON": clean,
        "JSON, 1% bad": _ours(cluster, as_json(frame, bad=0.01), ROWS)[1],
        "JSON, 5 categories": _ours(cluster, as_json(make_frame(ROWS, 10, categories=5)), ROWS)[1],
        "JSON, 1,000 keys": _ours(
            cluster, as_json(make_frame(ROWS, 10, keys=1000)), ROWS, "--model-per=store"
        )[1],
        "Arrow": _ours(cluster, as_arrow(frame), ROWS)[1],
    }
    rates = alternate(contenders, runs)
    print_rates("Kafka, 10 features", rates, "baseline", "bare loop", "JSON")
    return rates


def many_keys(cluster, runs):
    """A longer backlog than in `throughput`, where starting the models weighs on the keyed run."""

    def catch_up(label, topic, *flags):
        rate = cluster.catch_up(topic, ROWS * LONG_TIMES, *flags, name=(name := cluster.new_name()))
        gaps[label] += np.diff(cluster.publication_times(name))[:-1].tolist()  # The last is at the stop.
        return rate.rows_per_second

    contenders, gaps = {}, defaultdict(list)
    for label, keys, flags in (("JSON", 0, ()), ("JSON, 1,000 keys", 1000, ("--model-per=store",))):
        topic = cluster.new_topic(as_json(make_frame(ROWS, 10, keys=keys)), times=LONG_TIMES)
        contenders[label] = partial(catch_up, label, topic, *flags)
    rates = alternate(contenders, runs)
    print_rates(f"Kafka, {ROWS * LONG_TIMES:,} rows", rates, "JSON")
    rows = [[label, f"{np.median(each):.2f}", f"{max(each):.2f}"] for label, each in gaps.items()]
    print_table(["Between publications, s (1 is on time)", "median", "longest"], rows)
    return rates


def wide(cluster, runs):
    topic, ours = _ours(cluster, as_json(make_frame(WIDE_ROWS, 100)), WIDE_ROWS)
    rates = alternate({"baseline": partial(cluster.consume, "river", topic, WIDE_ROWS), "JSON": ours}, runs)
    print_rates("Kafka, 100 features", rates, "baseline")
    return rates


def memory(cluster, runs):
    values = as_json(make_frame(ROWS, 10))
    contenders = {}
    for times in (2, LONG_TIMES):
        topic, rows = cluster.new_topic(values, times=times), ROWS * times
        contenders[f"{rows:,}"] = lambda topic=topic, rows=rows: cluster.catch_up(topic, rows).megabytes
    peaks = alternate(contenders, runs)
    print_table(["backlog, records", "peak MB"], [[rows, f"{peak:.0f}"] for rows, peak in peaks.items()])
    return peaks


def latency(cluster, runs):
    values = as_json(make_frame(ROWS, 10))
    top = alternate({"top": _ours(cluster, values, ROWS)[1]}, runs)["top"]
    with start_cluster(under="/dev/shm") as in_memory:
        _ours(in_memory, values, ROWS)[1]()  # Warms this broker up, as finding the top rate did the other.
        brokers = {"on disk": cluster, "in memory": in_memory}
        trials = [[_delays(broker, values, top / 2) for broker in brokers.values()] for _ in range(runs)]
    result = dict(zip(brokers, np.median(trials, axis=0).tolist(), strict=True))
    worst = np.max(trials, axis=0)[:, -1]
    rows = [
        [log, f"{top:,.0f}", f"{sent:,.0f}", f"{p50:.2f}", f"{p99:.2f}", f"{highest:.2f}"]
        for (log, (sent, p50, p99)), highest in zip(result.items(), worst, strict=True)
    ]
    print_table(["broker's log", "top rate", "sent, rows/s", "p50, s", "p99, s", "worst run's p99"], rows)
    return result


def _delays(cluster, values, rate):
    """The rate reached, and the p50 and p99 time from sending a row to reading a message that counts it."""
    topic, name, read = cluster.new_topic(), cluster.new_name(), []
    totals = np.arange(BATCH_ROWS, rate * LATENCY_SECONDS, BATCH_ROWS).astype(int)
    os.sync()  # Or the gigabyte of the run before would be written out during this one.
    with cluster.service(topic, name=name):
        reader = threading.Thread(target=_follow, args=(cluster, name, totals[-1], read), daemon=True)
        reader.start()
        due, ended = asyncio.run(_send(cluster.servers, topic, values, (totals - BATCH_ROWS) / rate))
        reader.join(60)
    counts, times = np.array(read).T
    delays = times[np.searchsorted(counts, totals)] - due  # So a late sender counts against the service.
    return totals[-1] / (ended - due[0]), *np.percentile(delays, [50, 99])


async def _send(servers, topic, values, schedule):
    """Batches are made beforehand: a call for each row would take half a core from the service and broker."""
    async with AIOKafkaProducer(bootstrap_servers=servers, acks="all", max_batch_size=1_000_000) as producer:
        batches = [producer.create_batch() for _ in range(len(values) // BATCH_ROWS)]
        for index, value in enumerate(values):
            batches[index // BATCH_ROWS].append(timestamp=None, key=None, value=value)
        due, deliveries = time.monotonic() + schedule, []
        for moment, batch in zip(due.tolist(), itertools.cycle(batches)):
            await asyncio.sleep(moment - time.monotonic())
            deliveries.append(await producer.send_batch(batch, topic, partition=0))
        await asyncio.gather(*deliveries)
        return due, time.monotonic()


def _follow(cluster, name, total, read):
    settings = {"group.id": name + "-reader", "isolation.level": "read_committed", "fetch.wait.max.ms": 10}
    consumer = Consumer({"bootstrap.servers": cluster.servers, "log_level": 0, **settings})
    consumer.assign([TopicPartition(f"{name}.coefficients", 0, OFFSET_BEGINNING)])
    while not read or read[-1][0] < total:
        if record := consumer.poll(0.5):
            read.append((json.loads(record.value())["samples"], time.monotonic()))
    consumer.close()


def idle(cluster, runs):
    with cluster.service(cluster.new_topic(as_json(make_frame(10_000, 10)))) as (process, _):
        time.sleep(3)
        before = cpu_seconds(process.pid)
        time.sleep(IDLE_SECONDS)
        share = (cpu_seconds(process.pid) - before) / IDLE_SECONDS
    print(f"An idle service uses {share:.1%} of a core.\n")
    return share
