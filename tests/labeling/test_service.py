"""The size of the task queue, and the refill requests that maintain it."""

import pytest

from freshrl.contracts.labeler_api import AnswerCounts
from freshrl.contracts.messages import QueueRefillRequest
from freshrl.labeling.queue_sizing import MIN_QUEUE_SECONDS, RATE_WINDOW_SECONDS, QueueSizer
from freshrl.labeling.service import LabelingService
from labeling.manual_clock import ManualClock


@pytest.mark.parametrize(
    ("old_label_count", "new_label_count", "expected_size"),
    [
        pytest.param(0, 20, (32, 4), id="minimum size"),
        pytest.param(0, 400, (60, 20), id="3 s at 20 answers per second"),
        pytest.param(2100, 400, (100, 20), id="4% of 2500 labels"),
        pytest.param(50_000, 400, (200, 20), id="10 s at 20 answers per second"),
        pytest.param(0, 20_000, (2000, 1000), id="maximum size"),
    ],
)
def test_queue_size_follows_answer_rate_and_label_count(old_label_count, new_label_count, expected_size):
    sizer = QueueSizer(min_target=32, clock=ManualClock())
    sizer.update_size(AnswerCounts(labels=old_label_count, unsure=0))
    assert sizer.update_size(AnswerCounts(labels=old_label_count + new_label_count, unsure=0)) == expected_size


def test_refill_request_follows_the_recent_answer_rate(make_run):
    run, clock = make_run(), ManualClock()
    run.labeling = LabelingService(run.create_service_context(), run.database, clock)

    def get_requested_count():
        run.labeling.step()
        return run.bus_client.poll_broadcast(QueueRefillRequest).question_count

    run.bus_client.poll_broadcast(QueueRefillRequest)  # subscribes
    assert get_requested_count() == 32
    labeler = run.create_labeler()
    while (label_count := run.labeler_repository.get_answer_counts().labels) < 250:
        run.fill_queue()
        run.label_queue_correctly(labeler)
    assert get_requested_count() == round(label_count / RATE_WINDOW_SECONDS * MIN_QUEUE_SECONDS) > 32
    clock.advance(RATE_WINDOW_SECONDS + 1)
    assert get_requested_count() == 32


def test_teachers_wait_for_current_questions_until_a_person_gives_a_label(make_run):
    run = make_run()
    run.labeling = LabelingService(run.create_service_context(), run.database, ManualClock())
    run.bus_client.poll_broadcast(QueueRefillRequest)  # subscribes

    def label_clips(labeler, clip_count):
        run.labeling.step()
        run.enqueue_placeholder_clips(clip_count, has_sidecar=True)
        while task := run.task_queue.lease_task(labeler):
            for question in task.questions:
                run.submit_answer(labeler, task.clip, question.step, question.kind, "good")
            run.task_queue.finish_task(labeler, task.clip)
        run.labeling.step()
        request = run.bus_client.poll_broadcast(QueueRefillRequest)
        return request.question_count, request.can_wait

    assert label_clips(run.create_labeler(role="teacher"), 149) == (32, True)
    assert label_clips(run.create_labeler(), 1) == (45, False)  # 3 s at 300 answers in 20 s
