"""Leases on clips, on SQLite and on PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from freshrl.contracts.messages import Question
from freshrl.labeling.errors import NotFoundError
from freshrl.labeling.task_queue import TaskQueue
from labeling.manual_clock import ManualClock


def test_labeler_can_prefetch_exactly_one_task(run_location, make_run):
    run = make_run()
    first_id, second_id, _ = run.enqueue_placeholder_clips(3)
    labeler = run.create_labeler()
    leased = [
        run.task_queue.lease_task(labeler, excluded_id).clip
        for excluded_id in (None, first_id, first_id, second_id, None)
    ]
    assert leased == [first_id, second_id, second_id, first_id, first_id]


def test_concurrent_labelers_get_distinct_clips(run_location, make_run):
    run = make_run()
    clips = run.enqueue_placeholder_clips(40)

    def drain_queue(labeler):
        clip_ids = []
        while task := run.task_queue.lease_task(labeler):
            clip_ids.append(task.clip)
            run.task_queue.finish_task(labeler, task.clip)
        return clip_ids

    with ThreadPoolExecutor(8) as pool:
        results = pool.map(drain_queue, [run.create_labeler(f"person {number}") for number in range(8)])
    assert sorted(clip for clip_ids in results for clip in clip_ids) == sorted(clips)


def test_repeated_lease_returns_the_unanswered_questions(run_location, make_run):
    run = make_run()
    first, _ = run.enqueue_placeholder_clips(2)
    labeler = run.create_labeler()
    run.submit_answer(labeler, run.task_queue.lease_task(labeler).clip, 1, "action", "unsure")
    task = run.task_queue.lease_task(labeler)
    assert (task.clip, task.questions) == (first, [Question(step=2, kind="state")])
    assert run.labeler_repository.get_answer_counts().model_dump() == {"labels": 0, "unsure": 1}


def test_expired_lease_is_reassigned_and_accepts_a_late_answer(run_location, make_run):
    run = make_run()
    clock = ManualClock()
    task_queue = TaskQueue(run.database, run.manifest, clock)
    [clip] = run.enqueue_placeholder_clips(1)
    slow, fast = run.create_labeler("slow"), run.create_labeler("fast")
    task_queue.lease_task(slow)
    with pytest.raises(NotFoundError):
        run.submit_answer(fast, clip, 1, "action", "good")
    assert task_queue.lease_task(fast) is None
    clock.advance(run.manifest.settings.labeling.lease_seconds + 1)
    assert task_queue.lease_task(fast).clip == clip
    assert run.submit_answer(slow, clip, 1, "action", "bad").labels == 1


def test_teacher_gets_only_clips_with_privileged_state(run_location, make_run):
    run = make_run()
    run.enqueue_placeholder_clips(2)
    [privileged_clip_id] = run.enqueue_placeholder_clips(1, has_sidecar=True)
    assert run.task_queue.get_queue_depth(for_teacher=False).question_count == 6
    assert run.task_queue.get_queue_depth(for_teacher=True).question_count == 2
    assert run.task_queue.lease_task(run.create_labeler("scripted", "teacher")).clip == privileged_clip_id
