"""A broker as vendors run it: logins by token, logins that expire, and topic settings that are refused."""

import asyncio
import contextlib
import itertools
import logging
import os
import subprocess

import pytest
from confluent_kafka.admin import AdminClient, ConfigResource

from stream_lr import Follower
from stream_lr.errors import StreamLRError
from stream_lr.kafka.client import connection, producer
from stream_lr.kafka.client import tokens as keeping
from stream_lr.kafka.client.cluster import check_connection
from stream_lr.kafka.client.topics import own_topics
from stream_lr.kafka.service.service import serve
from stream_lr.settings.kafka import ConnectionSettings
from tests.support.broker import unique_name
from tests.support.compose import get
from tests.support.crashes import Flow, endless_values
from tests.support.logins import LOGIN_SECONDS, PASSWORD, SECRET
from tests.support.processes import COMMAND, Deployment, as_flags
from tests.support.streams import make_rows
from tests.support.waiting import until, wait_for

pytestmark = pytest.mark.heavy


@pytest.fixture
def ways(managed, oauth, aws, pem):
    scram = {"sasl_mechanism": "SCRAM-SHA-512", "sasl_username": "stream-lr", "sasl_password": PASSWORD}
    logins = {"OAUTH": oauth, "IAM": aws, "SCRAM": scram | {"ssl_cafile": pem("broker.crt")}}
    return {name: login | {"bootstrap_servers": managed.addresses[name]} for name, login in logins.items()}


@pytest.fixture
def model(managed, tmp_path):
    with Deployment(managed.bootstrap_servers, tmp_path, session_timeout=10) as deployment:
        yield deployment


@pytest.mark.parametrize("way", ["OAUTH", "IAM", "SCRAM"])
async def test_expiring_logins_disturb_neither_readiness_nor_a_follower(way, ways, model, tokens, caplog):
    caplog.set_level(logging.DEBUG, "aiokafka")
    tokens.seconds = 3
    context = model.context(**ways[way])
    port = context.monitor.serve("127.0.0.1", 0)

    def watch(follower, flow):
        wait_for(follower.messages)
        seen, enough = set(), len(flow.sent) + 200 * 3 * LOGIN_SECONDS  # Three lives of a login.

        def look():
            seen.add((get(port, "/readyz"), follower.connected))
            return follower.messages()[0].samples >= enough

        wait_for(look)
        return seen

    running = asyncio.create_task(serve(context))
    with (
        contextlib.closing(context.monitor),
        context.worker,
        Flow(model, endless_values(bad=False), 200) as flow,
    ):
        await until(lambda: get(port, "/readyz")[0] == 200)
        async with Follower(context.connection, model.name) as follower:
            seen = await asyncio.to_thread(watch, follower, flow)
        context.stopping.set()
        await running
    assert seen == {((200, b"ok\n"), True)}
    assert len(tokens.granted) >= (4 if way == "OAUTH" else 0)
    assert "SaslHandShakeRequest" in caplog.text
    assert [
        word for word in ("auth=Bearer", ",p=", "interrupted", "Still scoring") if word in caplog.text
    ] == []


def test_the_commands_log_in_with_a_secret_that_shows_nowhere(ways, model, tokens, tmp_path):
    flags = {name: value for name, value in ways["OAUTH"].items() if name != "oauth_client_secret"}
    (tmp_path / "secret").write_text(f"{SECRET}\n", encoding="utf-8")
    (tmp_path / "rows.csv").write_text("a,y\n0.5,2\n2.5,4\n3.5,6\n")

    def command(*words, secret=SECRET):
        call = [*COMMAND, *words, "--log-level", "debug", *as_flags(flags)]
        variables = os.environ | {"STREAM_LR_OAUTH_CLIENT_SECRET": secret}
        done = subprocess.run(call, env=variables, cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    sent = command("produce", "rows.csv", "--topic", model.topic)
    learning = ["run", "--topic", model.topic, "--name", model.name, "--metrics-port", "0"]
    learned = command(*learning, "--exit-when-caught-up", "--oauth-client-secret-file", "secret", secret="")
    watched = command("watch", "--name", model.name, "--once")
    refused = command(*learning, secret=f"not-{SECRET}")
    results = sent, learned, watched, refused
    assert [status for status, _ in results] == [0, 0, 0, 1], "".join(text for _, text in results)
    assert "3 rows learned" in watched[1]
    assert "refused 'urn:client' a token (HTTP 401, invalid_client" in refused[1]
    assert not [text for _, text in results for secret in (SECRET, *tokens.granted) if secret in text]


async def test_a_refused_token_is_named_once_a_new_one_is_refused_too(ways, tokens, monkeypatch):
    tokens.answers = iter([tokens.grant(exp=1)])
    await check_connection(ConnectionSettings(**ways["OAUTH"], oauth_extensions=("pool=open",)))
    assert len(tokens.forms) == 2
    with pytest.raises(StreamLRError, match=r"refused the token \(.*pool: is closed"):
        await check_connection(ConnectionSettings(**ways["OAUTH"], oauth_extensions=("a=b", "pool=closed")))
    tokens.audience = "another"
    with pytest.raises(StreamLRError, match=r"refused the token \(.*invalid_token.*audience"):
        await Follower(ConnectionSettings(**ways["OAUTH"]), "model").__aenter__()
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "STRANGER")
    with pytest.raises(StreamLRError, match=r"refused the token \(.*Access denied.*kafka-cluster:Connect"):
        await check_connection(ConnectionSettings(**ways["IAM"]))
    with pytest.raises(StreamLRError, match="does not offer SASL AWS_MSK_IAM"):
        await check_connection(
            ConnectionSettings(**ways["IAM"] | {"bootstrap_servers": ways["SCRAM"]["bootstrap_servers"]})
        )


async def test_the_service_waits_for_an_endpoint_that_is_down_and_stops_at_a_refusal(
    ways, model, tokens, monkeypatch, caplog
):
    monkeypatch.setattr(keeping, "PATIENCE_SECONDS", 0.2)
    monkeypatch.setattr("stream_lr.kafka.client.cluster.ANSWER_SECONDS", 2)
    tokens.seconds = 2

    async def through_an_outage_to_a_refusal():
        async with model.running(**ways["OAUTH"], session_timeout=2) as service:
            model.send(make_rows(50))
            await until(lambda: model.samples() == 50)
            tokens.answers = itertools.repeat((503, b"", {}))
            await until(lambda: "Shard 0 was interrupted (The token endpoint" in caplog.text)
            model.send(make_rows(50, 1))
            tokens.answers = iter(())
            await until(lambda: model.samples() == 100 or service.done())
            tokens.secret = "withdrawn"
            await service

    with pytest.raises(StreamLRError, match="invalid_client"):
        await through_an_outage_to_a_refusal()
    assert model.samples() == 100


@pytest.mark.parametrize(
    "refused", [["segment.ms"], ["segment.bytes", "segment.ms", "delete.retention.ms", "max.message.bytes"]]
)
def test_topics_are_created_without_the_tuning_that_is_refused(model, refused, caplog):
    caplog.set_level(logging.INFO, "stream_lr")
    model.name = unique_name("-".join(refused))
    model.send(make_rows(50))
    assert model.catch_up(name=model.name)["samples"] == 50
    admin = AdminClient({"bootstrap.servers": model.servers})
    for topic, wanted in own_topics(model.context(name=model.name).service).items():
        (answer,) = admin.describe_configs([ConfigResource("topic", topic)]).values()
        own = {key: entry.value for key, entry in answer.result(60).items() if entry.source == 1}
        assert own == {key: value for key, value in wanted.items() if key not in refused}
    assert f".state without {', '.join(refused[:3])}, which the cluster refuses" in caplog.text


def test_compaction_is_never_given_up(model):
    with pytest.raises(StreamLRError, match=r"refused to create .*Not on this plan.*cleanup\.policy=compact"):
        model.serve(name=unique_name("cleanup.policy"))


@pytest.mark.parametrize("lacking", ["requests", "coordinator"])
def test_a_cluster_without_transactions_is_named_before_a_topic_is_made(model, monkeypatch, lacking):
    """Kafka cannot switch them off, so it is asked for a kind of coordinator that it does not know."""
    if lacking == "requests":
        monkeypatch.setattr(connection.Connection, "requests", set(range(23)))
    else:
        monkeypatch.setattr(producer, "TRANSACTION", 9)
    with pytest.raises(StreamLRError, match="has no transactions"):
        model.serve()
    topics = AdminClient({"bootstrap.servers": model.servers}).list_topics(timeout=60).topics
    assert not [topic for topic in topics if topic.startswith(model.name)]
