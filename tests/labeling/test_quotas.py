"""Labelers' quotas and the run's budget."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import product

import pytest

from freshrl.labeling.errors import QuotaExceededError, RequestError
from labeling.simulated_labelers import ONE_QUESTION, label_tasks


def test_exhausted_quota_rejects_new_answers_but_allows_changes(run_location, make_run):
    run = make_run()
    run.enqueue_placeholder_clips(9, ONE_QUESTION)
    labeler = run.labeler_repository.authenticate_token(
        run.labeler_repository.invite_labeler("paid", "person", quota=3)
    )
    *_, last = clip_ids = label_tasks(run, labeler)
    assert len(clip_ids) == 3
    with pytest.raises(QuotaExceededError):
        run.submit_answer(labeler, last, 0, "action", "good")
    assert run.submit_answer(labeler, last, 1, "action", "unsure").model_dump(exclude={"person_seconds"}) == {
        "labels": 2,
        "unsure": 1,
        "answered": 3,
    }


def test_unasked_answers_are_limited_and_not_counted(run_location, make_run):
    run = make_run()
    run.enqueue_placeholder_clips(1, ONE_QUESTION)
    labeler = run.labeler_repository.authenticate_token(
        run.labeler_repository.invite_labeler("paid", "person", quota=3)
    )
    clip = run.task_queue.lease_task(labeler).clip
    for step, kind in product((0, 2), ("action", "state")):
        assert run.submit_answer(labeler, clip, step, kind, "good").answered == 0
    with pytest.raises(RequestError, match="at most 4"):
        run.submit_answer(labeler, clip, 1, "state", "good")
    assert run.submit_answer(labeler, clip, 1, "action", "good").answered == 1


def test_concurrent_labelers_spend_exactly_the_budget(run_location, make_run):
    run = make_run()
    run.enqueue_placeholder_clips(60)
    label_tasks(run, run.create_labeler("early"), max_tasks=2)
    run.moderation.set_budget(37)

    def spend_budget(labeler):
        with suppress(QuotaExceededError):
            label_tasks(run, labeler)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(spend_budget, [run.create_labeler(f"person {number}") for number in range(8)]))
    assert run.labeler_repository.get_answer_counts().labels == len(run.get_published_labels()) == 37
    assert label_tasks(run, run.create_labeler(), max_tasks=1)
    run.moderation.set_budget(None)
    assert label_tasks(run, run.create_labeler("late"), max_tasks=1)
