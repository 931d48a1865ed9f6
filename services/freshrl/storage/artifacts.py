"""Versioned series of artifacts in the object store, such as policies and FNNs."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import structlog
from pydantic import ValidationError

from freshrl.contracts import object_keys
from freshrl.contracts.array_dict import ArrayDict
from freshrl.contracts.artifacts import FnnHeader, PolicyHeader
from freshrl.contracts.errors import InvalidDataError, ObjectNotFoundError
from freshrl.contracts.serialization import deserialize_arrays, serialize_arrays
from freshrl.contracts.upgrades.weights import upgrade_weights
from freshrl.contracts.versioned import VersionedModel
from freshrl.storage.object_store import ObjectStore

RETAINED_VERSIONS = 3

log = structlog.get_logger()


class Artifact[H: VersionedModel](NamedTuple):
    key: str
    header: H
    arrays: ArrayDict


class ArtifactSeries[H: VersionedModel]:
    """Neither stores nor loads an artifact with values that are not finite."""

    def __init__(self, store: ObjectStore, series: object_keys.Series, header_type: type[H]) -> None:
        self._store, self._series, self._header_type = store, series, header_type

    def put(self, lease_epoch: int, version: int, header: H, arrays: ArrayDict) -> str:
        """Store an artifact, delete all but the newest `RETAINED_VERSIONS`, and return its key."""
        key = object_keys.format_artifact_key(self._series, lease_epoch, version)
        _validate_finite(key, arrays)
        self._store.put(key, serialize_arrays(header, arrays, compress=False))
        for expired_key in self._store.list_keys(self._series)[:-RETAINED_VERSIONS]:
            self._store.delete(expired_key)
        return key

    def get_last_version(self) -> int:
        return max(map(object_keys.parse_version, self._store.list_keys(self._series)), default=0)

    def iterate_intact(self, after: str = "") -> Iterator[Artifact[H]]:
        """The artifacts whose keys sort after `after`, newest first. Corrupt ones are skipped."""
        for key in reversed([key for key in self._store.list_keys(self._series) if key > after]):
            try:
                artifact = self._read(key)
            except ObjectNotFoundError:
                continue  # deleted since the listing
            except InvalidDataError as error:
                log.warning("corrupt artifact skipped", key=key, reason=str(error))
            else:
                yield artifact

    def read_latest(self, after: str = "") -> Artifact[H] | None:
        return next(self.iterate_intact(after), None)

    def _read(self, key: str) -> Artifact[H]:
        header, arrays = deserialize_arrays(self._header_type, self._store.get(key))
        _validate_finite(key, arrays)
        if header.format == 1 and issubclass(self._header_type, PolicyHeader | FnnHeader):
            return Artifact(key, header.model_copy(update={"format": 2}), upgrade_weights(arrays))
        return Artifact(key, header, arrays)


def _validate_finite(key: str, arrays: ArrayDict) -> None:
    for name, array in arrays.items():
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise InvalidDataError(f"{key} has values that are not finite in {name}")


def read_validations(store: ObjectStore, keys: Iterable[str]) -> Iterator[PolicyHeader]:
    """Skips keys that are missing or corrupt."""
    for key in keys:
        with suppress(ValidationError, ObjectNotFoundError):
            yield PolicyHeader.model_validate_json(store.get(key))


def read_best_policy(store: ObjectStore) -> Artifact[PolicyHeader] | None:
    """The newest in `best/`, because model selection stores a policy only if it replaces the previous one."""
    return ArtifactSeries(store, "best", PolicyHeader).read_latest()


def read_last_policy(store: ObjectStore) -> Artifact[PolicyHeader] | None:
    return ArtifactSeries(store, "policy", PolicyHeader).read_latest()


def read_agent_policy(store: ObjectStore) -> Artifact[PolicyHeader] | None:
    """The best policy, or the last one if none has been validated."""
    return read_best_policy(store) or read_last_policy(store)
