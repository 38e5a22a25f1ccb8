"""Passwords and certificates, read at each login so that a renewed one is used."""

import ssl
from pathlib import Path

from stream_lr.errors import SettingsError
from stream_lr.settings.kafka import ConnectionSettings


def read_secret(flag: str, path: str | None) -> str:
    try:
        return Path(path or "").read_text(encoding="utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise SettingsError(f"Cannot read {flag} {path}: {error.strerror}.") from error
    except UnicodeError:
        raise SettingsError(f"{flag} {path} must be UTF-8 text.") from None


def hiding(answer: str, *secrets: str) -> str:
    """A server's words as a short line, without the secrets that it may have quoted."""
    for secret in filter(None, secrets):
        answer = answer.replace(secret, "[hidden]")
    return " ".join(answer.split())[:300]


def tls_context(settings: ConnectionSettings) -> ssl.SSLContext:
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
