"""The labeler state machine: every status against every event."""

import pytest
import sqlalchemy as sa

from freshrl.labeling.labeler_rows import lock_labeler, read_labeler
from freshrl.labeling.labeler_status import apply_event, get_session_state, get_training_weight
from freshrl.labeling.tables import answers, labelers
from labeling.simulated_labelers import ONE_QUESTION, label_tasks

EVENTS = "qualify", "fail", "pause", "ban", "resume"
EXPECTED_STATUSES = {
    "owner": ("owner", "owner", "owner", "owner", "owner"),
    "qualifying": ("active", "failed", "paused", "banned", "qualifying"),
    "active": ("active", "failed", "paused", "banned", "active"),
    "paused": ("paused", "paused", "paused", "banned", "qualifying"),
    "failed": ("failed", "failed", "failed", "banned", "qualifying"),
    "banned": ("banned", "banned", "banned", "banned", "qualifying"),
}
"""The status after each of `EVENTS`."""


@pytest.mark.parametrize("status", EXPECTED_STATUSES)
def test_transitions_and_their_side_effects(make_run, status):
    run = make_run()
    run.enqueue_placeholder_clips(1, ONE_QUESTION)
    label_tasks(run, caller := run.create_labeler("ann"))
    for event, expected_status in zip(EVENTS, EXPECTED_STATUSES[status], strict=True):
        with run.database.write() as connection:
            connection.execute(labelers.update().values(standing=status, forgiven_at=0, clips_before_check=5))
            connection.execute(answers.update().values(revision=1))
            returned_status = apply_event(connection, lock_labeler(connection, caller.id), event)
            labeler = read_labeler(connection, caller.id)
            is_republished = connection.scalar(sa.select(answers.c.revision)) is None
        assert returned_status == labeler.status == expected_status, event
        has_changed = expected_status != status
        assert is_republished == (has_changed and bool({status, expected_status} & {"failed", "banned"})), event
        expected_gold_state = (True, 0) if has_changed and event == "resume" else (False, 5)
        assert (labeler.gold_reset_at > 0, labeler.clips_before_gold_task) == expected_gold_state, event


@pytest.mark.parametrize(
    ("name", "imported_status", "expected_status", "expected_state", "expected_weight"),
    [
        ("ann", None, "qualifying", "open", 1),
        ("ann", "owner", "qualifying", "open", 1),
        ("ann", "active", "active", "open", 1),
        ("ann", "paused", "paused", "paused", 1),
        ("ann", "failed", "failed", "paused", 0),
        ("ann", "banned", "banned", "paused", 0),
        ("owner", None, "owner", "open", 1),
        ("owner", "banned", "owner", "open", 1),
    ],
)
def test_initial_status(make_run, name, imported_status, expected_status, expected_state, expected_weight):
    run = make_run()
    with run.database.write() as connection:
        for status in imported_status, "banned":  # the second call finds the labeler, and must not change it
            labeler_id = run.labeler_repository.get_or_create_labeler(
                connection, name, "person", imported_status=status
            )
        labeler = read_labeler(connection, labeler_id)
    assert (labeler.status, get_session_state(labeler)) == (expected_status, expected_state)
    assert get_training_weight(labeler.status, labeler.weight) == expected_weight
