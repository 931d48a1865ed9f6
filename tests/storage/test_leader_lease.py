"""Lease acquisition, expiry and epochs, including a store that is newer than the database."""

import threading
import time

import pytest

from freshrl.contracts import object_keys
from freshrl.contracts.errors import FreshError
from freshrl.storage.leader_lease import LeaderLease, find_min_epoch, leases
from polling import wait_until


@pytest.mark.parametrize(
    ("role", "series"),
    [
        ("learner", "policy"),
        ("learner", "checkpoint"),
        ("fnn-trainer", "fnn"),
        ("fnn-trainer", "buffer"),
        ("evaluator", "best"),
        ("evaluator", "showcase"),
    ],
)
def test_acquired_epoch_exceeds_every_stored_epoch(run_location, role, series):
    store = run_location.open_store()
    store.put(object_keys.format_artifact_key(series, 7, 100), b"")
    lease = LeaderLease(
        run_location.open_database(), run_location.run_directory.name, role, min_epoch=find_min_epoch(store, role)
    )
    assert lease.try_acquire() and lease.epoch == 8 and lease.renew()


def test_epochs_keep_increasing_above_min_epoch(run_location):
    lease = LeaderLease(run_location.open_database(), run_location.run_directory.name, "learner", min_epoch=5)
    epochs = []
    for _ in range(2):
        lease.try_acquire()
        epochs.append(lease.epoch)
        lease.release()
    assert epochs == [5, 6]


def test_lease_is_acquired_only_after_release_or_expiry(run_location):
    first, second = (
        LeaderLease(run_location.open_database(), run_location.run_directory.name, "learner", ttl_seconds)
        for ttl_seconds in (60, 0.2)
    )
    assert first.try_acquire()
    assert not second.try_acquire()
    first.release()
    assert second.try_acquire()
    time.sleep(0.25)
    assert first.try_acquire()
    assert (first.epoch, second.epoch, first.renew(), second.renew()) == (3, 2, True, False)


def test_losing_the_lease_sets_the_stop_event(run_location):
    database, stop_event = run_location.open_database(), threading.Event()
    with (
        pytest.raises(FreshError, match="took over"),
        LeaderLease(database, run_location.run_directory.name, "learner", 0.4).hold(stop_event),
    ):
        with database.write() as connection:
            connection.execute(leases.update().filter_by(run=run_location.run_directory.name).values(epoch=9))
        wait_until(stop_event.is_set)
