"""Killing the service at random moments while rows flow, for a test and for the soak run."""

import itertools
import random
import threading
import time
from typing import NamedTuple

from confluent_kafka import Producer

from tests.support.processes import learn_file
from tests.support.streams import encode, fitted, make_rows

BAD_EVERY = 97

HORIZON = "20"  # A file has no timestamps to take one from.


def endless_values(keys=0, bad=True):
    """Rows with late levels, gaps and changes of slope; among them, garbage and tombstones."""
    for block in itertools.count():
        for index, row in enumerate(make_rows(1000, block, keys)):
            number = 1000 * block + index
            if bad and number % BAD_EVERY == 50:
                yield b'{"garbage": %d' % number if number // BAD_EVERY % 3 else None
            row["zone"] = f"z{index % min(2 + block // 3, 7)}"
            row["y"] += row["b"] * (block // 6 % 2)
            yield row | {"c": None} if index % 41 == 40 else row


class Flow(threading.Thread):
    """Sends values at a steady rate until the `with` block ends. `sent` has them all."""

    def __init__(self, model, values, rate):
        super().__init__()
        self.sent = []
        self._model, self._values, self._rate = model, values, rate
        self._ending = threading.Event()
        self._failures = []
        config = {"bootstrap.servers": model.servers, "enable.idempotence": True, "log_level": 0}
        self._producer = Producer(
            config | {"reconnect.backoff.max.ms": 500, "queue.buffering.max.messages": 0}
        )

    def run(self):
        while not self._ending.wait(0.01):
            for value in itertools.islice(self._values, self._rate // 100):
                key = (
                    int(value["store"][1:])
                    if isinstance(value, dict) and "store" in value
                    else len(self.sent)
                )
                partition = key % self._model.partitions
                self._producer.produce(
                    self._model.topic, encode(value), partition=partition, on_delivery=self._note
                )
                self.sent.append(value)
            self._producer.poll(0)

    def _note(self, error, _):
        if error:
            self._failures.append(error)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, failed, *_):
        self._ending.set()
        self.join()
        if not failed:
            assert self._producer.flush(120) == 0
            assert not self._failures

    @property
    def rows(self):
        return [value for value in self.sent if isinstance(value, dict)]

    @property
    def garbage(self):
        return sorted(value for value in self.sent if isinstance(value, bytes))


def versions_only_grow(messages):
    last = {}
    for message in messages:
        model = message["shard"], message["key"]
        if message["version"] <= last.get(model, 0):
            return False
        last[model] = message["version"]
    return True


class Result(NamedTuple):
    records: int
    garbage: int
    versions: int
    aborted: int  # Records that a killed instance had written to the state topic, and never committed.
    identical: bool
    counts_add_up: bool
    rejected_once: bool
    versions_grow: bool


def kill_repeatedly(model, folder, kills, seed, rate=2000, on_kill=lambda number: None):
    """Most kills come while it learns and commits; one in five while it joins, fences or restores."""
    chance = random.Random(seed)
    with Flow(model, endless_values(), rate) as flow:
        for number in range(1, kills + 1):
            instance = model.start(publish_interval=0.01, session_timeout=1, horizon=HORIZON)
            instance.wait_for_log("Joining the consumer group" if number % 5 == 3 else "Learning shard")
            time.sleep(chance.uniform(0, 0.6))  # The random moment.
            instance.kill()
            on_kill(number)
    last = model.start(exit_when_caught_up=True, horizon=HORIZON)
    assert last.wait() == 0, last.log

    messages = model.published()
    final = messages[-1]
    counts = len(flow.rows), len(flow.garbage), flow.sent.count(None)
    return Result(
        records=len(flow.sent),
        garbage=len(flow.garbage),
        versions=len(messages),
        aborted=len(model.read("state", isolation="read_uncommitted")) - len(model.read("state")),
        identical=fitted(final) == fitted(learn_file(folder / "rows.jsonl", flow.rows, "--horizon", HORIZON)),
        counts_add_up=(final["samples"], final["rejected"], final["skipped"]) == counts,
        rejected_once=sorted(record.value() for record in model.read("rejected")) == flow.garbage,
        versions_grow=versions_only_grow(messages),
    )
