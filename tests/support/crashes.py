"""Rows that flow through faults, and the checks afterwards, for tests and for the soak run."""

import copy
import itertools
import threading
from typing import NamedTuple

from confluent_kafka import Producer

from tests.support import labelled
from tests.support.broker import create_topic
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

    def __init__(self, model, values, rate, place=None):
        super().__init__()
        self._place = place or self._by_store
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
                self._producer.produce(
                    value=encode(value), on_delivery=self._note, **self._place(len(self.sent), value)
                )
                self.sent.append(value)
            self._producer.poll(0)

    def _by_store(self, index, value):
        key = int(value["store"][1:]) if isinstance(value, dict) and "store" in value else index
        return {"topic": self._model.topic, "partition": key % self._model.partitions}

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
    checks: dict[str, bool]  # By what they claim.


def _finish(model, **options):
    last = model.start(exit_when_caught_up=True, **options)
    assert last.wait() == 0, last.log


def _result(model, flow, faults, checks):
    messages = model.published()
    aborted = len(model.read("state", isolation="read_uncommitted")) - len(model.read("state"))
    checks["Versions only grow"] = versions_only_grow(messages) and all(
        earlier < later for earlier, later in itertools.pairwise(faults.versions)
    )
    return Result(len(flow.sent), len(flow.garbage), messages[-1]["version"], aborted, checks)


def learn_through(faults, model, folder, rate=2000):
    with Flow(model, endless_values(), rate) as flow:
        faults.inflict(model, horizon=HORIZON)
    _finish(model, horizon=HORIZON)
    final, offline = model.latest(), learn_file(folder / "rows.jsonl", flow.rows, "--horizon", HORIZON)
    counts = len(flow.rows), len(flow.garbage), flow.sent.count(None)
    rejected = sorted(record.value() for record in model.read("rejected"))
    checks = {
        "The model is bit-identical to stream-lr learn": fitted(final) == fitted(offline),
        "Learned, rejected and skipped add up to what was sent": counts
        == (final["samples"], final["rejected"], final["skipped"]),
        "Each bad record is on the rejected topic once": rejected == flow.garbage,
    }
    return _result(model, flow, faults, checks)


def join_through(faults, model, label_partitions, rate=2000):
    """With no `label_partitions`, labels come with the rows, and their order is the same in any run."""
    options = labelled.JOIN | {"horizon": HORIZON}
    if label_partitions:
        options["label_topic"] = create_topic(model.servers, label_partitions)
    place = labelled.placing(model, options.get("label_topic"), label_partitions)
    with Flow(model, labelled.endless_events(faults.seed), rate, place) as flow:
        faults.inflict(model, **options)
    _finish(model, **options)
    checks = labelled.audit(model, flow.sent)
    if not label_partitions:
        calm = copy.copy(model)
        calm.name += "-calm"
        _finish(calm, name=calm.name, **options)
        outcomes = [
            (fitted(run.latest()), [value | {"version": 0} for _, value in labelled.predictions(run)])
            for run in (model, calm)
        ]
        checks["The model and each prediction are bit-identical to a run without faults"] = (
            outcomes[0] == outcomes[1]
        )
    return _result(model, flow, faults, checks)
