import contextlib
import json
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from stream_lr.formats.decoder import Decoder
from stream_lr.formats.export import plain_rows
from stream_lr.learning.models import Models
from stream_lr.settings.model import ModelSettings
from tests.support.broker import create_topic, unique_name
from tests.support.streams import send
from tests.support.terminal import on_terminal
from tests.support.waiting import wait_for


@pytest.fixture
def servers(broker):
    return ["--bootstrap-servers", broker.bootstrap_servers]


@pytest.fixture
def read_topic(broker):
    consumer = Consumer(
        {"bootstrap.servers": broker.bootstrap_servers, "group.id": unique_name(), "log_level": 0}
    )

    def read(topic):
        partitions = [
            TopicPartition(topic, number, 0)
            for number in consumer.list_topics(topic, 30).topics[topic].partitions
        ]
        total = sum(consumer.get_watermark_offsets(partition, 30)[1] for partition in partitions)
        consumer.assign(partitions)
        return consumer.consume(total, 30) if total else []

    yield read
    consumer.close()


@pytest.fixture
def publish(broker):
    """Puts messages on a new model's topic, as the service would."""
    producer, name = Producer({"bootstrap.servers": broker.bootstrap_servers}), unique_name()
    topic = create_topic(broker.bootstrap_servers, name=f"{name}.coefficients", cleanup_policy="compact")

    def send(messages):
        for message in messages:
            producer.produce(topic, json.dumps(message | {"name": name}), f"{name}/{message['key']}")
        assert producer.flush(30) == 0

    send.name = name
    return send


def test_produce_creates_the_topic_and_sends_typed_keyed_rows(cli, servers, read_topic):
    Path("in.csv").write_text("shop;x;y\n007;1,5;2\n1;2;3;4;5\n008;;3\n;2,25;4\n")
    topic = unique_name()
    result = cli("produce", "in.csv", *servers, "--topic", topic, "--key", "shop", "--partitions", 2)
    assert result.out == f"Sent 3 rows to {topic}.\n"
    assert "malformed; row 3" in result.err
    assert "1 row without a key" in result.err
    assert {record.key(): json.loads(record.value()) for record in read_topic(topic)} == {
        b"007": {"shop": "007", "x": 1.5, "y": 2},
        b"008": {"shop": "008", "x": None, "y": 3},
        None: {"shop": None, "x": 2.25, "y": 4},
    }


@pytest.mark.parametrize("form", ["json", "arrow"])
def test_keys_keep_their_spelling_from_produce_to_watch(cli, servers, read_topic, publish, form):
    keys, topic = ["3.1", "3.10", "7", "007", "1000", "1e3", str(2**70), str(2**70 + 1)], unique_name()
    Path("in.csv").write_text("k,y\n" + "".join(f"{key},{at}\n" for at, key in enumerate(keys)))
    cli("produce", "in.csv", *servers, "--topic", topic, "--key", "k", "--format", form)
    records, models = read_topic(topic), Models(ModelSettings(model_per="k"), "m")
    assert [record.key().decode() for record in records] == keys
    for batch in Decoder().decode([record.value() for record in records]):
        models.learn(batch)
    publish([json.loads(message.to_json()) for message in models.messages(fresh=True)])
    for typed, key in (("3.10", "3.10"), ("1e3", "1e3"), ("7.0", "7"), (keys[-1], keys[-1])):
        shown = cli("watch", *servers, "--name", publish.name, "--once", "--json", "--only", typed).message
        assert (shown["key"], shown["intercept"]) == (key, pytest.approx(keys.index(key)))


def test_arrow_records_hold_one_key_each_in_order(cli, servers, read_topic, write_csv, shops):
    import pyarrow as pa

    topic = unique_name()
    result = cli(
        "produce",
        write_csv("in.csv", shops),
        *servers,
        "--topic",
        topic,
        "--key",
        "zone",
        "--format",
        "arrow",
    )
    assert "600 rows in 2 records" in result.out
    sent = {
        record.key(): pa.ipc.open_stream(record.value()).read_all()["y"].to_pylist()
        for record in read_topic(topic)
    }
    assert sent == {b"north": shops["y"][::2].tolist(), b"south": shops["y"][1::2].tolist()}


@pytest.mark.parametrize("form", ["json", "arrow"])
def test_the_demos_late_labels_complete_its_rows(cli, servers, read_topic, form):
    def send(*flags):
        topic = unique_name()
        out = cli(
            "produce", "--demo", "--samples", 2100, "--key", "district", *servers, "--topic", topic, *flags
        ).out
        records = read_topic(topic)
        return out, [
            (records[at], row)
            for batch in Decoder().decode([each.value() for each in records])
            for at, row in zip(batch.origins, plain_rows(batch.rows), strict=True)
        ]

    label_topic = unique_name()
    out, sent = send("--format", form, "--label-topic", label_topic, "--label-delay", "0.4s")
    assert out.endswith(f"Sent 2,100 labels to {label_topic}; join them on sale_id.\n")
    labels = {json.loads(record.value())["sale_id"]: record for record in read_topic(label_topic)}
    assert list(labels) != [row["sale_id"] for _, row in sent]
    for record, row in sent:
        label = labels.pop(row.pop("sale_id"))
        assert ("price" in row, label.key()) == (False, record.key())
        assert label.timestamp()[1] >= record.timestamp()[1] + 199
        row["price"] = json.loads(label.value())["price"]
    assert sorted(tuple(row.values()) for _, row in sent) == sorted(
        tuple(row.values()) for _, row in send()[1]
    )


def test_watch_shows_the_last_predictions_and_then_each_new_one(cli, broker, servers):
    name, values = unique_name(), [{"id": f"é\x9b{number}"} for number in range(60)]
    call = ["watch", *servers, "--name", name, "--show", "predictions"]
    assert "under --publish-predictions" in cli(*call, "--once").error(1)
    topic = create_topic(broker.bootstrap_servers, name=f"{name}.predictions")
    encoded = [json.dumps(value, ensure_ascii=False).encode() for value in values]
    send(broker.bootstrap_servers, topic, encoded[:50])
    with subprocess.Popen([sys.executable, "-m", "stream_lr", *call], stdout=subprocess.PIPE) as process:
        lines = [process.stdout.readline() for _ in range(10)]
        send(broker.bootstrap_servers, topic, encoded[50:])
        lines += [process.stdout.readline() for _ in range(10)]
        process.terminate()
    assert b"".join(lines).isascii()
    assert list(map(json.loads, lines)) == values[40:]


def test_the_endless_demo_keeps_under_its_rate_and_stops_cleanly(servers, new_topic, read_topic):
    topic, began = new_topic(), time.monotonic()
    call = [
        sys.executable,
        "-m",
        "stream_lr",
        "produce",
        "--demo",
        "--rate",
        "50",
        *servers,
        "--topic",
        topic,
    ]
    with subprocess.Popen(call, stdout=subprocess.PIPE, text=True) as process:
        try:
            wait_for(lambda: len(read_topic(topic)) >= 20)
        finally:
            process.send_signal(signal.SIGTERM)
        out = process.stdout.read()
    records = read_topic(topic)
    assert (process.returncode, out) == (0, f"Sent {len(records)} rows to {topic}.\n")
    assert len(records) <= 50 * (time.monotonic() - began)
    assert set(json.loads(records[0].value())) == {"area", "rooms", "age", "district", "price"}


@pytest.mark.parametrize(
    ("flags", "status", "cause"), [("none.csv", 1, "none.csv"), ("in.csv --key zoen", 2, "'zoen'")]
)
def test_a_wrong_file_or_key_is_told_before_anything_is_sent(
    cli, servers, write_csv, shops, flags, status, cause
):
    write_csv("in.csv", shops)
    topic = unique_name()
    assert cause in cli("produce", *flags.split(), *servers, "--topic", topic).error(status)
    assert topic not in Producer({"bootstrap.servers": servers[1]}).list_topics(timeout=30).topics


def test_watch_once_prints_the_latest_of_each_model(cli, servers, publish, write_csv, shops):
    watch = ["watch", *servers, "--name", publish.name, "--once"]
    assert "has published nothing yet" in cli(*watch).error(1)
    cli("learn", write_csv("in.csv", shops), "--model-per", "zone", "--history", "all.jsonl")
    history = [
        json.loads(line) | {"name": publish.name} for line in Path("all.jsonl").read_text().splitlines()
    ]
    publish(history)
    latest = {message["key"]: message for message in history}
    assert {message["key"]: message for message in cli(*watch, "--json").messages} == latest
    assert "2 models" in cli(*watch).out
    assert cli(*watch, "--only", "south").out.startswith("y for south: 256 rows")
    assert "its keys are north, south" in cli(*watch, "--only", "east").error(1)


def test_watch_fits_a_wide_model_on_a_small_terminal(cli, servers, publish, write_csv, shops):
    wide = {f"[red]{'long name ' * 5}{k}\x1b[2J": shops["a"] ** 2 * k + shops["b"] for k in range(30)}
    cli("learn", write_csv("in.csv", wide | {"y": shops["y"]}), "--history", "all.jsonl")
    *earlier, last = map(json.loads, Path("all.jsonl").read_text().splitlines())
    publish(earlier)
    with on_terminal("watch", *servers, "--name", publish.name) as screen:
        wait_for(lambda: "256 rows learned" in screen.frames()[-1])
        publish([last])
        wait_for(lambda: "500 rows learned" in screen.frames()[-1])
        screen.process.send_signal(signal.SIGINT)
        assert screen.wait() == 0
    lines = screen.frames()[-1].splitlines()
    assert len(lines) <= 23
    assert max(map(len, lines)) <= 80
    assert any(line.startswith("[red]long") for line in lines)
    assert "more terms" in lines[-2]
    assert "warming_up" in lines[-1]


def terminated(*words, when):
    """The exit status and the errors of a command that gets SIGTERM."""
    call = [sys.executable, "-m", "stream_lr", *words]
    with subprocess.Popen(call, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            when(process)
        finally:
            process.send_signal(signal.SIGTERM)
        errors = process.communicate()[1]
    return process.returncode, errors


def test_watch_ends_quietly_on_sigterm(cli, servers, publish, write_csv, shops):
    publish([cli("learn", write_csv("in.csv", shops), "--json").message])
    words = "watch", *servers, "--name", publish.name
    assert terminated(*words, when=lambda process: process.stdout.readline()) == (143, "")


@pytest.mark.parametrize(
    ("words", "status"),
    [("watch --name m", 143), ("produce --demo --samples 5 --topic t", 143), ("run --topic t --name m", 0)],
)
def test_sigterm_while_no_broker_answers_ends_quietly(words, status):
    with socket.create_server(("127.0.0.1", 0)) as silent, contextlib.ExitStack() as stack:
        silent.settimeout(120)
        servers = "--bootstrap-servers", f"127.0.0.1:{silent.getsockname()[1]}"
        ended = terminated(*words.split(), *servers, when=lambda _: stack.enter_context(silent.accept()[0]))
    assert ended == (status, "")
