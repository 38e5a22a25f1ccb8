"""How to reach Kafka, and how the service runs on it."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self, get_args

from stream_lr.errors import SettingsError
from stream_lr.settings.model import ModelSettings
from stream_lr.settings.option import option

Protocol = Literal["auto", "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]
Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]
Shards = Literal["single", "partition"]

DEFAULT_METRICS_PORT = 9464
OWN_TOPICS = ("coefficients", "state", "rejected", "checkpoints", "directives")

_ADDRESS = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w-]{1,63}(\.[\w-]{1,63})*\.?)(:(?P<port>[0-9]{1,5}))?")
URL = re.compile(
    rf"(?P<scheme>https?)://(?P<address>{_ADDRESS.pattern})([/?][!-~]*)?", re.ASCII | re.IGNORECASE
)
_LOOPBACK = re.compile(r"(localhost|127(\.[0-9]+){3}|\[::1\])(:[0-9]+)?")
_EXTENSION = re.compile(r"(?!auth=)[A-Za-z]+=[ -~]+")
_START_OFFSET = re.compile(r"earliest|latest|[0-9]+|[0-9]+=[0-9]+(,[0-9]+=[0-9]+)*")


def check_topic_name(flag: str, name: str, longest: int = 249) -> None:
    if not re.fullmatch(rf"[A-Za-z0-9._-]{{1,{longest}}}", name) or name in (".", ".."):
        raise SettingsError(
            f"{flag} must be 1 to {longest} letters, digits, dots, dashes or underscores, not {name!r}."
        )


def _check_choice(flag: str, value: str, choices: object) -> None:
    if value not in get_args(choices):
        raise SettingsError(f"{flag} must be one of {', '.join(get_args(choices))}.")


@dataclass(frozen=True, kw_only=True)
class ConnectionSettings:
    """Kafka connection"""

    bootstrap_servers: str = option(
        "localhost:9092", help="Brokers to ask first, separated by commas.", metavar="HOST:PORT"
    )
    security_protocol: Protocol = option(
        "auto", help="auto is SASL_SSL with a login, SSL with a certificate file, else PLAINTEXT."
    )
    ssl_cafile: str | None = option(
        None, help="Authorities to trust, as PEM; by default the system's.", metavar="FILE"
    )
    ssl_certfile: str | None = option(None, help="Client certificate for mutual TLS, as PEM.", metavar="FILE")
    ssl_keyfile: str | None = option(None, help="Its private key, if in a file of its own.", metavar="FILE")
    ssl_key_password: str | None = option(None, help="The password of the TLS private key.", secret=True)
    sasl_mechanism: Mechanism = option("PLAIN", help="How to log in.")
    sasl_username: str | None = option(None, help="The user to log in as.", metavar="USER")
    sasl_password: str | None = option(None, help="The password of --sasl-username.", secret=True)
    sasl_password_file: str | None = option(None, help="A file that holds the password.", metavar="FILE")
    oauth_token_url: str | None = option(None, help="Where OAUTHBEARER gets its tokens.", metavar="URL")
    oauth_client_id: str | None = option(None, help="The client to ask for them as.", metavar="ID")
    oauth_client_secret: str | None = option(None, help="The secret of --oauth-client-id.", secret=True)
    oauth_client_secret_file: str | None = option(None, help="A file that holds the secret.", metavar="FILE")
    oauth_scope: str | None = option(None, help="Scopes to ask for, separated by spaces.", metavar="SCOPE")
    oauth_extensions: tuple[str, ...] = option(
        (), help="Sent to the broker with a token, as in logicalCluster=lkc-1.", metavar="KEY=VALUE"
    )

    def __post_init__(self) -> None:
        for address in self.addresses:
            match = _ADDRESS.fullmatch(address)
            if not match or int(match["port"] or 0) > 65535:
                # Not quoted back: a URL pasted here may hold a password.
                raise SettingsError("--bootstrap-servers must be HOST:PORT, or several separated by commas.")
        _check_choice("--security-protocol", self.security_protocol, Protocol)
        _check_choice("--sasl-mechanism", self.sasl_mechanism, Mechanism)
        self._check_oauth()
        self._check_credentials()

    @property
    def addresses(self) -> list[str]:
        return [address.strip() for address in self.bootstrap_servers.split(",")]

    @property
    def uses_tokens(self) -> bool:
        return self.sasl_mechanism in ("OAUTHBEARER", "AWS_MSK_IAM")

    @property
    def protocol(self) -> str:
        if self.security_protocol != "auto":
            return self.security_protocol
        if self.sasl_username or self.uses_tokens:
            return "SASL_SSL"
        return "SSL" if self.ssl_cafile or self.ssl_certfile else "PLAINTEXT"

    def _check_oauth(self) -> None:
        secrets = bool(self.oauth_client_secret) + bool(self.oauth_client_secret_file)
        needed = self.oauth_token_url, self.oauth_client_id, secrets
        if self.sasl_mechanism != "OAUTHBEARER":
            if any(needed) or self.oauth_scope or self.oauth_extensions:
                raise SettingsError("The --oauth settings need --sasl-mechanism OAUTHBEARER.")
            return
        if not all(needed) or secrets > 1:
            raise SettingsError(
                "OAUTHBEARER needs --oauth-token-url, --oauth-client-id, and either "
                "STREAM_LR_OAUTH_CLIENT_SECRET or --oauth-client-secret-file."
            )
        url = URL.fullmatch(str(self.oauth_token_url))
        if not url or int(url["port"] or 0) > 65535:
            raise SettingsError("--oauth-token-url must be like https://HOST/PATH, with no login in it.")
        exposed = url["scheme"].lower() == "http" and not _LOOPBACK.fullmatch(url["address"])
        if exposed and self.protocol == "SASL_SSL":
            raise SettingsError("--oauth-token-url would send the secret unencrypted; use https.")
        if not all(map(_EXTENSION.fullmatch, self.oauth_extensions)):
            raise SettingsError("--oauth-extensions must be like logicalCluster=lkc-1,identityPoolId=pool-2.")

    def _check_credentials(self) -> None:
        passwords = bool(self.sasl_password) + bool(self.sasl_password_file)
        if self.uses_tokens:
            if self.sasl_username or passwords:
                raise SettingsError(f"{self.sasl_mechanism} takes no --sasl-username and no password.")
            if not self.protocol.startswith("SASL"):
                raise SettingsError(f"{self.sasl_mechanism} needs a --security-protocol with SASL in it.")
        elif self.protocol.startswith("SASL"):
            if not self.sasl_username or passwords != 1:
                raise SettingsError(
                    "SASL needs --sasl-username, and either STREAM_LR_SASL_PASSWORD or --sasl-password-file."
                )
        elif self.sasl_username or passwords:
            raise SettingsError("A login needs --sasl-username and a --security-protocol with SASL in it.")
        if (self.ssl_cafile or self.ssl_certfile) and not self.protocol.endswith("SSL"):
            raise SettingsError(f"{self.protocol} uses no certificates; choose SSL or SASL_SSL.")
        if self.ssl_keyfile and not self.ssl_certfile:
            raise SettingsError("--ssl-keyfile needs its certificate in --ssl-certfile.")


@dataclass(frozen=True, kw_only=True)
class ServiceSettings:
    """Service"""

    topic: tuple[str, ...] = option(help="The topic with the samples, or several.", metavar="TOPIC")
    label_topic: str | None = option(
        None, help="Where the labels for --join-on come from, if not with the rows.", metavar="TOPIC"
    )
    name: str = option(help="The model's name, which its topics start with.", metavar="NAME")
    publish_interval: float = option(
        1.0,
        help="Time between publications. A backlog with thousands of keys can stretch it to 5.",
        metavar="SECONDS",
    )
    publish_predictions: bool = option(
        False, help="Score each row on NAME.predictions, before it is learned. --join-on implies it."
    )
    metrics_port: int | None = option(
        None,
        help=f"Port of /metrics and the probes: {DEFAULT_METRICS_PORT} if free, else any; 0 means any.",
        metavar="PORT",
    )
    metrics_host: str = option("127.0.0.1", help="The address that they listen on.", metavar="HOST")
    exit_when_caught_up: bool = option(False, help="Stop after the records that were there at the start.")
    shards: Shards = option("single", help="partition spreads keyed models over instances, by partition.")
    start_offset: str | None = option(
        None,
        help="Where a new model starts: earliest (the default), latest, an offset, or as in 0=120,1=95.",
        metavar="WHERE",
    )
    init_state: Path | None = option(
        None, help="A new model starts from what learn --state saved in this file.", metavar="FILE"
    )
    reset: bool = option(
        False, help="Keep the model as a checkpoint, and start afresh. Left in the command, it acts once."
    )
    reset_id: str | None = option(None, help="Reset once for each new value, such as a date.", metavar="TEXT")
    accept_data_loss: bool = option(False, help="Go on when unread records have been deleted from the topic.")
    session_timeout: float = option(
        10.0, help="Silence after which another instance takes over.", metavar="SECONDS"
    )

    def __post_init__(self) -> None:
        check_topic_name("--name", self.name, longest=200)
        self._check_topics()
        _check_choice("--shards", self.shards, Shards)
        if not 0 < self.publish_interval < math.inf:
            raise SettingsError(f"--publish-interval must be above 0, not {self.publish_interval}.")
        if not 1 <= self.session_timeout <= 1800:
            raise SettingsError(f"--session-timeout must be from 1 to 1800, not {self.session_timeout}.")
        if not 0 <= (self.metrics_port or 0) <= 65535:
            raise SettingsError(f"--metrics-port must be from 0 to 65535, not {self.metrics_port}.")
        if self.start_offset is not None and not _START_OFFSET.fullmatch(self.start_offset):
            raise SettingsError(
                "--start-offset must be earliest, latest, an offset, or a list like 0=120,1=95, "
                f"not {self.start_offset!r}."
            )
        if "=" in (self.start_offset or "") and len(set(self.topic)) > 1:
            raise SettingsError("--start-offset can name partitions only with one --topic.")

    @property
    def resets(self) -> bool:
        return self.reset or bool(self.reset_id)

    def fitted_to(self, model: ModelSettings) -> Self:
        """With what the model's settings imply, once they are checked against these."""
        if self.shards == "partition" and not model.model_per:
            raise SettingsError(
                "--shards partition would split one model; add --model-per FIELD, or drop it."
            )
        if self.shards == "partition" and self.init_state:
            raise SettingsError(
                "--init-state cannot tell which partition each key's rows will come on; use --shards single, "
                "or send the file's rows to the topic with produce --key."
            )
        if self.label_topic and not model.join_on:
            raise SettingsError("--label-topic needs --join-on FIELD, the id that a row and its label share.")
        return replace(self, publish_predictions=self.publish_predictions or bool(model.join_on))

    def _check_topics(self) -> None:
        for topic in self.topic or [""]:
            check_topic_name("--topic", topic)
        if self.label_topic is not None:
            check_topic_name("--label-topic", self.label_topic)
        if self.label_topic in self.topic:
            raise SettingsError("Leave out --label-topic when the labels come on --topic itself.")
        for suffix in OWN_TOPICS + ("predictions",) * self.publish_predictions:
            if (own := f"{self.name}.{suffix}") in (*self.topic, self.label_topic):
                raise SettingsError(f"The model {self.name} writes to {own}; choose another --name.")
