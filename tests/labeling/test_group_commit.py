"""Group commit, on SQLite and on PostgreSQL."""

import asyncio
from functools import partial

import sqlalchemy as sa

from freshrl.contracts.labeler_api import Answer
from freshrl.labeling.answers import AnswerRequest
from freshrl.labeling.errors import ForbiddenError, NotFoundError, QuotaExceededError
from freshrl.labeling.group_commit import GroupCommitter, call_each
from freshrl.labeling.labeler_status import apply_event
from freshrl.labeling.labeler_transactions import begin_transaction


def create_answer_requests(run, labeler_count):
    run.enqueue_placeholder_clips(labeler_count)
    labelers = [run.create_labeler(f"person {index}") for index in range(labeler_count)]
    return [
        AnswerRequest(labeler, run.task_queue.lease_task(labeler).clip, 1, "action", Answer(verdict="good"))
        for labeler in labelers
    ]


def commit_concurrently(run, requests, other_writes=()):
    """Returns each write's result or exception."""
    writes = [(request.caller, run.context.answer_repository.set_answers, request) for request in requests]

    async def commit_writes():
        committer = GroupCommitter(run.database)
        commits = (committer.commit_write(*write) for write in (*writes, *other_writes))
        return await asyncio.gather(*commits, return_exceptions=True)

    return asyncio.run(commit_writes())


def test_writes_of_different_kinds_share_one_commit(run_location, make_run):
    run = make_run()
    *requests, last = create_answer_requests(run, 4)
    comment = """it's "100%" \\ é :rows"""
    requests[1] = requests[1]._replace(answer=Answer(verdict="unsure", comment=comment))
    finish = last.caller, call_each, partial(run.task_queue.finish_task, last.caller, last.clip_id)
    commits = []
    with run.database.read() as connection:
        sa.event.listen(connection.engine, "commit", commits.append)
    *progress, _ = commit_concurrently(run, requests, [finish])
    assert len(commits) == 1
    assert [(item.labels, item.unsure) for item in progress] == [(1, 0), (0, 1), (1, 0)]
    for request in requests:
        assert run.task_queue.lease_task(request.caller).answers == {"1/action": request.answer}
    assert run.task_queue.lease_task(last.caller) is None


def test_rejected_writes_fail_alone(run_location, make_run):
    run = make_run()
    requests = create_answer_requests(run, 5)
    requests[1] = requests[1]._replace(clip_id=requests[0].clip_id)
    with begin_transaction(run.database, [banned_id := requests[3].caller.id]) as (connection, labelers):
        apply_event(connection, labelers[banned_id], "ban")
    outcomes = commit_concurrently(run, requests)
    assert [type(outcomes[index]) for index in (1, 3)] == [NotFoundError, ForbiddenError]
    assert [outcomes[index].labels for index in (0, 2, 4)] == [1, 1, 1]
    assert len(run.get_published_labels()) == 3


def test_group_spends_exactly_the_remaining_budget(run_location, make_run):
    run = make_run()
    requests = create_answer_requests(run, 5)
    run.moderation.set_budget(3)
    outcomes = commit_concurrently(run, requests)
    assert [isinstance(outcome, QuotaExceededError) for outcome in outcomes] == [False] * 3 + [True] * 2
    assert run.labeler_repository.get_answer_counts().labels == len(run.get_published_labels()) == 3


def test_concurrent_writes_of_one_labeler_count_once_each(run_location, make_run):
    run = make_run()
    [request] = create_answer_requests(run, 1)
    commit_concurrently(run, [request, request, request._replace(step=2, kind="state")])
    assert run.labeler_repository.get_answer_counts().labels == len(run.get_published_labels()) == 2
