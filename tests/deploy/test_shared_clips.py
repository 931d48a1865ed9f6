"""Runs that hold the same clips, in one PostgreSQL database."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from freshrl.fnn_trainer.label_sync import LabelSynchronizer
from freshrl.runs.labels import export_run_labels, import_run_labels
from freshrl.runs.location import RunLocation
from freshrl.runs.transfer import move_run
from freshrl.storage.s3 import S3Store
from in_process_run import InProcessRun


@pytest.fixture
def source(make_run, tmp_path):
    """An embedded run, whose labels are in `labels.zip`."""
    run = make_run()
    run.fill_queue()
    run.label_queue_correctly(run.create_labeler())
    export_run_labels(run.location.run_directory, tmp_path / "labels.zip")
    return run


def create_sibling(source, suffix):
    location = RunLocation.from_directory(f"{source.location.run_directory}-{suffix}")
    location.create(source.manifest.env, source.manifest.settings)
    return location.run_directory


def count_trainable_labels(run_directory, rng):
    """The labels that an FNN trainer loads, each with its clip."""
    run = InProcessRun(RunLocation.from_directory(run_directory), None, {}, rng)
    run.get_published_labels()
    run.close()
    synchronizer = LabelSynchronizer(run.manifest, run.store)
    synchronizer.restore(0)
    return sum(synchronizer.buffer.count_labels())


def test_concurrent_imports_are_independent_and_their_exports_add_nothing(source, request, tmp_path, monkeypatch, rng):
    label_count = source.location.get_status().labels
    request.getfixturevalue("server_environment")
    directories, barrier, put_object = (
        [create_sibling(source, suffix) for suffix in "ab"],
        threading.Barrier(2),
        S3Store.put,
    )

    def put_in_lockstep(store, key, data):
        barrier.wait(60)  # both imports have chosen their ids, and neither has committed
        put_object(store, key, data)

    with monkeypatch.context() as patch, ThreadPoolExecutor() as executor:
        patch.setattr(S3Store, "put", put_in_lockstep)
        list(executor.map(import_run_labels, directories, [tmp_path / "labels.zip"] * 2))
    assert [count_trainable_labels(directory, rng) for directory in directories] == [label_count] * 2

    export_run_labels(directories[0], tmp_path / "a.csv")
    for directory in directories:
        for name in "labels.zip", "a.csv":
            assert import_run_labels(directory, tmp_path / name) == (0, 0, label_count)
    for name in request.getfixturevalue("server_environment"):
        monkeypatch.delenv(name)
    assert import_run_labels(source.location.run_directory, tmp_path / "a.csv") == (0, 0, label_count)


def test_a_run_and_one_that_started_from_its_labels_move_to_one_database(source, request, tmp_path, rng):
    label_count = source.location.get_status().labels
    directories = [create_sibling(source, "copy"), source.location.run_directory]
    import_run_labels(directories[0], tmp_path / "labels.zip")
    source.get_published_labels()
    source.close()
    request.getfixturevalue("server_environment")
    for directory in directories:
        move_run(RunLocation.from_directory(directory), to_servers=True)
    for directory in directories:
        assert count_trainable_labels(directory, rng) == label_count
        assert import_run_labels(directory, tmp_path / "labels.zip") == (0, 0, label_count)
