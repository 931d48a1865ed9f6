"""`policy.wrap`, `shape_rewards` and a dataset's environment, as Gymnasium's tools use them."""

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import freshrl
from freshrl.contracts.artifacts import FnnHeader
from freshrl.inference.feedback_model import FeedbackModel
from freshrl.inference.reward_wrapper import add_feedback_reward
from freshrl.inference.state_wrapper import build_gym_spec
from freshrl.networks.weights import export_weights
from freshrl.runs.dataset import export_run_dataset
from freshrl.storage.artifacts import ArtifactSeries
from in_process_run import make_manifest
from random_policies import build_random_fnn, build_random_policy, update_env_spec

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # the advice of `check_env`


def create_wrap_functions(manifest):
    model = FeedbackModel(manifest, build_random_fnn(manifest))
    return {"wrap": build_random_policy(manifest).wrap, "shape": lambda env: add_feedback_reward(env, model, "run")}


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("function_name", ["wrap", "shape"])
def test_a_wrapped_vector_env_equals_a_vector_of_wrapped_envs(mode, function_name):
    manifest = make_manifest(env_id := "random_policies:RandomIndex-v0", shaping__beta_a=0.9)
    manifest = update_env_spec(manifest, keep_moving=True)
    wrap = create_wrap_functions(manifest)[function_name]
    envs = wrap(SyncVectorEnv([lambda: gym.make(env_id)] * 3, autoreset_mode=mode))
    expected_envs = SyncVectorEnv([lambda: wrap(gym.make(env_id))] * 3, autoreset_mode=mode)
    assert (envs.observation_space, envs.action_space) == (expected_envs.observation_space, expected_envs.action_space)
    assert data_equivalence(envs.reset(seed=0), expected_envs.reset(seed=0))
    envs.action_space.seed(0)
    for _ in range(30):
        actions = envs.action_space.sample()
        (*result, info), (*expected, expected_info) = envs.step(actions), expected_envs.step(actions)
        assert data_equivalence(result, expected)
        assert data_equivalence(list(info.get("final_obs", [])), list(expected_info.get("final_obs", [])))
        if function_name == "shape":
            assert info["game_reward"] + info["feedback_reward"] == pytest.approx(result[1])
        if mode == AutoresetMode.DISABLED and (is_done := result[2]).any():
            assert data_equivalence(*(env.reset(options={"reset_mask": is_done}) for env in (envs, expected_envs)))


@pytest.mark.parametrize(
    ("env_name", "env_id", "arguments"),
    [
        ("CartPole-v1", "CartPole-v1", {}),
        ("random_policies:RandomNested-v0", "random_policies:RandomNested-v0", {}),
        ("bowling", "ALE/Bowling-v5", {"frameskip": 1, "repeat_action_probability": 0}),
    ],
)
def test_both_wrappers_pass_check_env_and_are_recreated_from_their_spec(make_run, env_name, env_id, arguments):
    run = make_run(env_name)
    header = FnnHeader(version=1, revision=1, action_labels=1, state_labels=1)
    ArtifactSeries(run.store, "fnn", FnnHeader).put(1, 1, header, export_weights(build_random_fnn(run.manifest)))
    shaped_env = freshrl.shape_rewards(gym.make(env_id, **arguments), run.location.run_directory, weight=3)
    env = build_random_policy(run.manifest).wrap(shaped_env)
    for checked_env in shaped_env, env:
        check_env(checked_env, skip_render_check=True)
    spec = EnvSpec.from_json(env.spec.to_json()) if isinstance(env.spec.entry_point, str) else env.spec
    copy, action = gym.make(spec), env.action_space.sample()
    assert data_equivalence(env.reset(seed=1), copy.reset(seed=1))
    assert data_equivalence(env.step(action), copy.step(action))


@pytest.mark.parametrize("function_name", ["wrap", "shape"])
def test_an_env_with_other_spaces_is_refused(function_name):
    wrap = create_wrap_functions(make_manifest("random_policies:RandomVector-v0"))[function_name]
    for env in gym.make("CartPole-v1"), gym.make_vec("CartPole-v1", 2):
        with pytest.raises(freshrl.FreshError, match=r"action space Discrete\(2\); expected the run's Discrete\(3\)"):
            wrap(env)
    with pytest.raises(freshrl.FreshError, match="env has the observation space"):
        wrap(gym.make("MountainCar-v0"))
    with pytest.raises(freshrl.FreshError, match=r"env is a str; expected a gymnasium\.Env"):
        wrap("CartPole-v1")


@pytest.mark.parametrize("env_name", ["random_policies:RandomNested-v0", "random_policies:RandomTorque-v0", "bowling"])
def test_a_dataset_recovers_an_env_that_takes_its_actions(make_run, env_name, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    run = make_run(env_name, actor__envs=1)
    run.run_stats.add_chunk(*run.store_random_chunks(1), 0, [])
    export_run_dataset(run.location.run_directory, "recovered-v0")
    dataset = minari.load_dataset("recovered-v0")
    env = dataset.recover_environment()
    assert (env.observation_space, env.action_space) == (dataset.observation_space, dataset.action_space)
    env.reset(seed=0)
    observation, *_ = env.step(dataset[0].actions[0])
    assert observation in dataset.observation_space
    assert np.array_equal(observation["past_actions"], dataset[0].observations["past_actions"][1])
    assert gym.make(env.spec).observation_space == env.observation_space


def test_a_shared_spec_omits_text_arguments_and_requires_them_again():
    manifest = update_env_spec(make_manifest("FrozenLake-v1"), arguments={"map_name": "4x4", "is_slippery": False})
    spec = build_gym_spec(manifest.state_spec)
    assert "4x4" not in spec.to_json()
    with pytest.raises(freshrl.FreshError, match=r"omits the arguments \['map_name'\]"):
        gym.make(spec)
    assert len(gym.make(spec, map_name="4x4").unwrapped.P[0][0]) == 1  # a slippery action has three outcomes
