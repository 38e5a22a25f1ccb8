"""A real broker, its topics, and the real command running against it."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from deploy.kafka.broker import Broker


class Run(NamedTuple):
    rows_per_second: float
    rows_per_cpu_second: float
    megabytes: float  # The peak of resident memory.

    @property
    def rates(self):
        return self[:2]


class Cluster:
    def __init__(self, servers):
        self.servers = servers
        self._admin = AdminClient({"bootstrap.servers": servers, "log_level": 0})
        self._numbers = itertools.count()

    def new_name(self):
        return f"bench-{os.getpid()}-{next(self._numbers)}"

    def new_topic(self, values=(), *, times=1, keys=None, first_time=0):
        """From a `first_time` on, the records are a millisecond apart."""
        topic = self.new_name()
        self._admin.create_topics([NewTopic(topic, 1)])[topic].result()
        producer = self.producer()
        for _ in range(times):
            for start in range(0, len(values), 50_000):
                for at, value in enumerate(values[start : start + 50_000], start):
                    producer.produce(
                        topic, value, keys and keys[at], timestamp=first_time and first_time + at
                    )
                producer.flush()
        return topic

    def producer(self):
        return Producer(
            {
                "bootstrap.servers": self.servers,
                "enable.idempotence": True,
                "queue.buffering.max.messages": 0,
                "log_level": 0,
            }
        )

    @contextlib.contextmanager
    def service(self, topic, *flags, name=None):
        """The process, once it has begun to learn, and the time of that."""
        command = [
            sys.executable,
            "-m",
            "stream_lr",
            "run",
            "--bootstrap-servers",
            self.servers,
            "--topic",
            topic,
        ]
        command += ["--name", name or self.new_name(), "--log-format", "json", "--metrics-port", "0", *flags]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
            try:
                yield process, _await_log(process, "Learning shard")[0]
            finally:
                process.terminate()

    def catch_up(self, topic, rows, *flags, name=None):
        """Timed from the first fetch to the end of the last commit."""
        with self.service(topic, "--exit-when-caught-up", *flags, name=name) as (process, started):
            cpu_before = cpu_seconds(process.pid)
            ended, line = _await_log(process, "stopped with")
            cpu, peak = cpu_seconds(process.pid) - cpu_before, peak_megabytes(process.pid)
            learned, rejected = (int(word.replace(",", "")) for word in line.split()[4:7:2])
            if learned + rejected != rows:
                raise RuntimeError(f"{rows:,} rows were sent, but: {line}")
            return Run(rows / (ended - started), rows / cpu, peak)

    def publication_times(self, name):
        """In seconds, of a model that has stopped. The messages of one publication share a timestamp."""
        settings = {"group.id": name + "-times", "enable.partition.eof": True, "log_level": 0}
        consumer, times = Consumer({"bootstrap.servers": self.servers, **settings}), set()
        consumer.assign([TopicPartition(f"{name}.coefficients", 0, OFFSET_BEGINNING)])
        while not (record := consumer.poll()).error():
            times.add(record.timestamp()[1] / 1000)
        consumer.close()
        return sorted(times)

    def consume(self, kind, topic, rows):
        return self.consume_timed(kind, topic, rows)[0]

    def consume_timed(self, kind, topic, rows):
        """Records a second, and a CPU second."""
        command = [sys.executable, "-m", "benchmarks.speed.consumers", kind, self.servers, topic, str(rows)]
        return list(map(float, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()))


def _await_log(process, text):
    lines = []
    for line in process.stderr:
        entry = json.loads(line)
        if text in entry["message"]:
            return datetime.fromisoformat(entry["time"]).timestamp(), entry["message"]
        lines.append(entry["message"])
    raise RuntimeError("The service ended early:\n" + "\n".join(lines))


def cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(pid):
    status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e6


@contextlib.contextmanager
def start_cluster(under=None):
    with tempfile.TemporaryDirectory(prefix="bench-", dir=under) as folder:
        broker = Broker(Path(folder))
        try:
            broker.start()
            yield Cluster(broker.bootstrap_servers)
        finally:
            broker.kill()
