"""A service's dependencies, its interface and its main loop."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import structlog
from prometheus_client import Counter

from freshrl.contracts.errors import BackendUnavailableError
from freshrl.contracts.experience import Clip
from freshrl.contracts.manifest import RunManifest
from freshrl.messaging.client import TypedBusClient
from freshrl.storage.object_store import ObjectStore

OUTAGE_RETRY_SECONDS = 1
"""Delay before a retry after `BackendUnavailableError`."""
OUTAGE_SECONDS_COUNTER = Counter("freshrl_outage_seconds", "Time spent waiting for the bus, the store or the database")

log = structlog.get_logger()


@dataclass(frozen=True)
class ServiceContext:
    manifest: RunManifest
    bus_client: TypedBusClient
    store: ObjectStore
    create_clip_id: Callable[[Clip], str] | None = None
    """Replaces the random id of a new clip."""


class Service(Protocol):
    def step(self) -> bool:
        """Do one short unit of work, and return False if idle. Safe to retry after `BackendUnavailableError`."""


def run_service(stop_event: threading.Event, service: Service, idle_seconds: float = 0.06) -> None:
    """Call `service.step` until `stop_event` is set, sleeping for `idle_seconds` after each idle step."""
    while not stop_event.is_set():
        try:
            if not service.step():
                stop_event.wait(idle_seconds)
        except BackendUnavailableError as error:
            log.warning("backend unavailable, retrying", cause=str(error))
            OUTAGE_SECONDS_COUNTER.inc(OUTAGE_RETRY_SECONDS)
            stop_event.wait(OUTAGE_RETRY_SECONDS)
