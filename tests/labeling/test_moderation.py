"""The effect of pause, ban and resume on tasks, answers and published labels."""

import pytest

from freshrl.labeling.errors import ForbiddenError, RequestError
from labeling.simulated_labelers import ONE_QUESTION, label_tasks


def test_pause_keeps_labels_and_ban_flags_them(run_location, make_run):
    run = make_run()
    run.enqueue_placeholder_clips(3, ONE_QUESTION)
    labeler = run.create_labeler("suspect")
    [clip] = label_tasks(run, labeler, max_tasks=1)

    def get_effect():
        [label] = run.get_published_labels()
        return label.weight, label.banned, run.task_queue.lease_task(labeler) is not None

    run.moderation.pause_labeler(labeler.id)
    assert get_effect() == (1, False, False)
    run.moderation.ban_labeler(labeler.id)
    assert get_effect() == (0, True, False)
    with pytest.raises(ForbiddenError):
        run.submit_answer(labeler, clip, 0, "action", "good")
    run.moderation.resume_labeler(labeler.id)
    assert get_effect() == (1, False, True)
    with pytest.raises(RequestError, match="owner"):
        run.moderation.ban_labeler(run.create_labeler().id)


def test_paused_labeler_can_answer_only_unfinished_tasks(make_run):
    run = make_run()
    run.enqueue_placeholder_clips(2, ONE_QUESTION)
    labeler = run.create_labeler("suspect")
    [finished], unfinished = label_tasks(run, labeler, max_tasks=1), run.task_queue.lease_task(labeler).clip
    run.moderation.pause_labeler(labeler.id)
    assert run.submit_answer(labeler, unfinished, 1, "action", "good").labels == 2
    with pytest.raises(ForbiddenError):
        run.submit_answer(labeler, finished, 0, "action", "good")
