"""Shares a study's files between machines, through the store of the run that each belongs to.

For a run with an embedded store, the local file is the only copy.
"""

import time
from pathlib import Path
from uuid import uuid4

from freshrl.runs.location import RunLocation

KEY_PREFIX = "study"


class SharedFile:
    """A run has at most one for each suffix of `path`."""

    def __init__(self, run_directory: Path, path: Path) -> None:
        self._location, self.path = RunLocation.from_directory(run_directory), path

    def upload(self) -> None:
        """Does nothing if `path` does not exist."""
        if self._location.backends.store and self.path.exists():
            key = f"{KEY_PREFIX}/{time.time_ns()}{self.path.suffix}"
            self._location.open_store().put(key, self.path.read_bytes())

    def download(self) -> bool:
        """Replace `path` with the latest upload, if there is one. Returns True if `path` exists."""
        if keys := self._list_keys():
            data = self._location.open_store().get(keys[-1])
            self.path.parent.mkdir(parents=True, exist_ok=True)
            temporary_path = self.path.with_name(f".{uuid4().hex}")
            temporary_path.touch(0o600)
            temporary_path.write_bytes(data)
            temporary_path.replace(self.path)
        return self.path.exists()

    def delete(self) -> None:
        for key in self._list_keys():
            self._location.open_store().delete(key)
        self.path.unlink(missing_ok=True)

    def _list_keys(self) -> list[str]:
        if not self._location.backends.store:
            return []
        keys = self._location.open_store().list_keys(KEY_PREFIX)
        return [key for key in keys if key.endswith(self.path.suffix)]
