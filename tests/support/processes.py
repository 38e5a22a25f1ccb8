"""A model under test: its topics, and instances of the service as real processes or within this one."""

import asyncio
import contextlib
import dataclasses
import json
import os
import re
import signal
import subprocess
import sys
import urllib.error
import urllib.request

from confluent_kafka import ConsumerGroupState
from confluent_kafka.admin import AdminClient
from prometheus_client.parser import text_string_to_metric_families

from stream_lr.settings.kafka import ConnectionSettings, ServiceSettings
from stream_lr.settings.model import ModelSettings
from stream_lr.settings.schemas import SchemaSettings
from tests.support import streams
from tests.support.broker import create_topic, unique_name
from tests.support.waiting import wait_for

COMMAND = [sys.executable, "-m", "stream_lr"]
QUICK = {"session_timeout": 2, "publish_interval": 0.1}
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def as_flags(options):
    words = []
    for name, value in options.items():
        words += ["--" + name.replace("_", "-"), *([] if value is True else [str(value)])]
    return words


def learn_file(path, rows, *arguments):
    """The final message of `stream-lr learn` on these rows."""
    path.write_bytes(b"".join(streams.encode(row) + b"\n" for row in rows))
    done = subprocess.run([*COMMAND, "learn", path, "--json", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


class Instance:
    """A `stream-lr run` process."""

    def __init__(self, log_path, arguments, environment):
        self._log_path = log_path
        with log_path.open("wb") as log:
            self.process = subprocess.Popen(
                [*COMMAND, "run", *arguments], stdout=log, stderr=log, env=os.environ | environment
            )

    @property
    def log(self):
        return self._log_path.read_text()

    def wait_until(self, condition):
        def holds():
            ended = self.process.poll() is not None
            return condition() or (ended and _fail(self))

        try:
            return wait_for(holds)
        except TimeoutError as error:
            raise TimeoutError(self.log) from error

    def wait_for_log(self, pattern):
        return self.wait_until(lambda: re.search(pattern, self.log))

    def get(self, path):
        """The status and the body."""
        address = self.wait_for_log(r"Serving metrics on (http://\S+)/metrics")[1]
        try:
            with _DIRECT.open(address + path, timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def wait_for_status(self, path, status):
        self.wait_until(lambda: self.get(path)[0] == status)

    def samples(self):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The sum of the series with these labels."""
        named = [sample for sample in self.samples() if sample.name == f"stream_lr_{name}"]
        return sum(sample.value for sample in named if labels.items() <= sample.labels.items())

    def wait(self):
        return self.process.wait(120)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.wait() == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()


def _fail(instance):
    raise AssertionError(f"the service ended with status {instance.process.returncode}:\n{instance.log}")


class Deployment(contextlib.AbstractContextManager):
    """An input topic and a model's name. Options are settings' names; leaving kills every instance."""

    def __init__(self, servers, folder, partitions=1, topic_config=None, **options):
        self.servers, self.partitions = servers, partitions
        self.topic, self.name = create_topic(servers, partitions, **topic_config or {}), unique_name("model")
        self._options = (
            {"bootstrap_servers": servers, "topic": self.topic, "name": self.name} | QUICK | options
        )
        self._folder = folder
        self._instances = []

    def __exit__(self, *_):
        for instance in self._instances:
            instance.kill()

    def start(self, environment=None, **options):
        log_path = self._folder / f"{self.name}-{len(self._instances)}.log"
        flags = as_flags({"metrics_port": 0} | self._options | options)
        self._instances.append(Instance(log_path, flags, environment or {}))
        return self._instances[-1]

    def context(self, **options):
        from stream_lr.kafka.service.context import Context
        from stream_lr.kafka.service.input.schemas import SchemaStore
        from stream_lr.monitoring.monitor import Monitor

        options = self._options | options
        options["topic"] = tuple(options["topic"].split(","))
        groups = [
            group(
                **{
                    field.name: options.pop(field.name)
                    for field in dataclasses.fields(group)
                    if field.name in options
                }
            )
            for group in (ModelSettings, ConnectionSettings, ServiceSettings, SchemaSettings)
        ]
        assert not options
        model, connection, service, schemas = groups
        store = SchemaStore(schemas, connection, keys=bool(model.join_on))
        return Context(model, connection, service.fitted_to(model), Monitor(self.name), store)

    def serve(self, **options):
        """Run the service in this process, which saves starting one."""
        from stream_lr.kafka.service.service import serve

        context = self.context(**options)
        with context.worker:
            asyncio.run(asyncio.wait_for(serve(context), 200))

    def catch_up(self, **options):
        """Returns the last message, if any."""
        self.serve(exit_when_caught_up=True, **options)
        return self.latest()

    @contextlib.asynccontextmanager
    async def running(self, **options):
        """The service in this process. Gives its task; leaving stops it as SIGTERM does."""
        from stream_lr.kafka.service.service import serve

        context = self.context(**options)
        with context.worker:
            task = asyncio.create_task(serve(context))
            try:
                yield task
            finally:
                context.stopping.set()
                await task

    def send(self, values, **options):
        streams.send(self.servers, self.topic, values, self.partitions, **options)

    def read(self, suffix, **options):
        return streams.read(self.servers, f"{self.name}.{suffix}", **options)

    def published(self):
        return streams.published(self.servers, self.name)

    def latest(self):
        return (self.published() or [None])[-1]

    def samples(self):
        """Of all models together, as last published."""
        return sum(
            {(message["shard"], message["key"]): message["samples"] for message in self.published()}.values()
        )

    def offsets(self):
        return streams.group_offsets(self.servers, self.name, self.topic, self.partitions)

    def members(self):
        client, group = AdminClient({"bootstrap.servers": self.servers}), f"stream-lr.{self.name}"
        found = client.describe_consumer_groups([group])[group].result(60)
        return len(found.members) if found.state == ConsumerGroupState.STABLE else 0
