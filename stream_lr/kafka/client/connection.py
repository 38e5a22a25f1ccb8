"""Arguments for aiokafka's clients, and the reason why a connection fails."""

import asyncio
import contextlib
import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from aiokafka import errors
from aiokafka.conn import create_conn, get_ip_port_afi
from aiokafka.protocol.metadata import MetadataRequest

from stream_lr.errors import SettingsError, StreamLRError
from stream_lr.settings.kafka import ConnectionSettings

CONNECT_SECONDS = 10
ANSWER_SECONDS = 20


class UnreachableError(StreamLRError):
    """No broker answers. Unlike a refused login, this may pass by itself."""


def client_arguments(settings: ConnectionSettings) -> dict[str, Any]:
    """Keyword arguments that aiokafka's consumer, producer and admin client all take."""
    arguments: dict[str, Any] = {
        "bootstrap_servers": settings.addresses,
        "client_id": "stream-lr",
        "security_protocol": settings.protocol,
    }
    if settings.protocol.endswith("SSL"):
        arguments["ssl_context"] = _tls_context(settings)
    if settings.protocol.startswith("SASL"):
        arguments["sasl_mechanism"] = settings.sasl_mechanism
        arguments["sasl_plain_username"] = settings.sasl_username
        arguments["sasl_plain_password"] = settings.sasl_password or _read_password(settings)
    return arguments


def _tls_context(settings: ConnectionSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ssl_cafile)
    except OSError as error:
        raise SettingsError(
            f"--ssl-cafile {settings.ssl_cafile} is not a readable PEM certificate: {error.strerror}."
        ) from error
    if settings.ssl_certfile:
        try:
            # With no password at all, OpenSSL would wait for one on the terminal.
            context.load_cert_chain(
                settings.ssl_certfile, settings.ssl_keyfile, settings.ssl_key_password or ""
            )
        except OSError as error:
            raise SettingsError(
                f"Cannot load the client certificate {settings.ssl_certfile} ({error.strerror}); check that "
                "it and --ssl-keyfile are a PEM pair, and STREAM_LR_SSL_KEY_PASSWORD if the key has one."
            ) from error
    return context


def _read_password(settings: ConnectionSettings) -> str:
    path = Path(settings.sasl_password_file or "")
    try:
        return path.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise SettingsError(f"Cannot read --sasl-password-file {path}: {error.strerror}.") from error
    except UnicodeError:
        raise SettingsError(f"--sasl-password-file {path} must be UTF-8 text.") from None


async def check_connection(settings: ConnectionSettings) -> str:
    """Log in to the first broker that answers and return its address, or raise an error with the cause.

    aiokafka's clients report a dead host, a wrong password and a bad certificate all alike.
    """
    arguments = client_arguments(settings)
    addresses = arguments.pop("bootstrap_servers")
    attempts = [asyncio.create_task(_try(settings, address, arguments)) for address in addresses]
    failures = []
    try:
        for attempt in asyncio.as_completed(attempts):
            if isinstance(outcome := await attempt, str):
                return outcome
            failures.append(outcome)
    finally:
        for task in attempts:
            task.cancel()
    raise min(failures, key=lambda failure: isinstance(failure, UnreachableError))


async def live_arguments(settings: ConnectionSettings) -> dict[str, Any]:
    """`client_arguments` with only a broker that answers: aiokafka waits out each silent one in turn."""
    arguments = client_arguments(settings)
    if len(settings.addresses) > 1:
        arguments["bootstrap_servers"] = [await check_connection(settings)]
    return arguments


async def _try(settings: ConnectionSettings, address: str, arguments: dict[str, Any]) -> str | StreamLRError:
    host, port, _ = get_ip_port_afi(address)
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            connection = await create_conn(host, port, **arguments)
            try:
                # A SASL listener answers the opening request of a client that has not logged in, not this.
                await connection.send(MetadataRequest([]))
            finally:
                connection.close()
    except (OSError, errors.KafkaError) as error:
        return _explain(settings, f"{host}:{port}", error)
    return address


async def close_client(client: Any) -> None:
    """Close an AIOKafkaClient, without waiting for a silent broker to end a TLS session."""
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(client.close(), 1)


async def close_producer(producer: Any) -> None:
    """Unlike its `stop`, this does not flush, which never ends while the broker is away."""
    producer._closed = True
    await close_client(producer.client)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error and those behind it, where aiokafka often leaves the telling one."""
    while error is not None:
        yield error
        error = error.__cause__


def _explain(settings: ConnectionSettings, address: str, error: Exception) -> StreamLRError:
    for cause in causes(error):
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


def refusal(error: BaseException) -> StreamLRError | None:
    """The sentence for an answer of the broker that no retry will change."""
    for cause in causes(error):
        if "AuthorizationFailed" in type(cause).__name__:
            return StreamLRError(f"Kafka denied access ({cause}); grant the ACLs in docs/operations.md.")
        if isinstance(cause, errors.InvalidSessionTimeoutError):
            return SettingsError(
                "The broker refuses this --session-timeout; keep it within the broker's "
                "group.min.session.timeout.ms and group.max.session.timeout.ms."
            )
    return None
