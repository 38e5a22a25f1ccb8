import pytest

from stream_lr.errors import SettingsError
from stream_lr.settings.kafka import ConnectionSettings, ServiceSettings

OAUTH = {
    "sasl_mechanism": "OAUTHBEARER",
    "oauth_token_url": "https://login.invalid/token",
    "oauth_client_id": "client",
    "oauth_client_secret": "hidden",
}


def test_credentials_turn_encryption_on_and_are_not_shown():
    login = ConnectionSettings(sasl_username="user", sasl_password="hidden")
    assert login.protocol == "SASL_SSL"
    assert "hidden" not in repr(login)
    assert (
        ConnectionSettings(**OAUTH).protocol
        == ConnectionSettings(sasl_mechanism="AWS_MSK_IAM").protocol
        == "SASL_SSL"
    )
    assert "hidden" not in repr(ConnectionSettings(**OAUTH))
    assert ConnectionSettings(ssl_cafile="ca.pem").protocol == "SSL"
    assert ConnectionSettings().protocol == "PLAINTEXT"


def test_addresses_may_have_spaces_between_them():
    assert ConnectionSettings(bootstrap_servers="a.b:1, [::1]:2,c").addresses == ["a.b:1", "[::1]:2", "c"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bootstrap_servers": "kafka://user:hidden@host:9092"}, "HOST:PORT"),
        ({"bootstrap_servers": "host:99999"}, "HOST:PORT"),
        ({"bootstrap_servers": ""}, "HOST:PORT"),
        ({"sasl_username": "user"}, "STREAM_LR_SASL_PASSWORD"),
        ({"sasl_password": "hidden"}, "--sasl-username"),
        ({"security_protocol": "PLAINTEXT", "ssl_cafile": "ca.pem"}, "uses no certificates"),
        ({"ssl_keyfile": "key.pem"}, "--ssl-certfile"),
        (OAUTH | {"sasl_mechanism": "PLAIN"}, "need --sasl-mechanism OAUTHBEARER"),
        (OAUTH | {"oauth_client_secret": None}, "STREAM_LR_OAUTH_CLIENT_SECRET"),
        (OAUTH | {"oauth_client_secret_file": "secret"}, "either"),
        (OAUTH | {"oauth_token_url": "https://client:hidden@login.invalid/token"}, "no login in it"),
        (OAUTH | {"oauth_token_url": "login.invalid/token"}, "https://"),
        (OAUTH | {"oauth_token_url": "file:///token"}, "https://"),
        (OAUTH | {"oauth_token_url": "http://127.0.0.1.invalid/token"}, "unencrypted"),
        (OAUTH | {"oauth_extensions": ("lkc-1",)}, "logicalCluster="),
        (OAUTH | {"security_protocol": "SSL"}, "with SASL in it"),
        ({"sasl_mechanism": "AWS_MSK_IAM", "sasl_username": "user"}, "takes no --sasl-username"),
    ],
)
def test_refuses_a_connection_that_cannot_be_meant(options, cause):
    with pytest.raises(SettingsError, match=cause) as caught:
        ConnectionSettings(**options)
    assert "hidden" not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"name": "my model"}, "--name"),
        ({"topic": ("a b",)}, "--topic"),
        ({"topic": ()}, "--topic"),
        ({"topic": ("m.rejected",)}, "writes to m.rejected"),
        ({"label_topic": "m.predictions", "publish_predictions": True}, "writes to m.predictions"),
        ({"label_topic": "t"}, "Leave out --label-topic"),
        ({"topic": ("a", "b"), "start_offset": "0=1"}, "only with one --topic"),
        ({"publish_interval": float("nan")}, "--publish-interval"),
        ({"session_timeout": 0}, "--session-timeout"),
        ({"metrics_port": 70_000}, "--metrics-port"),
        ({"start_offset": "-1"}, "--start-offset"),
    ],
)
def test_refuses_service_settings(options, cause):
    with pytest.raises(SettingsError, match=cause):
        ServiceSettings(**{"topic": ("t",), "name": "m"} | options)
