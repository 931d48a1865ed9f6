"""Acquires and renews a lease on a background thread, for a process that keeps working without it."""

import threading
from contextlib import suppress

from freshrl.contracts.errors import BackendUnavailableError
from freshrl.storage.leader_lease import LeaderLease

POLL_INTERVAL_SECONDS = 1.5


class LeaseKeeper:
    """Renews `lease` while it is held, and acquires it whenever it is available."""

    def __init__(self, lease: LeaderLease) -> None:
        self._lease = lease
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self.is_holder = False
        """The result of the last poll, which may be stale. Call `confirm_epoch` before a write."""
        self._poll()
        self._thread = threading.Thread(target=self._poll_until_closed, daemon=True)
        self._thread.start()

    def confirm_epoch(self) -> int | None:
        """Renew the lease and return its epoch, or None if another process holds it."""
        with self._lock:
            self.is_holder = self.is_holder and self._lease.renew()
            return self._lease.epoch if self.is_holder else None

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        if self.is_holder:
            self.is_holder = False
            with suppress(BackendUnavailableError):
                self._lease.release()

    def _poll_until_closed(self) -> None:
        while not self._closed.wait(POLL_INTERVAL_SECONDS):
            self._poll()

    def _poll(self) -> None:
        with suppress(BackendUnavailableError):
            if self.confirm_epoch() is None and not self._lease.is_held():
                with self._lock:
                    self.is_holder = self._lease.try_acquire()
