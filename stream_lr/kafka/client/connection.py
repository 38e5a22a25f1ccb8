"""A connection to one broker, or the reason why it fails."""

import asyncio
import contextlib
import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from aiokafka import errors
from aiokafka.conn import create_conn, get_ip_port_afi

from stream_lr.errors import SettingsError, StreamLRError
from stream_lr.settings.kafka import ConnectionSettings


class UnreachableError(StreamLRError):
    """A broker does not answer. Unlike a refused login, this may pass by itself."""


async def log_in(settings: ConnectionSettings, address: str) -> Any:
    host, port, _ = get_ip_port_afi(address)
    # Read each time, so that a renewed password or certificate is used.
    return await create_conn(host, port, **await asyncio.to_thread(_arguments, settings))


def _arguments(settings: ConnectionSettings) -> dict[str, Any]:
    arguments: dict[str, Any] = {
        "client_id": "stream-lr",
        "security_protocol": settings.protocol,
        "request_timeout_ms": 3_600_000,  # Each request has a deadline of its own.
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
