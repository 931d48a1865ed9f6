"""A read-only view of the other services: validation scores, artifact headers and liveness."""

import math
import threading
import time
from collections.abc import Callable

from freshrl.contracts import object_keys
from freshrl.contracts.artifacts import FnnHeader, PreviewHeader
from freshrl.contracts.labeler_api import ValidationScore
from freshrl.contracts.manifest import RunManifest
from freshrl.labeling.errors import NotFoundError
from freshrl.storage.artifacts import Artifact, ArtifactSeries, read_validations
from freshrl.storage.database import Database
from freshrl.storage.leader_lease import ROLES, LeaderLease
from freshrl.storage.object_store import ObjectStore

SCORES_TTL_SECONDS = 2
HEARTBEAT_TIMEOUT_SECONDS = 15
MAX_SCORES = 200


class RunMonitor:
    def __init__(
        self, manifest: RunManifest, store: ObjectStore, database: Database, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._store, self._clock, self._scores_lock = store, clock, threading.Lock()
        self._leases = {role: LeaderLease(database, manifest.run, role) for role in ROLES}
        self._scores: dict[str, ValidationScore] = {}
        self._fnn: Artifact[FnnHeader] | None = None
        self._scores_loaded_at = self._last_heartbeat_at = -math.inf
        self._last_step_at = clock()

    def record_actor_heartbeat(self) -> None:
        self._last_heartbeat_at = self._clock()

    def record_labeling_step(self) -> None:
        """Call after each step of the message loop, which can hang while the HTTP server still responds."""
        self._last_step_at = self._clock()

    def get_liveness(self) -> dict[str, bool]:
        """Whether each service is running, by service name."""
        is_lease_held = {role: lease.is_held() for role, lease in self._leases.items()}
        deadline = self._clock() - HEARTBEAT_TIMEOUT_SECONDS
        return {"actor": self._last_heartbeat_at > deadline, **is_lease_held, "labeling": self._last_step_at > deadline}

    def get_scores(self) -> list[ValidationScore]:
        """Oldest first, evenly subsampled to at most `MAX_SCORES`. The latest score is always included."""
        with self._scores_lock:
            if self._clock() > self._scores_loaded_at + SCORES_TTL_SECONDS:
                keys = self._store.list_keys("validations")
                stride = math.ceil(len(keys) / MAX_SCORES) or 1
                scores = {key: self._scores.get(key) or self._read_score(key) for key in reversed(keys[::-stride])}
                self._scores = {key: score for key, score in scores.items() if score}
                self._scores_loaded_at = self._clock()
            return list(self._scores.values())

    def get_fnn_header(self) -> FnnHeader | None:
        series = ArtifactSeries(self._store, "fnn", FnnHeader)
        self._fnn = series.read_latest(after=self._fnn.key if self._fnn else "") or self._fnn
        return self._fnn.header if self._fnn else None

    def get_preview_version(self) -> int | None:
        """The version of the latest policy that has a preview."""
        return next(map(object_keys.parse_version, reversed(self._store.list_keys("showcase"))), None)

    def get_preview(self, version: int) -> Artifact[PreviewHeader]:
        for preview in ArtifactSeries(self._store, "showcase", PreviewHeader).iterate_intact():
            if preview.header.version == version:
                return preview
        raise NotFoundError(f"there is no preview of policy version {version}")

    def _read_score(self, key: str) -> ValidationScore | None:
        for validation in read_validations(self._store, [key]):
            return ValidationScore(steps=validation.steps, labels=validation.labels, score=validation.score)
        return None
