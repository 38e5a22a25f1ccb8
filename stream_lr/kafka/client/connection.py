"""A connection to one broker, or the reason why it fails."""

import asyncio
import contextlib
import math
import ssl
import time
from collections.abc import Iterator
from typing import Any

from aiokafka import errors
from aiokafka.abc import AbstractTokenProvider
from aiokafka.conn import AIOKafkaConnection, get_ip_port_afi
from aiokafka.protocol import admin

from stream_lr.errors import StreamLRError
from stream_lr.kafka.client.credentials import hiding, read_secret, tls_context
from stream_lr.kafka.client.failures import UnreachableError
from stream_lr.settings.kafka import ConnectionSettings

USED_SHARE = 0.75  # Of the time for which a broker grants a login.


class RefusedTokenError(StreamLRError):
    pass


class Connection(AIOKafkaConnection):  # type: ignore[misc]
    """Heeds what aiokafka ignores in the answer to a login: when it expires, and a token's refusal."""

    _good_until = math.inf

    @property
    def usable(self) -> bool:
        """A broker hangs up on the first request after a login has expired."""
        return bool(self.connected()) and time.monotonic() < self._good_until

    @property
    def requests(self) -> set[int]:
        """The API keys that the broker offers."""
        return set(self._versions)

    def send(self, request: Any) -> Any:
        return (
            self._prove(request)
            if isinstance(request, admin.SaslAuthenticateRequest)
            else super().send(request)
        )

    async def _prove(self, request: Any) -> Any:
        request._CLASSES = _UNLOGGED
        asked_at = time.monotonic()
        answer = await super().send(request)
        if granted_ms := getattr(answer, "session_lifetime_ms", 0):
            self._good_until = asked_at + USED_SHARE * granted_ms / 1000
        if (bearer := self._sasl_oauth_token_provider) and (answer.error_code or answer.sasl_auth_bytes):
            cause = answer.error_message or answer.sasl_auth_bytes.decode(errors="replace")
            raise errors.SaslAuthenticationFailed(hiding(cause, await bearer.token()))
        return answer


# aiokafka logs each request at the debug level, which a program with a Follower may well have on.
_UNLOGGED = tuple(
    type(kind.__name__, (kind,), {"__repr__": lambda _: "a login"})
    for kind in admin.SaslAuthenticateRequest._CLASSES
)


class _Bearer(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, token: str, settings: ConnectionSettings) -> None:
        self._token, self._settings = token, settings

    async def token(self) -> str:
        return self._token

    def extensions(self) -> dict[str, str]:
        return dict(pair.split("=", 1) for pair in self._settings.oauth_extensions)


async def log_in(settings: ConnectionSettings, address: str, token: str | None) -> Connection:
    host, port, _ = get_ip_port_afi(address)
    connection = Connection(host, port, **await asyncio.to_thread(_arguments, settings, token))
    await connection.connect()
    return connection


def _arguments(settings: ConnectionSettings, token: str | None) -> dict[str, Any]:
    arguments: dict[str, Any] = {
        "client_id": "stream-lr",
        "security_protocol": settings.protocol,
        "request_timeout_ms": 3_600_000,  # Each request has a deadline of its own.
    }
    if settings.protocol.endswith("SSL"):
        arguments["ssl_context"] = tls_context(settings)
    if token is not None:
        arguments["sasl_mechanism"] = "OAUTHBEARER"  # MSK takes its signer's tokens this way too.
        arguments["sasl_oauth_token_provider"] = _Bearer(token, settings)
    elif settings.protocol.startswith("SASL"):
        arguments["sasl_mechanism"] = settings.sasl_mechanism
        arguments["sasl_plain_username"] = settings.sasl_username
        arguments["sasl_plain_password"] = settings.sasl_password or read_secret(
            "--sasl-password-file", settings.sasl_password_file
        )
    return arguments


@contextlib.contextmanager
def explaining(settings: ConnectionSettings, address: str) -> Iterator[None]:
    """aiokafka reports a dead host, a wrong password and a bad certificate much alike."""
    try:
        yield
    except (errors.IncompatibleBrokerVersion, NotImplementedError) as error:
        raise StreamLRError(
            f"The broker at {address} lacks a request that stream-lr needs ({error})."
        ) from error
    except (OSError, errors.KafkaError) as error:
        raise _explain(settings, "{}:{}".format(*get_ip_port_afi(address)), error) from error


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error and those behind it, where aiokafka often leaves the telling one."""
    while error is not None:
        yield error
        error = error.__cause__


def _explain(settings: ConnectionSettings, address: str, error: Exception) -> StreamLRError:
    for cause in _causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return StreamLRError(
                f"The certificate of the Kafka broker at {address} is not trusted ({cause.verify_message}); "
                "give its authority with --ssl-cafile, and use a host name that the certificate lists."
            )
        if isinstance(cause, ssl.SSLError) and "ALERT" in (cause.reason or ""):
            return StreamLRError(
                f"The Kafka broker at {address} refused the TLS handshake ({cause.reason}); "
                "give a client certificate that it trusts with --ssl-certfile and --ssl-keyfile."
            )
        if isinstance(cause, errors.SaslAuthenticationFailed) and settings.uses_tokens:
            cure = (
                "allow this AWS identity kafka-cluster:Connect, and check the region and the clock"
                if settings.sasl_mechanism == "AWS_MSK_IAM"
                else "check --oauth-scope, --oauth-extensions, and the issuer and audience that it expects"
            )
            return RefusedTokenError(
                f"The Kafka broker at {address} refused the token ({cause.args[0]}); {cure}."
            )
        if isinstance(cause, errors.SaslAuthenticationFailed):
            return StreamLRError(
                f"Authentication failed at {address}: wrong user name or password for "
                f"{settings.sasl_username!r} with {settings.sasl_mechanism}; correct them and start again."
            )
        if isinstance(cause, errors.UnsupportedSaslMechanismError | errors.IllegalSaslStateError):
            return StreamLRError(
                f"The Kafka broker at {address} does not offer SASL {settings.sasl_mechanism}; "
                "check --sasl-mechanism, --security-protocol and the port."
            )
    if isinstance(error, errors.KafkaError | ssl.SSLError | ConnectionResetError):
        return UnreachableError(
            f"The Kafka broker at {address} closed the connection; check that this port speaks "
            f"{settings.protocol} (--security-protocol) and whether it wants a client certificate."
        )
    reason = "connection refused" if isinstance(error, ConnectionRefusedError) else str(error) or "no answer"
    return UnreachableError(
        f"Cannot reach a Kafka broker at {address} ({reason}); start one, or correct --bootstrap-servers."
    )
