"""Leader election: a run has at most one active learner, FNN trainer and evaluator."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import sqlalchemy as sa
import structlog

from freshrl.contracts.errors import BackendUnavailableError, FreshError
from freshrl.storage.database import Database
from freshrl.storage.object_store import ObjectStore

log = structlog.get_logger()

ACQUIRE_RETRY_SECONDS = 0.25
ROLES = "learner", "fnn-trainer"
"""The services that run only while they hold a lease."""
KEY_PREFIXES = {
    "learner": ("policy", "checkpoint"),
    "fnn-trainer": ("fnn", "buffer"),
    "evaluator": ("best", "showcase", "validations"),
}
"""For each role, the prefixes under which its object names start with the lease epoch."""

metadata = sa.MetaData()
leases = sa.Table(
    "leases",
    metadata,
    sa.Column("run", sa.Text, primary_key=True),
    sa.Column("role", sa.Text, primary_key=True),
    sa.Column("epoch", sa.Integer, nullable=False),
    sa.Column("expires", sa.Double, nullable=False),
)


def find_min_epoch(store: ObjectStore, role: str) -> int:
    """Return the lowest lease epoch whose keys sort after all stored keys of `role`.

    A database restored from a backup can hold a lower epoch than the store does.
    """
    epochs = (
        key.partition("/")[2].partition("-")[0] for prefix in KEY_PREFIXES[role] for key in store.list_keys(prefix)
    )
    return max((int(epoch) for epoch in epochs if epoch.isdecimal()), default=0) + 1


class LeaderLease:
    """Each acquisition increments `epoch`, a fencing token. Safety depends on it, not on synchronized clocks."""

    def __init__(
        self, database: Database, run_id: str, role: str, ttl_seconds: float = 6, *, min_epoch: int = 1
    ) -> None:
        """A caller that acquires the lease passes `find_min_epoch(store, role)` as `min_epoch`."""
        self._database = database
        self._run_id = run_id
        self._role = role
        self._ttl_seconds = ttl_seconds
        self._min_epoch = min_epoch
        self._update_statement = leases.update().where(leases.c.run == run_id, leases.c.role == role)
        self.epoch = 0

    def try_acquire(self) -> bool:
        """Acquire the lease if it is released or expired, without blocking. Return True on success."""
        now = time.time()
        with self._database.write() as connection:
            insert = self._database.insert(leases).values(run=self._run_id, role=self._role, epoch=0, expires=0)
            connection.execute(insert.on_conflict_do_nothing())
            next_epoch = sa.case((leases.c.epoch < self._min_epoch, self._min_epoch), else_=leases.c.epoch + 1)
            update_if_expired = self._update_statement.where(leases.c.expires < now)
            update = update_if_expired.values(epoch=next_epoch, expires=now + self._ttl_seconds)
            self.epoch = connection.scalar(update.returning(leases.c.epoch)) or 0
        return self.epoch > 0

    def is_held(self) -> bool:
        """Return True if any process holds the lease."""
        query = sa.select(leases.c.expires).filter_by(run=self._run_id, role=self._role)
        with self._database.read() as connection:
            return (connection.scalar(query) or 0) > time.time()

    def renew(self) -> bool:
        """Extend the lease. Return False if another process has acquired it."""
        return self._set_expiry(time.time() + self._ttl_seconds)

    def release(self) -> None:
        self._set_expiry(0)

    @contextmanager
    def hold(self, stop_event: threading.Event) -> Iterator[int]:
        """Block until the lease is acquired, and yield its epoch while a background thread renews it.

        If the lease is lost, set `stop_event`, and raise `FreshError` when the block exits.
        """
        if not self.try_acquire():
            log.info("waiting for the lease", role=self._role)
            while not self.try_acquire():
                if stop_event.wait(ACQUIRE_RETRY_SECONDS):
                    raise BackendUnavailableError(f"stopped while waiting for the {self._role} lease")
        exit_event, lost_event = threading.Event(), threading.Event()

        def renew_until_exit() -> None:
            while not exit_event.wait(self._ttl_seconds / 4):
                with suppress(BackendUnavailableError):  # no other process can acquire it during an outage either
                    if not self.renew():
                        lost_event.set()
                        stop_event.set()
                        return

        renewal_thread = threading.Thread(target=renew_until_exit, daemon=True)
        renewal_thread.start()
        try:
            yield self.epoch
        finally:
            exit_event.set()
            renewal_thread.join()
            with suppress(BackendUnavailableError):  # the lease then expires
                self.release()
        if lost_event.is_set():
            raise FreshError(
                f"lost the {self._role} lease at epoch {self.epoch}: another {self._role} took over this run"
            )

    def _set_expiry(self, expires_at: float) -> bool:
        update = self._update_statement.where(leases.c.epoch == self.epoch).values(expires=expires_at)
        with self._database.write() as connection:
            return connection.execute(update).rowcount == 1
