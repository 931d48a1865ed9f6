"""Publication of label revisions, on SQLite and on PostgreSQL."""

import pytest

from freshrl.contracts import object_keys
from freshrl.contracts.errors import BackendUnavailableError
from freshrl.contracts.labels import LabelRevision
from freshrl.contracts.messages import LabelRevisionReady
from freshrl.labeling.outbox import CROWD_INTERVAL_SECONDS, CROWD_LABELER_COUNT, Outbox
from labeling.manual_clock import ManualClock
from polling import wait_until


def read_revisions(run):
    return [LabelRevision.model_validate_json(run.store.get(key)) for key in run.store.list_keys("labels")]


def test_changed_answer_keeps_its_label_id_and_mask(run_location, make_run):
    run = make_run(fnn__mask="exponential")
    run.enqueue_placeholder_clips(1)
    labeler, outbox = run.create_labeler(), Outbox(run.database, run.create_service_context())
    clip, counts = run.task_queue.lease_task(labeler).clip, []
    for verdict in "good", "good", "bad", None, "unsure":
        counts.append(run.submit_answer(labeler, clip, 1, "action", verdict).labels)
        outbox.flush()
    assert counts == [1, 1, 1, 0, 0]
    history = [
        (revision.number, label.verdict, label.weight) for revision in read_revisions(run) for label in revision.labels
    ]
    assert history == [(1, "good", 1), (2, "bad", 1), (3, "bad", 0), (4, "unsure", 1)]
    assert len({(revision.labels[0].id, *revision.labels[0].mask) for revision in read_revisions(run)}) == 1


def test_answer_accepted_during_a_bus_outage_is_published_later(run_location, make_run, monkeypatch):
    run = make_run()
    run.enqueue_placeholder_clips(1)
    labeler, disconnected_context, sent_keys = run.create_labeler(), run.create_service_context(), []
    clip = run.task_queue.lease_task(labeler).clip

    def raise_unavailable(_):
        raise BackendUnavailableError("the bus is down")

    monkeypatch.setattr(disconnected_context.bus_client, "send", raise_unavailable)
    run.submit_answer(labeler, clip, 1, "action", "good")
    with pytest.raises(BackendUnavailableError):
        Outbox(run.database, disconnected_context).flush()
    run.submit_answer(labeler, clip, 2, "state", "bad")
    replacement_outbox = Outbox(run.database, run.create_service_context())
    for _ in range(3):
        replacement_outbox.flush()
    wait_until(
        lambda: (
            run.bus_client.drain(LabelRevisionReady, lambda message: sent_keys.append(message.key))
            and len(sent_keys) == 2
        )
    )
    assert sent_keys == [object_keys.format_revision_key(1), object_keys.format_revision_key(2)]
    assert [[label.step for label in revision.labels] for revision in read_revisions(run)] == [[1], [2]]


def test_revision_of_a_crowd_delays_the_next_one(make_run):
    run, clock = make_run(), ManualClock()
    run.enqueue_placeholder_clips(CROWD_LABELER_COUNT)
    outbox = Outbox(run.database, run.create_service_context(), clock)
    for index in range(CROWD_LABELER_COUNT):
        labeler = run.create_labeler(f"person {index}")
        run.submit_answer(labeler, clip := run.task_queue.lease_task(labeler).clip, 1, "action", "good")
    revision_counts = []
    for seconds, verdict in (0, "bad"), (0, "good"), (CROWD_INTERVAL_SECONDS, "bad"), (0, "good"):
        clock.advance(seconds)
        run.submit_answer(labeler, clip, 1, "action", verdict)
        if outbox.is_flush_due:
            outbox.flush()
        revision_counts.append(len(read_revisions(run)))
    assert revision_counts == [1, 1, 2, 3]
