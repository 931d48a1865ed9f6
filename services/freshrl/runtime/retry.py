"""Retries start-up until the backends and the run exist. An orchestrator's restarts would back off ever longer."""

import threading
from collections.abc import Callable

import stamina
import structlog
from stamina.instrumentation import RetryDetails, set_on_retry_hooks

from freshrl.contracts.errors import BackendUnavailableError, ObjectNotFoundError

RETRY_INTERVAL_SECONDS = 1


def retry_until_available(operation: Callable[[], object], shutdown_event: threading.Event | None = None) -> None:
    set_on_retry_hooks([_log_retry])
    for attempt in stamina.retry_context(
        on=(BackendUnavailableError, ObjectNotFoundError),
        attempts=None,
        timeout=None,
        wait_initial=RETRY_INTERVAL_SECONDS,
        wait_max=RETRY_INTERVAL_SECONDS,
    ):
        with attempt:
            if not (shutdown_event and shutdown_event.is_set()):
                operation()


def _log_retry(details: RetryDetails) -> None:
    structlog.get_logger().warning("waiting to start", cause=str(details.caused_by))
