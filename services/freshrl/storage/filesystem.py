"""The embedded object store: one file per key, under a root directory."""

import os
import re
from pathlib import Path
from uuid import uuid4

from freshrl.contracts.errors import BackendUnavailableError, ObjectNotFoundError

TEMPORARY_NAME_PATTERN = re.compile(r"\.[0-9a-f]{32}")


class FilesystemStore:
    def __init__(self, root: Path) -> None:
        self._root = root

    def put(self, key: str, data: bytes) -> None:
        path = self._root / key
        temporary_path = path.with_name(f".{uuid4().hex}")
        try:
            self._root.mkdir(0o700, parents=True, exist_ok=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            with temporary_path.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(path)
        except OSError as error:
            if temporary_path.exists():
                temporary_path.unlink()
            raise BackendUnavailableError(f"cannot write {path}: {error.strerror}") from error

    def get(self, key: str) -> bytes:
        try:
            return (self._root / key).read_bytes()
        except (FileNotFoundError, NotADirectoryError) as error:
            raise ObjectNotFoundError(f"key {key} not found in the object store") from error

    def list_keys(self, prefix: str) -> list[str]:
        return sorted(f"{prefix}/{path.name}" for path in (self._root / prefix).glob("[!.]*"))

    def is_empty(self) -> bool:
        """True if the root is a directory that holds at most the temporary files of interrupted writes."""
        return self._root.is_dir() and all(TEMPORARY_NAME_PATTERN.fullmatch(path.name) for path in self._root.iterdir())

    def delete(self, key: str) -> None:
        (self._root / key).unlink(missing_ok=True)
