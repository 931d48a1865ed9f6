"""A restore from a backup whose store is newer than its database."""

import pytest

from freshrl.contracts import object_keys
from freshrl.contracts.artifacts import FnnHeader
from freshrl.fnn_trainer.label_sync import LabelSynchronizer
from freshrl.fnn_trainer.service import FnnTrainerService
from freshrl.labeling.outbox import Outbox
from freshrl.labeling.service import LabelingService
from freshrl.labeling.tables import answers
from freshrl.runs import table_copy
from freshrl.runs.transfer import move_run
from freshrl.storage.artifacts import ArtifactSeries


def back_up_database(run):
    """Returns a function that restores the run's rows with their IDs, in SQLite or PostgreSQL."""
    with run.database.read() as connection:
        rows = table_copy.read_rows(connection, run.manifest.run)

    def restore_database():
        with run.database.write() as connection:
            table_copy.delete_rows(connection, run.manifest.run)
            for table, table_rows in rows.items():
                if table_rows:
                    connection.execute(table.insert(), table_rows)

    return restore_database


def answer_steps(run, labeler, task, kind, verdict):
    for step in range(len(task.actions)):
        run.submit_answer(labeler, task.clip, step, kind, verdict)


def read_database_labels(run):
    with run.database.read() as connection:
        rows = connection.execute(answers.select().filter_by(run=run.manifest.run, withdrawn=False))
        return {(row.id, row.kind == "state", 1 if row.verdict == "good" else -1) for row in rows}


def load_training_labels(run):
    synchronizer = LabelSynchronizer(run.manifest, run.store)
    synchronizer.restore(trained_revision=0)
    rows = synchronizer.buffer.get_training_rows()
    return set(
        zip(*(synchronizer.buffer[name][rows].tolist() for name in ("id", "is_state_label", "vote")), strict=True)
    )


def load_fnn(run):
    return ArtifactSeries(run.store, "fnn", FnnHeader).read_latest()


def make_restored_run(make_run):
    """After the database's backup: three more revisions, a changed verdict, a withdrawal, an FNN and a buffer."""
    run = make_run(fnn__retrain_answers=1, fnn__updates_per_answer=1)
    run.fill_queue()
    labeler, outbox = run.create_labeler(), Outbox(run.database, run.create_service_context())
    task = run.task_queue.lease_task(labeler)
    answer_steps(run, labeler, task, "action", "good")
    outbox.flush()
    restore_database = back_up_database(run)
    run.submit_answer(labeler, task.clip, 0, "action", "bad")
    outbox.flush()
    run.submit_answer(labeler, task.clip, 1, "action", None)
    outbox.flush()
    run.task_queue.finish_task(labeler, task.clip)
    while later_task := run.task_queue.lease_task(labeler):
        answer_steps(run, labeler, later_task, "action", "bad")
        run.task_queue.finish_task(labeler, later_task.clip)
    outbox.flush()
    run.step_services(run.trainer, until=lambda: load_fnn(run) and load_fnn(run).header.revision == 4)
    assert run.store.list_keys("buffer")
    restore_database()
    return run, labeler, task


@pytest.mark.parametrize("has_new_labels", [False, True])
def test_the_buffer_and_the_fnn_match_the_restored_database(run_location, make_run, has_new_labels):
    run, labeler, task = make_restored_run(make_run)
    if has_new_labels:
        answer_steps(run, labeler, task, "state", "good")
    LabelingService(run.create_service_context(), run.database).step()
    FnnTrainerService(run.create_service_context(), 2, run.rng).step()
    assert load_training_labels(run) == read_database_labels(run)
    header = load_fnn(run).header
    assert (header.action_labels, header.state_labels) == (len(task.actions), len(task.actions) * has_new_labels)
    assert header.bans  # the weights were reinitialized


def test_new_labels_are_trained_on_after_a_restore_under_running_services(make_run):
    run, labeler, task = make_restored_run(make_run)
    for verdict in "bad", "good":
        answer_steps(run, labeler, task, "state", verdict)
        run.labeling.step()
        run.trainer.step()
        assert load_training_labels(run) == read_database_labels(run)
    assert load_fnn(run).header.state_labels == len(task.actions)


def test_stored_revisions_are_not_overwritten(make_run):
    run, labeler, task = make_restored_run(make_run)
    stored = {key: run.store.get(key) for key in run.store.list_keys("labels")}
    answer_steps(run, labeler, task, "state", "good")
    outbox = Outbox(run.database, run.create_service_context())
    outbox.flush()
    outbox.restore_revision(3)
    assert {key: run.store.get(key) for key in stored} == stored


@pytest.mark.parametrize("missing_prefix", ["fnn", "buffer"])
def test_weights_that_were_copied_later_than_the_revisions_are_superseded(make_run, missing_prefix):
    run, labeler, task = make_restored_run(make_run)
    for key in *run.store.list_keys("labels")[1:], *run.store.list_keys(missing_prefix):
        run.store.delete(key)
    answer_steps(run, labeler, task, "state", "good")
    LabelingService(run.create_service_context(), run.database).step()
    FnnTrainerService(run.create_service_context(), 2, run.rng).step()
    assert load_training_labels(run) == read_database_labels(run)
    assert (load_fnn(run).header.state_labels, load_fnn(run).header.gaps) == (len(task.actions), [])


def test_a_lost_snapshot_is_written_again_as_a_snapshot(make_run):
    run, _, _ = make_restored_run(make_run)
    outbox = Outbox(run.database, run.create_service_context())
    outbox.flush()
    run.store.delete(object_keys.format_revision_key(5))
    outbox.restore_revision(5)
    assert load_training_labels(run) == read_database_labels(run)


def test_a_restored_run_can_be_moved(make_run, request):
    run, _, task = make_restored_run(make_run)
    run.close()
    request.getfixturevalue("server_environment")
    run_location = type(run.location).from_directory(run.location.run_directory)
    assert f"{len(task.actions)} answers" in move_run(run_location, to_servers=True)
    _, run.store, run.database = run_location.open()
    run.get_published_labels()
    assert load_training_labels(run) == read_database_labels(run)
