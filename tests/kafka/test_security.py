"""TLS, mutual TLS, SASL and ACLs, on a broker that has a listener for each."""

import asyncio
import os

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)

from stream_lr.errors import SettingsError, StreamLRError
from stream_lr.kafka.client.cluster import check_connection
from stream_lr.settings.kafka import ConnectionSettings
from tests.support.broker import create_topic, own_broker
from tests.support.logins import PASSWORD, PLAIN, SCRAM
from tests.support.operating import serving
from tests.support.processes import Deployment, as_flags
from tests.support.streams import make_rows
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def secure(tmp_path_factory, pem):
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": pem("broker.pem"),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": pem("client.crt"),
        "listener.name.misnamed.ssl.keystore.location": pem("stranger.pem"),
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.login.plain.sasl.jaas.config": f'{PLAIN} required user_plain="{PASSWORD}";',
        "listener.name.login.scram-sha-512.sasl.jaas.config": SCRAM,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:CN=client;User:plain;User:scram",
    }
    users = [
        f"--add-scram=SCRAM-SHA-512=[name={user},password={PASSWORD}]"
        for user in ("scram", "limited", "operator")
    ]
    with own_broker(
        tmp_path_factory.mktemp("secure-kafka"),
        listeners={"TLS": "SSL", "MUTUAL": "SSL", "MISNAMED": "SSL", "LOGIN": "SASL_SSL"},
        properties=properties,
        format_arguments=users,
    ) as broker:
        yield broker


@pytest.fixture
def ways(secure, pem):
    """Connection settings that work."""
    trust = {"ssl_cafile": pem("broker.crt")}
    login = trust | {"bootstrap_servers": secure.addresses["LOGIN"], "sasl_password": PASSWORD}
    certificate = {
        "ssl_certfile": pem("client.crt"),
        "ssl_keyfile": pem("client.key"),
        "ssl_key_password": PASSWORD,
    }
    return {
        "tls": trust | {"bootstrap_servers": secure.addresses["TLS"]},
        "mutual": trust | certificate | {"bootstrap_servers": secure.addresses["MUTUAL"]},
        "plain": login | {"sasl_username": "plain"},
        "scram": login | {"sasl_username": "scram", "sasl_mechanism": "SCRAM-SHA-512"},
    }


@pytest.fixture
def model(secure, tmp_path):
    with Deployment(secure.bootstrap_servers, tmp_path) as deployment:
        deployment.send(make_rows(50))
        yield deployment


@pytest.mark.parametrize("way", ["tls", "mutual", "scram"])
def test_learns_over(way, ways, model):
    assert model.catch_up(**ways[way])["samples"] == 50


def test_the_password_comes_from_the_environment_or_a_file_and_shows_nowhere(ways, model, tmp_path):
    flags = {name: value for name, value in ways["plain"].items() if name != "sasl_password"}
    service = model.start({"STREAM_LR_SASL_PASSWORD": PASSWORD}, log_level="debug", **flags)
    service.wait_until(lambda: service.metric("samples_total") == 50)
    shown = service.get("/metrics")[1]
    assert "http://127.0.0.1:" in service.log
    service.stop()
    shown += service.log + repr(
        [record.value() for topic in ("state", "coefficients") for record in model.read(topic)]
    )
    assert PASSWORD not in shown

    (tmp_path / "password").write_text(f"not-{PASSWORD}\r\n")
    refused = model.start(sasl_password_file=tmp_path / "password", log_level="debug", **flags)
    assert refused.wait() == 1
    assert "wrong user name or password" in refused.log
    assert PASSWORD not in refused.log
    (tmp_path / "password").write_text(f"{PASSWORD}\r\n")
    asyncio.run(check_connection(ConnectionSettings(sasl_password_file=str(tmp_path / "password"), **flags)))


async def test_each_failure_to_connect_is_named(ways, pem, secure):
    no_certificate = {"ssl_certfile": None, "ssl_keyfile": None}
    for way, change, cause in [
        ("scram", {"sasl_password": "wrong"}, "wrong user name or password"),
        ("scram", {"sasl_mechanism": "SCRAM-SHA-256"}, "does not offer SASL SCRAM-SHA-256"),
        ("plain", {"ssl_cafile": None}, "certificate .* is not trusted"),
        ("tls", {"ssl_cafile": pem("stranger.crt")}, "certificate .* is not trusted"),
        (
            "tls",
            {"bootstrap_servers": secure.addresses["MISNAMED"], "ssl_cafile": pem("stranger.crt")},
            "mismatch",
        ),
        ("tls", {"ssl_cafile": None}, "speaks PLAINTEXT"),
        ("tls", {"bootstrap_servers": secure.addresses["LOGIN"]}, "speaks SSL"),
        ("tls", {"bootstrap_servers": secure.bootstrap_servers}, "speaks SSL"),
        ("mutual", no_certificate, "client certificate"),
        ("mutual", no_certificate | {"ssl_certfile": pem("stranger.pem")}, "client certificate"),
    ]:
        with pytest.raises(StreamLRError, match=cause):
            await check_connection(ConnectionSettings(**ways[way] | change))


async def test_unusable_files_are_named(ways, pem):
    for change, cause in [
        ({"ssl_key_password": None}, "STREAM_LR_SSL_KEY_PASSWORD"),
        ({"ssl_cafile": pem("absent.crt")}, "absent.crt is not a readable PEM"),
        ({"sasl_username": "plain", "sasl_password_file": pem("absent")}, "Cannot read --sasl-password-file"),
    ]:
        with pytest.raises(SettingsError, match=cause):
            await check_connection(ConnectionSettings(**ways["mutual"] | change))


def documented_acls(model):
    """The table in docs/clusters.md."""
    literal, prefixed = ResourcePatternType.LITERAL, ResourcePatternType.PREFIXED
    return [
        AclBinding(kind, name, pattern, "User:limited", "*", AclOperation[operation], AclPermissionType.ALLOW)
        for kind, name, pattern, operations in [
            (ResourceType.TOPIC, model.topic, literal, "READ"),
            (ResourceType.TOPIC, f"{model.name}.", prefixed, "READ WRITE CREATE DESCRIBE_CONFIGS"),
            (ResourceType.GROUP, f"stream-lr.{model.name}", literal, "READ"),
            (ResourceType.TRANSACTIONAL_ID, f"stream-lr.{model.name}.", prefixed, "WRITE"),
        ]
        for operation in operations.split()
    ]


def test_the_documented_acls_suffice_and_a_missing_one_is_named(ways, model):
    client = AdminClient({"bootstrap.servers": model.servers})
    login = ways["scram"] | {"sasl_username": "limited"}
    anything = AclBindingFilter(
        ResourceType.ANY, None, ResourcePatternType.ANY, None, None, AclOperation.ANY, AclPermissionType.ANY
    )
    causes = ["may not see it", *["refused to create"] * 3, "denied access", "denied access .*Group"]
    for acl, cause in zip(documented_acls(model), [*causes, "denied access .*Transactional"], strict=True):
        with pytest.raises(StreamLRError, match=cause):
            model.catch_up(**login)
        client.create_acls([acl])[acl].result(60)
        wait_for(lambda acl=acl: acl in client.describe_acls(anything).result(60))
    assert model.catch_up(**login, reset=True)["samples"] == 50


async def test_a_password_withdrawn_while_it_runs_is_not_retried_for_ever(ways, model, tmp_path):
    password = tmp_path / "password"
    password.write_text(PASSWORD)
    login = ways["plain"] | {"sasl_password": None, "sasl_password_file": str(password)}

    async def lose_the_shard_after_the_password_changed():
        async with model.running(**login) as service:
            await asyncio.to_thread(wait_for, lambda: model.samples() == 50)
            password.write_text("wrong")
            Producer(
                {"bootstrap.servers": model.servers, "transactional.id": f"stream-lr.{model.name}.0"}
            ).init_transactions(60)
            model.send(make_rows(5))
            await service

    with pytest.raises(StreamLRError, match="wrong user name or password"):
        await lose_the_shard_after_the_password_changed()


def test_a_user_who_may_not_create_topics_learns_on_and_takes_orders_once_they_exist(
    ways, model, cli, caplog
):
    client, login = (
        AdminClient({"bootstrap.servers": model.servers}),
        ways["scram"] | {"sasl_username": "limited"},
    )
    acls = [acl for acl in documented_acls(model) if acl.operation != AclOperation.CREATE]
    literal, prefixed = ResourcePatternType.LITERAL, ResourcePatternType.PREFIXED
    acls += [
        AclBinding(kind, name, pattern, "User:operator", "*", operation, AclPermissionType.ALLOW)
        for kind, name, pattern, operation in [
            (ResourceType.TOPIC, f"{model.name}.", prefixed, AclOperation.READ),
            (ResourceType.TOPIC, f"{model.name}.directives", literal, AclOperation.WRITE),
            (ResourceType.GROUP, f"stream-lr.{model.name}", literal, AclOperation.DESCRIBE),
        ]
    ]
    for future in client.create_acls(acls).values():
        future.result(60)
    for suffix, policy in [("state", "compact"), ("coefficients", "compact"), ("rejected", "delete")]:
        create_topic(model.servers, name=f"{model.name}.{suffix}", cleanup_policy=policy)
    operator = login | {"sasl_username": "operator", "name": model.name}
    os.environ["STREAM_LR_SASL_PASSWORD"] = operator.pop("sasl_password")
    hold = "hold", *as_flags(operator)
    with serving(model, **login):
        wait_for(lambda: model.samples() == 50)
        assert "Learning without checkpoints" in caplog.text
        assert "do not both exist" in cli(*hold).err
        for suffix in ("checkpoints", "directives"):
            create_topic(model.servers, name=f"{model.name}.{suffix}", cleanup_policy="compact")
        wait_for(lambda: model.read("checkpoints"))
        assert cli(*hold).status == 0
        first = cli("checkpoints", "--json", *as_flags(operator)).messages[0]["version"]
        assert "Rolled" in cli("rollback", "--to", first, "--replay", *as_flags(operator)).out
    assert (model.latest()["samples"], model.latest()["held"]["why"]) == (50, "order")
