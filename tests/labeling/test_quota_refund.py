"""The effect of withdrawing an answer on quotas, the budget and the completion code."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa

from freshrl.contracts.owner_api import SignupConfig
from freshrl.labeling.errors import QuotaExceededError
from freshrl.labeling.session_exits import resolve_session
from freshrl.labeling.tables import budgets, labelers
from freshrl.runs.location import RunLocation


def join_crowd(run, quota):
    """Return a crowd labeler, and a leased clip with the questions (1, action) and (2, state)."""
    config = SignupConfig(consent="Yes?", quota=quota, completion_code="C0DE")
    link = run.context.signup_links.find_link(run.insert_legacy_crowd_link(config))
    token = run.context.signup_links.register_participant(link, dict.fromkeys(link.parameters, "p1"))
    labeler = run.labeler_repository.authenticate_token(token)
    run.enqueue_placeholder_clips(1)
    return labeler, run.task_queue.lease_task(labeler).clip


def get_completion(run, labeler):
    return resolve_session(run.database, labeler.id, run.manifest.settings.crowd).completion


def get_spent_budget(run):
    with run.database.read() as connection:
        return connection.scalar(sa.select(budgets.c.spent).filter_by(run=run.manifest.run))


def test_withdrawn_answers_give_no_completion_code(run_location, make_run):
    run = make_run()
    labeler, clip = join_crowd(run, quota=2)
    for step, kind in (1, "action"), (2, "state"):
        run.submit_answer(labeler, clip, step, kind, "good")
        assert run.submit_answer(labeler, clip, step, kind, None).answered == 0
    assert get_completion(run, labeler) is None


@pytest.mark.parametrize("verdict", [None, "unsure"])
def test_labels_cannot_be_retracted_after_completion(make_run, verdict):
    run = make_run()
    labeler, clip = join_crowd(run, quota=1)
    run.submit_answer(labeler, clip, 1, "action", "good")
    with pytest.raises(QuotaExceededError, match="cannot be withdrawn"):
        run.submit_answer(labeler, clip, 1, "action", verdict)
    assert (get_completion(run, labeler).code, run.labeler_repository.get_answer_counts().labels) == ("C0DE", 1)


def test_quota_and_budget_count_current_asked_answers(run_location, make_run):
    run = make_run()
    labeler, clip = join_crowd(run, quota=9)
    run.moderation.set_budget(9)
    requests = [(1, "good"), (1, None), (1, None), (1, "unsure"), (1, "bad"), (0, "good"), (0, None)]
    counts = [
        (run.submit_answer(labeler, clip, step, "action", verdict).answered, get_spent_budget(run))
        for step, verdict in requests
    ]
    assert counts == [(count, count) for count in (1, 0, 0, 1, 1, 1, 1)]


def test_owner_withdrawal_does_not_refund_the_budget(make_run):
    run = make_run()
    run.enqueue_placeholder_clips(1)
    run.moderation.set_budget(9)
    owner = run.create_labeler()
    clip = run.task_queue.lease_task(owner).clip
    run.submit_answer(owner, clip, 1, "action", "good")
    assert (run.submit_answer(owner, clip, 1, "action", None).answered, get_spent_budget(run)) == (0, 0)


def test_withdrawn_answer_cannot_be_restored_past_the_quota(make_run):
    run = make_run()
    run.enqueue_placeholder_clips(1)
    labeler = run.labeler_repository.authenticate_token(
        run.labeler_repository.invite_labeler("paid", "person", quota=1)
    )
    clip = run.task_queue.lease_task(labeler).clip
    run.submit_answer(labeler, clip, 1, "action", "good")
    run.submit_answer(labeler, clip, 1, "action", None)
    assert run.submit_answer(labeler, clip, 2, "state", "good").answered == 1
    with pytest.raises(QuotaExceededError):
        run.submit_answer(labeler, clip, 1, "action", "good")


def test_withdrawn_unasked_answers_do_not_count_towards_their_limit(make_run):
    run = make_run()
    run.enqueue_placeholder_clips(1, questions=[(1, "action")])
    labeler = run.labeler_repository.authenticate_token(
        run.labeler_repository.invite_labeler("paid", "person", quota=9)
    )
    clip = run.task_queue.lease_task(labeler).clip
    for step, kind in (0, "action"), (0, "state"), (1, "state"), (2, "action"):
        run.submit_answer(labeler, clip, step, kind, "good")
    run.submit_answer(labeler, clip, 0, "action", None)
    assert run.submit_answer(labeler, clip, 2, "state", "bad").labels == 4


def test_schema_2_migration_refunds_withdrawn_answers(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "compatibility" / "schema-2.tar.xz", tmp_path)
    with closing(sqlite3.connect(tmp_path / "sample" / "state.sqlite")) as connection, connection:
        [(answer_count,)] = connection.execute("SELECT answered FROM labelers")
        connection.executescript(
            """
            UPDATE labelers SET standing = 'active';
            INSERT INTO budgets SELECT run, 1000, answered FROM labelers;
            UPDATE answers SET withdrawn = 1 WHERE id IN (SELECT id FROM answers LIMIT 2);
            INSERT INTO answers (run, clip, labeler, step, kind, verdict, mask, withdrawn, answered_at)
                SELECT run, clip, labeler, 999, kind, verdict, mask, 1, 0 FROM answers LIMIT 1;
            """
        )
    with (
        closing(RunLocation.from_directory(tmp_path / "sample").open_database()) as database,
        database.read() as connection,
    ):
        assert connection.execute(sa.select(labelers.c.answered, budgets.c.spent).join(budgets, sa.true())).all() == [
            (answer_count - 2, answer_count - 2)
        ]
