"""NaN and inf in clips, recordings, stored buffers and training."""

from dataclasses import replace

import numpy as np
import pytest
from structlog.testing import capture_logs

from fnn_trainer.test_trainer import get_training_votes, make_label, publish_revision
from freshrl.contracts import object_keys
from freshrl.contracts.array_dict import VECTOR, index_arrays
from freshrl.contracts.artifacts import FeedbackBufferHeader, FnnHeader
from freshrl.contracts.experience import Recording
from freshrl.contracts.serialization import serialize_arrays
from freshrl.feedback.buffer import LabeledExample
from freshrl.fnn_trainer.label_sync import LabelSynchronizer
from freshrl.fnn_trainer.service import FnnTrainerService
from freshrl.storage.artifacts import ArtifactSeries


def lease_two_tasks(run):
    run.fill_queue()
    labeler = run.create_labeler()
    first_task = run.task_queue.lease_task(labeler)
    return first_task, run.task_queue.lease_task(labeler, first_task.clip)


def load_finite_fnn(run):
    weights = ArtifactSeries(run.store, "fnn", FnnHeader).read_latest()
    assert weights.key == run.store.list_keys("fnn")[-1]
    assert all(np.isfinite(array).all() for array in weights.arrays.values())
    return weights


@pytest.mark.parametrize(
    ("env_id", "value"),
    [
        ("ContextualBandit", np.nan),
        ("ContextualBandit", -np.inf),
        ("ContextualBandit", 1e300),
        ("ImageAndVector", np.nan),
    ],
)
def test_a_clip_with_a_non_finite_observation_is_excluded_from_training(make_run, env_id, value):
    run = make_run(f"toy_envs:{env_id}-v0", fnn__retrain_answers=1)
    invalid_task, valid_task = lease_two_tasks(run)
    clip = run.read_clip(invalid_task.clip)
    observations = clip.observations | {VECTOR: clip.observations[VECTOR].astype(np.float64)}
    observations[VECTOR][0, 0] = value
    run.store.put(object_keys.format_clip_key(invalid_task.clip), replace(clip, observations=observations).to_bytes())
    publish_revision(run, 1, make_label(invalid_task, 1, step=0), make_label(valid_task, 2))
    FnnTrainerService(run.create_service_context(), 2, run.rng).step()
    assert load_finite_fnn(run).header.action_labels == 1


@pytest.mark.parametrize("column", ["frames", "loss"])
def test_a_stored_buffer_with_nan_does_not_reach_training(make_run, column):
    run = make_run(fnn__retrain_answers=1)
    task, _ = lease_two_tasks(run)
    label, synchronizer = make_label(task), LabelSynchronizer(run.manifest, run.store)
    synchronizer.apply_revision(publish_revision(run, 1, label))
    if column == "frames":
        state = index_arrays(synchronizer.buffer.get_states(np.array([0])), 0)
        synchronizer.buffer.put(LabeledExample(state | {VECTOR: state[VECTOR] * np.nan}, 0, label), 1)
    else:
        synchronizer.buffer["loss"][:] = np.nan
    run.store.put(
        object_keys.format_artifact_key("buffer", 1, 1),
        serialize_arrays(FeedbackBufferHeader(revision=1), synchronizer.buffer.export_state(), compress=False),
    )
    resumed = LabelSynchronizer(run.manifest, run.store)
    resumed.restore(trained_revision=0)
    assert resumed.buffer["loss"].tolist() == [1]
    FnnTrainerService(run.create_service_context(), 2, run.rng).step()
    assert load_finite_fnn(run).header.action_labels == 1


def test_a_diverged_retraining_is_not_published_and_is_repeated_only_when_labels_change(make_run):
    run = make_run(fnn__retrain_answers=1)
    task, _ = lease_two_tasks(run)
    publish_revision(run, 1, make_label(task, 1))
    FnnTrainerService(run.create_service_context(), 2, run.rng).step()
    published_key = load_finite_fnn(run).key
    publish_revision(run, 2, make_label(task, 2, mask=[3e38] * 10, weight=3e38))
    trainer = FnnTrainerService(run.create_service_context(), 3, run.rng)
    with capture_logs() as logs:
        for _ in range(3):
            trainer.step()
    assert load_finite_fnn(run).key == published_key
    assert [entry["log_level"] for entry in logs].count("error") == 1
    publish_revision(run, 3, make_label(task, 2))
    run.step_services(trainer, until=lambda: load_finite_fnn(run).header.action_labels == 2)


def test_a_recording_with_nan_is_not_queried(make_run):
    run = make_run()
    run.step_services(run.labeling, run.trainer, run.actor, until=lambda: run.store.list_keys("footage"))
    for key in run.store.list_keys("footage"):
        recording = Recording.from_bytes(run.store.get(key))
        run.store.put(key, replace(recording, frames={VECTOR: recording.frames[VECTOR] * np.nan}).to_bytes())
    run.step_services(run.labeling, run.trainer, until=lambda: not run.store.list_keys("footage"))
    assert run.store.list_keys("clips") == []


def test_a_withdrawal_applies_even_if_the_clip_is_lost(make_run):
    run = make_run()
    first_task, second_task = lease_two_tasks(run)
    synchronizer = LabelSynchronizer(run.manifest, run.store)
    synchronizer.apply_revision(publish_revision(run, 1, make_label(first_task, 1), make_label(second_task, 2)))
    run.store.delete(object_keys.format_clip_key(first_task.clip))
    synchronizer.apply_revision(publish_revision(run, 2, make_label(first_task, 1, weight=0, banned=True)))
    assert get_training_votes(synchronizer) == [(2, 1)]
