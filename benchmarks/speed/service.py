"""The service at its defaults on a real broker: throughput, memory, latency and idling."""

import json
import os
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from benchmarks.speed.rows import as_arrow, as_json, make_frame
from benchmarks.speed.timing import alternate, print_rates, print_table

ROWS, WIDE_ROWS = 500_000, 80_000
TIMES = 6  # A topic holds its rows this many times over. The baseline, being slow, reads them once.
LONG_TIMES = 20
LATENCY_SECONDS, TICK_SECONDS, IDLE_SECONDS = 20, 0.01, 20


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
    """A longer backlog than in `throughput`, where starting the models takes a fifth of the keyed run."""
    contenders = {}
    for label, keys, flags in (("JSON", 0, ()), ("JSON, 1,000 keys", 1000, ("--model-per=store",))):
        values = as_json(make_frame(ROWS, 10, keys=keys))
        contenders[label] = _ours(cluster, values, ROWS, *flags, times=LONG_TIMES)[1]
    rates = alternate(contenders, runs)
    print_rates(f"Kafka, {ROWS * LONG_TIMES:,} rows", rates, "JSON")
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
    trials = [_delays(cluster, values, top / 2) for _ in range(runs)]
    result = dict(zip(("sent", "p50", "p99"), np.median(trials, axis=0).tolist(), strict=True))
    figures = [f"{top:,.0f}", f"{result['sent']:,.0f}", f"{result['p50']:.3f}", f"{result['p99']:.3f}"]
    print_table(["top rate, rows/s", "sent, rows/s", "p50, s", "p99, s"], [figures])
    return result


def _delays(cluster, values, rate):
    """The rate reached, and the p50 and p99 time from sending a row to reading a message that counts it."""
    topic, name, producer = cluster.new_topic(), cluster.new_name(), cluster.producer()
    per_tick, ticks = int(rate * TICK_SECONDS), int(LATENCY_SECONDS / TICK_SECONDS)
    sent, read = [], []
    with cluster.service(topic, name=name):
        reader = threading.Thread(target=_follow, args=(cluster, name, per_tick * ticks, read), daemon=True)
        reader.start()
        started = time.monotonic()
        for tick in range(ticks):
            time.sleep(max(0, started + tick * TICK_SECONDS - time.monotonic()))
            sent.append(time.monotonic())
            first = tick * per_tick % (len(values) - per_tick)
            for value in values[first : first + per_tick]:
                producer.produce(topic, value)
            producer.poll(0)
        producer.flush()
        reached = per_tick * ticks / (time.monotonic() - started)
        reader.join(60)
    counts, times = np.array(read).T
    # Each tick's last row, timed from when its first was sent.
    delays = times[np.searchsorted(counts, per_tick * np.arange(1, ticks + 1))] - sent
    return reached, *np.percentile(delays, [50, 99])


def _follow(cluster, name, total, read):
    settings = {"group.id": name + "-reader", "isolation.level": "read_committed", "fetch.wait.max.ms": 10}
    consumer = Consumer({"bootstrap.servers": cluster.servers, "log_level": 0, **settings})
    consumer.assign([TopicPartition(f"{name}.coefficients", 0, OFFSET_BEGINNING)])
    while not read or read[-1][0] < total:
        if record := consumer.poll(0.5):
            read.append((json.loads(record.value())["samples"], time.monotonic()))
    consumer.close()


def idle(cluster, runs):
    def cpu_seconds(pid):
        user, system = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    with cluster.service(cluster.new_topic(as_json(make_frame(10_000, 10)))) as (process, _):
        time.sleep(3)
        before = cpu_seconds(process.pid)
        time.sleep(IDLE_SECONDS)
        share = (cpu_seconds(process.pid) - before) / IDLE_SECONDS
    print(f"An idle service uses {share:.1%} of a core.\n")
    return share
