"""The service's main job, from an independent producer to an independent reader."""

import asyncio
import socket
import subprocess

import pytest
from river import datasets

from stream_lr.errors import StreamLRError
from stream_lr.kafka.client import cluster
from tests.support.broker import create_topic
from tests.support.processes import COMMAND, learn_file
from tests.support.streams import INTERCEPT, TRUTH, fitted, make_rows

GARBAGE = [b"\xff\xfe", b'{"a":', b"[]", b'{"a": 1}', b"not json"]


async def test_learns_three_partitions_and_sets_garbage_aside(deploy):
    model = deploy(3)
    service = model.start(publish_interval=1)
    values = make_rows(30_000)
    for index, garbage in enumerate(GARBAGE):
        values.insert(5000 * index + 100, garbage)
    await asyncio.to_thread(model.send, values)
    await asyncio.to_thread(service.wait_until, lambda: service.metric("samples_total") == 30_000)

    assert service.metric("rejected_total") == len(GARBAGE)
    for fit in ("served", "sgd", "minibatch", "exact"):
        assert service.metric("cost", fit=fit) == pytest.approx(0.5**2 / 2, rel=0.3)
    service.wait_until(lambda: service.metric("consumer_lag_records") == 0)
    assert service.get("/healthz")[0] == service.get("/readyz")[0] == 200
    service.stop()

    message = model.latest()
    assert (message["samples"], message["rejected"]) == (30_000, len(GARBAGE))
    for fit in ("sgd", "minibatch", "exact"):
        assert message["fits"][fit]["coefficients"] == pytest.approx(TRUTH, abs=0.05)
        assert message["fits"][fit]["intercept"] == pytest.approx(INTERCEPT, abs=0.5)
    assert message["offsets"] == {"0": 10_002, "1": 10_002, "2": 10_001}
    assert model.offsets() == [10_002, 10_002, 10_001]
    rejected = model.read("rejected")
    assert sorted(record.value() for record in rejected) == sorted(GARBAGE)
    for record in rejected:
        headers = dict(record.headers())
        assert values[3 * int(headers["offset"]) + int(headers["partition"])] == record.value()
        assert headers["topic"].decode() == model.topic
        assert headers["reason"] == (b"no_target" if record.value() == b'{"a": 1}' else b"malformed")


def test_a_real_data_set_gives_the_same_model_as_the_file(deploy, tmp_path):
    rows = [features | {"approval": target} for features, target in datasets.TrumpApproval()]
    model = deploy(target="approval", horizon=20)
    model.send(rows)
    message = model.catch_up()
    assert message["samples"] == 1001
    assert fitted(message) == fitted(
        learn_file(tmp_path / "rows.jsonl", rows, "--target", "approval", "--horizon", "20")
    )


def test_sigterm_publishes_what_was_only_committed(deploy):
    model = deploy(publish_interval=3600)
    rows = make_rows(300)
    model.send(rows[:10])
    service = model.start()
    service.wait_until(model.latest)
    model.send(rows[10:200])
    service.wait_until(lambda: model.offsets() == [200])
    service.stop()
    assert [message["samples"] for message in model.published()] == [10, 200]


def test_a_silent_broker_in_the_list_is_passed_over(deploy, monkeypatch):
    for limit in ("CONNECT_SECONDS", "ANSWER_SECONDS"):
        monkeypatch.setattr(cluster, limit, 3600)  # Waiting it out would fail the test.
    model = deploy()
    model.send(make_rows(10))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        servers = [f"127.0.0.1:{silent.getsockname()[1]}"] * 5 + [model.servers]
        assert model.catch_up(bootstrap_servers=",".join(servers))["samples"] == 10


def test_a_refusal_that_no_retry_cures_ends_it_with_the_cause(deploy):
    model = deploy()
    create_topic(model.servers, name=f"{model.name}.rejected", message_timestamp_before_max_ms=0)
    model.send([*make_rows(5), b"junk"])
    with pytest.raises(StreamLRError, match=r"\.rejected with error 32 \(INVALID_TIMESTAMP\)"):
        model.catch_up()


def test_an_empty_topic_is_caught_up_at_once(deploy):
    assert deploy(2).catch_up() is None


def run(*arguments):
    command = [*COMMAND, "run", "--name", "unused", "--metrics-port", "0", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_names_a_missing_topic_without_creating_it(broker, deploy):
    model = deploy()
    done = run("--bootstrap-servers", broker.bootstrap_servers, "--topic", f"{model.name}.typo")
    assert done.returncode == 1
    assert f"{model.name}.typo does not exist" in done.stderr.splitlines()[-1]
    with pytest.raises(StreamLRError, match="does not exist"):
        model.catch_up(topic=f"{model.name}.typo")


def test_names_an_unreachable_broker_in_one_sentence():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        done = run("--bootstrap-servers", address, "--topic", "samples")
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert f"Cannot reach a Kafka broker at {address} (connection refused)" in line
