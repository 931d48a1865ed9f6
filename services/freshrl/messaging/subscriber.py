"""Tracks the latest artifact of a series."""

from freshrl.contracts import object_keys
from freshrl.contracts.messages import FnnReady, PolicyReady
from freshrl.contracts.versioned import VersionedModel
from freshrl.messaging.service import ServiceContext
from freshrl.storage.artifacts import Artifact, ArtifactSeries


class ArtifactSubscriber[H: VersionedModel]:
    """The store is the source of truth. It is read on the first poll, and whenever a broadcast names a newer key."""

    def __init__(
        self,
        context: ServiceContext,
        broadcast_type: type[PolicyReady | FnnReady],
        series: object_keys.Series,
        header_type: type[H],
    ) -> None:
        self._bus_client = context.bus_client
        self._broadcast_type = broadcast_type
        self._series = ArtifactSeries(context.store, series, header_type)
        self._has_read_store = False
        self.current: Artifact[H] | None = None

    @property
    def version(self) -> int:
        return object_keys.parse_version(self.current.key) if self.current else 0

    def poll(self) -> Artifact[H] | None:
        """If there is an artifact newer than `current`, make it `current` and return it."""
        message = self._bus_client.poll_broadcast(self._broadcast_type)
        current_key = self.current.key if self.current else ""
        if self._has_read_store and not (message and message.key > current_key):
            return None
        newer_artifact = self._series.read_latest(after=current_key)
        self._has_read_store = True
        self.current = newer_artifact or self.current
        return newer_artifact
