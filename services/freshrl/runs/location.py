"""A run's location: its directory and its backends."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from pydantic import ValidationError

from freshrl.contracts import object_keys
from freshrl.contracts.config_files import describe_validation_error
from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.errors import FreshError, ObjectNotFoundError
from freshrl.contracts.manifest import MANIFEST_KEY, RunManifest
from freshrl.contracts.settings import Settings
from freshrl.messaging.bus import MessageBus
from freshrl.runs.backends import BackendSettings
from freshrl.runs.layout import BUS_FILE, DATABASE_FILE, LOCK_FILE, STORE_DIRECTORY
from freshrl.storage.filesystem import FilesystemStore
from freshrl.storage.object_store import ObjectStore
from freshrl.storage.run_status import RunStatus, read_sqlite_status, read_status
from freshrl.storage.sqlite_integrity import check_bus_file, check_database_file

if TYPE_CHECKING:
    from freshrl.storage.database import Database

PRIVATE_NAMES = STORE_DIRECTORY, DATABASE_FILE, f"{DATABASE_FILE}-wal", f"{DATABASE_FILE}-shm"
"""Restricted like the run's directory, which may belong to another user and then keeps its mode."""
GROUP_AND_OTHER_ACCESS = stat.S_IRWXG | stat.S_IRWXO

type StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class RunLocation:
    """The run may not exist yet. On servers, its name is the last component of `run_directory`."""

    run_directory: Path
    backends: BackendSettings

    @classmethod
    def from_directory(cls, run_directory: StrPath) -> RunLocation:
        return cls(Path(run_directory).expanduser().resolve(), BackendSettings())

    def open_store(self) -> ObjectStore:
        return self.backends.open_store(self.run_directory)

    def open_database(self) -> Database:
        return self.backends.open_database(self.run_directory)

    def open_bus(self, run: str) -> MessageBus:
        return self.backends.open_bus(self.run_directory, run)

    def find_manifest(self) -> RunManifest | None:
        try:
            manifest_json = self.open_store().get(MANIFEST_KEY)
            # With FRESHRL_STORE, a local directory of the run's name may be unrelated to the run.
            if not self.backends.store or (self.run_directory / LOCK_FILE).exists():
                self._restrict_permissions()
            return RunManifest.model_validate_json(manifest_json)
        except ObjectNotFoundError:
            return None
        except ValidationError as error:
            reason = describe_validation_error(error, include_value=False)  # `env.arguments` may hold secrets
            raise FreshError(
                f"the manifest of {self.run_directory} is damaged, or from a newer freshrl: {reason}"
            ) from error

    def read_manifest(self) -> RunManifest:
        if manifest := self.find_manifest():
            return manifest
        if self.backends.store:
            raise ObjectNotFoundError(f"{self.backends.store} holds no run named {self.run_directory.name}")
        raise ObjectNotFoundError(f"{self.run_directory} is not a run: it has no {STORE_DIRECTORY}/{MANIFEST_KEY}")

    def open_run_database(self, manifest: RunManifest) -> Database:
        """Raise if the database has no record of the run, whose labels would otherwise appear to be lost."""
        from freshrl.storage.run_stats import RunStatsRepository

        if self.backends.database or self._has_embedded_database:
            if not self.backends.database:
                check_database_file(self.run_directory / DATABASE_FILE)
            database = self.open_database()
            if RunStatsRepository(database, manifest.run).exists():
                return database
        raise FreshError(
            f"the database has no record of {self.run_directory.name}: set FRESHRL_DATABASE as when it was created"
        )

    def get_status(self) -> RunStatus:
        manifest = self.read_manifest()
        if self._has_embedded_database and (status := read_sqlite_status(manifest, self.run_directory / DATABASE_FILE)):
            return status
        return read_status(manifest, self.open_run_database(manifest))

    def open(self) -> tuple[RunManifest, ObjectStore, Database]:
        manifest = self.read_manifest()
        return manifest, self.open_store(), self.open_run_database(manifest)

    def create(self, env_spec: EnvSpec, settings: Settings, init_from: str | None = None) -> RunManifest:
        """Creation is atomic, because the manifest is written last."""
        from freshrl.storage.run_stats import RunStatsRepository

        run = f"{re.sub(r'[^A-Za-z0-9_-]', '_', self.run_directory.name)[:60]}-{uuid4().hex[:8]}"
        manifest = RunManifest(run=run, env=env_spec, settings=settings, init_from=init_from)
        with self.lock() if self.backends.has_embedded_backend else nullcontext():
            if self.find_manifest():
                raise FreshError(f"another command has just created {self.run_directory}")
            if self.open_store().list_keys(object_keys.TRANSFER_PREFIX):
                raise FreshError(
                    f"a run named {self.run_directory.name} is being moved here: finish it with `freshrl move`"
                )
            RunStatsRepository(self.open_database(), run).insert_run()
            self.open_store().put(MANIFEST_KEY, manifest.model_dump_json(indent=2).encode())
        return manifest

    def lock(self) -> AbstractContextManager[object]:
        """Acquire the lock that prevents a second command from creating or supervising a run in this directory."""
        import filelock

        self.run_directory.mkdir(stat.S_IRWXU, parents=True, exist_ok=True)
        self._restrict_permissions()
        try:
            return filelock.FileLock(self.run_directory / LOCK_FILE).acquire(blocking=False)
        except filelock.Timeout as error:
            raise FreshError(f"another freshrl command is already running {self.run_directory}") from error

    @contextmanager
    def lock_stopped_run(self, manifest: RunManifest, database: Database) -> Iterator[None]:
        """Raise if the run is running. Unlike `lock`, it creates no directory for a run on the servers."""
        with self.lock() if (self.run_directory / LOCK_FILE).exists() else nullcontext():
            self.validate_no_lease_is_held(manifest, database)
            yield

    def validate_no_lease_is_held(self, manifest: RunManifest, database: Database) -> None:
        from freshrl.storage.leader_lease import KEY_PREFIXES, LeaderLease

        if any(LeaderLease(database, manifest.run, role).is_held() for role in KEY_PREFIXES):
            raise FreshError(f"{self.run_directory.name} is running: stop its services first")

    def validate_directory_is_empty(self) -> None:
        """Ignores the files that a failed creation leaves."""
        if self.run_directory.is_file():
            raise FreshError(f"{self.run_directory} is a file, not a run's directory")
        for path in self.run_directory.glob("*"):
            is_empty_store = path.name == STORE_DIRECTORY and FilesystemStore(path).is_empty()
            if path.name != LOCK_FILE and not path.name.startswith(DATABASE_FILE) and not is_empty_store:
                raise FreshError(
                    f"{self.run_directory} is not a run and is not empty (it holds {path.name}): choose another --dir, "
                    "or set FRESHRL_STORE as when the run was created"
                )

    def validate_backends(self) -> None:
        """Raise unless the bus and the database are usable, whether on servers or embedded."""
        if self.backends.bus:
            self.open_bus("check").close()
        else:
            check_bus_file(self.run_directory / BUS_FILE)
        if self.backends.database:
            self.open_database().close()
        elif self._has_embedded_database and self.find_manifest():
            check_database_file(self.run_directory / DATABASE_FILE)

    @property
    def _has_embedded_database(self) -> bool:
        return not self.backends.database and (self.run_directory / DATABASE_FILE).exists()

    def _restrict_permissions(self) -> None:
        """Remove group and other access from the paths that this user owns: they hold participants' ids."""
        for path in self.run_directory, *(self.run_directory / name for name in PRIVATE_NAMES):
            with suppress(OSError):  # the path is missing, or its file system is read-only or has no modes
                metadata = path.stat()
                if metadata.st_uid == os.geteuid() and metadata.st_mode & GROUP_AND_OTHER_ACCESS:
                    path.chmod(stat.S_IMODE(metadata.st_mode) & ~GROUP_AND_OTHER_ACCESS)
