"""The paper's schedule, at a small scale."""

from dataclasses import replace

import numpy as np

from freshrl.actor.rollout_worker import RolloutWorker
from freshrl.contracts.array_dict import PAST_ACTIONS, index_arrays
from freshrl.contracts.labels import Label
from freshrl.contracts.messages import QueueRefillRequest, RecordingRequest
from freshrl.feedback.buffer import FeedbackBuffer, LabeledExample
from freshrl.fnn_trainer.query_strategies.trajectory import TrajectorySampling
from in_process_run import make_manifest

TRAJECTORY_SETTINGS = {
    "labeling__strategy": "rounds",
    "labeling__random_episodes": 4,
    "labeling__round_episodes": 3,
    "labeling__trajectory_questions": 25,
    "fnn__first_labels": 30,
}
REFILL_REQUEST = QueueRefillRequest(question_count=10, last_clip_number=0, needs_privileged_state=False)


def test_random_episodes_are_selected_by_descending_score_and_then_one_per_round(rng):
    manifest = make_manifest(**TRAJECTORY_SETTINGS)
    buffer, recording = (
        FeedbackBuffer(manifest.state_spec, manifest.settings.fnn),
        RolloutWorker(manifest, rng).collect_chunk(RecordingRequest(include_privileged_state=False))[1][0],
    )
    strategy = TrajectorySampling(manifest, buffer, rng)
    label = Label(id=0, clip="0" * 32, step=0, kind="action", verdict="good", mask=[], weight=1)

    def needs_recordings():
        return strategy.get_recording_request(REFILL_REQUEST).collect_now

    def add_episodes_and_select(*scores):
        for score in scores:
            strategy.add_recording(
                replace(recording, header=recording.header.model_copy(update={"score": score, "episode": str(score)}))
            )
        return [
            (selection.recording.header.score, len(selection.questions))
            for selection in strategy.select_queries(None, REFILL_REQUEST)
        ]

    assert (add_episodes_and_select(5, 9, 1), needs_recordings()) == ([], True)
    assert (add_episodes_and_select(7), needs_recordings()) == ([(9, 25)], False)
    assert add_episodes_and_select() == [(7, 25)]
    state = index_arrays(recording.frames, np.s_[:2]) | {PAST_ACTIONS: np.zeros(8, np.int16)}
    for label_id in range(30):
        buffer.put(LabeledExample(state, 0, label.model_copy(update={"id": label_id})), revision=1)
    assert (add_episodes_and_select(2, 4), needs_recordings()) == ([], False)
    assert add_episodes_and_select(3) == [(4, 25)]
    assert add_episodes_and_select(8) == []


def test_training_starts_only_after_the_initial_labels(make_run):
    run = make_run(fnn__retrain_answers=20, fnn__retrain_seconds=0, **TRAJECTORY_SETTINGS)
    labeler, services = run.create_labeler(), (run.labeling, run.trainer, run.actor, run.learner)
    run.step_services(*services, until=lambda: run.task_queue.get_queue_depth(for_teacher=False).question_count)
    run.label_queue_correctly(labeler)
    run.labeling.step()
    run.trainer.step()
    assert run.labeler_repository.get_answer_counts().labels == 25
    assert (run.learner.trainer.update_count, run.store.list_keys("fnn"), run.store.list_keys("policy")) == (0, [], [])
    assert all(
        (run.read_chunk(key).epsilon[run.read_chunk(key).is_transition] == 1).all()
        for key in run.store.list_keys("chunks")
    )
    run.step_services(
        *services, until=lambda: run.label_queue_correctly(labeler) or len(run.store.list_keys("fnn")) >= 2
    )
    assert run.learner.trainer.update_count > 0
