"""The object store interface."""

from typing import Protocol


class ObjectStore(Protocol):
    """One run's objects. Methods raise `BackendUnavailableError` while the backend is unavailable."""

    def put(self, key: str, data: bytes) -> None:
        """Write `data` atomically: readers never see a partial object."""

    def get(self, key: str) -> bytes:
        """Return the object, or raise `ObjectNotFoundError` if `key` does not exist."""

    def list_keys(self, prefix: str) -> list[str]:
        """Return the keys under `prefix/`, sorted."""

    def delete(self, key: str) -> None:
        """Delete the object. A missing `key` is not an error."""
