from itertools import permutations

import numpy as np
import pytest

from freshrl.contracts import object_keys
from freshrl.contracts.array_dict import IMAGE, PAST_ACTIONS, VECTOR
from freshrl.contracts.artifacts import FnnHeader
from freshrl.contracts.labels import Label, LabelRevision
from freshrl.feedback.network import FeedbackNetwork
from freshrl.fnn_trainer.label_sync import LabelSynchronizer
from freshrl.fnn_trainer.query_strategies.acquisition import (
    EffectStatistics,
    compute_acquisition_scores,
    find_idle_steps,
    sample_diverse_indices,
)
from freshrl.fnn_trainer.service import FnnTrainerService
from freshrl.inference.policy import Policy
from freshrl.replay.buffer import ReplayBuffer
from freshrl.storage.artifacts import ArtifactSeries
from in_process_run import make_manifest


def read_latest_fnn_header(run):
    weights = ArtifactSeries(run.store, "fnn", FnnHeader).read_latest()
    return weights and weights.header


def publish_revision(run, number, *labels):
    run.store.put(
        object_keys.format_revision_key(number), LabelRevision(number=number, labels=labels).model_dump_json().encode()
    )
    return object_keys.format_revision_key(number)


def get_training_votes(labels):
    rows = labels.buffer.get_training_rows()
    return sorted(zip(labels.buffer["id"][rows], labels.buffer["vote"][rows], strict=True))


def make_label(task, label_id=1, **overrides):
    fields = {"step": task.questions[0].step, "kind": "action", "verdict": "good", "mask": [1] * 10, "weight": 1}
    return Label(id=label_id, clip=task.clip, **fields | overrides)


def serialize_transitions(states, actions):
    return {(*(states[name][row].tobytes() for name in sorted(states)), action) for row, action in enumerate(actions)}


def test_applying_revisions_is_order_independent_and_idempotent(make_run):
    run = make_run()
    run.fill_queue()
    task = run.task_queue.lease_task(run.create_labeler())
    revisions = [
        publish_revision(run, 1, make_label(task, 1), make_label(task, 2)),
        publish_revision(run, 2, make_label(task, 1, weight=0)),
        publish_revision(run, 3, make_label(task, 2, verdict="bad")),
    ]
    for order in permutations(revisions):
        labels = LabelSynchronizer(run.manifest, run.store)
        labels.apply_revision(order[0])
        assert labels.contiguous_revision == (order[0] == revisions[0])
        for key in order * 2:
            labels.apply_revision(key)
        assert get_training_votes(labels) == [(2, -1)]
        assert labels.contiguous_revision == 3


@pytest.mark.parametrize(("env_id", "vector_size"), [("skiing", 0), ("toy_envs:ImageAndVector-v0", 1)])
def test_a_labeled_state_and_action_match_the_replay_buffer(make_run, env_id, vector_size):
    run = make_run(env_id, view__frames=4)
    run.fill_queue()
    replay, labeler = (
        ReplayBuffer(run.manifest.state_spec, run.manifest.settings.learner.replay_steps),
        run.create_labeler(),
    )
    for key in run.store.list_keys("chunks"):
        replay.add(key, run.read_chunk(key))
    rows = np.flatnonzero(replay.is_transition)
    replay_transitions = serialize_transitions(replay.get_states(rows), replay.action[rows])
    labels = []
    while task := run.task_queue.lease_task(labeler):
        labels += [make_label(task, len(labels) + i, step=i) for i in range(len(task.actions))]
        run.task_queue.finish_task(labeler, task.clip)
    synchronizer = LabelSynchronizer(run.manifest, run.store)
    synchronizer.apply_revision(publish_revision(run, 1, *labels))
    buffer, rows = synchronizer.buffer, synchronizer.buffer.get_training_rows()
    assert len(rows) == len(labels) > 64
    assert serialize_transitions(buffer.get_states(rows), buffer["action"]) <= replay_transitions

    other_manifest = make_manifest(env_id, view__size=84, view__color=False, view__crop=False, view__frames=3)
    other_view = LabelSynchronizer(other_manifest, run.store)
    other_view.apply_revision(object_keys.format_revision_key(1))
    states = other_view.buffer.get_states(rows)
    assert states[IMAGE].shape == (len(labels), 3, 84, 84)
    assert states[VECTOR].shape == (len(labels), 3, vector_size) if vector_size else VECTOR not in states


def test_a_revision_whose_message_was_lost_is_found_in_the_store(make_run):
    run = make_run()
    run.fill_queue()
    task, labels = run.task_queue.lease_task(run.create_labeler()), LabelSynchronizer(run.manifest, run.store)
    _, second, _ = (publish_revision(run, number, make_label(task, number)) for number in (1, 2, 3))
    labels.apply_revision(second)
    labels.catch_up()
    assert (labels.contiguous_revision, labels.changed_ids) == (3, {1, 2, 3})


def test_a_missing_clip_excludes_only_its_own_labels(make_run):
    run = make_run()
    run.fill_queue()
    task, labels = run.task_queue.lease_task(run.create_labeler()), LabelSynchronizer(run.manifest, run.store)
    labels.apply_revision(
        publish_revision(run, 1, make_label(task, 1).model_copy(update={"clip": "0" * 32}), make_label(task, 2))
    )
    assert get_training_votes(labels) == [(2, 1)]


def test_a_new_leader_trains_on_the_labels_that_the_fnn_lacks(make_run):
    run = make_run(fnn__retrain_answers=1)
    run.fill_queue()
    run.label_queue_correctly(run.create_labeler())
    first = run.step_services(run.labeling, run.trainer, until=lambda: read_latest_fnn_header(run))
    assert not FnnTrainerService(run.create_service_context(), 2, run.rng).labels.changed_ids
    run.fill_queue()
    publish_revision(
        run, first.revision + 1, make_label(run.task_queue.lease_task(run.create_labeler()), 9999)
    )  # and no message
    FnnTrainerService(run.create_service_context(), 3, run.rng).step()
    second = read_latest_fnn_header(run)
    assert (second.version, second.revision) == (first.version + 1, first.revision + 1)
    assert second.action_labels == first.action_labels + 1


def test_a_new_leader_marks_only_the_labels_of_a_revision_gap_as_changed(make_run):
    run = make_run(fnn__retrain_answers=1)
    run.fill_queue()
    task = run.task_queue.lease_task(run.create_labeler())
    for number in 1, 3, 4:
        publish_revision(run, number, make_label(task, number))
    FnnTrainerService(run.create_service_context(), 2, run.rng).step()
    assert (read_latest_fnn_header(run).revision, read_latest_fnn_header(run).gaps) == (4, [2])
    publish_revision(run, 2, make_label(task, 2))
    assert FnnTrainerService(run.create_service_context(), 3, run.rng).labels.changed_ids == {2}


@pytest.mark.parametrize("corrupt_prefix", [None, "clips", "buffer"])
def test_resuming_needs_either_the_saved_buffer_or_the_clips(make_run, corrupt_prefix):
    run = make_run()
    run.fill_queue()
    task, original = run.task_queue.lease_task(run.create_labeler()), LabelSynchronizer(run.manifest, run.store)
    original.apply_revision(publish_revision(run, 1, *(make_label(task, label_id) for label_id in range(40))))
    original.apply_revision(publish_revision(run, 2, make_label(task, 7, verdict="bad"), make_label(task, 8, weight=0)))
    original.save_if_due(1, 1)
    for key in run.store.list_keys(corrupt_prefix) if corrupt_prefix else []:
        run.store.put(key, b"damaged")
    resumed = LabelSynchronizer(run.manifest, run.store)
    resumed.restore(trained_revision=1)
    assert (resumed.contiguous_revision, resumed.changed_ids, len(get_training_votes(resumed))) == (2, {7, 8}, 39)
    for name, column in original.buffer.export_state().items():
        np.testing.assert_array_equal(resumed.buffer.export_state()[name], column, name)


def test_a_suggested_action_is_trained_as_good(make_run):
    run = make_run(fnn__retrain_answers=1)
    run.fill_queue()
    labeler = run.create_labeler()
    task = run.task_queue.lease_task(labeler)
    better_action = (task.actions[0] + 1) % 3
    run.submit_answer(labeler, task.clip, 0, "action", "bad", better=better_action)
    run.step_services(run.labeling, run.trainer, until=lambda: read_latest_fnn_header(run))
    state = run.trainer.labels.buffer.get_states(np.array([0]))
    assert Policy.load(run.manifest, run.store, "fnn").select_actions(state).tolist() == [better_action]


def test_a_ban_reinitializes_the_fnn_once_and_is_reversible(make_run):
    run = make_run("toy_envs:Rewarded-v0", fnn__retrain_answers=1, crowd__overlap=1)
    honest_labeler, malicious_labeler = run.create_labeler("honest"), run.create_labeler("vandal")
    for labeler in honest_labeler, malicious_labeler:
        run.fill_queue()
        run.label_queue_correctly(labeler)

    def wait_for_label_count(count):
        def get_matching_header():
            fnn = read_latest_fnn_header(run)
            return fnn and fnn.action_labels + fnn.state_labels == count and fnn

        return run.step_services(run.labeling, run.trainer, until=get_matching_header)

    total_count, banned_count = (
        run.labeler_repository.get_answer_counts().labels,
        run.moderation.get_report().labelers[1].labels,
    )
    wait_for_label_count(total_count)
    run.trainer._trainer.fnn.answerability_head.bias.data += 1000  # a marker that incremental training would preserve
    run.moderation.ban_labeler(malicious_labeler.id)
    assert wait_for_label_count(total_count - banned_count).bans
    assert abs(ArtifactSeries(run.store, "fnn", FnnHeader).read_latest().arrays["answerability_head.bias"]).max() < 10
    assert not FnnTrainerService(run.create_service_context(), 2, run.rng)._is_retraining_due()
    run.moderation.resume_labeler(malicious_labeler.id)
    wait_for_label_count(total_count)


def test_each_label_evaluates_the_fnn_before_training(make_run):
    run = make_run("toy_envs:Rewarded-v0", fnn__retrain_answers=1, labeling__state_share=0)
    labeler, counts = run.create_labeler(), []
    for _ in range(3):
        run.fill_queue()
        run.label_queue_correctly(labeler)
        counts.append(run.labeler_repository.get_answer_counts().labels)
        run.step_services(
            run.labeling,
            run.trainer,
            until=lambda: getattr(read_latest_fnn_header(run), "action_labels", 0) == counts[-1],
        )
    fnn = read_latest_fnn_header(run)
    assert fnn.held_out_labels == counts[-1] - counts[0]
    assert fnn.held_out_right > 0.6 * fnn.held_out_labels


def test_a_good_action_without_effect_has_a_high_acquisition_score():
    frames = {VECTOR: np.array([0, 1, 2] + [3] * 9 + [4, 5])[:, None]}
    assert np.flatnonzero(find_idle_steps(frames, np.arange(14))).tolist() == [7]
    manifest = make_manifest()
    fnn = FeedbackNetwork(manifest.state_spec, manifest.settings.fnn)
    fnn.has_labels.fill_(True)
    fnn.action_heads.bias.data[::3] = 99
    states = {VECTOR: np.zeros((3, 2, 5), np.float32), PAST_ACTIONS: np.zeros((3, 8), np.int16)}
    moving, stalled, rejected = compute_acquisition_scores(
        fnn, states, np.array([0, 0, 1]), np.array([False, True, True]), np.zeros(3, np.float32)
    )[0][:, 0]
    assert stalled > 100 * moving and rejected == pytest.approx(moving)


@pytest.mark.parametrize("env_id", ["bowling", "ALE/MontezumaRevenge-v5"])
def test_uncertainty_is_independent_of_the_action_count(env_id):
    manifest = make_manifest(env_id)
    fnn, actions = FeedbackNetwork(manifest.state_spec, manifest.settings.fnn), len(manifest.env.actions)
    fnn.has_labels.fill_(True)
    for layer in fnn.action_heads, fnn.answerability_head:
        layer.weight.data[:] = layer.bias.data[:] = 0
    fnn.action_heads.bias.data[::actions] = np.log(81 * (actions - 1))
    states = {IMAGE: np.zeros((1, 2, 60, 60), np.uint8), PAST_ACTIONS: np.zeros((1, 8), np.int16)}
    # The temperature reduces odds of 81 to 9, so the uncertainty is 4 x 0.9 x 0.1. A definite answer has
    # probability 0.5, and MIN_SCORE is added to both factors.
    for effect_rarity, uncertainty in (0, 0.37), (0.5, 0.37 + 2 * 0.5 * 0.1):
        scores = compute_acquisition_scores(fnn, states, np.array([0]), np.array([False]), np.float32([effect_rarity]))
        assert scores[0][0, 0] == pytest.approx(uncertainty * 0.51, rel=1e-3)


def test_an_effect_is_rare_if_its_action_usually_changes_nothing():
    statistics, frames = EffectStatistics(action_count=2), {VECTOR: np.array([0] * 8 + [1, 2, 3])[:, None]}
    # Action 0 has an effect in 1 of 8 steps, which is half of `RARE_EFFECT_FRACTION`.
    assert statistics.record_steps(frames, np.arange(10), np.array([0] * 8 + [1, 1])).tolist() == [0] * 7 + [0.5, 0, 0]
    assert statistics.record_steps(frames, np.array([10]), np.array([0])) == pytest.approx([1 - 2 / 9 * 4])


def test_diverse_sampling_limits_similar_steps_within_a_group(rng):
    features = np.r_[rng.normal(0, 0.01, (90, 10)), np.eye(10)]
    samples = [sample_diverse_indices(np.ones(100), features, np.zeros(100), 10, rng) for _ in range(50)]
    assert all(len(set(indices)) == 10 for indices in samples) and (np.array(samples) < 90).sum(1).mean() < 3
    other_actions = [sample_diverse_indices(np.ones(100), features, np.arange(100), 10, rng) for _ in range(50)]
    assert (np.array(other_actions) < 90).sum(1).mean() > 8


def test_without_labelers_the_queue_fills_once_and_the_actor_is_idle(make_run):
    run = make_run()
    run.fill_queue()
    for _ in range(30):
        for service in run.labeling, run.trainer, run.actor:
            service.step()
    assert (
        run.task_queue.get_queue_depth(for_teacher=False).question_count
        == run.manifest.settings.labeling.queue_questions
    )
    assert len(run.store.list_keys("chunks")) <= 3
    assert run.store.list_keys("footage") == []


@pytest.mark.parametrize("actor_responds", [True, False])
def test_a_refill_waits_for_new_recordings_until_the_queue_is_nearly_empty(make_run, actor_responds):
    run = make_run(crowd__overlap=1)
    run.fill_queue()
    labeler = run.create_labeler()

    def step_and_count_questions(*services):
        for _ in range(10):
            for service in run.labeling, run.trainer, *services:
                service.step()
        return run.task_queue.get_queue_depth(for_teacher=False).question_count

    def skip_until(remaining_count):
        while run.task_queue.get_queue_depth(for_teacher=False).question_count > remaining_count:
            run.task_queue.finish_task(labeler, run.task_queue.lease_task(labeler).clip)

    assert step_and_count_questions(run.actor) == 32
    skip_until(0)
    run.enqueue_placeholder_clips(8, questions=[(1, "action")])
    assert step_and_count_questions() == 8
    if not actor_responds:
        skip_until(4)
    run.step_services(until=lambda: step_and_count_questions(*[run.actor] * actor_responds) == 32)


def test_indices_are_sampled_by_weight_without_replacement(rng):
    samples = np.array(
        [sample_diverse_indices(np.array([0, 1, 3.0]), np.eye(3), np.arange(3), 5, rng) for _ in range(2000)]
    )
    assert (np.sort(samples) == [1, 2]).all()
    assert abs((samples[:, 0] == 2).mean() - 0.75) < 0.04
