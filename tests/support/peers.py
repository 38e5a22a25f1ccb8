"""Real servers beside Kafka: Apicurio Registry, PostgreSQL, and Kafka Connect with Debezium."""

import contextlib
import json
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from deploy.kafka.broker import fetch_jars, free_port
from stream_lr.kafka.client import web
from tests.support.broker import need_broker_tools
from tests.support.programs import require
from tests.support.waiting import wait_for

POMS = Path(__file__).with_name("poms")
JAVA = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]


@contextlib.contextmanager
def _server(command, folder, ready, **options):
    """It is up once its log has the text `ready`."""
    log = folder / "server.log"
    with (
        log.open("wb") as out,
        subprocess.Popen(command, cwd=folder, stdout=out, stderr=out, **options) as process,
    ):
        try:
            with contextlib.suppress(TimeoutError):
                wait_for(lambda: ready in log.read_text() or process.poll() is not None, 280)
            assert ready in log.read_text(), log.read_text()[-5000:]
            yield
        finally:
            process.terminate()


@contextlib.contextmanager
def apicurio(folder):
    """Gives its address."""
    need_broker_tools()
    with tarfile.open(next(fetch_jars(POMS / "apicurio.xml").glob("*.tar.gz"))) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    port = free_port()
    flags = ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"]
    with _server([*JAVA, *flags, "-jar", next(folder.glob("*-runner.jar"))], folder, "started in"):
        yield f"http://127.0.0.1:{port}"


@contextlib.contextmanager
def postgres():
    """Gives its port, and a function that runs SQL."""
    programs = Path(subprocess.check_output([require("pg_config"), "--bindir"], text=True).strip())
    user, port = {"user": "postgres"} if os.geteuid() == 0 else {}, free_port()  # It will not run as root.
    settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "wal_level=logical", "fsync=off"]
    client = [programs / "psql", f"postgresql://postgres@127.0.0.1:{port}", "-qv", "ON_ERROR_STOP=1"]
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, **user)
        create = [programs / "initdb", "-Atrust", "-Upostgres", "--no-sync", "data"]
        subprocess.run(create, cwd=folder, check=True, capture_output=True, **user)
        command = [programs / "postgres", "-Ddata", f"-p{port}", *(f"-c{each}" for each in settings)]
        with _server(command, Path(folder), "ready to accept connections", **user):
            yield port, lambda sql: subprocess.run(client, input=sql, text=True, check=True)


@contextlib.contextmanager
def connect(folder, servers):
    """One worker, with Debezium's connector. Gives its address."""
    address = f"http://127.0.0.1:{free_port()}"
    worker = dict.fromkeys(
        ["key.converter", "value.converter"], "org.apache.kafka.connect.json.JsonConverter"
    )
    worker |= {"bootstrap.servers": servers, "listeners": address}
    worker |= {"offset.storage.file.filename": "offsets", "plugin.discovery": "service_load"}
    (folder / "worker").write_text("".join(f"{key}={value}\n" for key, value in worker.items()))
    classes = [
        "-cp",
        f"{fetch_jars(POMS / 'connect.xml')}/*",
        "org.apache.kafka.connect.cli.ConnectStandalone",
    ]
    with _server([*JAVA, *classes, "worker"], folder, "Kafka Connect started"):
        yield address


@contextlib.contextmanager
def debezium(folder, servers, database_port):
    """Gives a function that adds a connector, by its topics' prefix and its own settings."""

    def add(name, own):
        database = {"hostname": "127.0.0.1", "port": database_port, "user": "postgres", "dbname": "postgres"}
        config = {f"database.{key}": value for key, value in database.items()} | own
        config |= dict.fromkeys(["slot.name", "publication.name", "topic.prefix"], name)
        config |= {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "plugin.name": "pgoutput",
        }
        request = json.dumps({"name": name, "config": config}).encode()
        with contextlib.suppress(TimeoutError):  # It goes on without us.
            status, answer = web.ask(None, f"{address}/connectors", None, request)
            assert status == 201, answer

    with connect(folder, servers) as address:
        yield add
