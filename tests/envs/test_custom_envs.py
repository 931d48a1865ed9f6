import cv2
import gymnasium as gym
import numpy as np
import pytest

from freshrl.actor.rollout_worker import RolloutWorker
from freshrl.actor.segment_builder import capture_snapshot
from freshrl.agents.registry import create_agent
from freshrl.agents.trainer import OffPolicyTrainer
from freshrl.contracts.array_dict import IMAGE, VECTOR, stack_arrays
from freshrl.contracts.errors import FreshError
from freshrl.contracts.experience import StepSnapshot
from freshrl.contracts.messages import RecordingRequest
from freshrl.envs.config_file import load_env_spec
from freshrl.envs.episode_runner import EpisodeRunner
from freshrl.envs.factory import make_env
from freshrl.evaluation.episodes import EpisodeEvaluator
from freshrl.inference.policy import Policy
from freshrl.networks.inputs import NetworkInputs
from freshrl.runs.create import prepare_run
from freshrl.runs.location import RunLocation
from in_process_run import collect_random_chunks, make_manifest


def load_spec_from_toml(tmp_path, text):
    (tmp_path / "env.toml").write_text(text)
    return load_env_spec(str(tmp_path / "env.toml"))


def test_other_observations_become_a_vector_or_a_color_image(tmp_path):
    assert make_env(load_env_spec("FrozenLake-v1")).reset(seed=0)[0][VECTOR].tolist() == [1] + [0] * 15
    assert load_env_spec("Blackjack-v1").observation_shapes == {VECTOR: (32 + 11 + 2,)}
    env = make_env(load_spec_from_toml(tmp_path, 'id = "toy_envs:Camera-v0"\nobservation = "view"'))
    image = env.reset(seed=0)[0][IMAGE]
    assert image.shape == (20, 30, 3) and (image == env.unwrapped.last_observation["view"][..., None]).all()


@pytest.mark.parametrize("size", [37, 64])
def test_features_stored_with_an_image_reach_the_network_unchanged(tmp_path, size):
    env_spec = load_spec_from_toml(tmp_path, 'id = "toy_envs:Cameras-v0"\nobservation = ["right", "gear"]')
    runner = EpisodeRunner(make_manifest(view__size=size).model_copy(update={"env": env_spec}).state_spec, seed=0)
    original, inputs = runner.env.unwrapped.last_observation, NetworkInputs(stack_arrays([runner.state]))
    image, features = StepSnapshot.from_bytes(capture_snapshot(runner, is_privileged=True).to_bytes()).parts
    assert image.shape == (20, 30, 3) and (image == original["right"][..., None]).all()
    assert features.tolist() == np.eye(100)[original["gear"]].tolist() == inputs[VECTOR][0, -1].tolist()
    assert (
        inputs[IMAGE][0, -1].numpy() == cv2.resize(original["right"], (size, size), None, 0, 0, cv2.INTER_AREA)
    ).all()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_an_agent_learns_a_task_that_requires_both_the_image_and_the_features(rng, device):
    view = {"view__size": 36, "view__frames": 1, "view__past_actions": 0}
    manifest = make_manifest(
        "toy_envs:ImageAndVector-v0", **view, learner__discount=0, learner__batch=32, shaping__game_weight=2
    )
    trainer = OffPolicyTrainer(create_agent(manifest.state_spec, manifest.settings), rng)
    for index, chunk in enumerate(collect_random_chunks(manifest, 3, rng)):
        trainer.add_chunk(str(index), chunk)
    for _ in range(400):
        trainer.update()
    assert next(trainer.ema_network.parameters()).device.type == device
    outcomes = EpisodeEvaluator(manifest).run_episodes(Policy.from_weights(manifest, trainer.export_policy()), range(4))
    assert [outcome.score for outcome in outcomes] == [25] * 4


def test_a_config_file_sets_arguments_and_action_names_that_are_fixed_for_the_run(tmp_path, run_directory):
    env_spec = load_spec_from_toml(
        tmp_path,
        'ID = "toy_envs:Rewarded-v0"\nactions = ["a", "b", "c"]\nkeep_moving = true\n[arguments]\nreward_scale = 7',
    )
    env = make_env(prepare_run(RunLocation.from_directory(run_directory), env_spec, {}).env)
    assert env.step(env.reset(seed=0)[1]["light"])[1] == 7 and env_spec.actions == ["a", "b", "c"]
    assert env_spec.keep_moving and not load_env_spec("toy_envs:Rewarded-v0").keep_moving
    for other_spec in load_env_spec("toy_envs:Rewarded-v0"), env_spec.model_copy(update={"keep_moving": False}):
        with pytest.raises(FreshError, match="was created with"):
            prepare_run(RunLocation.from_directory(run_directory), other_spec, {})


def test_a_skiing_run_created_without_keep_moving_resumes_without_it(run_directory):
    RunLocation.from_directory(run_directory).create(
        load_env_spec("skiing").model_copy(update={"keep_moving": False}), make_manifest().settings
    )
    assert not prepare_run(RunLocation.from_directory(run_directory), load_env_spec("skiing"), {}).env.keep_moving


def test_an_atari_config_file_selects_a_subset_of_actions(tmp_path):
    env = make_env(load_spec_from_toml(tmp_path, 'id = "ALE/Freeway-v5"\nactions = ["UP", "NOOP"]'))
    assert env.action_space == gym.spaces.Discrete(2)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ('actions = ["a"]', "id is missing"),
        ('id = "toy_envs:Rewarded-v0"\nacitons = []', "acitons is not one of"),
        (
            'id = "toy_envs:Rewarded-v0"\nactions = ["a", "b"]',
            "actions has 2 values; expected 3 for toy_envs:Rewarded-v0",
        ),
        ('id = "toy_envs:Rewarded-v0"\nactions = ["a", "A", "b"]', "has duplicates"),
        ('id = "toy_envs:Rewarded-v0"\narguments.size = 3', "rejected arguments="),
        ('id = "toy_envs:Camera-v0"\nobservation = "rear"', "no key 'rear'"),
        ('id = "toy_envs:Camera-v0"\nobservation = ["view", "rear"]', "no key 'rear'"),
        ('id = "toy_envs:Camera-v0"\nobservation = []', "observation"),
        ('id = "ALE/Freeway-v5"\nactions = ["FIRE"]', "from NOOP, UP, DOWN"),
    ],
)
def test_an_invalid_config_file_is_rejected_with_the_reason(tmp_path, text, expected_message):
    with pytest.raises(FreshError, match=expected_message):
        load_spec_from_toml(tmp_path, text)


def test_env_errors_neither_merge_episodes_nor_shorten_evaluation_episodes(rng):
    manifest = make_manifest("toy_envs:IntermittentlyFailing-v0")
    worker = RolloutWorker(manifest, rng)
    chunk, recordings = worker.collect_chunk(RecordingRequest(include_privileged_state=False))
    rows = np.flatnonzero(chunk.is_transition)
    assert (
        120 < len(rows) < 128 and (chunk.frames[VECTOR][rows + 1, 3:] - chunk.frames[VECTOR][rows, 3:] == [1, 0]).all()
    )
    for recording in recordings:  # a finished episode also has its last frame
        assert len(recording.snapshot_ends) == len(recording.actions) + recording.header.ends_episode
    network = create_agent(manifest.state_spec, manifest.settings).build_network()
    outcomes = EpisodeEvaluator(manifest).run_episodes(Policy(manifest, network), range(4))
    assert [(outcome.is_finished, outcome.steps) for outcome in outcomes] == [(True, 25)] * 4
