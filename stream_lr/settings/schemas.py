"""Where the schemas of Avro and Protobuf records come from."""

from dataclasses import dataclass
from pathlib import Path

from stream_lr.errors import SettingsError
from stream_lr.settings.kafka import URL
from stream_lr.settings.option import option


@dataclass(frozen=True, kw_only=True)
class SchemaSettings:
    """Avro and Protobuf"""

    schema_registry: str | None = option(
        None, help="A registry with Confluent's API, or its replicas, separated by commas.", metavar="URL"
    )
    schema_registry_username: str | None = option(None, help="Its user, or API key.", metavar="USER")
    schema_registry_password: str | None = option(
        None, help="The password of --schema-registry-username.", secret=True
    )
    schema_registry_password_file: str | None = option(
        None, help="A file that holds the password.", metavar="FILE"
    )
    schema_registry_cafile: str | None = option(
        None, help="An authority to trust for it, as PEM; by default --ssl-cafile.", metavar="FILE"
    )
    schema: Path | None = option(
        None, help="For records with no schema id: an .avsc, a .proto or a descriptor set.", metavar="FILE"
    )
    schema_message: str | None = option(
        None, help="Which Protobuf message in that file, if it has several.", metavar="NAME"
    )

    def __post_init__(self) -> None:
        for url in self.urls:
            # Not quoted back: it may hold a password.
            if not (found := URL.fullmatch(url)) or int(found["port"] or 0) > 65535 or set(url) & set("@?#"):
                raise SettingsError(
                    "--schema-registry must be like https://HOST:8081, with no login in it; give that as "
                    "--schema-registry-username and STREAM_LR_SCHEMA_REGISTRY_PASSWORD."
                )
        passwords = bool(self.schema_registry_password) + bool(self.schema_registry_password_file)
        if passwords != bool(self.schema_registry_username):
            raise SettingsError(
                "A login to the registry needs --schema-registry-username, and either "
                "STREAM_LR_SCHEMA_REGISTRY_PASSWORD or --schema-registry-password-file."
            )
        if (passwords or self.schema_registry_cafile) and not self.urls:
            raise SettingsError("The registry's login and authority need --schema-registry URL.")
        if self.schema and self.urls:
            raise SettingsError("Give --schema-registry for records with a schema id, or else --schema.")
        if self.schema_message and not self.schema:
            raise SettingsError("--schema-message needs --schema FILE.")

    @property
    def urls(self) -> list[str]:
        given = self.schema_registry.split(",") if self.schema_registry else []
        return [url.strip().rstrip("/") for url in given]
