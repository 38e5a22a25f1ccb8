"""Kills and freezes of the service and of brokers, at random moments, and a reader who waits them out."""

import json
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import OFFSET_BEGINNING, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from tests.support.streams import consumer
from tests.support.waiting import wait_for

SESSION_SECONDS = 1
LONGEST_FREEZE = {"service": 2.5 * SESSION_SECONDS, "broker": 7}  # Some are noticed, and some are not.


class Faults:
    """`count` of them in all. One of the `brokers` at a time is harmed, also while the service is."""

    def __init__(self, count, seed, *, freezes=False, brokers=(), on_fault=lambda done: None):
        self.seed, self.done = seed, Counter()
        self.versions = []  # As the reader got them.
        self.longest_wait = 0.0  # In seconds, from an instance's takeover until the reader had a new message.
        self._count, self._freezes, self._brokers, self._on_fault = count, freezes, brokers, on_fault
        self._lock, self._ending = threading.Lock(), threading.Event()

    def inflict(self, model, **options):
        options |= {"publish_interval": 0.01, "session_timeout": SESSION_SECONDS}
        with ThreadPoolExecutor() as pool:
            others = [pool.submit(self._read, model), pool.submit(self._harm_brokers, model.servers)]
            for job in others:
                job.add_done_callback(lambda job: job.exception() and self._ending.set())
            try:
                self._harm_service(model, options)
            finally:
                self._ending.set()
            for job in others:
                job.result()

    def _take(self, fault):
        with self._lock:
            if not self._ending.is_set():
                self.done[fault] += 1
                self._on_fault(self.done)
                if self.done.total() == self._count:
                    self._ending.set()
                return True
        return False

    def _harm_service(self, model, options):
        """Most kills come while it learns and commits; one in five while it joins, fences or restores.

        After two in five the next instance is already standing by.
        """
        chance, standby, turn = random.Random(self.seed), None, 0
        while not self._ending.is_set():
            turn += 1
            instance, standby = standby or model.start(**options), None
            instance.wait_for_log("Joining the consumer group" if turn % 5 == 3 else "Learning shard")
            if turn % 5 in (1, 4) and self.done.total() + 1 < self._count:
                (standby := model.start(**options)).wait_for_log("Standing by|Learning shard")
            elif turn % 5 != 3:
                self._await_a_message(instance)
            time.sleep(chance.uniform(0, 0.6))  # The random moment.
            while self._freezes and chance.random() < 0.7 and self._take("freezes of the service"):
                _freeze(instance.process, chance.uniform(0, LONGEST_FREEZE["service"]))
                time.sleep(chance.uniform(0, 1))  # For it to do harm, if it has been replaced.
            assert instance.process.poll() is None, instance.log
            self._take("kills of the service")
            instance.kill()
        if standby:
            standby.kill()

    def _await_a_message(self, instance):
        started, count = time.monotonic(), len(self.versions)
        instance.wait_until(lambda: len(self.versions) > count or self._ending.is_set())
        self.longest_wait = max(self.longest_wait, time.monotonic() - started)

    def _harm_brokers(self, servers):
        chance = random.Random(-self.seed - 1)
        while self._brokers and not self._ending.wait(chance.uniform(0, 5)):
            broker, seconds = chance.choice(self._brokers), chance.uniform(0, LONGEST_FREEZE["broker"])
            if chance.random() < 0.6:
                if self._take("freezes of a broker"):
                    _freeze(broker.process, seconds)
            elif self._take("kills of a broker"):
                broker.kill()
                time.sleep(seconds)
                broker.start()
            wait_for(lambda: _is_in_step(servers), 600)

    def _read(self, model):
        """All along, since compaction removes old messages during a long run."""
        topic = f"{model.name}.coefficients"
        reader = consumer(model.servers, **{"isolation.level": "read_committed", "log_level": 0})
        wait_for(lambda: self._ending.is_set() or reader.list_topics(timeout=60).topics.get(topic))
        reader.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
        while not self._ending.is_set():
            if (record := reader.poll(0.2)) and not record.error():
                self.versions.append(json.loads(record.value())["version"])
        reader.close()


def _freeze(process, seconds):
    process.send_signal(signal.SIGSTOP)
    time.sleep(seconds)
    process.send_signal(signal.SIGCONT)


def _is_in_step(servers):
    try:
        topics = AdminClient({"bootstrap.servers": servers, "log_level": 0}).list_topics(timeout=10).topics
    except KafkaException:
        return False
    parts = [part for topic in topics.values() for part in topic.partitions.values()]
    return all(len(part.isrs) == len(part.replicas) for part in parts)
