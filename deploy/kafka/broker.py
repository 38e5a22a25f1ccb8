"""Run a throw-away, single-node Apache Kafka broker on 127.0.0.1. Needs Java 17 and, once, Maven."""

import argparse
import contextlib
import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

POM = Path(__file__).with_name("pom.xml")
CLUSTER_ID = "c3RyZWFtLWxyLWxvY2FsAA"
START_SECONDS = 180

PROPERTIES = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    # The defaults need three nodes, without which groups and transactions never start.
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    # Start, rebalance, compact and come back from a kill sooner than a production broker.
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "broker.heartbeat.interval.ms": 1000,
    "broker.session.timeout.ms": 4000,
    "log.cleaner.backoff.ms": 1000,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
}


class BrokerError(Exception):
    pass


def jar_folder(pom: Path = POM, version: str = "") -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return (
        cache / "stream-lr" / f"kafka-{hashlib.sha256(pom.read_bytes() + version.encode()).hexdigest()[:12]}"
    )


def missing_tools() -> str | None:
    """Advice on what to install, or None if a broker can run here."""
    needed = ["java"] if jar_folder().exists() else ["java", "mvn"]
    if all(map(shutil.which, needed)):
        return None
    return (
        "A local Kafka broker needs Java 17 or later and Maven: "
        "`apt-get install default-jre-headless maven`, or `brew install maven`."
    )


def fetch_jars(pom: Path = POM, version: str = "") -> Path:
    """`version` is Kafka's, if not the one that the pom names."""
    folder = jar_folder(pom, version)
    if folder.exists():
        return folder
    print(f"Fetching Apache Kafka into {folder} ...", file=sys.stderr)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        jars = Path(scratch, "jars")
        goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={jars}"]
        goal += [f"-Dkafka.version={version}"] if version else []
        # A repository of its own, because two Mavens that fill the same one can break each other.
        _run(["mvn", "-B", "-q", "-f", str(pom), f"-Dmaven.repo.local={scratch}/repository", *goal])
        with contextlib.suppress(OSError):  # Another process got there first.
            jars.rename(folder)
    return folder


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _run(command: Sequence[str]) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise BrokerError(f"{command[0]} failed:\n{(done.stdout + done.stderr)[-3000:]}")


class Broker:
    """A broker with its data in `folder`. It can be started again after `kill`.

    `listeners` adds listeners, as name -> security protocol; their addresses are in `addresses`.
    In a cluster, `controllers` has each node's controller address, and `node` counts them from 1.
    `plugins` are folders of Java classes that `properties` may name.
    """

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        *,
        listeners: Mapping[str, str] | None = None,
        properties: Mapping[str, object] | None = None,
        format_arguments: Sequence[str] = (),
        java_options: Sequence[str] = (),
        node: int = 1,
        controllers: Sequence[str] = (),
        version: str = "",
        plugins: Sequence[Path] = (),
    ) -> None:
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self.addresses = {name: f"127.0.0.1:{free_port()}" for name in protocols}
        if port:
            self.addresses["PLAINTEXT"] = f"127.0.0.1:{port}"
        if controllers:
            self.addresses["CONTROLLER"] = controllers[node - 1]
        voters = enumerate(controllers or [self.addresses["CONTROLLER"]], 1)
        self.data = folder / "data"
        self.bootstrap_servers = self.addresses["PLAINTEXT"]
        self.log = folder / "broker.log"
        self.process: subprocess.Popen[bytes] | None = None
        self._config = folder / "server.properties"
        classes = os.pathsep.join(map(str, [fetch_jars(version=version) / "*", *plugins]))
        self._java = ["java", "-Xmx768m", "-XX:+UseSerialGC", *java_options, "-cp", classes]

        urls = {name: f"{name}://{address}" for name, address in self.addresses.items()}
        settings = PROPERTIES | {
            "node.id": node,
            "log.dirs": self.data.as_posix(),
            "listeners": ",".join(urls.values()),
            "advertised.listeners": ",".join(urls[name] for name in urls if name != "CONTROLLER"),
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in protocols.items()),
            "controller.quorum.voters": ",".join(f"{number}@{address}" for number, address in voters),
            **(properties or {}),
        }
        self._config.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        storage = ["kafka.tools.StorageTool", "format", f"--cluster-id={CLUSTER_ID}"]
        _run([*self._java, *storage, "--config", str(self._config), *format_arguments])

    def start(self) -> None:
        self.launch()
        self.wait_until_ready()

    def launch(self) -> None:
        with self.log.open("wb") as log:
            command = [*self._java, "kafka.Kafka", str(self._config)]
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while b"Kafka Server started" not in (output := self.log.read_bytes()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                if b"Address already in use" in output:
                    raise BrokerError(f"{self.bootstrap_servers} is taken; choose another port.")
                raise BrokerError(f"The broker did not start:\n{output[-3000:].decode(errors='replace')}")
            time.sleep(0.1)

    def stop(self) -> None:
        """As in a rolling restart: it hands over its partitions first."""
        self.process.terminate()
        self.process.wait(START_SECONDS)

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9092)
    port = parser.parse_args().port
    if advice := missing_tools():
        sys.exit(advice)
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), tempfile.TemporaryDirectory(prefix="kafka-") as folder:
        broker = Broker(Path(folder), port)
        pid_file = Path(f"kafka-{port}.pid")
        with contextlib.ExitStack() as clean_up:
            clean_up.callback(broker.kill)
            broker.start()
            clean_up.callback(pid_file.unlink, missing_ok=True)
            while True:
                pid_file.write_text(f"{broker.process.pid}\n")
                print(f"Kafka is ready on {broker.bootstrap_servers}; Ctrl-C stops it and deletes its data.")
                print(f"Its log is {broker.log}, and its process id is in {pid_file}", flush=True)
                if broker.process.wait() != -signal.SIGKILL:
                    raise BrokerError(
                        f"The broker stopped:\n{broker.log.read_text(errors='replace')[-3000:]}"
                    )
                print("The broker was killed; starting it again on the same data.", flush=True)
                broker.start()


if __name__ == "__main__":
    try:
        main()
    except BrokerError as error:
        sys.exit(str(error))
