import re
from contextlib import closing

import numpy as np
import pytest

from freshrl.agents.advice import split_policy_weights
from freshrl.contracts.artifacts import FnnHeader, PolicyHeader
from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.errors import FreshError
from freshrl.contracts.manifest import MANIFEST_KEY, RunManifest
from freshrl.contracts.settings import Settings
from freshrl.fnn_trainer.service import FnnTrainerService
from freshrl.labeling.service import LabelingService
from freshrl.learner.service import LearnerService
from freshrl.messaging.client import TypedBusClient
from freshrl.messaging.service import ServiceContext
from freshrl.runs.create import create_run
from freshrl.runs.initial_weights import InitialWeights
from freshrl.runs.labels import export_run_labels, import_run_labels
from freshrl.runs.layout import EVALUATION_FILE
from freshrl.runs.location import RunLocation
from freshrl.storage.artifacts import ArtifactSeries
from freshrl.storage.run_stats import RunStatsRepository
from freshrl.studies.summaries import summarize_and_group_runs
from in_process_run import collect_random_chunks

ENV = "toy_envs:ContextualBandit-v0"


@pytest.fixture
def source(make_run):
    run = make_run(view__frames=3)
    run.fill_queue()
    run.label_queue_correctly(run.create_labeler())
    services = run.labeling, run.trainer, run.actor, run.learner
    run.step_services(*services, until=lambda: run.learner.trainer.update_count and run.learner.trainer.trust)
    run.learner.close()
    return run


def read_arrays(store, series):
    return ArtifactSeries(store, series, FnnHeader if series == "fnn" else PolicyHeader).read_latest().arrays


def select_normalization(arrays):
    selected = {name: array for name, array in arrays.items() if name.endswith((".mean", ".scale"))}
    assert selected
    return selected


def test_learner_starts_from_the_weights_and_keeps_their_normalization(source, tmp_path, rng):
    manifest = create_run(ENV, tmp_path / "new", init_from=source.location.run_directory)
    assert (manifest.settings.view.frames, manifest.settings.actor.anneal_steps) == (3, 0)
    location, expected = RunLocation.from_directory(tmp_path / "new"), read_arrays(source.store, "policy")
    with closing(location.open_bus(manifest.run)) as bus, closing(location.open_database()) as database:
        context = ServiceContext(manifest, TypedBusClient(bus), location.open_store())
        trainer = LearnerService(context, RunStatsRepository(database, manifest.run), 1, rng).trainer
    np.testing.assert_equal(trainer.export_policy(), expected)
    trainer.add_chunk("chunk", collect_random_chunks(manifest, 1, rng)[0])
    trainer.update()
    np.testing.assert_equal(select_normalization(trainer.export_policy()), select_normalization(expected))
    assert trainer.pop_mean_loss() > 0 and trainer.pop_mean_loss() is None


def test_retrained_fnn_keeps_its_normalization(source, tmp_path, rng):
    expected = split_policy_weights(read_arrays(source.store, "policy"))[1]
    source.fill_queue()
    source.label_queue_correctly(source.create_labeler())
    export_run_labels(source.location.run_directory, tmp_path / "labels.zip")
    manifest = create_run(ENV, tmp_path / "new", init_from=source.location.run_directory)
    import_run_labels(tmp_path / "new", tmp_path / "labels.zip")
    location = RunLocation.from_directory(tmp_path / "new")
    with closing(location.open_bus(manifest.run)) as bus, closing(location.open_database()) as database:
        context = ServiceContext(manifest, TypedBusClient(bus), location.open_store())
        LabelingService(context, database).step()
        FnnTrainerService(context, 1, rng).step()
    retrained = read_arrays(location.open_store(), "fnn")
    assert not np.array_equal(retrained["action_heads.bias"], expected["action_heads.bias"])
    np.testing.assert_equal(select_normalization(retrained), select_normalization(expected))


def test_incompatible_run_is_refused_before_it_is_created(source, tmp_path):
    create_run(ENV, tmp_path / "untrained")
    for env, overrides, source_directory, expected_message in [
        ("CartPole-v1", {}, source.location.run_directory, "observation_shapes={'vector': (5,)}, not {'vector': (4,)}"),
        (ENV, {"view.frames": 2}, source.location.run_directory, "view.frames=3, not 2"),
        (ENV, {}, tmp_path / "untrained", "needs a trained policy"),
        (ENV, {}, tmp_path / "absent", "is not a run"),
    ]:
        with pytest.raises(FreshError, match=re.escape(expected_message)):
            create_run(env, tmp_path / "new", overrides, init_from=source_directory)
        assert not (tmp_path / "new").exists()


def test_only_the_same_source_resumes(source, tmp_path):
    manifest = create_run(ENV, tmp_path / "new", init_from=source.location.run_directory)
    assert create_run(ENV, tmp_path / "new", init_from=source.location.run_directory) == manifest
    with pytest.raises(FreshError, match="started from random weights"):
        create_run(ENV, source.location.run_directory, init_from=tmp_path / "new")


def test_report_evaluates_an_unscored_agent_once(source):
    run_directories, messages = [source.location.run_directory], []
    scores = [summarize_and_group_runs(run_directories, messages.append)[0].evaluation for _ in range(2)]
    assert 0 < scores[0] == scores[1] <= 25 and len(messages) == 1


def test_new_run_takes_the_offsets_of_the_weights(source):
    weights, env_spec = InitialWeights.read(source.location.run_directory), source.manifest.env
    assert weights.adapt_env_spec(env_spec.model_copy(update={"vector_offsets": [5000.0] * 5})) == env_spec


def test_gray_weights_are_refused_for_a_color_image():
    env_spec = EnvSpec(name="color", env_id="color", actions=["A", "B"], image_size=(64, 64))
    manifest = RunManifest(run="gray", game=env_spec.model_copy(update={"is_grayscale": True}), settings=Settings())
    with pytest.raises(FreshError, match="an image with 1 channels, not 3"):
        InitialWeights("gray", manifest, {}, {}).adapt_env_spec(env_spec)


def test_report_keeps_the_study_score_of_a_run_that_cannot_be_evaluated(source):
    (source.location.run_directory / EVALUATION_FILE).write_text('{"mean": 7.5}')
    env_spec = source.manifest.env.model_copy(update={"env_id": "uninstalled:Env-v0"})
    source.store.put(MANIFEST_KEY, source.manifest.model_copy(update={"env": env_spec}).model_dump_json().encode())
    assert summarize_and_group_runs([source.location.run_directory])[0].evaluation == 7.5
