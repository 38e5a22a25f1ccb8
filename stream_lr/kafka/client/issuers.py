"""Where the tokens for a login come from: an OAuth endpoint, or AWS's signer. Both block."""

import os
import re
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import quote, urlsplit

import msgspec

from stream_lr.errors import SettingsError, StreamLRError
from stream_lr.kafka.client import web
from stream_lr.kafka.client.credentials import hiding, read_secret
from stream_lr.kafka.client.failures import UnreachableError
from stream_lr.settings.kafka import ConnectionSettings

_MSK_HOST = re.compile(r"\.kafka(?:-[a-z]+)*\.([a-z0-9-]+)\.amazonaws\.com\b", re.IGNORECASE)


@dataclass(frozen=True)
class Token:
    text: str = field(repr=False)
    seconds: float  # That it lasts.


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float | None = None


class _Refusal(msgspec.Struct):
    error: str = ""
    error_description: str | None = None


def issuer(settings: ConnectionSettings) -> Callable[[], Token]:
    return _Signer(settings) if settings.sasl_mechanism == "AWS_MSK_IAM" else partial(_ask_endpoint, settings)


def _ask_endpoint(settings: ConnectionSettings) -> Token:
    """The client credentials grant of RFC 6749."""
    url, client = str(settings.oauth_token_url), str(settings.oauth_client_id)
    endpoint = f"The token endpoint at {urlsplit(url).netloc}"
    secret = settings.oauth_client_secret or read_secret(
        "--oauth-client-secret-file", settings.oauth_client_secret_file
    )
    login = web.basic(quote(client, safe=""), escaped := quote(secret, safe=""))
    form = {"grant_type": "client_credentials"} | (
        {"scope": settings.oauth_scope} if settings.oauth_scope else {}
    )
    try:
        status, body = web.ask(settings, url, login, form)
    except ssl.SSLCertVerificationError as error:
        raise StreamLRError(
            f"{endpoint} has a certificate that is not trusted ({error.verify_message}); "
            "add its authority to --ssl-cafile, and use a host name that the certificate lists."
        ) from error
    except OSError as error:
        raise UnreachableError(
            f"{endpoint} cannot be reached ({error.strerror or error}); check it, and --oauth-token-url."
        ) from error
    if web.passing(status):
        raise UnreachableError(f"{endpoint} is out of order (HTTP {status}); try again when it is back.")
    if 300 <= status < 400:
        raise StreamLRError(
            f"{endpoint} redirects, which a secret may not follow; correct --oauth-token-url."
        )
    try:
        grant = msgspec.json.decode(body, type=_Grant, strict=False)
        return Token(grant.access_token, grant.expires_in or 60)  # A minute, if it does not say.
    except (msgspec.DecodeError, UnicodeError):
        cause = ", ".join([f"HTTP {status}", *_reasons(body)])
    raise StreamLRError(
        f"{endpoint} refused {client!r} a token ({hiding(cause, login, escaped, secret)}); "
        "check --oauth-client-id, its secret, --oauth-scope and --oauth-token-url."
    )


def _reasons(body: bytes) -> list[str]:
    try:
        return list(filter(None, msgspec.structs.astuple(msgspec.json.decode(body, type=_Refusal))))
    except (msgspec.DecodeError, UnicodeError):
        return ["not an answer of OAuth"]


class _Signer:
    def __init__(self, settings: ConnectionSettings) -> None:
        host = _MSK_HOST.search(settings.bootstrap_servers)
        named = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        self._region = host[1].lower() if host else named
        self._has_signed = False

    def __call__(self) -> Token:
        # Imported only now, since boto3 takes half a second.
        from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
        from botocore import exceptions as aws

        if not self._region:
            raise SettingsError("--bootstrap-servers names no AWS region to sign for; set AWS_REGION.")
        try:
            text, expiry_ms = generate_auth_token(self._region)
        except (AttributeError, ValueError) as error:  # How the signer meets no credentials, or empty ones.
            # A metadata service that does not answer looks the same.
            raise (UnreachableError if self._has_signed else StreamLRError)(
                "AWS_MSK_IAM found no AWS credentials; give this machine or pod a role, or set AWS_PROFILE, "
                "or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            ) from error
        except (aws.BotoCoreError, aws.ClientError, OSError) as error:
            answer = getattr(error, "response", None) or {}
            passing = (
                isinstance(error, aws.ConnectionError | aws.HTTPClientError | aws.CredentialRetrievalError)
                or web.passing(answer.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))
                or answer.get("Error", {}).get("Code") in ("Throttling", "IDPCommunicationError")
            )
            raise (UnreachableError if passing else StreamLRError)(
                f"AWS_MSK_IAM cannot get AWS credentials ({error}); check the role or the profile."
            ) from error
        self._has_signed = True
        return Token(text, expiry_ms / 1000 - time.time())
