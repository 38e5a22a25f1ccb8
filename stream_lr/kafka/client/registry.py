"""A schema registry with Confluent's API. Its calls block."""

import ssl
import uuid
from collections.abc import Callable
from dataclasses import replace
from urllib.parse import quote

import msgspec

from stream_lr.errors import SettingsError, StreamLRError
from stream_lr.kafka.client import web
from stream_lr.kafka.client.credentials import hiding, read_secret
from stream_lr.rows.framing import REGISTRY_PREFIX, SchemaText
from stream_lr.settings.kafka import ConnectionSettings
from stream_lr.settings.schemas import SchemaSettings

LAST_ID = 2**31 - 1
MOST_REFERENCES = 500


class RegistryDownError(StreamLRError):
    """It may answer in a moment. The message has only the symptom."""


class _ForbiddenError(StreamLRError):
    pass


class _Reference(msgspec.Struct, frozen=True):
    name: str
    subject: str
    version: int | str


class _Answer(msgspec.Struct, rename={"kind": "schemaType"}):
    schema: str | None = None
    kind: str | None = None
    references: list[_Reference] | None = None
    id: int | None = None
    error_code: int = 0
    message: str | None = None

    @property
    def is_unknown(self) -> bool:
        """A 404 with no such code is about the URL, and says nothing of the schema."""
        return self.error_code // 100 == 404


class Registry:
    def __init__(self, settings: SchemaSettings, connection: ConnectionSettings) -> None:
        self._settings, self._urls, self._trust = settings, settings.urls, connection
        self._has_answered = False
        if cafile := settings.schema_registry_cafile:
            try:
                ssl.create_default_context(cafile=cafile)
            except OSError as error:
                raise SettingsError(
                    f"--schema-registry-cafile {cafile} is not a readable PEM certificate: {error.strerror}."
                ) from error
            protocol = "SASL_SSL" if connection.protocol.startswith("SASL") else "SSL"
            self._trust = replace(connection, ssl_cafile=cafile, security_protocol=protocol)  # type: ignore[arg-type]
        self._password()

    @property
    def url(self) -> str:
        return self._urls[0]

    def check(self) -> None:
        """That the URL, the certificate and the login are right."""
        try:
            self._ask(f"schemas/ids/{LAST_ID}", _has_schema)
        except _ForbiddenError:  # It may forbid all but the user's own schemas.
            return

    def schema(self, name: int | uuid.UUID) -> SchemaText | None:
        """None if it has no such id or GUID. Raises ValueError if it cannot give the references."""
        if isinstance(name, uuid.UUID):
            answer = self._ask(path := f"schemas/guids/{name}?", _has_schema, tolerated=(404,))
            if answer.schema is None and not answer.is_unknown:  # It has no GUIDs, or it is down.
                self.check()
                answer = self._ask(path, _has_schema, tolerated=(404,))
        else:
            answer = self._ask(path := f"schemas/ids/{name}?", _has_schema)
        if answer.schema is None:
            return None
        kind, references = answer.kind or "AVRO", dict[_Reference, str]()
        if kind != "JSON":  # Which reads without its schema.
            self._gather(answer, kind, references, set())
        named = [(reference.name, text) for reference, text in references.items()]
        return SchemaText(kind, self._text(path, answer, kind), named)

    def register(self, subject: str, text: str) -> bytes:
        """An Avro schema. Returns the frame of its records."""
        path, body = f"subjects/{quote(subject, safe='')}/versions", msgspec.json.encode({"schema": text})
        try:
            answer = self._ask(path, lambda it: it.id is not None, body, tolerated=(409, 422))
        except RegistryDownError as error:
            raise StreamLRError(
                f"The schema registry at {self.url} does not answer ({error}); check --schema-registry."
            ) from None
        if answer.id is None:
            raise StreamLRError(
                f"The schema registry refuses the rows' schema for {subject} "
                f"({hiding(answer.message or '', self._password())}); send to a new --topic."
            )
        return answer.id.to_bytes(REGISTRY_PREFIX)

    def _gather(
        self, answer: _Answer, kind: str, texts: dict[_Reference, str], seen: set[_Reference]
    ) -> None:
        for reference in answer.references or ():
            if reference in seen:
                continue
            seen.add(reference)
            if len(seen) > MOST_REFERENCES:
                raise ValueError(f"it has more than {MOST_REFERENCES} references")
            subject, version = (quote(str(part), safe="") for part in (reference.subject, reference.version))
            inner = self._ask(path := f"subjects/{subject}/versions/{version}?deleted=true&", _has_schema)
            if inner.schema is None:
                raise ValueError(
                    f"the registry lacks version {version} of {reference.subject}, its reference"
                )
            self._gather(inner, kind, texts, seen)
            texts[reference] = self._text(path, inner, kind)

    def _text(self, path: str, answer: _Answer, kind: str) -> str:
        """Protobuf's text needs a compiler, which a registry that knows this format spares us."""
        if kind == "PROTOBUF":
            serialized = self._ask(f"{path}format=serialized", _has_schema, tolerated=(400, 404, 422, 501))
            return serialized.schema or str(answer.schema)
        return str(answer.schema)

    def _ask(
        self,
        path: str,
        is_whole: Callable[[_Answer], bool],
        body: bytes | None = None,
        tolerated: tuple[int, ...] = (),
    ) -> _Answer:
        """Of the first replica that answers, which is asked first from then on."""
        urls, symptom = self._urls, ""
        for at, url in enumerate(urls):
            try:
                status, answer = self._request(url, path, body)
                if (status == 200 and is_whole(answer)) or (status == 404 and answer.is_unknown):
                    self._has_answered, self._urls = True, urls[at:] + urls[:at]
                    return answer
                if status in tolerated:
                    return answer
                symptom = self._explain(url, status)
            except ssl.SSLCertVerificationError as error:
                raise StreamLRError(
                    f"The certificate of the schema registry at {url} is not trusted "
                    f"({error.verify_message}); give its authority with --schema-registry-cafile, "
                    "and use a host name that the certificate lists."
                ) from None
            except OSError as error:
                symptom = hiding(error.strerror or str(error), self._password())
        raise RegistryDownError(symptom)

    def _request(self, url: str, path: str, body: bytes | None) -> tuple[int, _Answer]:
        user = self._settings.schema_registry_username
        login = web.basic(user, self._password()) if user else None
        status, text = web.ask(self._trust, f"{url}/{path.rstrip('?&')}", login, body)
        try:
            return status, msgspec.json.decode(text, type=_Answer)
        except (ValueError, RecursionError):
            return status, _Answer()

    def _explain(self, url: str, status: int) -> str:
        """The symptom, if it may pass. A server's own words are left out, since they may quote the login."""
        who = f"{user!r}" if (user := self._settings.schema_registry_username) else "a request with no login"
        if status in (401, 403):
            cure = "correct" if user else "give"
            raise (StreamLRError if status == 401 else _ForbiddenError)(
                f"The schema registry at {url} refused {who} (HTTP {status}); {cure} "
                "--schema-registry-username and STREAM_LR_SCHEMA_REGISTRY_PASSWORD, "
                "and let that user reach the topic's subjects."
            )
        if self._has_answered or web.passing(status):
            return f"HTTP {status}"
        if 300 <= status < 400:
            raise StreamLRError(
                f"The schema registry at {url} redirects (HTTP {status}), which is not followed; "
                "give the final URL as --schema-registry."
            )
        raise StreamLRError(
            f"{url} does not answer as a schema registry does (HTTP {status}); check --schema-registry, "
            "which for Apicurio ends in /apis/ccompat/v7 or v6."
        )

    def _password(self) -> str:
        """Read each time, so that a renewed one is used."""
        if path := self._settings.schema_registry_password_file:
            return read_secret("--schema-registry-password-file", path)
        return self._settings.schema_registry_password or ""


def _has_schema(answer: _Answer) -> bool:
    return answer.schema is not None
