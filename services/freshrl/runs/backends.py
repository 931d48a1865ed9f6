"""Selects the object store, the database and the message bus from the environment variables.

Each client is imported where it is selected, so that a command loads only the clients that it uses.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import AliasChoices, Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from freshrl.contracts.errors import FreshError
from freshrl.contracts.manifest import MANIFEST_KEY
from freshrl.messaging.bus import MessageBus
from freshrl.runs.layout import BUS_FILE, DATABASE_FILE, STORE_DIRECTORY
from freshrl.storage.filesystem import FilesystemStore
from freshrl.storage.object_store import ObjectStore

if TYPE_CHECKING:
    from freshrl.storage.database import Database
    from freshrl.storage.s3 import S3Store


class BackendSettings(BaseSettings):
    """A backend whose URL is unset is embedded in the run's directory."""

    model_config = SettingsConfigDict(env_prefix="FRESHRL_", env_ignore_empty=True)

    bus: str | None = Field(None, repr=False)
    store: str | None = None
    database: str | None = Field(None, repr=False)
    s3_endpoint: str = "https://s3.amazonaws.com"
    s3_region: str | None = Field(None, validation_alias=AliasChoices("AWS_REGION", "AWS_DEFAULT_REGION"))

    @property
    def has_embedded_backend(self) -> bool:
        return not (self.store and self.database and self.bus)

    def to_embedded(self) -> Self:
        return self.model_copy(update={"store": None, "database": None, "bus": None})

    def open_store(self, run_directory: Path) -> ObjectStore:
        if not self.store:
            return FilesystemStore(run_directory / STORE_DIRECTORY)
        return self._open_s3_store(self.store, f"{run_directory.name}/")

    def list_run_directories(self, parent_directory: Path) -> list[Path]:
        """The names on the servers, or else the runs at most two levels below `parent_directory`, as a study's are."""
        if self.store:
            return list(map(Path, self._open_s3_store(self.store, "").list_prefixes()))
        patterns = (f"{'*/' * depth}{STORE_DIRECTORY}/{MANIFEST_KEY}" for depth in range(3))
        return sorted(path.parents[1] for pattern in patterns for path in parent_directory.glob(pattern))

    def open_database(self, run_directory: Path) -> Database:
        from freshrl.storage.database import Database

        if self.database:
            return Database(_validate_url(self.database, "FRESHRL_DATABASE", "postgresql://", "postgres://"))
        if not (path := run_directory / DATABASE_FILE).exists():
            path.touch(0o600)
        return Database(path)

    def open_bus(self, run_directory: Path, run: str) -> MessageBus:
        if self.bus:
            from freshrl.messaging.rabbitmq import RabbitMqBus

            return RabbitMqBus(_validate_url(self.bus, "FRESHRL_BUS", "amqp://", "amqps://"), run)
        from freshrl.messaging.sqlite import SqliteBus

        return SqliteBus(run_directory / BUS_FILE)

    def _open_s3_store(self, url: str, run_prefix: str) -> S3Store:
        from freshrl.storage.s3 import S3Store
        from freshrl.storage.s3_credentials import S3Credentials

        bucket, _, prefix = _validate_url(url, "FRESHRL_STORE", "s3://").removeprefix("s3://").partition("/")
        return S3Store(
            endpoint=_validate_url(
                self.s3_endpoint, "FRESHRL_S3_ENDPOINT", "http://", "https://", allow_credentials=False
            ),
            bucket=bucket,
            prefix=f"{prefix.strip('/')}/{run_prefix}".lstrip("/"),
            credentials=S3Credentials(),
            region=self.s3_region,
        )


def _validate_url(url: str, variable: str, *schemes: str, allow_credentials: bool = True) -> str:
    """The error messages omit `url`, which may hold a password."""
    if not url.startswith(schemes):
        raise FreshError(f"{variable} must begin with {' or '.join(schemes)}")
    # An unescaped @ or / would put part of a password into the host name, and so into the clients' error messages.
    authority, _, path = url.partition("://")[2].partition("/")
    if authority.count("@") > int(allow_credentials) or "@" in path.partition("?")[0]:
        raise FreshError(
            f"{variable} has an unescaped @ or /: percent-encode passwords, and give S3 credentials only in AWS_*"
        )
    return url
