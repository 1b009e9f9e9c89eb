"""Where the schema registry is, and how to log in. Light to import, for `--help`."""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta

from qsp_stream.errors import SettingsError
from qsp_stream.secret import Secret
from qsp_stream.settings import Settings


class RegistrySettings(Settings, frozen=True, kw_only=True):
    """Avro, Protobuf and JSON Schema."""

    schema_registry: Annotated[
        tuple[str, ...],
        Meta(description="The URL of a Confluent schema registry. Several are tried in turn."),
    ] = ()
    registry_username: Annotated[str | None, Meta(description="The registry's user name or API key.")] = None
    registry_password: Annotated[Secret | None, Meta(description="Its password or API secret.")] = None
    registry_token: Annotated[Secret | None, Meta(description="A bearer token instead.")] = None
    registry_ca: Annotated[Path | None, Meta(description="Trust the authorities in this PEM file.")] = None
    registry_cert: Annotated[Path | None, Meta(description="A client certificate, in PEM.")] = None
    registry_key: Annotated[Path | None, Meta(description="Its key, if that is not in the same file.")] = None

    def __post_init__(self) -> None:
        for url in self.schema_registry:
            if "@" in url:
                raise SettingsError(
                    "schema_registry: put the login in registry_username and registry_password"
                )
            if urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname:
                raise SettingsError("schema_registry must be a URL that starts with http:// or https://")
        if (self.registry_username is None) != (self.registry_password is None):
            raise SettingsError("registry_username and registry_password go together")
        if self.registry_token and self.registry_username:
            raise SettingsError("set registry_token or registry_username, not both")
        if self.registry_key and not self.registry_cert:
            raise SettingsError("registry_key needs registry_cert")
