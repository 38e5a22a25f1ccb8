"""Endless new keys under --key-ttl: `python -m benchmarks.churn`. One shard's pipeline, with no broker."""

import argparse
import gc
import logging
from pathlib import Path

import numpy as np
from prometheus_client import generate_latest

from stream_lr.monitoring.monitor import Monitor
from stream_lr.state.vault import Vault
from tests.support.driver import Driver
from tests.support.saving import compacted

KEYS, ROWS, HOUR = 250, 12, 3600  # New keys in an hour, and the rows of each.
TOPICS = ("state", "coefficients", "checkpoints")


def resident_megabytes() -> float:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=int, default=48)
    parser.add_argument("--pool", action="store_true")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    driver = Driver(model_per="k", key_ttl="1h", pool=options.pool, predicts=True)
    driver.trainer.keep_checkpoints(Vault(), 1)
    monitor, tables, random = Monitor("churn"), dict.fromkeys(TOPICS, ()), np.random.default_rng(0)
    print("keys so far, published, memory MB, state MB, checkpoints MB, series")
    for hour in range(options.hours):
        numbers = np.arange(KEYS * ROWS)
        x, noise = random.normal(size=(2, len(numbers))).tolist()
        keys = (hour * KEYS + numbers // ROWS).tolist()
        rows = [{"k": f"k{key}", "x": a, "y": 2 * a + b} for key, a, b in zip(keys, x, noise, strict=True)]
        driver.send(rows, times=HOUR * (hour + numbers / len(numbers))).advance(HOUR)
        for commit in driver.commits:
            monitor.update_shard(0, commit.report)
        tables = {topic: compacted(driver, topic, tables[topic]) for topic in TOPICS}
        driver.commits.clear()
        if (hour + 1) % (options.hours // 8) == 0:
            state, _, kept = (sum(map(len, tables[topic].values())) / 1e6 for topic in TOPICS)
            series = generate_latest(monitor.registry).count(b"\nstream_lr")
            counts = f"{(hour + 1) * KEYS:7,} {len(tables['coefficients']):5}"
            print(
                f"{counts} {resident_megabytes() - kept:6.1f} {state:6.2f} {kept:6.2f} {series:4}", flush=True
            )


if __name__ == "__main__":
    main()
